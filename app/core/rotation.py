"""Moves every sealed secret to the first encryption key, while the service runs."""

import base64
import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Column, ColumnElement, func, null, update
from sqlmodel import Session, select

from app.core.db.database import Database
from app.core.db.models import Deployment
from app.core.db.sizes import StoredBytes, first_batch
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import SetupError, Unavailable
from app.core.keyring import key_file, write_private
from app.core.sealing import Sealer, associated_data, key_id
from app.core.settings import decode_key
from app.core.textfiles import read_text

BATCH = 50
_PASSES = 5


@dataclass
class ResealResult:
    resealed: int = 0
    unreadable: set[str] = field(default_factory=set)
    """Where the secrets are that no key opens. They are left as they were."""
    remaining: int = 0


@dataclass(frozen=True)
class _Swap:
    id: str
    user_id: str | None
    old: str
    new: str


async def count_stale(services: CoreServices, columns: Sequence[Column[Any]]) -> int:
    counts = [select(func.count()).where(_is_stale(services.sealer, column)) for column in columns]
    return await services.db.scan(lambda session: sum(session.exec(count).one() for count in counts))


async def require_every_key(services: CoreServices) -> None:
    """Stops a start that lacks a key in use. The canary alone would let the old key pass during a rotation."""
    start, length = len(_prefix(services.sealer).partition(".")[0]) + 2, len(services.sealer.key_ids[0])
    for column in services.tables.sealed_columns:
        is_whole = column.like(f"v%.{'_' * length}.%")
        others = (
            select(func.substr(column, start, length)).where(_is_stale(services.sealer, column), is_whole).distinct()
        )
        if missing := set(await _rows(services.db, others)).difference(services.sealer.key_ids):
            where = "DEPUTIZE_ENCRYPTION_KEYS" if services.settings.encryption_keys else key_file(services.settings)
            raise SetupError(
                f"The encryption keys do not fit this database. Secrets in {column} were sealed with the key "
                f"{', '.join(sorted(missing))}. Add it to {where}."
            )


async def reseal_all(services: CoreServices, advance: Callable[[int], object] = lambda _: None) -> ResealResult:
    """Can be stopped at any moment, and run again."""
    columns, outcome = services.tables.sealed_columns, ResealResult()
    canaries = [column for column in columns if column.table.name == Deployment.__tablename__]
    others = [column for column in columns if column.table.name != Deployment.__tablename__]
    for _ in range(_PASSES):
        for column in others:
            await _reseal_column(services, column, outcome, advance)
        left = await count_stale(services, others)
        if left <= len(outcome.unreadable):
            break
    # The canary goes last: until it has moved, a start without the old key is refused.
    for column in [] if left else canaries:
        await _reseal_column(services, column, outcome, advance)
    outcome.remaining = await count_stale(services, columns)
    return outcome


async def _reseal_column(
    services: CoreServices, column: Column[Any], outcome: ResealResult, advance: Callable[[int], object]
) -> None:
    table, after = column.table, ""
    is_stale = _is_stale(services.sealer, column)

    def next_rows(session: Session) -> Sequence[Any]:
        later = select(table.c.id).where(is_stale, table.c.id > after).order_by(table.c.id).limit(BATCH)
        ids = [id for (id,) in first_batch(session, later, StoredBytes(column))]
        values = select(table.c.id, table.c.get("user_id", null()), column).where(is_stale, table.c.id.in_(ids))
        return session.exec(values.order_by(table.c.id)).all()

    while rows := await services.db.scan(next_rows):
        swaps = []
        for id, user_id, old in rows:
            at = associated_data(table.name, column.name, id, user_id)
            try:
                swaps.append(_Swap(id, user_id, old, services.sealer.seal(services.sealer.open(old, at), at)))
            except (Unavailable, ValueError):
                outcome.unreadable.add(f"{column} of {id}")
        users = sorted({swap.user_id for swap in swaps if swap.user_id})
        outcome.resealed += await services.db.write(partial(_swap, column, swaps), lock=["rotation", *users])
        advance(len(rows))
        after = rows[-1][0]


def _swap(column: Column[Any], swaps: list[_Swap], tx: Transaction) -> int:
    """A value that has changed since it was read is left alone."""
    table = column.table
    changes = (update(table).where(table.c.id == s.id, column == s.old).values({column: s.new}) for s in swaps)
    return sum(tx.exec(change).rowcount for change in changes)


def _is_stale(sealer: Sealer, column: Column[Any]) -> ColumnElement[bool]:
    return (column != "") & ~column.startswith(_prefix(sealer))


def _prefix(sealer: Sealer) -> str:
    """How a value that the first key sealed begins."""
    return sealer.seal("", b"").rpartition(".")[0] + "."


async def _rows(db: Database, statement: Any) -> Sequence[Any]:
    return await db.scan(lambda session: list(session.exec(statement)))


async def add_key_to_file(services: CoreServices) -> CoreServices:
    """Puts a new key first in the data folder's file, and returns services that seal with it."""

    def add(_: object) -> Sealer:
        path = key_file(services.settings)
        keys = [base64.b64encode(secrets.token_bytes(32)).decode(), *read_text(path).split()]
        _save(path, keys)
        return Sealer([decode_key(key) for key in keys])

    # The database's lock keeps two commands from each writing over the other's key.
    return replace(services, sealer=await services.db.backend.exclusively(add))


async def retire_old_keys(services: CoreServices) -> Path:
    """Moves all keys but the first to a file that is never read, since older backups still need them."""
    path = key_file(services.settings)
    retired = path.with_name(f"{path.name}.retired")

    def retire(_: object) -> None:
        first, *old = read_text(path).split()
        if key_id(decode_key(first)) != services.sealer.key_ids[0]:
            raise SetupError(f"{path} was given another key meanwhile, so none was dropped. Run this again.")
        _save(retired, [*old, *(read_text(retired).split() if retired.exists() else [])])
        _save(path, [first])

    await services.db.backend.exclusively(retire)
    return retired


def _save(path: Path, keys: list[str]) -> None:
    write_private(path, "".join(f"{key}\n" for key in keys))
    if os.name == "posix":
        # A power cut must not undo the new file once secrets have been sealed with its key.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
