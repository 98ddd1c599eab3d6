"""Which quotas bind whom, and how much of each is used."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, func, null, union_all
from sqlalchemy import select as select_columns
from sqlmodel import col, select

from app.core.db.prepared import Prepared
from app.core.db.session import Session
from app.core.ids import now
from app.usage import cubes, periods
from app.usage.amounts import NOTHING, RECORD_SUMS, RECORDS, ROLLUP_SUMS, ROLLUPS, Amounts, in_tail
from app.usage.models import Quota, UsageRecord
from app.work.presence import is_alive

DEPLOYMENT = "deployment"

_OF_SUBJECTS = select(Quota).where(col(Quota.subject).in_(bindparam("subjects", expanding=True)))
_MOST_SUBJECTS = 5
_OF_SPENDER = Prepared(
    select(Quota).where(col(Quota.subject).in_([bindparam(f"s{place}") for place in range(_MOST_SUBJECTS)]))
)
_CUBES = {"user": cubes.USER, "team": cubes.TEAM, DEPLOYMENT: cubes.TOTAL}


class Spender(NamedTuple):
    user_id: str | None
    team_id: str | None

    @property
    def subjects(self) -> list[str]:
        """Defaults come before the quotas that replace them."""
        return [
            *(["each_user", self.user_id] if self.user_id else []),
            *(["each_team", self.team_id] if self.team_id else []),
            DEPLOYMENT,
        ]


class Payer(NamedTuple):
    """Whose usage is counted together: a `user`'s, a `team`'s or the `deployment`'s."""

    kind: str
    id: str


@dataclass(frozen=True)
class Standing:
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


def of_subjects(session: Session, subjects: Iterable[str]) -> Sequence[Quota]:
    return session.exec(_OF_SUBJECTS, params={"subjects": list(subjects)}).all()


def of_spender(session: Session, spender: Spender) -> list[Quota]:
    subjects = {f"s{place}": subject for place, subject in zip(range(_MOST_SUBJECTS), cycle(spender.subjects))}
    return session.rows(Quota, _OF_SPENDER, subjects)


def binding(quotas: Iterable[Quota], spender: Spender) -> list[tuple[Quota, Payer]]:
    """A user's or team's own quota replaces the default with the same metric and period."""
    subjects = spender.subjects
    chosen: dict[tuple[Payer, str, str], tuple[Quota, Payer]] = {}
    for quota in sorted((q for q in quotas if q.subject in subjects), key=lambda q: subjects.index(q.subject)):
        kind = quota.level.removeprefix("each_")
        payer = Payer(kind, {"user": spender.user_id, "team": spender.team_id}.get(kind) or DEPLOYMENT)
        chosen[payer, quota.metric, quota.period] = quota, payer
    return list(chosen.values())


def measure(session: Session, quota: Quota, payer: Payer) -> Standing:
    start, end = periods.around(now(), quota.period, quota.tz)
    bounds = {"since": start, "first": cubes.floor(start, cubes.QUARTER), "midnight": cubes.ceiling(start, cubes.DAY)}
    used, held = NOTHING, NOTHING
    for tokens, micro_usd, *sums in session.run(_since(payer.kind), bounds | {"payer": payer.id}):
        used = used.plus(Amounts.of(sums))
        held = held.plus(Amounts(input_tokens=int(tokens or 0), micro_usd=int(micro_usd or 0)))
    return Standing(quota, payer, start, end, *(Decimal(getattr(of, quota.metric)) for of in (used, held)))


@cache
def _since(kind: str) -> Prepared:
    """One statement, so that a record that is rolled up or settled meanwhile is counted once."""
    cube = _CUBES[kind]

    def theirs(columns: Any) -> list[ColumnElement[bool]]:
        return [] if kind == DEPLOYMENT else [columns[f"{kind}_id"] == bindparam("payer")]

    rolled = select_columns(null(), null(), *ROLLUP_SUMS).where(*theirs(ROLLUPS))
    recent = (RECORDS.created_at >= bindparam("since"), *theirs(RECORDS))
    # An attempt whose process has died holds nothing. It counts at its estimate, which it will be settled at.
    is_held = is_alive(col(UsageRecord.holder))
    holds = (func.sum(RECORDS.held_tokens), func.sum(RECORDS.held_micro_usd))
    parts = union_all(
        select_columns(*holds, *(null() for _ in RECORD_SUMS)).where(in_tail(*recent, is_held)),
        select_columns(null(), null(), *RECORD_SUMS).where(in_tail(*recent, ~is_held)),
        rolled.where(
            ROLLUPS.series == cube.series(cubes.QUARTER),
            ROLLUPS.start >= bindparam("first"),
            ROLLUPS.start < bindparam("midnight"),
        ),
        rolled.where(ROLLUPS.series == cube.series(cubes.DAY), ROLLUPS.start >= bindparam("midnight")),
    )
    return Prepared(parts)
