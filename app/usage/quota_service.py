"""The API's operations on quotas."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache, partial
from typing import Any

from sqlalchemy import ColumnElement, delete, func, literal, true, union_all
from sqlmodel import Session, col, select

from app.auth import names, team_users, users
from app.auth.models import Team, User
from app.auth.principal import Principal, set_by_operator
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, equal
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Invalid, NotFound
from app.core.ids import new_id, now
from app.core.schemas import Page, SetBy
from app.ledger import service as ledger
from app.usage import periods, quotas, rollups
from app.usage.models import Quota, QuotaNotice
from app.usage.quotas import Payer, Spender
from app.usage.schemas import Level, QuotaCreate, QuotaCreated, QuotaPublic, QuotaUpdate, plain_digits


async def create(services: CoreServices, principal: Principal, body: QuotaCreate) -> QuotaCreated:
    principal.require_any_admin()
    if body.level in ("deployment", "each_team"):
        principal.require_admin()
    limit, team = _validated_limit(body.limit, body.metric), principal.team_named(body.team)
    if body.level == "team" and team is None:
        raise Invalid("invalid_request", "A quota at the level `team` needs `team`. Name it.")
    warnings = await names.check(services.db, principal, user=body.user, team_names=[team])
    user = await _user_named(services, principal, body.user, team) if body.user else None
    by_team = principal.managed_team is not None
    # The operator's quota on a user follows them into any team.
    team = None if user and not by_team else team

    def add(tx: Transaction) -> QuotaPublic:
        team_id = users.team_id(tx, team) if team else None
        terms = body.model_dump(include={"level", "metric", "period"})
        terms |= {"subject": user.id if user else team_id or body.level, "team_id": team_id, "by_team": by_team}
        if taken := tx.exec(select(Quota).filter_by(**terms)).first():
            detail = f"There is such a quota already. Change it with PATCH /v1/quotas/{taken.id}."
            raise Conflict("quota_exists", detail, quota_id=taken.id)
        fields = body.model_dump() | terms | {"id": new_id("quo"), "limit": limit, "team": team}
        quota = Quota.model_validate(fields | ({"user_id": user.id, "user": user.user} if user else {}))
        _require_within_operators(tx, quota)
        tx.add(quota)
        quotas.announce_room(tx)  # It may replace a lower default.
        return _record_and_show(tx, "quota.created", quota, principal)

    locks = [*([user.id] if user else []), *([users.DIRECTORY_LOCK] if team else []), rollups.LOCK]
    return QuotaCreated(**dict(await services.db.write(add, lock=locks)), warnings=warnings)


async def change(db: Database, principal: Principal, id: str, body: QuotaUpdate) -> QuotaPublic:
    def apply(tx: Transaction) -> QuotaPublic:
        quota = _find(tx, principal, id)
        if body.expected:
            body.require_expected(show(tx, quota, principal))
        fields = body.model_dump(exclude_none=True)
        before = {name: getattr(quota, name) for name in fields}
        if body.limit is not None:
            fields["limit"] = _validated_limit(body.limit, quota.metric)
        if any(getattr(quota, name) != value for name, value in fields.items()):
            _forget_notices(tx, id)
        quota.sqlmodel_update(fields)
        if body.limit is not None:
            _require_within_operators(tx, quota)
        quotas.announce_room(tx)
        changes = ledger.changes(before, fields, with_values=fields)
        return _record_and_show(tx, "quota.changed", quota, principal, **changes)

    return await db.write(apply, lock=await _locks(db, principal, id))


async def remove(db: Database, principal: Principal, id: str) -> None:
    def apply(tx: Transaction) -> None:
        quota = _find(tx, principal, id)
        _record(tx, "quota.deleted", quota, principal)
        _forget_notices(tx, id)
        tx.delete(quota)
        quotas.announce_room(tx)

    await db.write(apply, lock=await _locks(db, principal, id))


async def get(db: Database, principal: Principal, id: str) -> QuotaPublic:
    return await db.read(lambda session: show(session, _find(session, principal, id), principal))


async def list_all(
    db: Database,
    principal: Principal,
    list_query: ListQuery,
    *,
    level: Level | None,
    for_user: str | None,
    for_team: str | None,
) -> Page[QuotaPublic]:
    def select_quotas(session: Session) -> tuple[ColumnElement[bool], Spender | None]:
        if for_user is None and for_team is None:
            return readable(session, principal), None
        spender = _spender_named(session, principal, for_user, for_team)
        bound = quotas.of_spender(session, spender) if spender else []
        return col(Quota.id).in_([quota.id for quota, _ in bound]), spender

    selected, spender = await db.read(select_quotas)
    view = View(Quota, partial(_show_all, principal, spender))
    return await view.page(db, list_query, selected, *equal(Quota, level=level))


def _spender_named(session: Session, principal: Principal, user: str | None, team: str | None) -> Spender | None:
    """None for a user or team whose usage the caller may not read, as for one that does not exist."""
    principal.require("usage")
    if user is None:
        id = session.exec(select(Team.id).where(Team.name == team, names.visible_teams(principal))).first()
        return Spender(None, id) if id else None
    visible = select(User.id, User.team_id).where(names.visible_users(principal, by_name=False))
    found = session.exec(visible.where(User.user == user, *equal(User, team=team))).first()
    return Spender(*found) if found else None


def readable(session: Session, principal: Principal) -> ColumnElement[bool]:
    """The quotas that bind the caller, or any of the users whom they manage."""
    principal.require("usage")
    team = principal.team
    if not reads_for_others(principal):
        spender = Spender(principal.acting().user_id, team.id if team else None)
        return col(Quota.id).in_([quota.id for quota, _ in quotas.of_spender(session, spender)])
    if principal.is_admin or team is None:
        return true()
    shared = [quota.id for quota, _ in quotas.of_spender(session, Spender(None, team.id))]
    subjects = union_all(select(User.id).filter_by(team_id=team.id), select(literal("each_user")))
    on_users = col(Quota.subject).in_(subjects) & (func.coalesce(Quota.team_id, team.id) == team.id)
    return col(Quota.id).in_(shared) | on_users


def reads_for_others(principal: Principal) -> bool:
    return principal.is_any_admin or principal.owner is None


def _require_within_operators(session: Session, quota: Quota) -> None:
    """The operator's binds anyway, so a higher limit would only mislead."""
    if not quota.by_team:
        return
    # No user has the id `each_user`, so it stands for one who has only the defaults.
    user_id = None if quota.level == "team" else quota.user_id or "each_user"
    for other, _ in quotas.of_spender(session, Spender(user_id, quota.team_id)):
        is_alike = (other.metric, other.period) == (quota.metric, quota.period) and not other.by_team
        if is_alike and Decimal(other.limit) < Decimal(quota.limit):
            detail = f"The operator's quota {other.id} allows {other.limit}. Give a limit of at most that."
            raise Invalid("quota_too_high", detail, quota_id=other.id)


