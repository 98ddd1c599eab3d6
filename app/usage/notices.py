"""Says, once in a period, that a quota is nearly or fully used. Needs the rollups' lock."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any

from app.auth.models import Team, User
from app.core.db.transaction import Tx
from app.usage import standing
from app.usage.models import QuotaNotice
from app.usage.quota_schemas import QuotaReached, QuotaWarning
from app.usage.standing import Payer, Spender, Standing
from app.webhooks import outbox
from app.work import events
from app.work.events import EventData, Source


def review(tx: Tx, spenders: Collection[Spender]) -> None:
    quotas = standing.of_subjects(tx, {subject for spender in spenders for subject in spender.subjects})
    bound = {(quota.id, payer): quota for spender in spenders for quota, payer in standing.binding(quotas, spender)}
    for (_, payer), quota in bound.items():
        tell_if_due(tx, standing.measure(tx, quota, payer))


def tell_if_due(tx: Tx, now: Standing) -> None:
    quota, payer = now.quota, now.payer
    if now.used < now.limit * Decimal(str(quota.warn_at)):
        return
    last = tx.get(QuotaNotice, (quota.id, payer.id))
    if last and last.period_start >= now.period_start and (last.reached or not now.is_reached):
        return
    fields = quota.model_dump(include={"level", "metric", "period", "limit"})
    news = QuotaReached if now.is_reached else QuotaWarning
    if _tell(tx, payer, news(quota_id=quota.id, used=now.used, resets_at=now.resets_at, **fields)):
        user_id = payer.id if payer.kind == "user" else None
        said: dict[str, Any] = {"period_start": now.period_start, "reached": now.is_reached}
        tx.merge(QuotaNotice(quota_id=quota.id, payer_id=payer.id, user_id=user_id, **said))


def _tell(tx: Tx, payer: Payer, news: EventData) -> bool:
    """False when the user has been erased."""
    if payer.kind != "user":
        team = tx.get(Team, payer.id)
        outbox.post(tx, [(None, events.ownerless(news, team=team.name if team else None))])
        return True
    tx.lock(payer.id)
    user = tx.get(User, payer.id)
    if user is None or user.erasing:
        return False
    events.emit(tx, Source(user.owner), news)
    return True
