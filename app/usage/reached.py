"""Finds who has reached which quota."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, exists, func
from sqlalchemy import select as select_columns
from sqlmodel import Session, col, select

from app.auth.models import User
from app.auth.principal import Principal
from app.core.db.database import Database
from app.core.db.lists import ListQuery
from app.core.errors import Invalid
from app.core.ids import now
from app.core.schemas import Page
from app.usage import periods, quota_service, quotas, rollups
from app.usage.amounts import MICRO, ROLLUPS
from app.usage.models import Quota, QuotaNotice
from app.usage.quotas import Payer, Spender
from app.usage.schemas import QuotaPublic

_ROW_BYTES = 1000
_LONGEST_PERIOD = timedelta(days=32)
_AMOUNTS: dict[str, Any] = {
    "tool_calls": ROLLUPS.tool_calls,
    "tokens": ROLLUPS.input_tokens + ROLLUPS.output_tokens + ROLLUPS.cache_read_tokens + ROLLUPS.cache_write_tokens,
    "cost_usd": ROLLUPS.micro_usd + ROLLUPS.pico_usd // MICRO + 1,  # In millionths, rounded up.
}


async def list_all(db: Database, principal: Principal, list_query: ListQuery) -> Page[QuotaPublic]:
    """The cursor is the ids of a quota and a payer. Each quota is read in a scan of its own."""
    quota_id, has_both, payer_id = (list_query.cursor or "/").partition("/")
    if not has_both:
        raise Invalid("invalid_cursor", "That is not a cursor of this list. Pass back a `next_cursor`, or none.")
    limit = max(min(list_query.limit, list_query.max_bytes // _ROW_BYTES), 1)
    found: list[tuple[str, QuotaPublic]] = []
    for quota in await db.scan(partial(_candidate_quotas, principal, quota_id)):
        after = payer_id if quota.id == quota_id else ""
        found += await db.scan(partial(_reached, principal, quota, after, limit + 1 - len(found)))
        if len(found) > limit:
            break
    cursor = found[limit - 1][0] if len(found) > limit else None
    return Page(data=[shown for _, shown in found[:limit]], next_cursor=cursor)


def _candidate_quotas(principal: Principal, from_id: str, session: Session) -> Sequence[Quota]:
    """A notice marks a quota that one payer has. A default has none for those who were over it when it was set."""
    where = [quota_service.readable(session, principal), *([col(Quota.id) <= from_id] if from_id else [])]
    if quota_service.reads_for_others(principal):
        is_recent = col(QuotaNotice.period_start) > now() - _LONGEST_PERIOD
        has_notice = exists().where(col(QuotaNotice.quota_id) == Quota.id, col(QuotaNotice.reached), is_recent)
        where.append(col(Quota.level).in_(["each_user", "each_team"]) | has_notice)
    return session.exec(select(Quota).where(*where).order_by(col(Quota.id).desc())).all()


def _reached(
    principal: Principal, quota: Quota, after: str, limit: int, session: Session
) -> list[tuple[str, QuotaPublic]]:
    found: list[tuple[str, QuotaPublic]] = []
    for spender in _candidate_spenders(session, principal, quota):
        payer = Payer.of(quota, spender)
        if payer.id <= after:
            continue
        is_default = quota.level.startswith("each_")
        is_replaced = is_default and all(each.id != quota.id for each, _ in quotas.of_spender(session, spender))
        if not is_replaced and quotas.measure(session, quota, payer).is_reached:
            found.append((f"{quota.id}/{payer.id}", quota_service.show(session, quota, principal, spender)))
            if len(found) == limit:
                break
    return found


def _candidate_spenders(session: Session, principal: Principal, quota: Quota) -> list[Spender]:
    """In the order of their payers' ids."""
    if not quota.level.startswith("each_"):
        return [Spender(quota.user_id, quota.team_id)]
    team_id = principal.team.id if principal.team and not principal.is_admin else None
    if not quota_service.reads_for_others(principal):
        return [Spender(principal.acting().user_id, team_id)]
    if quota.level == "each_team":
        ids = [team_id] if team_id else session.scalars(_over_limit(quota, ROLLUPS.team_id, rollups.TEAM))
        return [Spender(None, id) for id in sorted(ids)]
    in_team = [col(User.team_id) == id for id in {team_id, quota.team_id} if id]
    members = [ROLLUPS.user_id.in_(select(User.id).where(*in_team).correlate(None))] if in_team else []
    over = _over_limit(quota, ROLLUPS.user_id, rollups.USER).where(*members)
    return sorted(Spender(*row) for row in session.exec(select(User.id, User.team_id).where(col(User.id).in_(over))))


def _over_limit(quota: Quota, payer_id: ColumnElement[str], cube: rollups.Cube) -> Any:
    """Counts whole days in UTC, and whoever paid, so it may find too many. It misses what is not rolled up yet."""
    start, _ = periods.bounds(now(), quota.period, quota.tz)
    days = ROLLUPS.series == cube.series(rollups.DAY), ROLLUPS.start >= rollups.floor(start, rollups.DAY)
    limit = min(int(Decimal(quota.limit) * (MICRO if quota.metric == "cost_usd" else 1)), 2**63 - 1)
    payers = select_columns(payer_id).where(*days, payer_id.is_not(None)).group_by(payer_id)
    return payers.having(func.sum(_AMOUNTS[quota.metric]) >= limit)
