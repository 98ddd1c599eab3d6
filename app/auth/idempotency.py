"""Implements the Idempotency-Key header: a repeated POST returns the object that the first one created."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar, cast

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Select, column, delete, exists, false, select, table, true, update

from app.auth.models import IdempotencyRecord
from app.auth.principal import Principal
from app.core.db.database import Database
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, DeputizeError, Gone
from app.core.ids import new_id, now
from app.core.lease import Lease

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_RETENTION = timedelta(hours=24)
_CALL_RETENTION = timedelta(days=30)
"""Counted from the call's end. An agent that was paused for an approval repeats its calls when it is resumed."""
_RECORDS = table_of(IdempotencyRecord).c
_CALLS = table(
    "calls", column("id"), column("finished_at", _RECORDS.created_at.type)
)  # Its model is in a higher package.
_POLL_SECONDS = 0.05
_SMALL_BODY_BYTES = 64 * 1024
_CANONICAL = json.JSONEncoder(sort_keys=True)  # Spacing and key order do not make a request a different one.


@dataclass(frozen=True)
class Idempotency:
    services: CoreServices
    principal: Principal
    route: str
    key: str | None
    body: Any
    body_size: int

    async def with_id(self, prefix: str, create: Callable[[str], Awaitable[T]], table: type[Any] | None = None) -> T:
        """Gives every repeat the same id, for a `create` that returns the object if that id exists.

        Runs and calls work this way, so that not even a crash between two commits can make a second one.
        A repeat that `create` now refuses, as when its agent has been deleted, still gets its object from `table`.
        """
        if self.key is None:
            return await create(new_id(prefix))
        id = new_id(prefix)
        record = await self.services.db.write(
            partial(self._find_or_add, id, await self._request_digest()), lock=self._id
        )
        try:
            return await create(record.object_id)
        except DeputizeError as error:
            if record.object_id == id and error.status < 500:
                await self._delete_record()
            elif table and record.object_id != id and (made := await self.services.db.get(table, record.object_id)):
                return cast(T, made)
            raise

    async def once(self, shape: type[M], create: Callable[[], Awaitable[M]]) -> M:
        """Runs `create` for the first request, and gives its reply to the repeats."""
        if self.key is None:
            return await create()
        return await self.services.tasks.shield(self._once(shape, create))

    async def _once(self, shape: type[M], create: Callable[[], Awaitable[M]]) -> M:
        lease, request_digest = Lease(self.services.heartbeat), await self._request_digest()

        def acquire(tx: Transaction) -> IdempotencyRecord:
            record = self._find_or_add("", request_digest, tx)
            if record.reply is None:
                lease.acquire(tx, record)
            return record

        def store(reply: M, tx: Transaction) -> None:
            if lease.release(record := acquire(tx)):
                record.object_id = getattr(reply, "id", "")
                self.services.sealer.put(record, "reply", reply.model_dump_json())

        with lease.renewing():
            while not lease.fence(record := await self.services.db.write(acquire, lock=self._id)):
                if record.reply is not None:
                    return shape.model_validate_json(self.services.sealer.get(record, "reply"))
                await asyncio.sleep(_POLL_SECONDS)
            try:
                reply = await create()
            except Exception:
                await self._delete_record(lease)
                raise
            await self.services.db.write(partial(store, reply), lock=self._id)
            return reply

    @property
    def _id(self) -> str:
        # The kind or team is included, so that nobody reads the replies that were given to rights which they lack.
        actor, team = self.principal.actor, self.principal.managed_team
        return hashlib.sha256(
            f"{actor.id}\0{team.id if team else actor.kind}\0{self.route}\0{self.key}".encode()
        ).hexdigest()

    @property
    def _caller_digest(self) -> str:
        """A digest of the caller's rights. A renewed token has the same, so its retry still finds the first request."""
        caller = self.principal
        rights = [caller.credential_kind, caller.key_id, sorted(caller.scopes), caller.agents and sorted(caller.agents)]
        return hashlib.sha256(json.dumps(rights).encode()).hexdigest()

    async def _request_digest(self) -> str:
        def digest(pieces: Iterable[str]) -> str:
            hashed = hashlib.sha256(self._id.encode())
            for piece in pieces:
                hashed.update(piece.encode())
            return hashed.hexdigest()

        if self.body_size <= _SMALL_BODY_BYTES:
            return digest([_CANONICAL.encode(self.body)] if self.body_size else [])
        # `encode` would hold the interpreter's lock from start to end.
        return await self.services.tasks.in_thread(self.principal.actor.id, digest, _CANONICAL.iterencode(self.body))

    def _find_or_add(self, object_id: str, request_digest: str, tx: Transaction) -> IdempotencyRecord:
        record = tx.get(IdempotencyRecord, self._id)
        if record is not None and _has_expired(tx, record):
            tx.delete(record)
            tx.flush()
            record = None
        if record is None:
            user_id = self.principal.owner.user_id if self.principal.owner else None
            record = IdempotencyRecord(id=self._id, user_id=user_id, request_digest=request_digest, object_id=object_id)
            record.caller_digest, record.is_of_call = self._caller_digest, object_id.startswith("call_")
            tx.add(record)
        if record.caller_digest not in (None, self._caller_digest):
            raise Conflict("idempotency_conflict", "Another credential has used this Idempotency-Key. Use a new key.")
        if not record.request_digest:
            raise Gone("erased", "What this Idempotency-Key made has been erased. Use a new key to make another.")
        if record.request_digest != request_digest:
            raise Conflict("idempotency_conflict", "This Idempotency-Key was used with another body. Use a new key.")
        return record

    async def _delete_record(self, lease: Lease | None = None) -> None:
        """A refused request made nothing, so its key may be used again."""

        def apply(tx: Transaction) -> None:
            if (record := tx.get(IdempotencyRecord, self._id)) and (lease is None or lease.fence(record)):
                tx.delete(record)

        await self.services.db.write(apply, lock=self._id)


def _has_expired(tx: Transaction, record: IdempotencyRecord) -> bool:
    return record.created_at < now() - _RETENTION and not tx.scalar(select(_is_recent_call(record.object_id)))


def _is_recent_call(id: str | ColumnElement[str]) -> ColumnElement[bool]:
    finished_at = _CALLS.c.finished_at
    return exists().where(_CALLS.c.id == id, finished_at.is_(None) | (finished_at >= now() - _CALL_RETENTION))


def erase_replies(tx: Transaction, object_ids: Select[Any] | list[str]) -> None:
    """The records stay, so that a late repeat is refused, and does not do the work again."""
    tx.exec(update(IdempotencyRecord).where(_RECORDS.object_id.in_(object_ids)).values(request_digest="", reply=None))


async def clear_expired(db: Database) -> None:
    def clear(tx: Transaction) -> None:
        is_of_call, created_at, records = _RECORDS.is_of_call, _RECORDS.created_at, delete(IdempotencyRecord)
        tx.exec(records.where(is_of_call == false(), created_at < now() - _RETENTION))
        old = is_of_call == true(), created_at < now() - _CALL_RETENTION
        tx.exec(records.where(*old, ~_is_recent_call(_RECORDS.object_id)))

    await db.write(clear, lock="idempotency")
