"""Writes usage records, and sums a run's."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from math import ceil
from typing import Any

from sqlalchemy import bindparam, select, update

from app.agent.prompt import Tokens
from app.core import metrics
from app.core.db.prepared import Prepared
from app.core.db.session import Session
from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.core.ids import new_id
from app.usage import quotas, records
from app.usage.amounts import IS_SETTLED, MICRO, PICO, RECORD_SUMS, RECORDS, Amounts
from app.usage.feed import Intake
from app.usage.models import UsageRecord
from app.usage.schemas import Usage
from app.work.events import Source
from app.work.presence import Presence

_LARGEST_HOLD = 10**12
"""Callers choose `max_tokens`, and a sum of holds must fit in 64 bits."""
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")
_COUNTED = (RECORDS.id, RECORDS.model, RECORDS.cost_pico_usd, *(RECORDS[f"{kind}_tokens"] for kind in _TOKEN_KINDS))
_OPEN_ATTEMPTS = update(table_of(UsageRecord)).where(RECORDS.model.is_not(None), ~IS_SETTLED)
_REVISE = Prepared(_OPEN_ATTEMPTS.where(RECORDS.id == bindparam("of")))
_SETTLE, _SETTLE_RUN = (
    Prepared(_OPEN_ATTEMPTS.where(column == bindparam("of")).returning(*_COUNTED))
    for column in (RECORDS.id, RECORDS.run_id)
)
_BY_RUN = select(RECORDS.run_id, *RECORD_SUMS).where(IS_SETTLED).group_by(RECORDS.run_id)
_OF_RUN = Prepared(_BY_RUN.where(RECORDS.run_id == bindparam("of")))


@dataclass(frozen=True)
class Charge:
    tokens: Tokens
    cost: Decimal | None

    @property
    def columns(self) -> dict[str, Any]:
        return {
            "input_tokens": self.tokens.input,
            "output_tokens": self.tokens.output,
            "cache_read_tokens": self.tokens.cache_read,
            "cache_write_tokens": self.tokens.cache_write,
            "estimated": self.tokens.estimated,
            "cost_pico_usd": None if self.cost is None else round(self.cost * PICO),
        }


def open_attempt(
    tx: Tx, source: Source, *, model: str, agent: str | None, estimate: Charge, most: Charge | None = None
) -> str:
    """Records a model request before it is sent. If it is never settled, the estimate stands.

    Until then it holds `most` against the quotas. Raises QuotaExceeded or Held, having changed nothing.
    """
    quotas.admit_attempt(tx, source.owner, model=model, is_priced=estimate.cost is not None)
    most, id = most or estimate, new_id("use")
    hold = {
        "holder": tx.rt.shared(Presence).id,
        "held_tokens": min(most.tokens.total, _LARGEST_HOLD),
        "held_micro_usd": min(ceil((most.cost or 0) * MICRO), _LARGEST_HOLD),
    }
    records.put(tx, id, source, model=model, agent=agent, **estimate.columns, **hold)
    return id


def revise_attempt(tx: Tx, id: str, charge: Charge, *, outcome: str | None = None, ms: int | None = None) -> None:
    """With an `outcome`, this settles it."""
    if outcome:
        _settle(tx, _SETTLE, id, charge.columns | records.settled(outcome, ms))
    else:
        tx.run(_REVISE, charge.columns | {"of": id})


def settle_orphans(tx: Tx, run_id: str) -> Sequence[str]:
    """Settles, as estimates, the attempts that a crash or a cancel left open. Returns their ids."""
    return _settle(tx, _SETTLE_RUN, run_id, records.settled("interrupted"))


def record_call(
    tx: Tx, source: Source, *, call_id: str, tool: str, agent: str | None, status: str, ms: int | None
) -> None:
    id = records.id_of_call(call_id)
    records.put(tx, id, source, call_id=call_id, tool=tool, agent=agent, outcome=status, duration_ms=ms)
    tx.after_commit(tx.rt.shared(Intake).nudge)
    if ms is not None:
        tx.after_commit(lambda: metrics.TOOL_SECONDS.labels(status).observe(ms / 1000))


def of_runs(session: Session, run_ids: Sequence[str]) -> dict[str, Usage]:
    if len(run_ids) == 1:
        sums = session.run(_OF_RUN, {"of": run_ids[0]})
    else:
        sums = session.execute(_BY_RUN.where(RECORDS.run_id.in_(run_ids))).all()
    found = {run_id: Amounts.of(row).usage for run_id, *row in sums}
    return {run_id: found.get(run_id) or Usage() for run_id in run_ids}


def _settle(tx: Tx, which: Prepared, of: str, values: dict[str, Any]) -> list[str]:
    settled = tx.run(which, values | {"of": of})
    for attempt in settled:
        tx.after_commit(partial(_count, *attempt[1:]))
        tx.after_commit(tx.rt.shared(Intake).nudge)
    return [id for id, *_ in settled]


def _count(model: str, pico_usd: int | None, *tokens: int) -> None:
    provider = model.partition(":")[0]
    for kind, count in zip(_TOKEN_KINDS, tokens, strict=True):
        metrics.TOKENS.labels(provider, kind).inc(count)
    if pico_usd is not None:
        metrics.SPEND.labels(provider).inc(pico_usd / PICO)
