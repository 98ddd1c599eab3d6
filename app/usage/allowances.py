"""Allowances: tool calls that are set aside for one user from the team's and the deployment's quotas.

Spending one needs only the user's lock. Granting and revoking need the quotas' locks, and keep each quota's usage plus
its unspent allowances within its limit. A revocation waits on the row for a spender that has not committed yet.
"""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, bindparam, delete, func, select, true, update
from sqlmodel import col

from app.auth.models import Team
from app.core.db.models import DEPLOYMENT_ROW, Deployment, Owner
from app.core.db.statements import build_upsert, table_of
from app.core.db.transaction import Transaction, UserTransaction
from app.core.ids import now
from app.usage.models import QuotaAllowance

_LIFETIME = timedelta(minutes=1)
"""Short, so that a grant sums the rows of recent callers only."""

_TABLE, _DEPLOYMENT = table_of(QuotaAllowance), table_of(Deployment)
_TEAM_VERSION = select(col(Team.access_version)).where(col(Team.id) == bindparam("spender_team")).scalar_subquery()
_VERSION = select(_DEPLOYMENT.c.access_version + func.coalesce(_TEAM_VERSION, "")).where(
    _DEPLOYMENT.c.id == DEPLOYMENT_ROW
)
_SPEND = (
    update(_TABLE)
    .where(
        _TABLE.c.user_id == bindparam("spender"),
        _TABLE.c.team_id.is_not_distinct_from(bindparam("spender_team")),
        _TABLE.c.remaining > 0,
        _TABLE.c.expires_at > bindparam("now"),
        _TABLE.c.access_version == _VERSION.scalar_subquery(),
    )
    .values(remaining=_TABLE.c.remaining - 1)
)
_GRANT = build_upsert(
    QuotaAllowance,
    lambda add: add.on_conflict_do_update(
        index_elements=["user_id"],
        set_={name: add.excluded[name] for name in ("team_id", "remaining", "access_version", "expires_at")},
    ),
)


def spend(tx: UserTransaction, owner: Owner) -> bool:
    """Takes one call from the user's allowance. Returns False if they have no valid one."""
    values = {"spender": owner.user_id, "spender_team": owner.team_id, "now": now()}
    return tx.connection().execute(_SPEND, values).rowcount == 1


def current_version(tx: Transaction, owner: Owner) -> str:
    """Read it before the quotas, so that an allowance from an outdated quota has an outdated version."""
    version: str = tx.execute(_VERSION, {"spender_team": owner.team_id}).scalar_one()
    return version


def grant(tx: UserTransaction, owner: Owner, calls: int, *, version: str, period_end: datetime) -> None:
    """Replaces the user's allowance."""
    row = {"user_id": owner.user_id, "team_id": owner.team_id, "remaining": calls, "access_version": version}
    tx.connection().execute(_GRANT(tx), row | {"expires_at": min(now() + _LIFETIME, period_end)})


def count_unspent(tx: Transaction, team_id: str | None) -> int:
    """The calls left in a team's allowances, or with None in everyone's. Deletes the expired ones first."""
    tx.connection().execute(delete(_TABLE).where(_of(team_id), _TABLE.c.expires_at <= now()))
    return int(tx.scalar(select(func.sum(_TABLE.c.remaining)).where(_of(team_id))) or 0)


def revoke(tx: Transaction, team_id: str | None) -> None:
    """Deletes a team's allowances, or with None everyone's."""
    tx.connection().execute(delete(_TABLE).where(_of(team_id)))


def _of(team_id: str | None) -> ColumnElement[bool]:
    return _TABLE.c.team_id == team_id if team_id else true()
