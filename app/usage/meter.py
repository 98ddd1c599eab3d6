"""Writes usage records, and sums them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sqlalchemy import case, func, select, update
from sqlmodel import Session, col

from app.agent.prompt import Tokens
from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.core.ids import new_id, now
from app.usage.models import UsageRecord
from app.usage.schemas import Usage
from app.work.events import Source

_PICO = 10**12
_HALF = 10**6
_RECORDS = table_of(UsageRecord).c

TOKEN_COLUMNS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
IS_SETTLED = _RECORDS.outcome.is_not(None)
SUMS = (
    *(func.sum(_RECORDS[name]) for name in TOKEN_COLUMNS),
    func.count(_RECORDS.model),
    func.count(_RECORDS.call_id),
    func.count(_RECORDS.cost_pico_usd),
    # In two halves, since one 64-bit sum would overflow at nine million dollars.
    func.sum(_RECORDS.cost_pico_usd // _HALF),
    func.sum(_RECORDS.cost_pico_usd % _HALF),
    func.count(case((_RECORDS.estimated, 1))),
)


@dataclass(frozen=True)
class Charge:
    tokens: Tokens
    cost: Decimal | None

    @property
    def columns(self) -> dict[str, Any]:
        counts = (self.tokens.input, self.tokens.output, self.tokens.cache_read, self.tokens.cache_write)
        return dict(zip(TOKEN_COLUMNS, counts, strict=True)) | {
            "estimated": self.tokens.estimated,
            "cost_pico_usd": None if self.cost is None else round(self.cost * _PICO),
        }


def open_attempt(
    tx: Tx, source: Source, *, model: str, agent: str | None, estimate: Charge, most: Charge | None = None
) -> str:
    """Records a model request before it is sent. If it is never settled, the estimate stands."""
    return _add(tx, source, model=model, agent=agent, **estimate.columns).id


def revise_attempt(tx: Tx, id: str, charge: Charge, *, outcome: str | None = None, ms: int | None = None) -> None:
    """With an `outcome`, this settles it."""
    still_open = update(UsageRecord).where(col(UsageRecord.id) == id, ~IS_SETTLED)
    tx.connection().execute(still_open.values(outcome=outcome, duration_ms=ms, **charge.columns))


def settle_orphans(tx: Tx, run_id: str) -> Sequence[str]:
    """Settles, as estimates, the attempts that a crash or a cancel left open. Returns their ids."""
    orphans = update(UsageRecord).where(col(UsageRecord.run_id) == run_id, ~IS_SETTLED).values(outcome="interrupted")
    return tx.connection().scalars(orphans.returning(col(UsageRecord.id))).all()


def record_call(
    tx: Tx, source: Source, *, call_id: str, tool: str, agent: str | None, status: str, ms: int | None
) -> None:
    _add(tx, source, call_id=call_id, tool=tool, agent=agent, outcome=status, duration_ms=ms)


def of_runs(session: Session, run_ids: Sequence[str]) -> dict[str, Usage]:
    sums = select(_RECORDS.run_id, *SUMS).where(_RECORDS.run_id.in_(run_ids), IS_SETTLED).group_by(_RECORDS.run_id)
    session.flush()
    found = {run_id: from_sums(row) for run_id, *row in session.connection().execute(sums)}
    return {run_id: found.get(run_id) or Usage() for run_id in run_ids}


def from_sums(row: Sequence[Any]) -> Usage:
    *tokens, requests, calls, priced, high, low, estimates = (int(value or 0) for value in row)
    return Usage(
        **dict(zip(TOKEN_COLUMNS, tokens, strict=True)),
        model_requests=requests,
        tool_calls=calls,
        cost_usd=dollars(high * _HALF + low) if priced else None,
        unpriced_requests=requests - priced,
        estimated=estimates > 0,
    )


def dollars(pico_usd: int) -> Decimal:
    return Decimal(pico_usd) / _PICO


def _add(tx: Tx, source: Source, **fields: Any) -> UsageRecord:
    at = now()
    record = UsageRecord(
        id=new_id("use"),
        created_at=at,
        day=at.date().isoformat(),
        run_id=source.run_id,
        session_id=source.session_id,
        meta=dict(source.metadata),
        **source.owner.columns,
        **fields,
    )
    tx.add(record)
    return record
