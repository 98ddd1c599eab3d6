"""Admits model requests and tool calls against the quotas, in the transaction that records them."""

from collections.abc import Collection

from app.core.db.models import Owner
from app.core.db.transaction import Tx
from app.core.errors import RateLimited
from app.core.runtime import Runtime
from app.usage import records, standing
from app.usage.schemas import plain_digits
from app.usage.standing import DEPLOYMENT, Spender, Standing
from app.work.events import Source, timestamp

OUTPUT_ALLOWANCE = 8192
"""The output tokens to hold for a request that sets no `max_tokens`."""

_UNITS = {"cost_usd": "USD", "tokens": "tokens", "tool_calls": "tool calls"}
_WHOSE = {"user": "The user's", "team": "The team's", DEPLOYMENT: "The deployment's"}


class QuotaExceeded(RateLimited):
    """A quota refuses the request, and trying again soon will not help."""


class Held(Exception):
    """Only other attempts' holds are in the way. Wait a moment, and try again."""


class _SharedPayers:
    """The teams, and the deployment, that had a quota when this process last looked."""

    def __init__(self, rt: Runtime) -> None:
        self.ids: set[str] = set()


def locks(rt: Runtime, owner: Owner) -> list[str]:
    """Locks for a write that will admit something, besides the owner's.

    They are a hint. Admission takes what it needs anyway, but a lock taken out of order can cost a retry.
    """
    known = rt.shared(_SharedPayers).ids
    return [_lock(id) for id in (owner.team_id, DEPLOYMENT) if id and id in known]


def admit_attempt(tx: Tx, owner: Owner, *, model: str, is_priced: bool) -> None:
    standings = _standings(tx, owner, ("cost_usd", "tokens"))
    for each in standings:
        if each.is_reached:
            resets_at = timestamp(each.resets_at)
            raise QuotaExceeded("quota_exceeded", _used_up(each), quota_id=each.quota.id, resets_at=resets_at)
        if each.quota.metric == "cost_usd" and not is_priced:
            raise QuotaExceeded(
                "unpriced_model",
                f"{_name(each)} cannot be kept, because the price of `{model}` is unknown. "
                "Use another model, or give this one a price in the operator's file.",
                quota_id=each.quota.id,
            )
    if any(each.used + each.held >= each.limit for each in standings):
        raise Held


def admit_call(tx: Tx, source: Source, call_id: str) -> str | None:
    """Why a quota refuses the call, if one does. An admitted call counts from now on."""
    standings = _standings(tx, source.owner, ("tool_calls",))
    if refusal := next((_used_up(each) for each in standings if each.is_reached), None):
        return refusal
    if standings:
        records.put(tx, records.id_of_call(call_id), source, call_id=call_id)
    return None


def _standings(tx: Tx, owner: Owner, metrics: Collection[str]) -> list[Standing]:
    """They stay true until the transaction ends: the caller has the user's lock, and this takes the others."""
    spender = Spender(owner.user_id, owner.team_id)
    bound = standing.binding(standing.of_spender(tx, spender), spender)
    known = tx.rt.shared(_SharedPayers).ids
    known -= {owner.team_id, DEPLOYMENT}
    known |= {payer.id for _, payer in bound if payer.kind != "user"}
    bound = [(quota, payer) for quota, payer in bound if quota.metric in metrics]
    if shared := {_lock(payer.id) for _, payer in bound if payer.kind != "user"}:
        tx.lock(*shared)
    return [standing.measure(tx, quota, payer) for quota, payer in bound]


def _lock(payer_id: str) -> str:
    return f"quota {payer_id}"


def _name(of: Standing) -> str:
    quota, limit = of.quota, plain_digits(of.limit)
    return f"{_WHOSE[of.payer.kind]} quota of {limit} {_UNITS[quota.metric]} a {quota.period} ({quota.id})"


def _used_up(of: Standing) -> str:
    return f"{_name(of)} is used up. It resets at {timestamp(of.resets_at)}, and an admin can raise it sooner."
