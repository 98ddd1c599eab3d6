"""Enforces quotas: which bind a user, how much of each is used, admission, and the events near the limit."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Executable,
    Select,
    String,
    bindparam,
    func,
    literal,
    literal_column,
    null,
    union_all,
)
from sqlalchemy import select as select_columns
from sqlmodel import Session, col, select

from app.auth.models import Team, User
from app.core.db import precompiled
from app.core.db.models import Owner
from app.core.db.transaction import Changes, Transaction, UserTransaction
from app.core.errors import RateLimited
from app.core.ids import now
from app.core.lease import is_alive
from app.usage import allowances, periods, rollups, store
from app.usage.amounts import RECORD_SUMS, RECORDS, ROLLUP_SUMS, ROLLUPS, ZERO, Amounts, in_tail
from app.usage.models import Quota, QuotaNotice, UsageRecord
from app.usage.schemas import BilledTo, QuotaReached, QuotaWarning, plain_digits
from app.webhooks import outbox
from app.work import events
from app.work.events import EventData, Source, timestamp

DEPLOYMENT = "deployment"
ROOM = "quota_room"
"""The local topic that says that quotas may have more room: those of `payers`, or with an empty message any."""

_OF_SUBJECTS = select(Quota).where(col(Quota.subject).in_(bindparam("subjects", expanding=True)))
_MAX_SUBJECTS = 5
_OF_SPENDER = select(Quota).where(col(Quota.subject).in_([bindparam(f"s{place}") for place in range(_MAX_SUBJECTS)]))
_ANY_OF_SPENDER = _OF_SPENDER.with_only_columns(col(Quota.id)).limit(1)
_CUBES = {"user": rollups.USER, "team": rollups.TEAM, DEPLOYMENT: rollups.TOTAL}


DEFAULT_OUTPUT_HOLD = 8192
"""The output tokens to hold for a request that sets no `max_tokens`."""

_MAX_ALLOWANCE = 100
_ALLOWANCE_DIVISOR = 10
"""An allowance is at most a tenth of what is free, so allowances shrink to nothing near the limit."""
_UNITS = {"cost_usd": "USD", "tokens": "tokens", "tool_calls": "tool calls"}
_POSSESSIVES = {"user": "The user's", "team": "The team's", DEPLOYMENT: "The deployment's"}


class Spender(NamedTuple):
    user_id: str | None
    team_id: str | None

    @property
    def subjects(self) -> list[str]:
        """The `Quota.subject` values that may bind this spender. Defaults come before the quotas that replace them."""
        return [
            *(["each_user", self.user_id] if self.user_id else []),
            *(["each_team", self.team_id] if self.team_id else []),
            DEPLOYMENT,
        ]


class Payer(NamedTuple):
    """Whose usage is counted together: a `user`'s, a `team`'s or the `deployment`'s."""

    kind: str
    id: str

    @classmethod
    def of(cls, quota: Quota, spender: Spender) -> "Payer":
        kind = quota.level.removeprefix("each_")
        return cls(kind, {"user": spender.user_id, "team": spender.team_id}.get(kind) or DEPLOYMENT)


@dataclass(frozen=True)
class QuotaStatus:
    quota: Quota
    payer: Payer
    period_start: datetime
    resets_at: datetime
    used: Decimal
    held: Decimal

    @property
    def limit(self) -> Decimal:
        return Decimal(self.quota.limit)

    @property
    def is_reached(self) -> bool:
        return self.used >= self.limit


class _Window(NamedTuple):
    """Which usage a quota counts, whoever its payer is."""

    payer_kind: str
    with_team_paid: bool
    start: datetime


def _of_subjects(session: Session, subjects: Iterable[str]) -> Sequence[Quota]:
    return session.exec(_OF_SUBJECTS, params={"subjects": list(subjects)}).all()


def of_spender(session: Session, spender: Spender) -> list[tuple[Quota, Payer]]:
    """The quotas that bind the spender. Subjects are repeated to a fixed count, so that the statement is reused."""
    subjects = {f"s{place}": subject for place, subject in zip(range(_MAX_SUBJECTS), cycle(spender.subjects))}
    session.flush()
    if not precompiled.execute(session, _ANY_OF_SPENDER, subjects):
        return []
    return _select_binding(session.exec(_OF_SPENDER, params=subjects), spender)


