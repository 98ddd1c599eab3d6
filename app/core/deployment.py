"""Opens the database: migrates it, and checks that the encryption keys fit it."""

import secrets
import sqlite3
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import structlog
from sqlalchemy import Column, ColumnElement, Connection
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, SQLModel

from app.core import data_folder
from app.core.db.database import open_backend
from app.core.db.errors import as_unwritable
from app.core.db.migrations import is_outdated, upgrade
from app.core.db.models import DEPLOYMENT_ROW, Deployment
from app.core.db.sqlite import Sqlite
from app.core.errors import SetupError, Unavailable
from app.core.ids import new_id
from app.core.keyring import load_sealer
from app.core.sealing import Sealer
from app.core.settings import Settings

if TYPE_CHECKING:
    from app.core.db.postgres import Postgres

log = structlog.get_logger()


@dataclass(frozen=True)
class TableLists:
    """The lists in app/tables.py, for code that is too low in the import order to name the tables."""

    erased_with_user: Sequence[type[SQLModel]]
    sealed_columns: Sequence[Column[Any]]
    erased_with_team: Mapping[type[SQLModel], ColumnElement[bool]]
    team_history: Mapping[type[SQLModel], ColumnElement[bool]]
    erased_with_session: Mapping[type[SQLModel], ColumnElement[bool]]


@asynccontextmanager
async def open_deployment(settings: Settings) -> AsyncIterator[tuple["Sqlite | Postgres", Sealer, str, bytes]]:
    """Yields the backend, the sealer, the deployment's namespace on a shared Redis, and the key for its digests."""
    async with AsyncExitStack() as stack:
        try:
            if not settings.on_postgres:
                data_folder.check_sqlite_start(settings)
                settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            backend = open_backend(settings)
            stack.push_async_callback(backend.aclose)
            if not settings.on_postgres:  # Opening it waits for a move that began just after the check.
                data_folder.refuse_if_moved(settings.sqlite_file)
            is_upgrade = await backend.scan(is_outdated)
            sealer, namespace, digest_key = await backend.exclusively(partial(_prepare, settings))
        except _errors_of_opening(settings) as error:
            if refusal := as_unwritable(error):
                raise SetupError(refusal.detail) from None
            name = "DEPUTIZE_DATABASE_URL" if settings.database_url else "DEPUTIZE_DATA_DIR"
            raise SetupError(f"{name}: cannot open the database: {getattr(error, 'orig', error)}") from None
        if is_upgrade:
            await purge_replaced_values(backend)
        yield backend, sealer, namespace, digest_key


def _errors_of_opening(settings: Settings) -> tuple[type[Exception], ...]:
    if not settings.on_postgres:
        return OSError, DBAPIError, sqlite3.Error
    import asyncpg

    return OSError, DBAPIError, sqlite3.Error, asyncpg.PostgresError, asyncpg.InterfaceError


async def purge_replaced_values(backend: "Sqlite | Postgres") -> None:
    """After an upgrade has masked or sealed secrets, removes their old bytes from SQLite's files."""
    try:
        if isinstance(backend, Sqlite):
            await backend.purge()
    except Unavailable as error:
        log.warning("old values stay in the database's files until it is vacuumed", detail=error.detail)


def _prepare(settings: Settings, connection: Connection) -> tuple[Sealer, str, bytes]:
    """A refusal rolls the migration back, so an earlier version can still open the database, or a move fill it."""
    upgrade(connection)
    with Session(connection, join_transaction_mode="rollback_only") as session:
        deployment = session.get(Deployment, DEPLOYMENT_ROW)
        if deployment is None:
            data_folder.refuse_empty_start(settings)
        sealer = load_sealer(settings, deployment)
        if deployment is None:
            session.add(deployment := Deployment(id=DEPLOYMENT_ROW, namespace=new_id("deputize")))
        # Version 1 sealed a fixed text.
        if deployment.canary is None or sealer.get(deployment, "canary") == DEPLOYMENT_ROW:
            sealer.put(deployment, "canary", secrets.token_urlsafe(32))
            session.flush()
        return sealer, deployment.namespace, sealer.get(deployment, "canary").encode()
