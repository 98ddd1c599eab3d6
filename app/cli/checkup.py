"""Checks a deployment's set-up without changing it: nothing is made, migrated or written."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import asyncpg
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, NullPool, create_engine, make_url
from sqlalchemy.exc import DBAPIError
from sqlmodel import select

from app.cli import misspelt
from app.core.config.file import Config, load_config
from app.core.db.migrations import alembic_config
from app.core.db.models import Deployment
from app.core.db.postgres import Postgres
from app.core.db.session import Session
from app.core.errors import Invalid, SetupError, Unavailable
from app.core.keyring import key_file, load_sealer
from app.core.outbound import Outbound
from app.core.queue.redis import open_redis
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.llm.providers import PROVIDERS
from app.policy.hooks import Hooks
from app.policy.options import Options
from app.runs.providers import Providers

T = TypeVar("T")

_DATABASE_FAULTS = (OSError, ValueError, DBAPIError, Unavailable, asyncpg.PostgresError, asyncpg.InterfaceError)


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    """What was found and, unless it is ok, the fix."""


@dataclass(frozen=True)
class _Stored:
    revision: str | None = None
    deployment: Deployment | None = None


async def check_all() -> list[Check]:
    try:
        settings = Settings.load()
        await outbound_of(settings).aclose()
    except SetupError as error:
        return [Check("settings", "failed", f"{error}\nCorrect it in the environment or in .env.")]
    config_check, config = await _config(settings)
    database_check, stored = await _database(settings)
    unreachable = "This needs the database."
    return [
        _settings(settings),
        config_check,
        database_check,
        _migrations(stored) if stored else Check("migrations", "skipped", unreachable),
        _keys(settings, stored) if stored else Check("keys", "skipped", unreachable),
        await _queue(settings),
        _providers(Runtime(settings, config)),
    ]


def outbound_of(settings: Settings) -> Outbound:
    try:
        return Outbound(settings.allow_hosts, max_reply_bytes=settings.max_reply_bytes)
    except ValueError as error:
        raise SetupError(f"DEPUTIZE_ALLOW_HOSTS: {error}") from None


def _settings(settings: Settings) -> Check:
    if slips := misspelt.warnings(settings.environ):
        return Check("settings", "warning", "\n".join(slips))
    return Check("settings", "ok", f"The public URL is {settings.public_url}.")


async def _config(settings: Settings) -> tuple[Check, Config]:
    try:
        rt = Runtime(settings, load_config(settings.config, settings.environ))
        async with aclosing(outbound_of(settings)) as rt.outbound, aclosing(Hooks(rt)):
            Options(rt)
    except SetupError as error:
        return Check("config", "failed", str(error)), Config()
    found = f"{settings.config} is valid. Listed servers: {len(rt.config.servers)}."
    return Check(
        "config", "ok", found if settings.config else "DEPUTIZE_CONFIG is not set, and is optional."
    ), rt.config


async def _database(settings: Settings) -> tuple[Check, _Stored | None]:
    try:
        if settings.database_url and settings.on_postgres:
            async with aclosing(Postgres(settings.database_url, frozen_after=settings.lease_seconds)) as postgres:
                return Check("database", "ok", "PostgreSQL answers."), await postgres.read(_look)
        return _sqlite(settings)
    except _DATABASE_FAULTS as error:
        cause = str(getattr(error, "orig", error)) or "no answer"
        fix = "Start it, or correct DEPUTIZE_DATABASE_URL." if settings.on_postgres else "Restore it from a backup."
        return Check("database", "failed", f"It cannot be read: {cause}. {fix}"), None


def _sqlite(settings: Settings) -> tuple[Check, _Stored | None]:
    named = settings.database_url and make_url(settings.database_url).database
    file = Path(named).absolute() if named else settings.data_dir / "deputize.db"
    nearest = next(each for each in (file, *file.parents) if os.access(each, os.F_OK))
    if not os.access(nearest, os.W_OK) or (nearest != file and not nearest.is_dir()):
        detail = f"{nearest} is not a place that this user can write to. Change that, or DEPUTIZE_DATA_DIR."
        return Check("database", "failed", detail), None
    if nearest != file:
        return Check("database", "ok", f"SQLite. The first start makes {file}."), _Stored()
    return Check("database", "ok", f"SQLite, at {file}."), _read_only(file, _look)


def _read_only(file: Path, query: Callable[[Connection], T]) -> T:
    # Even a read-only connection would leave a write-ahead log beside a database that has none.
    uri = f"{file.as_uri()}?{'mode=ro' if Path(f'{file}-wal').exists() else 'immutable=1'}"
    engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool)
    with engine.connect() as connection:
        return query(connection)


def _look(connection: Connection) -> _Stored:
    revision = MigrationContext.configure(connection).get_current_revision()
    return _Stored(revision, Session(connection).exec(select(Deployment)).first() if revision in _revisions() else None)


def _revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(alembic_config()).walk_revisions()]


def _migrations(stored: _Stored) -> Check:
    known = _revisions()
    if stored.revision == known[0]:
        return Check("migrations", "ok", f"The schema is the newest, {stored.revision}.")
    if stored.revision and stored.revision not in known:
        return Check("migrations", "failed", f"Schema {stored.revision} is from a newer Deputize. Upgrade this one.")
    state = f"The schema is {stored.revision}, and not {known[0]}" if stored.revision else "There is no schema yet"
    return Check("migrations", "warning", f"{state}. `deputize serve` or `deputize migrate` brings it up to date.")


def _keys(settings: Settings, stored: _Stored) -> Check:
    if stored.revision and stored.revision not in _revisions():
        return Check("keys", "skipped", "This needs a schema that this version knows.")
    file = None if settings.encryption_keys else key_file(settings)
    if file and stored.deployment is None and not file.exists():
        return Check("keys", "ok", f"The first start makes {file}.")
    try:
        sealer = load_sealer(settings, stored.deployment)
    except SetupError as error:
        return Check("keys", "failed", str(error))
    except OSError as error:
        return Check("keys", "failed", f"{file} cannot be read: {error.strerror}. Run as the service's user.")
    if file and file.stat().st_mode & 0o077:
        return Check("keys", "warning", f"Other users can read {file}. Give it mode 600.")
    fit = " They open the database." if stored.deployment else ""
    return Check("keys", "ok", f"From {file or 'DEPUTIZE_ENCRYPTION_KEYS'}: {', '.join(sealer.key_ids)}.{fit}")


async def _queue(settings: Settings) -> Check:
    if settings.redis_url:
        try:
            async with open_redis(settings.redis_url):
                return Check("queue", "ok", "The Redis in DEPUTIZE_REDIS_URL answers.")
        except (SetupError, ValueError) as error:
            return Check("queue", "failed", f"{str(error).rstrip('.')}. Start it, or correct the setting.")
    if settings.on_postgres:
        return Check("queue", "warning", "Replicas will not share live text or wake-ups. Set DEPUTIZE_REDIS_URL.")
    if program := shutil.which("valkey-server") or shutil.which("redis-server"):
        return Check("queue", "ok", f"The service starts its own {program}.")
    return Check("queue", "warning", "It runs inside the process, on fakeredis. Install valkey-server to speed it up.")


def _providers(rt: Runtime) -> Check:
    providers = Providers(rt)
    try:
        model = providers.choose(None)
    except Invalid as error:
        return Check("providers", "failed" if providers.default else "warning", error.detail)
    keyed = ", ".join(dict.fromkeys(_key_variables(rt.settings))) or "none"
    found = f"The default model is {model}. Keys that are set: {keyed}. No request was sent."
    if not providers.prices.is_priced(model):
        fix = "It has no price, so its cost is unknown. Add one under [prices] in the DEPUTIZE_CONFIG file."
        return Check("providers", "warning", f"{found}\n{fix}")
    return Check("providers", "ok", found)


def _key_variables(settings: Settings) -> Iterator[str]:
    for provider in PROVIDERS.values():
        yield from (name for name in provider.key_variables if settings.environ.get(name, "").strip())