def _select_binding(quotas: Iterable[Quota], spender: Spender) -> list[tuple[Quota, Payer]]:
    """A user's or team's own quota replaces the default with the same metric, period and author."""
    subjects = spender.subjects
    chosen: dict[tuple[Payer, str, str, bool], tuple[Quota, Payer]] = {}
    theirs = (quota for quota in quotas if quota.subject in subjects and quota.team_id in (None, spender.team_id))
    for quota in sorted(theirs, key=lambda each: (not each.level.startswith("each_"), subjects.index(each.subject))):
        payer = Payer.of(quota, spender)
        chosen[payer, quota.metric, quota.period, quota.by_team] = quota, payer
    return list(chosen.values())


def counts(quota: Quota, billed_to: BilledTo) -> bool:
    """The operator's quotas on cost guard the operator's money, and the deployment's quotas are shared by all teams.

    So neither counts, or stops, a request that a team's own key pays for.
    """
    return billed_to == "deployment" or quota.by_team or (quota.metric != "cost_usd" and quota.level != DEPLOYMENT)


def measure(session: Session, quota: Quota, payer: Payer) -> QuotaStatus:
    return measure_all(session, [(quota, payer)])[0]


def measure_all(session: Session, wanted: Sequence[tuple[Quota, Payer]]) -> list[QuotaStatus]:
    """One statement serves all the quotas that count the same kind of payer's usage from the same moment."""
    moment, payer_ids = now(), defaultdict[_Window, set[str]](set)
    bounds = [periods.bounds(moment, quota.period, quota.tz) for quota, _ in wanted]
    windows = [
        _Window(payer.kind, counts(quota, "team"), start)
        for (quota, payer), (start, _) in zip(wanted, bounds, strict=True)
    ]
    for window, (_, payer) in zip(windows, wanted, strict=True):
        payer_ids[window].add(payer.id)
    usage = {window: _sum_usage(session, window, ids) for window, ids in payer_ids.items()}
    return [
        QuotaStatus(quota, payer, *period, *(Decimal(getattr(of, quota.metric)) for of in usage[window][payer.id]))
        for (quota, payer), period, window in zip(wanted, bounds, windows, strict=True)
    ]


def _sum_usage(session: Session, window: _Window, payer_ids: Collection[str]) -> dict[str, tuple[Amounts, Amounts]]:
    """By payer id, what is used and what is held."""
    values = {
        "payers": list(payer_ids),
        "since": window.start,
        "first": rollups.floor(window.start, rollups.QUARTER),
        "midnight": rollups.ceiling(window.start, rollups.DAY),
    }
    totals = dict.fromkeys(payer_ids, (ZERO, ZERO))
    statement = _usage_statement(window.payer_kind, with_team_paid=window.with_team_paid)
    for id, tokens, micro_usd, *sums in session.execute(statement, values):
        used, held = totals[id]
        hold = Amounts(input_tokens=int(tokens or 0), micro_usd=int(micro_usd or 0))
        totals[id] = used.plus(Amounts.of(sums)), held.plus(hold)
    return totals


@cache
def _usage_statement(kind: str, *, with_team_paid: bool) -> Executable:
    """Sums a period's usage and holds in one statement, so that a record that is rolled up meanwhile counts once."""
    cube, payers = _CUBES[kind], bindparam("payers", type_=String, expanding=True)

    def theirs(columns: Any) -> list[ColumnElement[bool]]:
        whose = [] if kind == DEPLOYMENT else [columns[f"{kind}_id"].in_(payers)]
        return whose if with_team_paid else [*whose, columns.billed_to == "deployment"]

    def by_payer(columns: Any, *sums: ColumnElement[Any]) -> Select[Any]:
        if kind == DEPLOYMENT:
            return select_columns(literal(DEPLOYMENT), *sums)
        # Grouping by the bare column would tempt a planner to read the whole table in the order of that column's index.
        payer_id = columns[f"{kind}_id"] + literal_column("''")
        return select_columns(payer_id, *sums).group_by(payer_id)

    rolled = by_payer(ROLLUPS, null(), null(), *ROLLUP_SUMS).where(*theirs(ROLLUPS))
    recent = (RECORDS.created_at >= bindparam("since"), *theirs(RECORDS))
    # An attempt whose process has died holds nothing. It counts at its estimate, which it will be settled at.
    is_held = is_alive(col(UsageRecord.holder))
    holds = (func.sum(RECORDS.held_tokens), func.sum(RECORDS.held_micro_usd))
    return union_all(
        by_payer(RECORDS, *holds, *(null() for _ in RECORD_SUMS)).where(in_tail(*recent, is_held)),
        by_payer(RECORDS, null(), null(), *RECORD_SUMS).where(in_tail(*recent, ~is_held)),
        rolled.where(
            ROLLUPS.series == cube.series(rollups.QUARTER),
            ROLLUPS.start >= bindparam("first"),
            ROLLUPS.start < bindparam("midnight"),
        ),
        rolled.where(ROLLUPS.series == cube.series(rollups.DAY), ROLLUPS.start >= bindparam("midnight")),
    )


