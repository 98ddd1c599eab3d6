"""Queueing, claiming, parking and waking. Every function here needs the owner's lock."""

from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from prometheus_client import Histogram
from sqlmodel import col, select

from app.core import metrics
from app.core.db.transaction import Tx
from app.core.ids import now
from app.work import fairness, jobs
from app.work.models import Work
from app.work.presence import Presence

W = TypeVar("W", bound=Work)


class LeaseLost(Exception):
    """The work was cancelled or given to another process. Whoever sees this stops, and changes nothing."""


@dataclass(frozen=True)
class Lease(Generic[W]):
    table: type[W]
    id: str
    user_id: str
    epoch: int

    def check(self, tx: Tx) -> W:
        work = tx.get(self.table, self.id)
        if work is None or work.epoch != self.epoch:
            raise LeaseLost(self.id)
        return work


def take(tx: Tx, work: W) -> Lease[W]:
    _fence(work, "running")
    work.holder = tx.rt.shared(Presence).id
    return Lease(type(work), work.id, work.user_id, work.epoch)


def claim(tx: Tx, table: type[W], id: str) -> Lease[W] | None:
    """Jobs may arrive twice or late, so this takes the work only if it still waits for a worker."""
    work = tx.get(table, id)
    if work is None or work.queued_at is None:
        return None
    _observe(tx, metrics.QUEUE_SECONDS.labels(work.__tablename__), since=work.queued_at)
    return take(tx, work)


def queue(tx: Tx, work: Work) -> None:
    _fence(work, "queued")
    if work.driver is not None:
        wake(tx, work.driver)
    elif fairness.has_room(tx, work):
        _offer(tx, work)


def park(tx: Tx, work: Work, status: str, *, on: str, until: datetime | None) -> None:
    _fence(work, status)
    work.parked_on, work.parked_until = on, until
    _step_aside(tx, work)


def wake(tx: Tx, key: str, *, and_below: bool = False) -> None:
    """Queues all that is parked on `key`, and with `and_below` on any `key/…` too."""
    for table in Work.__subclasses__():
        parked_on = col(table.parked_on)
        below = (parked_on > "") & parked_on.startswith(key, autoescape=True) if and_below else None
        for work in tx.where(table, parked_on=key) if below is None else tx.exec(select(table).where(below)):
            work.parked_until = None
            queue(tx, work)


def end(tx: Tx, work: Work, status: str) -> None:
    _fence(work, status)
    work.parked_until = None
    work.finished_at = now()
    _observe(tx, metrics.WORK_SECONDS.labels(work.__tablename__, status), since=work.created_at)
    _step_aside(tx, work)


def find(tx: Tx, id: str) -> Work | None:
    return next((work for table in Work.__subclasses__() if (work := tx.get(table, id))), None)


def ran_out(work: Work) -> bool:
    """Whether the work was woken by its deadline."""
    return work.parked_until is not None and work.parked_until <= now()


def announce(tx: Tx, work: Work) -> None:
    """Tells whoever waits on the work to look at it again."""
    tx.after_commit(lambda: tx.rt.bus.publish(work.id))


def _observe(tx: Tx, histogram: Histogram, *, since: datetime) -> None:
    tx.after_commit(lambda: histogram.observe((now() - since).total_seconds()))


def _offer(tx: Tx, work: Work) -> None:
    work.queued_at = now()
    tx.after_commit(lambda: jobs.enqueue(tx.rt, work))


def _step_aside(tx: Tx, work: Work) -> None:
    announce(tx, work)
    for held_back in fairness.next_in_line(tx, work):
        _offer(tx, held_back)


def _fence(work: Work, status: str) -> None:
    work.status = status
    work.epoch += 1
    work.holder = work.queued_at = work.parked_on = None
