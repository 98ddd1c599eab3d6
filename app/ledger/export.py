"""Signed checkpoints, and exports: entries between such checkpoints."""

from collections.abc import AsyncIterator
from functools import partial

from sqlmodel import col, select

from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.ledger import keys, pages
from app.ledger.format import Line, Signer, timestamp, write_line
from app.ledger.models import Chain, Entry
from app.ledger.scope import Scope
from app.ledger.spans import Period, Span, spans_of

_LINES = select(Entry.step, Entry.line)


class Series:
    """The checkpoints of one file. Each part covers a bounded number of chains."""

    def __init__(self, rt: Runtime, signer: Signer, scope: Scope, period: Period) -> None:
        self._rt, self._signer, self._scope, self._period = rt, signer, scope, period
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
                    rows = await pages.entries(self._rt, _LINES, span.chain, after=step, up_to=span.last.step)
                    step = rows[-1].step if rows else span.last.step
                    yield "".join(f"{row.line}\n" for row in rows)
            yield self._closing(part, spans, last)

    async def _parts(self) -> AsyncIterator[tuple[int, list[Span], bool]]:
        """Yields each part's number, its spans, and whether it is the last. There is always one."""
        part, held = 1, list[Span]()
        reaches_start = [col(Chain.time) >= self._period.start] if self._period.start else []
        async for chains in pages.chains(self._rt, self._scope, *reaches_start):
            if spans := await self._rt.db.scan(partial(spans_of, chains, self._period)):
                if held:
                    yield part, held, False
                    part += 1
                held = spans
        yield part, held, True

    def _opening(self, part: int, spans: list[Span]) -> str:
        listed = [
            {"chain": s.chain, "first_step": s.before.step + 1, "prev_hash": s.before.hash, "last_step": s.last.step}
            for s in spans
        ]
        return self._line({"position": "opening", "part": part, "spans": listed})

    def _closing(self, part: int, spans: list[Span], last: bool) -> str:
        heads = [
            {"chain": s.chain, "step": s.last.step, "hash": s.last.hash, "time": timestamp(s.last.time)} for s in spans
        ]
        return self._line({"position": "closing", "part": part, "last": last, "heads": heads})

    def _line(self, fields: Line) -> str:
        return write_line(self._signer.sign("checkpoint", self._fields | fields)) + "\n"


async def begin(rt: Runtime, scope: Scope, period: Period) -> Series:
    """Whatever can be refused is refused here, before a reply has started."""
    return Series(rt, await rt.db.write(keys.signer, lock=keys.LOCK), scope, period)
