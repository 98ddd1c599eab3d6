"""Makes a repeated POST give the object that the first one made."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TypeVar

from pydantic import BaseModel
from sqlalchemy import delete
from sqlmodel import col

from app.auth.models import IdempotencyRecord
from app.auth.principal import Principal
from app.core.db.transaction import Tx
from app.core.errors import Conflict, DeputizeError
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.work.presence import Presence

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_KEPT = timedelta(hours=24)


@dataclass(frozen=True)
class Idempotency:
    rt: Runtime
    principal: Principal
    route: str
    key: str | None
    request: bytes

    async def with_id(self, prefix: str, create: Callable[[str], Awaitable[T]]) -> T:
        """Gives every repeat the same id, for a `create` that returns the object if that id exists.

        Runs and calls work this way, so that not even a crash between two commits can make a second one.
        """
        if self.key is None:
            return await create(new_id(prefix))
        id = new_id(prefix)
        record = await self.rt.db.write(partial(self._find_or_add, id), lock=self._id)
        try:
            return await create(record.object_id)
        except DeputizeError as error:
            if record.object_id == id and error.status < 500:
                await self._forget()
            raise

    async def once(self, shape: type[M], create: Callable[[], Awaitable[M]]) -> M:
        """Runs `create` for the first request, and gives its reply to the repeats."""
        if self.key is None:
            return await create()
        return await self.rt.to_the_end(self._once(shape, create))

    async def _once(self, shape: type[M], create: Callable[[], Awaitable[M]]) -> M:
        presence, turn = self.rt.shared(Presence), new_id("turn")

        def take_turn(tx: Tx) -> IdempotencyRecord:
            record = self._find_or_add(turn, tx)
            if record.reply is None and not presence.holds(tx, record.holder, record.object_id):
                record.holder, record.object_id = presence.id, turn
            return record

        with presence.working_on(turn):
            while (record := await self.rt.db.write(take_turn, lock=self._id)).object_id != turn:
                if record.reply is not None:
                    return shape.model_validate_json(self.rt.sealer.get(record, "reply"))
                await asyncio.sleep(0.05)
            try:
                reply = await create()
            except Exception:
                await self._forget()
                raise
            await self.rt.db.write(
                lambda tx: self.rt.sealer.put(self._find_or_add(turn, tx), "reply", reply.model_dump_json()),
                lock=self._id,
            )
            return reply

    @property
    def _id(self) -> str:
        # With the kind, so that whoever acts for an admin cannot replay what their session was told.
        actor = self.principal.actor
        return hashlib.sha256(f"{actor.id}\0{actor.kind}\0{self.route}\0{self.key}".encode()).hexdigest()

    def _find_or_add(self, object_id: str, tx: Tx) -> IdempotencyRecord:
        request_digest = hashlib.sha256(self._id.encode() + self.request).hexdigest()
        record = tx.get(IdempotencyRecord, self._id)
        if record is not None and record.created_at < now() - _KEPT:
            tx.delete(record)
            tx.flush()
            record = None
        if record is None:
            user_id = self.principal.owner.user_id if self.principal.owner else None
            record = IdempotencyRecord(id=self._id, user_id=user_id, request_digest=request_digest, object_id=object_id)
            tx.add(record)
        if record.request_digest != request_digest:
            raise Conflict("idempotency_conflict", "This Idempotency-Key was used with another body. Use a new key.")
        return record

    async def _forget(self) -> None:
        """A refused request made nothing, so its key may be used again."""
        mine = delete(IdempotencyRecord).where(col(IdempotencyRecord.id) == self._id)
        await self.rt.db.write(lambda tx: tx.exec(mine), lock=self._id)


async def clear_expired(rt: Runtime) -> None:
    expired = delete(IdempotencyRecord).where(col(IdempotencyRecord.created_at) < now() - _KEPT)
    await rt.db.write(lambda tx: tx.exec(expired), lock="idempotency")
