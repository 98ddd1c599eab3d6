"""Queues, leases, parks, wakes and ends runs and calls.

As with app/core/lease.py, the row stores its holder, and the heartbeat renews the lease.
Each of these changes also raises the row's epoch, and `fence` compares that, so any process can end the lease by
cancelling or requeueing the work.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, partial
from time import monotonic
from typing import Any, Generic, TypeVar

from prometheus_client import Histogram
from sqlalchemy import ColumnElement, Integer, Select, String, Text, bindparam, cast, update
from sqlmodel import Session, col, select

from app.core import metrics
from app.core.db import precompiled
from app.core.db.row_writes import Condition, Expected
from app.core.db.sizes import without_large_columns
from app.core.db.statements import table_of
from app.core.db.transaction import Changes, Transaction, UserTransaction
from app.core.deps import CoreServices
from app.core.errors import NotFound
from app.core.ids import now
from app.core.queue.bus import Inbox, Message
from app.core.watcher import WatchedValue
from app.work import fairness, jobs
from app.work.models import Work

W = TypeVar("W", bound=Work)

_TOO_BRIEF_TO_WATCH = timedelta(milliseconds=250)
"""Other processes are not told when a direct call ends this soon, without ever waiting. Few can have its id yet."""
_MAX_WOKEN_AT_ONCE = 200
WOKEN = "woken"
"""Work is parked on this key when more is woken than one commit can queue. The sweeper queues it."""
TEAM_SUSPENDED = "team_suspended"
"""The key of work that waits for its team's suspension to be undone."""


class LeaseLost(Exception):
    """The work was cancelled or given to another process. The task must stop, and write nothing more."""


@dataclass(frozen=True)
class WorkLease(Generic[W]):
    """The lease on a run or a call, as of one epoch."""

    table: type[W]
    id: str
    user_id: str
    epoch: int

    def fence(self, tx: UserTransaction) -> W:
        """Returns the row if the lease is still ours. Call it in the write that depends on that."""
        work = tx.get(self.table, self.id)
        if work is None or work.epoch != self.epoch:
            raise LeaseLost(self.id)
        return work

    @property
    def is_held(self) -> Expected:
        """The same check, for a conditional write."""
        return _is_at_epoch(self.table).of(self.user_id, id=self.id, epoch=self.epoch)


@cache
def _is_at_epoch(table: type[Work]) -> Condition:
    sql = f"r.epoch = (SELECT epoch FROM {table.__tablename__} WHERE id = r.id {{lock}})"
    return Condition(sql, id=String(), epoch=Integer())


def acquire(tx: Changes, table: type[W], work: Work, *, holder: str) -> WorkLease[W] | None:
    """Jobs may arrive twice or late, so this takes the work only if it still waits for a worker."""
    if work.queued_at is None:
        return None
    _observe(tx, metrics.QUEUE_SECONDS.labels(work.__tablename__), since=work.queued_at)
    _change_state(tx, work, "running")
    work.holder = holder
    return WorkLease(table, work.id, work.user_id, work.epoch)


def queue(tx: Changes, work: Work) -> None:
    _change_state(tx, work, "queued")
    if work.owning_run_id is not None:
        wake(tx, work.owning_run_id)
    elif work.has_fair_share:
        tx.stage(fairness.QueueChange(type(work), work.user_id))
    else:
        work.queued_at = now()
        jobs.notify_workers(tx, type(work), work.id, work.user_id, work.team_id)


def park(tx: UserTransaction, work: Work, status: str, *, on: str, until: datetime | None) -> None:
    _change_state(tx, work, status)
    work.parked_on, work.parked_until = on, until
    _on_stopped(tx, work)


@dataclass(frozen=True)
class WakeUp:
    key: str
    with_subkeys: bool


def wake(tx: Changes, key: str, *, with_subkeys: bool = False) -> None:
    """When `tx` commits, queues all that is parked on `key`, and with `with_subkeys` on any `key/…` too."""
    tx.stage(WakeUp(key, with_subkeys))


def wake_parked(tables: Sequence[type[Work]], tx: Transaction, wake_ups: list[WakeUp]) -> None:
    """Calls come first in `tables`, since queueing one wakes its run."""
    for table in tables:
        parked_on = col(table.parked_on)
        for wake_up in dict.fromkeys(item for item in tx.staged if isinstance(item, WakeUp)):
            key = wake_up.key
            has_prefix = (parked_on > "") & parked_on.startswith(key, autoescape=True)
            is_parked = has_prefix if wake_up.with_subkeys else parked_on == key
            first = select(table).where(is_parked).options(*without_large_columns(table)).limit(_MAX_WOKEN_AT_ONCE)
            while found := tx.exec(first).all():
                for work in found:
                    work.parked_until = None
                    queue(tx.lock_user(work.user_id), work)
                if len(found) < _MAX_WOKEN_AT_ONCE:
                    break
                rest = update(table).where(is_parked, col(table.user_id).in_({work.user_id for work in found}))
                tx.exec(rest.values(parked_on=WOKEN, parked_until=now()).execution_options(synchronize_session="fetch"))


