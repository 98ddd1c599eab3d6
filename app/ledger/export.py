"""Writes signed checkpoints, and exports, which are entries between such checkpoints."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from sqlalchemy import func, literal
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from app.core.deps import CoreServices
from app.core.ids import new_id, now
from app.ledger import entries, keys
from app.ledger.entries import LedgerScope, TimeRange
from app.ledger.format import NO_HASH, Line, Signer, timestamp, write_line
from app.ledger.models import Chain, LedgerEntry

_LINES = select(LedgerEntry.step, LedgerEntry.line)


@dataclass(frozen=True)
class _Position:
    step: int
    hash: str
    time: datetime


@dataclass(frozen=True)
class _StepRange:
    """The steps of a chain after `before`, up to and including `last`."""

    chain: str
    before: _Position
    last: _Position


def _step_ranges(chains: Sequence[Chain], period: TimeRange, session: Session) -> list[_StepRange]:
    """The steps of each chain that fall in `period`.

    Each bound is set by the entry just outside it, so that an entry deleted from inside shows as a gap.
    """
    names = [chain.id for chain in chains]
    before = _positions(session, names, _last_before(period.start)) if period.start else {}
    cut = {chain.id for chain in chains if period.end and chain.time >= period.end}
    last = _positions(session, sorted(cut), _first_from(period.end) - 1) if period.end and cut else {}
    spans = []
    for chain in chains:
        origin, head = _Position(0, NO_HASH, chain.time), _Position(chain.step, chain.hash, chain.time)
        span = _StepRange(chain.id, before.get(chain.id, origin), last.get(chain.id, head))
        if span.last.step > span.before.step:
            spans.append(span)
    return spans


def _last_before(moment: datetime) -> Any:
    earlier = aliased(LedgerEntry)
    steps = select(earlier.step).where(earlier.chain == Chain.id, earlier.created_at < moment)
    return steps.order_by(col(earlier.step).desc()).limit(1).scalar_subquery()


def _first_from(moment: datetime) -> Any:
    later = aliased(LedgerEntry)
    steps = select(later.step).where(later.chain == Chain.id, later.created_at >= moment)
    return steps.order_by(col(later.step)).limit(1).scalar_subquery()


def _positions(session: Session, chains: list[str], step: Any) -> dict[str, _Position]:
    bounds = select(Chain.id, Chain.time, step.label("step")).where(col(Chain.id).in_(chains)).subquery()
    at_bound = (col(LedgerEntry.chain) == bounds.c.id) & (col(LedgerEntry.step) == bounds.c.step)
    found = select(
        bounds.c.id,
        bounds.c.step,
        func.coalesce(LedgerEntry.hash, literal(NO_HASH)),
        func.coalesce(LedgerEntry.created_at, bounds.c.time),
    ).outerjoin_from(bounds, LedgerEntry, at_bound)
    return {row[0]: _Position(*row[1:]) for row in session.exec(found.where(bounds.c.step.is_not(None)))}


class ExportWriter:
    """Writes one export or checkpoint file, in parts of at most `page_size` chains."""

    def __init__(
        self, services: CoreServices, signer: Signer, scope: LedgerScope, period: TimeRange, page_size: int
    ) -> None:
        self._services, self._signer, self._scope, self._period = services, signer, scope, period
        self._page_size = page_size
        bounds = {"from": period.start and timestamp(period.start), "to": period.end and timestamp(period.end)}
        self._fields = {"series": new_id("cp"), "time": timestamp(now()), "scope": vars(scope) | bounds}

    async def checkpoint(self) -> AsyncIterator[str]:
        async for part, spans, last in self._parts():
            yield self._closing(part, spans, last)

    async def export(self) -> AsyncIterator[str]:
        async for part, spans, last in self._parts():
            yield self._opening(part, spans)
            for span in spans:
                step = span.before.step
                while step < span.last.step:
                    rows = await entries.entry_page(
                        self._services.db, _LINES, span.chain, after=step, up_to=span.last.step, limit=self._page_size
                    )
                    step = rows[-1].step if rows else span.last.step
                    yield "".join(f"{row.line}\n" for row in rows)
            yield self._closing(part, spans, last)

    async def _parts(self) -> AsyncIterator[tuple[int, list[_StepRange], bool]]:
        """Yields each part's number, its spans, and whether it is the last. There is always one."""
        part, held = 1, list[_StepRange]()
        reaches_start = [col(Chain.time) >= self._period.start] if self._period.start else []
        async for chains in entries.chain_pages(self._services.db, self._scope, *reaches_start, limit=self._page_size):
            if spans := await self._services.db.scan(partial(_step_ranges, chains, self._period), is_long=True):
                if held:
                    yield part, held, False
                    part += 1
                held = spans
        yield part, held, True

    def _opening(self, part: int, spans: list[_StepRange]) -> str:
        listed = [
            {"chain": s.chain, "first_step": s.before.step + 1, "prev_hash": s.before.hash, "last_step": s.last.step}
            for s in spans
        ]
        return self._line({"position": "opening", "part": part, "spans": listed})

    def _closing(self, part: int, spans: list[_StepRange], last: bool) -> str:
        heads = [
            {"chain": s.chain, "step": s.last.step, "hash": s.last.hash, "time": timestamp(s.last.time)} for s in spans
        ]
        return self._line({"position": "closing", "part": part, "last": last, "heads": heads})

    def _line(self, fields: Line) -> str:
        return write_line(self._signer.sign("checkpoint", self._fields | fields)) + "\n"


async def begin(
    services: CoreServices, scope: LedgerScope, period: TimeRange, *, page_size: int = entries.CHAINS_PER_PAGE
) -> ExportWriter:
    """Loads the signing key first, so that a failure comes before the reply has started."""
    signer = await services.db.write(partial(keys.signer, services.sealer), lock=keys.LOCK)
    return ExportWriter(services, signer, scope, period, page_size)