async def _user_named(services: CoreServices, principal: Principal, name: str, team: str | None) -> User:
    """A quota may be set before its user's first request."""
    if managed := principal.managed_team:
        with suppress(NotFound):
            return await team_users.get(services.db, principal, name)
        return await team_users.ensure(services, managed, name, principal.actor)
    if team is None:
        with suppress(NotFound):
            return await users.get(services.db, name)
    return await users.ensure(services.db, name=name, team=team, actor=principal.actor)


async def _locks(db: Database, principal: Principal, id: str) -> list[str]:
    """Checks that the caller may change the quota."""
    principal.require_any_admin()
    quota = await db.read(lambda session: _find(session, principal, id))
    if principal.managed_team and not quota.by_team:
        raise set_by_operator("quota")
    return [*filter(None, [quota.user_id]), rollups.LOCK]


def _find(session: Session, principal: Principal, id: str) -> Quota:
    if quota := session.exec(select(Quota).where(Quota.id == id, readable(session, principal))).first():
        return quota
    raise NotFound.of("quota")


def _validated_limit(limit: Decimal, metric: str) -> str:
    if metric != "cost_usd" and limit % 1:
        raise Invalid("invalid_limit", f"A limit in `{metric}` must be a whole number.")
    return plain_digits(abs(limit))


def _own_payer(quota: Quota) -> Payer | None:
    return None if quota.level.startswith("each_") else Payer(quota.level, quota.subject)


def _record_and_show(tx: Transaction, kind: str, quota: Quota, principal: Principal, **changes: Any) -> QuotaPublic:
    _record(tx, kind, quota, principal, **changes)
    if payer := _own_payer(quota):
        quotas.notify_if_due(tx, quotas.measure(tx, quota, payer))
    return show(tx, quota, principal)


def _record(tx: Transaction, kind: str, quota: Quota, principal: Principal, **changes: Any) -> None:
    user = tx.get(User, quota.user_id) if quota.user_id else None
    team = (quota.team_id, quota.team) if quota.team_id and quota.team else None
    terms = quota.model_dump(include={"level", "metric", "period", "limit", "tz", "warn_at", "by_team"})
    facts = {"quota_id": quota.id} | terms | changes
    ledger.record(tx, kind, actor=principal.actor, owner=user.owner if user else None, team=team, facts=facts)


def _forget_notices(tx: Transaction, id: str) -> None:
    tx.exec(delete(QuotaNotice).where(col(QuotaNotice.quota_id) == id))


def show(session: Session, quota: Quota, principal: Principal, spender: Spender | None = None) -> QuotaPublic:
    return _show_all(principal, spender, session, [quota])[0]


def _show_all(
    principal: Principal, spender: Spender | None, session: Session, rows: Sequence[Quota]
) -> list[QuotaPublic]:
    """With `spender`, a default shows that spender's progress."""

    @cache
    def name_of(payer: Payer) -> str | None:
        name = select(User.user) if payer.kind == "user" else select(Team.name)
        return session.exec(name.filter_by(id=payer.id)).first()

    shown, measured = dict[str, QuotaPublic](), list[tuple[Quota, Payer]]()
    for quota in rows:
        start, end = periods.bounds(now(), quota.period, quota.tz)
        set_by: SetBy = "team" if quota.by_team else "operator"
        shown[quota.id] = QuotaPublic(period_start=start, resets_at=end, set_by=set_by, **quota.model_dump())
        is_default = quota.level.startswith("each_")
        if payer := Payer.of(quota, spender) if spender and is_default else _shown_payer(quota, principal):
            shown[quota.id].used_by = name_of(payer) if is_default else None
            measured.append((quota, payer))
    for progress in quotas.measure_all(session, measured):
        public = shown[progress.quota.id]
        public.used, public.held = progress.used, progress.held
        public.remaining = max(progress.limit - progress.used, Decimal(0))
    return list(shown.values())


def _shown_payer(quota: Quota, principal: Principal) -> Payer | None:
    """Whose progress the caller sees. The deployment's would tell a team how much the others use."""
    if (team := principal.team) and not principal.is_admin and quota.level in ("each_team", "deployment"):
        return Payer("team", team.id) if quota.level == "each_team" else None
    if quota.level == "each_user" and not reads_for_others(principal):
        return Payer("user", principal.acting().user_id)
    return _own_payer(quota)
