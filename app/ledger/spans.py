"""Which steps of each chain a period of time takes in."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, literal
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from app.core.db.session import Session
from app.ledger.format import NO_HASH
from app.ledger.models import Chain, Entry


@dataclass(frozen=True)
class Period:
    start: datetime | None = None
    end: datetime | None = None


@dataclass(frozen=True)
class Point:
    step: int
    hash: str
    time: datetime


@dataclass(frozen=True)
class Span:
    """The steps of a chain that follow `before`, up to and with `last`."""

    chain: str
    before: Point
    last: Point


def spans_of(chains: Sequence[Chain], period: Period, session: Session) -> list[Span]:
    """Each bound is set by the entry just outside it, so that one deleted from inside leaves a hole that shows."""
    names = [chain.id for chain in chains]
    before = _points(session, names, _last_before(period.start)) if period.start else {}
    cut = {chain.id for chain in chains if period.end and chain.time >= period.end}
    last = _points(session, sorted(cut), _first_from(period.end) - 1) if period.end and cut else {}
    spans = []
    for chain in chains:
        origin, head = Point(0, NO_HASH, chain.time), Point(chain.step, chain.hash, chain.time)
        span = Span(chain.id, before.get(chain.id, origin), last.get(chain.id, head))
        if span.last.step > span.before.step:
            spans.append(span)
    return spans


def _last_before(moment: datetime) -> Any:
    earlier = aliased(Entry)
    steps = select(earlier.step).where(earlier.chain == Chain.id, earlier.created_at < moment)
    return steps.order_by(col(earlier.step).desc()).limit(1).scalar_subquery()


def _first_from(moment: datetime) -> Any:
    later = aliased(Entry)
    steps = select(later.step).where(later.chain == Chain.id, later.created_at >= moment)
    return steps.order_by(col(later.step)).limit(1).scalar_subquery()


def _points(session: Session, chains: list[str], step: Any) -> dict[str, Point]:
    bounds = select(Chain.id, Chain.time, step.label("step")).where(col(Chain.id).in_(chains)).subquery()
    at_bound = (col(Entry.chain) == bounds.c.id) & (col(Entry.step) == bounds.c.step)
    found = select(
        bounds.c.id,
        bounds.c.step,
        func.coalesce(Entry.hash, literal(NO_HASH)),
        func.coalesce(Entry.created_at, bounds.c.time),
    ).outerjoin_from(bounds, Entry, at_bound)
    return {row[0]: Point(*row[1:]) for row in session.exec(found.where(bounds.c.step.is_not(None)))}