def end(tx: Changes, work: Work, status: str, *, admits_next: bool = True) -> None:
    """A conditional write cannot admit the user's next run, so it must check `fairness.has_free_place`."""
    _change_state(tx, work, status)
    work.parked_until = None
    work.finished_at = now()
    _observe(tx, metrics.labelled(metrics.WORK_SECONDS, work.__tablename__, status), since=work.created_at)
    _on_stopped(tx, work, admits_next=admits_next)


def has_finished(work: Work) -> bool:
    return work.finished_at is not None


def has_timed_out(work: Work) -> bool:
    """Whether the work was parked, and its deadline has passed."""
    return work.parked_until is not None and work.parked_until <= now()


def notify_waiters(tx: Changes, work: Work) -> None:
    """Makes each `wait_until` on this work read it again."""
    ended_at_once = (
        work.epoch == 1 and work.finished_at is not None and work.finished_at - work.created_at < _TOO_BRIEF_TO_WATCH
    )
    tx.publish(work.id, local=ended_at_once)


def _observe(tx: Changes, histogram: Histogram, *, since: datetime) -> None:
    tx.after_commit(lambda: histogram.observe((now() - since).total_seconds()))


def _on_stopped(tx: Changes, work: Work, *, admits_next: bool = True) -> None:
    notify_waiters(tx, work)
    if work.has_fair_share and admits_next:
        tx.stage(fairness.QueueChange(type(work), work.user_id))


def _change_state(tx: Changes, work: Work, status: str) -> None:
    """Sets the status, and ends any lease by raising the epoch."""
    tx.require_lock(work.user_id)
    work.status = status
    work.epoch += 1
    work.holder = work.queued_at = work.parked_on = None


async def wait_until(
    services: CoreServices,
    table: type[W],
    work: W,
    ready: Callable[[W], bool],
    *,
    seconds: float,
    reload: Callable[[], Awaitable[W | None]] | None = None,
    inbox: Inbox | None = None,
) -> W:
    """Returns the work as soon as it is `ready`, or in its current state after `seconds`.

    `reload` reads it again, for a caller that does not need the whole row. A message in the caller's own `inbox` makes
    it ask `ready` again.
    """
    if ready(work) or seconds <= 0:
        return work
    deadline, inbox = monotonic() + seconds, inbox or services.bus.new_inbox()
    async with watching(services, table, work.id, lambda: work, inbox):
        while True:
            if not services.tasks.stopping.is_set():
                await inbox.next(deadline - monotonic())
            found = await (reload() if reload else services.db.get(table, work.id))
            if found is None:  # Its user was erased.
                raise NotFound.of(str(work.__tablename__).removesuffix("s"))
            work = found
            if ready(work) or monotonic() >= deadline or services.tasks.stopping.is_set():
                return work


@asynccontextmanager
async def watching(
    services: CoreServices, table: type[Work], id: str, known: Callable[[], Work], inbox: Inbox
) -> AsyncIterator[None]:
    """Puts an empty message in the inbox whenever the work is announced, or its state is not the `known` one."""

    def on_message(message: Message) -> None:
        if not message:  # A run's events and text share the topic.
            inbox.put({})

    def on_state(state: str | None) -> None:
        if state not in (None, f"{known().epoch}/{known().status}"):
            inbox.put({})

    async with services.bus.listening(id, on_message):
        with services.watcher.watching(watched_state(table), id, on_state):
            on_state(await services.db.read(partial(read_state, table, id)))
            yield


def _select_state(table: type[Work], id: ColumnElement[str]) -> Select[Any]:
    columns = table_of(table).c
    return select(cast(columns.epoch, Text) + "/" + columns.status).where(columns.id == id)


@cache
def watched_state(table: type[Work]) -> WatchedValue:
    """Its value is `EPOCH/STATUS`."""
    return WatchedValue(partial(_select_state, table), rounds=1)


@cache
def _state_by_id(table: type[Work]) -> Select[Any]:
    return _select_state(table, bindparam("id"))


def read_state(table: type[Work], id: str, session: Session) -> str:
    rows = precompiled.execute(session, _state_by_id(table), {"id": id})
    return str(rows[0][0]) if rows else ""