class QuotaExceeded(RateLimited):
    """A quota refuses the request, and trying again soon will not help."""


class QuotaHeld(Exception):
    """Only other attempts' holds are in the way. Try again when some have ended."""

    def __init__(self, status: QuotaStatus) -> None:
        self.payer = status.payer
        self.detail = f"{_describe(status)} has no room until the model requests that are under way have ended."


@dataclass(frozen=True)
class BindingQuotas:
    """Which kinds of quota bind a user. Taking the locks when a write begins, in order, avoids deadlocks."""

    limit_calls: bool
    limit_models: bool
    call_locks: list[str]
    model_locks: list[str]


def binding(session: Session, user_id: str, team_id: str | None) -> BindingQuotas:
    bound = of_spender(session, Spender(user_id, team_id))
    on_calls = [(quota, payer) for quota, payer in bound if quota.metric == "tool_calls"]
    on_models = [(quota, payer) for quota, payer in bound if quota.metric != "tool_calls"]
    return BindingQuotas(bool(on_calls), bool(on_models), _locks(on_calls), _locks(on_models))


def admit_attempt(tx: Transaction, owner: Owner, *, model: str, is_priced: bool, billed_to: BilledTo) -> None:
    """The caller has the user's lock, and this takes the shared ones. Raises QuotaExceeded or QuotaHeld."""
    bound = _on_models(tx, owner, billed_to)
    tx.lock(*_locks(bound))
    statuses = measure_all(tx, bound)
    if refusal := _refusal(statuses, None if is_priced else model):
        raise refusal
    for each in statuses:
        if each.used + each.held >= each.limit:
            raise QuotaHeld(each)


def model_refusal(
    session: Session, owner: Owner, *, unpriced_model: str | None, billed_to: BilledTo
) -> QuotaExceeded | None:
    """What `admit_attempt` would refuse a request with. This takes no lock, and ignores holds."""
    return _refusal(measure_all(session, _on_models(session, owner, billed_to)), unpriced_model)


def _on_models(session: Session, owner: Owner, billed_to: BilledTo) -> list[tuple[Quota, Payer]]:
    return [each for each in _with_metric(session, owner, "cost_usd", "tokens") if counts(each[0], billed_to)]


def _refusal(statuses: Iterable[QuotaStatus], unpriced_model: str | None) -> QuotaExceeded | None:
    for each in statuses:
        if each.is_reached:
            resets_at = timestamp(each.resets_at)
            return QuotaExceeded("quota_exceeded", _describe_used_up(each), quota_id=each.quota.id, resets_at=resets_at)
        if each.quota.metric == "cost_usd" and unpriced_model:
            return QuotaExceeded(
                "unpriced_model",
                f"{_describe(each)} cannot be kept, because the price of `{unpriced_model}` is unknown. "
                "Use another model, or give this one a price in the operator's file.",
                quota_id=each.quota.id,
            )
    return None


def announce_room(tx: Changes, owner: Owner | None = None) -> None:
    """After the commit, wakes the runs that now fit under the owner's quotas, or under any."""
    payers = {"payers": [*filter(None, (owner.user_id, owner.team_id)), DEPLOYMENT]} if owner else None
    tx.publish(ROOM, payers, local=True)


def admit_from_allowance(tx: UserTransaction, source: Source, call_id: str) -> bool:
    """Admits a call with no shared lock. If this returns False, nothing has changed, and `admit_call` decides."""
    own = [(quota, payer) for quota, payer in _with_metric(tx, source.owner, "tool_calls") if payer.kind == "user"]
    if any(measure(tx, *each).is_reached for each in own) or not allowances.spend(tx, source.owner):
        return False
    store.put(tx, store.id_of_call(call_id), source, call_id=call_id)
    return True


