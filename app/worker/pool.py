"""The runs and calls that this process is working on.

Work that finds no room in its user's or team's share stays queued in SQL, where any worker's sweep finds it.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Coroutine
from contextlib import suppress
from contextvars import Context
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import structlog
from sqlmodel import col, select

from app.calls import direct
from app.calls.models import Call
from app.core.errors import Unavailable
from app.core.ids import now
from app.core.queue.bus import Message
from app.core.scheduler import is_any_due
from app.core.shares import Shares, Tenant
from app.runs import runner
from app.runs.deps import RunServices
from app.runs.models import Run
from app.tables import WORK_TABLES
from app.work import maintenance as work_maintenance
from app.work.models import Work

log = structlog.get_logger()

_Execute = Callable[[RunServices, str, str], Coroutine[Any, Any, None]]
_RUNS, _CALLS = str(Run.__tablename__), str(Call.__tablename__)
_EXECUTE_BY_TABLE: dict[str, _Execute] = {_RUNS: runner.execute_run, _CALLS: direct.resume}

_OVERDUE = timedelta(seconds=1)
"""Work that has been queued this long has lost its message, or found no room."""
_PAGE_SIZE = 100
_SPARE_BELOW = 32
"""With this many tasks, new runs go through the queue, so that other workers get some of them."""


class _Demand(NamedTuple):
    """Whose work wants a slot, and of which kind."""

    table: str
    tenant: Tenant


class TaskPool:
    def __init__(
        self, services: RunServices, execute: dict[str, _Execute] = _EXECUTE_BY_TABLE, overdue: timedelta = _OVERDUE
    ) -> None:
        self._services = services
        self._execute = execute
        self._overdue = overdue
        self._tasks: dict[asyncio.Task[None], str] = {}
        self._slots = Shares(services.settings.worker_capacity)
        self._calls_by_user: Counter[str] = Counter()
        self._left_queued: set[_Demand] = set()
        self._is_refilling = False

    def start(self, table: str, id: str, user_id: str, team_id: str | None = None) -> bool:
        """Starts a task if there is room, and returns at once, since arq checks each running job at every poll."""
        demand = _Demand(table, Tenant(user_id, team_id))
        if not self._has_room(demand):
            self._left_queued.add(demand)
            return False
        self._spawn(id, demand, partial(self._execute[table], self._services, id, user_id))
        return True

    def has_spare_room(self, tenant: Tenant) -> bool:
        return len(self._tasks) < _SPARE_BELOW and not self._left_queued and self._has_room(_Demand(_RUNS, tenant))

    def adopt(self, id: str, tenant: Tenant, execute: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._spawn(id, _Demand(_RUNS, tenant), execute)

    def _spawn(self, id: str, demand: _Demand, execute: Callable[[], Coroutine[Any, Any, None]]) -> None:
        has_slot = self._slots.try_acquire(demand.tenant)
        assert has_slot  # The caller has asked for room.
        context = Context()  # The work outlives the request that may have started it.
        context.run(log.debug, "starting", **{f"{demand.table.removesuffix('s')}_id": id})
        task = context.run(self._services.tasks.spawn, execute())
        self._tasks[task] = id
        if demand.table == _CALLS:
            self._calls_by_user[demand.tenant.user_id] += 1
        task.add_done_callback(partial(self._on_done, demand))

    def on_message(self, message: Message) -> None:
        if "snapshot" in message:
            self._services.live_turns.publish_snapshot(message["snapshot"])
        elif "reader" in message:
            self._services.live_turns.expect_readers(message["reader"])
        elif "stop" in message:
            self._stop({message["stop"]})

    async def sweep(self) -> None:
        if await is_any_due(self._services.db, *(table.queued_at for table in WORK_TABLES)):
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

    def _has_room(self, demand: _Demand) -> bool:
        """A user's runs are limited before they are queued, in work/fairness.py."""
        calls = self._calls_by_user[demand.tenant.user_id] if demand.table == _CALLS else 0
        return (
            calls < self._services.settings.max_running_calls
            and self._slots.has_room(demand.tenant)
            and not self._services.tasks.stopping.is_set()
        )

    async def _start_queued(self, *, older_than: timedelta) -> None:
        for table in WORK_TABLES:
            skip: set[str] = set()
            # A page that is all one user's or team's must not hide the work behind it.
            while full := await self._start_page(table, older_than=older_than, skip=skip):
                skip |= full

    async def _start_page(self, table: type[Work], *, older_than: timedelta, skip: Collection[str]) -> set[str]:
        """Starts the oldest queued work. If more lies behind it, returns the users and teams that had no room."""
        db, name = self._services.db, str(table.__tablename__)
        found = await work_maintenance.queued(db, table, before=now() - older_than, limit=_PAGE_SIZE, skip=skip)
        # Work stays queued until its lease commits. Starting it at every sweep would slow a slow database further.
        started, full = set(self._tasks.values()), set[str]()
        for id, user_id, team_id in found:
            if id not in started and not self.start(name, id, user_id, team_id):
                full.add(self._at_its_share(Tenant(user_id, team_id)))
        if len(found) < _PAGE_SIZE:
            return set()
        self._left_queued.add(_Demand(name, Tenant(*found[-1][1:])))
        return full if self._slots.free else set()

    def _at_its_share(self, tenant: Tenant) -> str:
        """The team's id if none of its users would get a slot, and otherwise the user's."""
        return (
            tenant.team_id
            if tenant.team_id and not self._slots.has_room(Tenant("", tenant.team_id))
            else tenant.user_id
        )

    async def _refill(self) -> None:
        """Gives the slots that have come free to the work that was left queued, ahead of the next sweep."""
        try:
            waiting, self._left_queued = self._left_queued, set()
            for table in WORK_TABLES:
                demands = {demand for demand in waiting if demand.table == table.__tablename__}
                full = {demand for demand in demands if not self._has_room(demand)}
                self._left_queued |= full
                if demands != full:
                    skip = {self._at_its_share(demand.tenant) for demand in full}
                    await self._start_page(table, older_than=timedelta(0), skip=skip)
        finally:
            self._is_refilling = False

    async def _stop_ended_runs(self) -> None:
        """Stops cancelled runs, in case the message that says so was lost."""
        if ids := list(self._tasks.values()):
            cancelled = select(Run.id).where(col(Run.id).in_(ids), Run.status == "cancelled")
            self._stop(set(await self._services.db.all(cancelled)))

    def _stop(self, ids: set[str]) -> None:
        for task, id in self._tasks.items():
            if id in ids:
                task.cancel()

    def _on_done(self, demand: _Demand, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        self._slots.release(demand.tenant)
        if demand.table == _CALLS:
            self._calls_by_user -= Counter([demand.tenant.user_id])
        if not self._is_refilling and any(map(self._has_room, self._left_queued)):
            self._is_refilling = True
            self._services.tasks.spawn(self._refill())
