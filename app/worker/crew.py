"""The runs and calls that this process is working on."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from datetime import timedelta
from typing import Any

import structlog
from sqlmodel import col, select

from app.calls import direct
from app.calls.models import Call
from app.core.ids import now
from app.core.queue.bus import Message
from app.core.runtime import Runtime
from app.runs import shift
from app.runs.live import LiveTurns
from app.runs.models import Run
from app.work import sweeper

log = structlog.get_logger()

_Job = Callable[[Runtime, str, str], Coroutine[Any, Any, None]]
_JOBS: dict[str, _Job] = {str(Run.__tablename__): shift.work_on, str(Call.__tablename__): direct.resume}

_OVERDUE = timedelta(seconds=1)
"""Work that has been queued this long has lost its message, or found every worker full."""
_STARTS_AT_ONCE = 100


class Crew:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._tasks: dict[asyncio.Task[None], str] = {}
        self._turned_work_away = False

    def start(self, table: str, id: str, user_id: str) -> None:
        """Returns at once, since arq is slow with jobs that stay running."""
        if self._room > 0:
            log.debug("starting", **{f"{table.removesuffix('s')}_id": id})
            task = Context().run(self._rt.spawn, _JOBS[table](self._rt, id, user_id))
            self._tasks[task] = id
            task.add_done_callback(self._on_done)
        else:
            self._turned_work_away = True

    def on_message(self, message: Message) -> None:
        if "snapshot" in message:
            self._rt.shared(LiveTurns).publish_snapshot(message["snapshot"])
        elif "stop" in message:
            self._stop({message["stop"]})

    async def sweep(self) -> None:
        await sweeper.requeue_stranded(self._rt)
        await self._start_queued(older_than=_OVERDUE)
        await self._stop_ended_runs()

    async def hand_back(self) -> None:
        """Lets the writes in flight finish, and queues everything else for another worker."""
        self._stop(set(self._tasks.values()))
        if self._tasks:
            await asyncio.wait(self._tasks)
        await self._rt.finish_work()
        await sweeper.requeue_stranded(self._rt)

    @property
    def _room(self) -> int:
        return 0 if self._rt.stopping.is_set() else self._rt.settings.worker_capacity - len(self._tasks)

    async def _start_queued(self, *, older_than: timedelta) -> None:
        for table in (Call, Run):
            limit = max(min(self._room, _STARTS_AT_ONCE), 0)
            found = await sweeper.queued(self._rt, table, before=now() - older_than, limit=limit + 1)
            self._turned_work_away |= len(found) > self._room
            # Work stays queued until its claim commits. Claiming it at every sweep would slow a slow database further.
            begun = set(self._tasks.values())
            for id, user_id in found:
                if id not in begun:
                    self.start(str(table.__tablename__), id, user_id)

    async def _stop_ended_runs(self) -> None:
        """In case the message of a cancel was lost."""
        if ids := list(self._tasks.values()):
            cancelled = select(Run.id).where(col(Run.id).in_(ids), Run.status == "cancelled")
            self._stop(set(await self._rt.db.all(cancelled)))

    def _stop(self, ids: set[str]) -> None:
        for task, id in self._tasks.items():
            if id in ids:
                task.cancel()

    def _on_done(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        if self._turned_work_away and self._room > 0:
            self._turned_work_away = False
            self._rt.spawn(self._start_queued(older_than=timedelta(0)))
