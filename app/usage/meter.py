"""Writes usage records, and sums a run's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from math import ceil
from typing import Any

from sqlalchemy import bindparam, select, update
from sqlmodel import Session

from app.agent.prompt import Tokens
from app.core import metrics
from app.core.db import precompiled
from app.core.db.statements import table_of
from app.core.db.transaction import Changes, Transaction
from app.core.ids import new_id
from app.usage import quotas, store
from app.usage.amounts import IS_SETTLED, MICRO, PICO, RECORD_SUMS, RECORDS, Amounts
from app.usage.feed import METERED
from app.usage.models import UsageRecord
from app.usage.schemas import BilledTo, Usage
from app.work.events import Source

_MAX_HOLD = 10**12
"""Callers choose `max_tokens`, and a sum of holds must fit in 64 bits."""
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")
_AMOUNTS = RECORDS.cost_pico_usd, *(RECORDS[f"{kind}_tokens"] for kind in _TOKEN_KINDS)
_OPEN_ATTEMPTS = update(table_of(UsageRecord)).where(RECORDS.model.is_not(None), ~IS_SETTLED)
_REVISE = _OPEN_ATTEMPTS.where(RECORDS.id == bindparam("of"))
_SETTLE_RUN = _OPEN_ATTEMPTS.where(RECORDS.run_id == bindparam("of")).returning(
    RECORDS.id, RECORDS.model, RECORDS.billed_to, *_AMOUNTS
)
_BY_RUN = select(RECORDS.run_id, *RECORD_SUMS).where(IS_SETTLED).group_by(RECORDS.run_id)
_OF_RUN = _BY_RUN.where(RECORDS.run_id == bindparam("of"))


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

    @property
    def usage(self) -> Usage:
        """As its record counts in a sum."""
        tokens, pico_usd = self.tokens, self.columns["cost_pico_usd"]
        counts = tokens.input, tokens.output, tokens.cache_read, tokens.cache_write
        cost = {"priced_requests": int(pico_usd is not None), "pico_usd": pico_usd or 0}
        return Amounts(*counts, model_requests=1, estimates=int(tokens.estimated), **cost).usage


@dataclass(frozen=True)
class Attempt:
    """One model request."""

    source: Source
    model: str
    agent: str | None
    estimate: Charge
    most: Charge | None = None
    billed_to: BilledTo = "deployment"
    id: str = field(default_factory=partial(new_id, "use"))


def admit_attempt(tx: Transaction, attempt: Attempt) -> None:
    """Raises QuotaExceeded or QuotaHeld."""
    is_priced = attempt.estimate.cost is not None
    quotas.admit_attempt(
        tx, attempt.source.owner, model=attempt.model, is_priced=is_priced, billed_to=attempt.billed_to
    )


def open_attempt(changes: Changes, attempt: Attempt, *, holder: str) -> None:
    """Records a model request before it is sent. If it is never settled, the estimate stands.

    Until then it holds `most` against the quotas. The same write must admit it, or check that no quota binds.
    """
    most = attempt.most or attempt.estimate
    hold = {
        "holder": holder,
        "held_tokens": min(most.tokens.total, _MAX_HOLD),
        "held_micro_usd": min(ceil((most.cost or 0) * MICRO), _MAX_HOLD),
    }
    fields = {"model": attempt.model, "agent": attempt.agent, "billed_to": attempt.billed_to}
    store.add(changes, attempt.id, attempt.source, **fields, **attempt.estimate.columns, **hold)


def settle_attempt(changes: Changes, attempt: Attempt, charge: Charge, *, outcome: str, ms: int) -> None:
    """The write must hold the run's lease, since whoever takes that settles the run's open attempts."""
    amounts = charge.columns
    store.settle(changes, attempt.id, attempt.source.owner.user_id, **amounts, **store.settled(outcome, ms))
    _note_settled(changes, attempt.model, attempt.billed_to, *(amounts[column.name] for column in _AMOUNTS))


def revise_attempt(tx: Transaction, id: str, charge: Charge) -> None:
    """Updates an open attempt's amounts."""
    tx.execute(_REVISE, charge.columns | {"of": id})


def raise_output(tx: Transaction, id: str, output: int, price: Callable[[Tokens], Decimal | None]) -> None:
    """Raises an unsettled attempt's estimate to at least `output` tokens."""
    for stored in tx.execute(
        select(RECORDS.input_tokens).where(RECORDS.id == id, RECORDS.output_tokens < output)
    ).all():
        tokens = Tokens(stored.input_tokens, output, estimated=True)
        revise_attempt(tx, id, Charge(tokens, price(tokens)))


def settle_orphans(tx: Transaction, run_id: str) -> Sequence[str]:
    """Settles, as estimates, the attempts that a crash or a cancel left open. Returns their ids."""
    settled = precompiled.execute(tx, _SETTLE_RUN, store.settled("interrupted") | {"of": run_id})
    for attempt in settled:
        _note_settled(tx, *attempt[1:])
    if settled:
        quotas.announce_room(tx)
    return [id for id, *_ in settled]


def unsettled_attempt(session: Session, run_id: str) -> tuple[str, str] | None:
    """The id and model of the request that the run is making."""
    unsettled = select(RECORDS.id, RECORDS.model).where(RECORDS.run_id == run_id, ~IS_SETTLED)
    return next(((row.id, row.model) for row in session.execute(unsettled)), None)


def record_call(
    tx: Changes, source: Source, *, call_id: str, tool: str, agent: str | None, status: str, ms: int | None
) -> None:
    fields = {"call_id": call_id, "tool": tool, "agent": agent, "outcome": status, "duration_ms": ms}
    store.put(tx, store.id_of_call(call_id), source, **fields)
    tx.publish(METERED, local=True)
    if ms is not None:
        tx.after_commit(lambda: metrics.labelled(metrics.TOOL_SECONDS, status).observe(ms / 1000))


def of_runs(session: Session, run_ids: Sequence[str]) -> dict[str, Usage]:
    if len(run_ids) == 1:
        sums = precompiled.execute(session, _OF_RUN, {"of": run_ids[0]})
    else:
        sums = session.execute(_BY_RUN.where(RECORDS.run_id.in_(run_ids))).all()
    found = {run_id: Amounts.of(row).usage for run_id, *row in sums}
    return {run_id: found.get(run_id) or Usage() for run_id in run_ids}


def _note_settled(changes: Changes, *model_and_amounts: Any) -> None:
    changes.after_commit(partial(_update_metrics, *model_and_amounts))
    changes.publish(METERED, local=True)


def _update_metrics(model: str, billed_to: str, pico_usd: int | None, *tokens: int) -> None:
    provider = model.partition(":")[0]
    for kind, count in zip(_TOKEN_KINDS, tokens, strict=True):
        metrics.TOKENS.labels(provider, kind).inc(count)
    if pico_usd is not None and billed_to == "deployment":
        metrics.SPEND.labels(provider).inc(pico_usd / PICO)
