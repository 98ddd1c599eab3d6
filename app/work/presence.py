"""This process's heartbeat, and what it is working on."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from sqlalchemy import ColumnElement, delete, exists
from sqlalchemy.orm import Mapped
from sqlmodel import col, select

from app.core.db.columns import DatabaseClock
from app.core.db.session import Session
from app.core.db.statements import upsert
from app.core.db.transaction import Tx
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.work.models import Holder


class Presence:
    def __init__(self, rt: Runtime) -> None:
        self.id = new_id("proc")
        self._rt = rt
        self._busy: Counter[str] = Counter()
        self._beat_at = monotonic()
        self._steady_at = 0.0

    async def start(self) -> None:
        await self._beat()
        self._rt.every(self._rt.settings.lease_seconds / 4, self._beat)

    @contextmanager
    def working_on(self, id: str) -> Iterator[None]:
        """Enter before taking a lease. One that we hold outside this block was dropped, and may be taken over."""
        self._busy[id] += 1
        try:
            yield
        finally:
            self._busy[id] -= 1
            if not self._busy[id]:
                del self._busy[id]

    def holds(self, session: Session, holder: str | None, id: str) -> bool:
        """Whether `holder`, which may be this process, is still working on `id`."""
        if holder is None or holder == self.id:
            return holder is not None and id in self._busy
        return not self.may_take_over or session.exec(select(is_alive(holder))).one()

    @property
    def may_take_over(self) -> bool:
        """After a database outage every lease looks lapsed, so the others are given time to renew theirs."""
        return not self._has_missed_beats and monotonic() >= self._steady_at

    def is_working_on(self, id: str) -> bool:
        return id in self._busy

    async def _beat(self) -> None:
        def renew(tx: Tx) -> None:
            lease = {
                "expires_at": DatabaseClock() + self._rt.settings.lease_seconds,
                "sealing_key": self._rt.sealer.key_ids[0],
            }
            tx.exec(
                upsert(tx, Holder).values(id=self.id, **lease).on_conflict_do_update(index_elements=["id"], set_=lease)
            )

        await self._rt.db.write(renew, lock=())
        if self._has_missed_beats:
            self._steady_at = monotonic() + self._rt.settings.lease_seconds / 2
        self._beat_at = monotonic()

    @property
    def _has_missed_beats(self) -> bool:
        return monotonic() - self._beat_at > self._rt.settings.lease_seconds * 0.75

    async def aclose(self) -> None:
        """Gives up every lease at once, so that nobody has to wait for them to expire."""
        gone = (col(Holder.id) == self.id) | (col(Holder.expires_at) < DatabaseClock() - 86_400)
        await self._rt.db.write(lambda tx: tx.exec(delete(Holder).where(gone)), lock=())


def is_alive(holder: Mapped[str | None] | str) -> ColumnElement[bool]:
    return exists().where(col(Holder.id) == holder, col(Holder.expires_at) > DatabaseClock())
