"""The runs and calls that this process is working on."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from datetime import timedelta
from typing import Any

import structlog
from sqlmodel import col, select

from app.calls import direct
from app.calls.models import Call
from app.core.errors import Unavailable
from app.core.ids import now
from app.core.queue.bus import Message
from app.runs import runner
from app.runs.deps import RunServices
from app.runs.models import Run
from app.tables import WORK_TABLES
from app.work import maintenance as work_maintenance

log = structlog.get_logger()

_Execute = Callable[[RunServices, str, str], Coroutine[Any, Any, None]]
_EXECUTE_BY_TABLE: dict[str, _Execute] = {
    str(Run.__tablename__): runner.execute_run,
    str(Call.__tablename__): direct.resume,
}

_OVERDUE = timedelta(seconds=1)
"""Work that has been queued this long has lost its message, or found every worker full."""
_MAX_STARTS_PER_SWEEP = 100


class TaskPool:
    def __init__(
        self, services: RunServices, execute: dict[str, _Execute] = _EXECUTE_BY_TABLE, overdue: timedelta = _OVERDUE
    ) -> None:
        self._services = services
        self._execute = execute
        self._overdue = overdue
        self._tasks: dict[asyncio.Task[None], str] = {}
        self._has_skipped_work = False

    def start(self, table: str, id: str, user_id: str) -> None:
        """Starts a task and returns at once, since arq checks each running job in Redis at every poll."""
        if self._free_slots > 0:
            log.debug("starting", **{f"{table.removesuffix('s')}_id": id})
            task = Context().run(self._services.tasks.spawn, self._execute[table](self._services, id, user_id))
            self._tasks[task] = id
            task.add_done_callback(self._on_done)
        else:
            self._has_skipped_work = True

    def on_message(self, message: Message) -> None:
        if "snapshot" in message:
            self._services.live_turns.publish_snapshot(message["snapshot"])
        elif "stop" in message:
            self._stop({message["stop"]})

    async def sweep(self) -> None:
        await self._start_queued(older_than=self._overdue)
        await self._stop_ended_runs()

    async def start_all_queued(self) -> None:
        """Does not leave new work to arq first, as `sweep` does."""
        await self._start_queued(older_than=timedelta(0))

    async def drain(self) -> None:
        """Lets the writes in flight finish, and queues everything else for another worker."""
        self._stop(set(self._tasks.values()))
        if self._tasks:
            await asyncio.wait(self._tasks)
        await self._services.tasks.wait_for_shielded()
        with suppress(Unavailable):  # Another worker then finds the leases lapsed.
            await work_maintenance.requeue_stranded(self._services, WORK_TABLES)

    @property
    def _free_slots(self) -> int:
        return (
            0 if self._services.tasks.stopping.is_set() else self._services.settings.worker_capacity - len(self._tasks)
        )

    async def _start_queued(self, *, older_than: timedelta) -> None:
        for table in WORK_TABLES:
            limit = max(min(self._free_slots, _MAX_STARTS_PER_SWEEP), 0)
            found = await work_maintenance.queued(self._services.db, table, before=now() - older_than, limit=limit + 1)
            self._has_skipped_work |= len(found) > self._free_slots
            # Work stays queued until its lease commits. Starting it at every sweep would slow a slow database further.
            started = set(self._tasks.values())
            for id, user_id in found:
                if id not in started:
                    self.start(str(table.__tablename__), id, user_id)

    async def _stop_ended_runs(self) -> None:
        """Stops cancelled runs, in case the message that says so was lost."""
        if ids := list(self._tasks.values()):
            cancelled = select(Run.id).where(col(Run.id).in_(ids), Run.status == "cancelled")
            self._stop(set(await self._services.db.all(cancelled)))

    def _stop(self, ids: set[str]) -> None:
        for task, id in self._tasks.items():
            if id in ids:
                task.cancel()

    def _on_done(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        if self._has_skipped_work and self._free_slots > 0:
            self._has_skipped_work = False
            self._services.tasks.spawn(self._start_queued(older_than=timedelta(0)))
