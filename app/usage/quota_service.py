"""The API's operations on quotas."""

from contextlib import suppress
from decimal import Decimal

from sqlalchemy import delete
from sqlmodel import Session, col, select

from app.auth import users
from app.auth.models import User
from app.auth.principal import Principal
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, equal
from app.core.db.transaction import Transaction
from app.core.errors import Conflict, Invalid, NotFound
from app.core.ids import new_id, now
from app.core.schemas import Page
from app.ledger import service as ledger
from app.usage import periods, quotas, rollups
from app.usage.models import Quota, QuotaNotice
from app.usage.quotas import Payer, Spender
from app.usage.schemas import Level, QuotaCreate, QuotaPublic, QuotaUpdate, plain_digits

_Readable = dict[str, Payer] | None
"""By id, the quotas that a caller may read, and whose progress they see. None for all of them."""


async def create(db: Database, principal: Principal, body: QuotaCreate) -> QuotaPublic:
    principal.require_admin()
    limit = _validated_limit(body.limit, body.metric)
    user = await _user_named(db, principal, body.user, body.team) if body.user else None

    def add(tx: Transaction) -> QuotaPublic:
        team_id = users.team_id(tx, body.team) if body.team and not user else None
        subject = user.id if user else team_id or body.level
        same = select(Quota).where(*equal(Quota, subject=subject, metric=body.metric, period=body.period))
        if taken := tx.exec(same).first():
            detail = f"There is such a quota already. Change it with PATCH /v1/quotas/{taken.id}."
            raise Conflict("quota_exists", detail, quota_id=taken.id)
        fields = body.model_dump() | {"limit": limit}
        fields |= {"user_id": user.id, "user": user.user, "team": None} if user else {}
        quota = Quota.model_validate(fields | {"id": new_id("quo"), "subject": subject, "team_id": team_id})
        tx.add(quota)
        quotas.announce_room(tx)  # It may replace a lower default.
        return _record_and_show(tx, "quota.created", quota, principal)

    return await db.write(add, lock=[user.id if user else users.DIRECTORY_LOCK, rollups.LOCK])


async def change(db: Database, principal: Principal, id: str, body: QuotaUpdate) -> QuotaPublic:
    def apply(tx: Transaction) -> QuotaPublic:
        quota = _find(tx, id)
        fields = body.model_dump(exclude_none=True)
        if body.limit is not None:
            fields["limit"] = _validated_limit(body.limit, quota.metric)
        if any(getattr(quota, name) != value for name, value in fields.items()):
            _forget_notices(tx, id)
        quota.sqlmodel_update(fields)
        quotas.announce_room(tx)
        return _record_and_show(tx, "quota.changed", quota, principal)

    return await db.write(apply, lock=await _locks(db, principal, id))


async def remove(db: Database, principal: Principal, id: str) -> None:
    def apply(tx: Transaction) -> None:
        quota = _find(tx, id)
        _record(tx, "quota.deleted", quota, principal)
        _forget_notices(tx, id)
        tx.delete(quota)
        quotas.announce_room(tx)

    await db.write(apply, lock=await _locks(db, principal, id))


async def get(db: Database, principal: Principal, id: str) -> QuotaPublic:
    readable = await _readable(db, principal)
    if readable is not None and id not in readable:
        raise NotFound.of("quota")
    return await db.read(lambda session: _show(session, _find(session, id), readable))


async def list_all(
    db: Database, principal: Principal, list_query: ListQuery, *, level: Level | None
) -> Page[QuotaPublic]:
    readable = await _readable(db, principal)
    where = [*equal(Quota, level=level), *([] if readable is None else [col(Quota.id).in_(readable)])]
    view = View(Quota, lambda session, quotas: [_show(session, quota, readable) for quota in quotas])
    return await view.page(db, list_query, *where)


async def _readable(db: Database, principal: Principal) -> _Readable:
    principal.require("usage")
    if principal.is_admin or (principal.is_auditor and principal.owner is None):
        return None
    owner = principal.acting()
    bound = await db.read(lambda session: quotas.of_spender(session, Spender(owner.user_id, owner.team_id)))
    return {quota.id: payer for quota, payer in bound}


async def _user_named(db: Database, principal: Principal, name: str, team: str | None) -> User:
    """A quota may be set before its user's first request."""
    if team is None:
        with suppress(NotFound):
            return await users.get(db, name)
    return await users.ensure(db, name=name, team=team, actor=principal.actor)


async def _locks(db: Database, principal: Principal, id: str) -> list[str]:
    principal.require_admin()
    quota = await db.read(lambda session: _find(session, id))
    return [*filter(None, [quota.user_id]), rollups.LOCK]


def _find(session: Session, id: str) -> Quota:
    if quota := session.get(Quota, id):
        return quota
    raise NotFound.of("quota")


def _validated_limit(limit: Decimal, metric: str) -> str:
    if metric != "cost_usd" and limit % 1:
        raise Invalid("invalid_limit", f"A limit in `{metric}` must be a whole number.")
    return plain_digits(abs(limit))


def _own_payer(quota: Quota) -> Payer | None:
    return None if quota.level.startswith("each_") else Payer(quota.level, quota.subject)


def _record_and_show(tx: Transaction, kind: str, quota: Quota, principal: Principal) -> QuotaPublic:
    _record(tx, kind, quota, principal)
    if payer := _own_payer(quota):
        quotas.notify_if_due(tx, quotas.measure(tx, quota, payer))
    return _show(tx, quota, None)


def _record(tx: Transaction, kind: str, quota: Quota, principal: Principal) -> None:
    user = tx.get(User, quota.user_id) if quota.user_id else None
    team = (quota.team_id, quota.team) if quota.team_id and quota.team else None
    facts = {"quota_id": quota.id} | quota.model_dump(include={"level", "metric", "period", "limit", "tz"})
    ledger.record(tx, kind, actor=principal.actor, owner=user.owner if user else None, team=team, facts=facts)


def _forget_notices(tx: Transaction, id: str) -> None:
    tx.exec(delete(QuotaNotice).where(col(QuotaNotice.quota_id) == id))


def _show(session: Session, quota: Quota, readable: _Readable) -> QuotaPublic:
    start, end = periods.bounds(now(), quota.period, quota.tz)
    shown = QuotaPublic(period_start=start, resets_at=end, **quota.model_dump())
    if payer := _own_payer(quota) if readable is None else readable[quota.id]:
        progress = quotas.measure(session, quota, payer)
        shown.used, shown.held = progress.used, progress.held
        shown.remaining = max(progress.limit - progress.used, Decimal(0))
    return shown