def admit_call(tx: UserTransaction, source: Source, call_id: str) -> str | None:
    """Returns the reason if a quota refuses the call. An admitted call counts from now on.

    If the shared quotas have room, this also grants the user an allowance for their next calls.
    """
    version = allowances.current_version(tx, source.owner)
    bound = _with_metric(tx, source.owner, "tool_calls")
    tx.lock(*_locks(bound))
    shared: list[tuple[int, datetime]] = []
    for quota, payer in bound:
        status, unspent = (measure(tx, quota, payer), 0) if payer.kind == "user" else _measure_shared(tx, quota, payer)
        if status.is_reached:
            return _describe_used_up(status)
        if payer.kind != "user":
            shared.append((int(status.limit - status.used) - unspent, status.resets_at))
    if bound:
        store.put(tx, store.id_of_call(call_id), source, call_id=call_id)
    if shared and (calls := min(_MAX_ALLOWANCE, *(free // _ALLOWANCE_DIVISOR for free, _ in shared))):
        allowances.grant(tx, source.owner, calls, version=version, period_end=min(end for _, end in shared))
    return None


def _measure_shared(tx: Transaction, quota: Quota, payer: Payer) -> tuple[QuotaStatus, int]:
    """The quota's status, and the calls left in its allowances. When little else is free, it takes those back."""
    team_id = payer.id if payer.kind == "team" else None
    # In this order, a call that is admitted between the two reads counts twice, and is never missed.
    unspent, status = allowances.count_unspent(tx, team_id), measure(tx, quota, payer)
    if unspent and status.limit - status.used - unspent < _ALLOWANCE_DIVISOR:
        allowances.revoke(tx, team_id)
        return measure(tx, quota, payer), 0
    return status, unspent


def _with_metric(session: Session, owner: Owner, *metrics: str) -> list[tuple[Quota, Payer]]:
    """The quotas on these metrics that bind the owner."""
    bound = of_spender(session, Spender(owner.user_id, owner.team_id))
    return [(quota, payer) for quota, payer in bound if quota.metric in metrics]


def _locks(bound: list[tuple[Quota, Payer]]) -> list[str]:
    """Calls and model requests never wait for each other. A user's own quota needs only the user's lock."""
    shared = [(quota, payer) for quota, payer in bound if payer.kind != "user"]
    return [f"{'call' if quota.metric == 'tool_calls' else 'model'} quota {payer.id}" for quota, payer in shared]


def _describe(status: QuotaStatus) -> str:
    quota, limit = status.quota, plain_digits(status.limit)
    return f"{_POSSESSIVES[status.payer.kind]} quota of {limit} {_UNITS[quota.metric]} a {quota.period} ({quota.id})"


def _describe_used_up(status: QuotaStatus) -> str:
    return (
        f"{_describe(status)} is used up. It resets at {timestamp(status.resets_at)}, and an admin can raise it sooner."
    )


def notify_spenders(tx: Transaction, spenders: Collection[Spender]) -> None:
    candidates = _of_subjects(tx, {subject for spender in spenders for subject in spender.subjects})
    bound = {(quota.id, payer): quota for spender in spenders for quota, payer in _select_binding(candidates, spender)}
    for (_, payer), quota in bound.items():
        notify_if_due(tx, measure(tx, quota, payer))


def notify_if_due(tx: Transaction, status: QuotaStatus) -> None:
    """Sends `quota.warning` or `quota.reached`, each once in a period."""
    tx.require_lock(rollups.LOCK)
    quota, payer = status.quota, status.payer
    if status.used < status.limit * Decimal(str(quota.warn_at)):
        return
    last = tx.get(QuotaNotice, (quota.id, payer.id))
    if last and last.period_start >= status.period_start and (last.reached or not status.is_reached):
        return
    fields = quota.model_dump(include={"level", "metric", "period", "limit"})
    event = QuotaReached if status.is_reached else QuotaWarning
    if _send_event(tx, payer, event(quota_id=quota.id, used=status.used, resets_at=status.resets_at, **fields)):
        user_id = payer.id if payer.kind == "user" else None
        sent: dict[str, Any] = {"period_start": status.period_start, "reached": status.is_reached}
        tx.merge(QuotaNotice(quota_id=quota.id, payer_id=payer.id, user_id=user_id, **sent))


def _send_event(tx: Transaction, payer: Payer, event: EventData) -> bool:
    """Sends the event. Returns False if the user has been erased."""
    if payer.kind != "user":
        team = tx.get(Team, payer.id)
        outbox.post(tx, [(None, events.ownerless(event, team=team.name if team else None))])
        return True
    tx.lock_user(payer.id)
    user = tx.get(User, payer.id)
    if user is None or user.erasing:
        return False
    events.emit(tx, Source(user.owner), event)
    return True
