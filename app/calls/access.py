"""Caches what authorizes a user's calls, under three version ids: the user's, their team's and the deployment's.

Any write to a table that the cache is read from gives one of them a new id. The claim of a call checks all in its own
commit, so a call is never sent on stale data. Any other result, such as a denial or a request for approval, needs
data that was verified: its versions were read from the database during that request.
"""

from collections.abc import Awaitable, Callable, Collection, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from cachetools import TTLCache
from sqlalchemy import bindparam, select, update
from sqlmodel import Session, col

from app.auth import users
from app.auth.models import Team, User
from app.catalog import pins
from app.catalog.definitions import ToolInfo
from app.connections import service as connections
from app.connections.deps import ConnectionServices
from app.connections.models import Connection
from app.core.db import precompiled
from app.core.db.models import DEPLOYMENT_ROW, Deployment, Owner
from app.core.db.statements import table_of
from app.core.db.transaction import TableChange, Transaction
from app.core.ids import is_team_id, new_id
from app.core.queue.bus import Message
from app.model_keys import service as model_keys
from app.policy.stored_rules import RuleCache, UserRules, has_session_approvals
from app.usage import quotas
from app.usage.quotas import BindingQuotas
from app.webhooks import outbox

T = TypeVar("T")

CHANGED = "access_version_changed"

_REFUSALS = {
    "user_disabled": "its user is disabled",
    "team_disabled": "its user's team is suspended",
    "team_erased": "its user's team was erased",
    "team_required": "its user is in no team (DEPUTIZE_REQUIRE_TEAM)",
}

_MAX_USERS = 5000
_MAX_AGE_SECONDS = 60
"""A reload goes through the catalog, which notices when a server's tools are due to be listed again."""

_USERS, _TEAMS, _DEPLOYMENT = table_of(User).c, table_of(Team).c, table_of(Deployment).c
_VERSIONS = select(
    _DEPLOYMENT.access_version,
    select(_TEAMS.access_version).where(_TEAMS.id == _USERS.team_id, _USERS.id == bindparam("id")).scalar_subquery(),
    select(_USERS.access_version).where(_USERS.id == bindparam("id")).scalar_subquery(),
).where(_DEPLOYMENT.id == DEPLOYMENT_ROW)


class StaleAccess(Exception):
    """The cached data may be out of date. Nothing has been sent or stored."""


class TeamSuspended(Exception):
    """The call was not sent, and is as it was. Its run must park until the suspension is undone."""


class Versions(NamedTuple):
    deployment: str
    team: str | None
    user: str | None


@dataclass(frozen=True)
class Access:
    """One user's data. It is shared between requests, so treat its rows as read-only."""

    user_id: str
    team_id: str | None
    versions: Versions
    owner: Owner | None
    """None when nothing may be done as the user."""
    refusal: str | None
    """The error code that says why."""
    connections: dict[str, Connection]
    """By id, in the order of their names."""
    rules: UserRules
    has_session_approvals: bool
    quotas: BindingQuotas
    team_keys: frozenset[str]
    """The model providers that the user's team has its own key for."""
    webhook_types: frozenset[str]
    """The types of this user's events that a webhook gets."""
    is_verified: bool = True
    """Whether `versions` was read from the database for this request."""
    tools: dict[tuple[str, str], ToolInfo] = field(default_factory=dict)
    """By connection id and name, as they are used."""
    derived: dict[Hashable, Any] = field(default_factory=dict)
    """Whatever else has been read or computed from the same tables."""

    @property
    def is_suspended(self) -> bool:
        return self.refusal == "team_disabled"

    @property
    def why_refused(self) -> str:
        return _REFUSALS[self.refusal or ""]

    def require_verified(self) -> None:
        if not self.is_verified:
            raise StaleAccess

    def connection_named(self, name: str) -> Connection | None:
        return self._connections_by_name.get(name)

    @cached_property
    def _connections_by_name(self) -> dict[str, Connection]:
        return {connection.name: connection for connection in reversed(self.connections.values())}


class AccessCache:
    def __init__(self, services: ConnectionServices) -> None:
        self._services = services
        self._rule_cache = RuleCache()
        self._by_user: TTLCache[str, Access] = TTLCache(_MAX_USERS, _MAX_AGE_SECONDS)

    async def run(self, user_id: str, attempt: Callable[[Access], Awaitable[T]]) -> T:
        """Runs `attempt` on the cached data, and if that raises `StaleAccess`, again on verified data."""
        if cached := self._by_user.get(user_id):
            try:
                return await attempt(cached)
            except StaleAccess:
                pass
        return await attempt(await self.verified(user_id))

    async def verified(self, user_id: str) -> Access:
        """One query, unless something has changed."""
        cached = self._by_user.get(user_id)
        access = await self._services.db.read(partial(self.read, user_id, cached))
        if cached is None or cached.versions != access.versions:
            self._by_user[user_id] = replace(access, is_verified=False)
        return access

    async def require_current(self, access: Access) -> None:
        """Raises `StaleAccess` only if the data has changed. It is for an attempt that would cost much to repeat."""
        if not access.is_verified and (await self.verified(access.user_id)).versions != access.versions:
            raise StaleAccess

    async def recent(self, user_id: str) -> Access:
        """The cached data, which may be stale. Never authorize anything with it."""
        return self._by_user.get(user_id) or await self.verified(user_id)

    def read(self, user_id: str, known: Access | None, session: Session) -> Access:
        """The versions are read first, so data that changes meanwhile is stored under versions that are stale."""
        [versions] = map(Versions._make, precompiled.execute(session, _VERSIONS, {"id": user_id}))
        if known is not None and known.versions == versions:
            return replace(known, is_verified=True)
        user = session.get(User, user_id)
        team_id = user.team_id if user else None
        refusal = users.refusal(user, require_team=self._services.settings.require_team)
        return Access(
            user_id,
            team_id,
            versions,
            owner=user.owner if user and not refusal else None,
            refusal=refusal.code if refusal else None,
            connections={connection.id: connection for connection in connections.all_of(session, user_id)},
            rules=self._rule_cache.load(self._services, session, user_id, team_id),
            has_session_approvals=has_session_approvals(session, user_id),
            quotas=quotas.binding(session, user_id, team_id),
            team_keys=model_keys.providers_of(session, team_id),
            webhook_types=outbox.subscribed_types(session, user.team if user else None),
        )

    async def tool(self, access: Access, connection_id: str, name: str) -> ToolInfo | None:
        if (connection_id, name) not in access.tools:
            if (
                tool := await self._services.db.read(lambda session: pins.current(session, connection_id, name))
            ) is None:
                return None
            access.tools[connection_id, name] = tool
        return access.tools[connection_id, name]

    async def rules(self, access: Access, session_id: str | None) -> UserRules:
        """With the approvals that were remembered for that session."""
        if session_id is None or not access.has_session_approvals:
            return access.rules
        return await self._services.db.read(
            lambda session: access.rules.in_session(session, access.user_id, session_id)
        )

    def forget(self, message: Message) -> None:
        """Drops outdated entries, to avoid a failed claim. Other processes find out at their next claim."""
        if (owner_id := message["owner_id"]) is None:
            self._by_user.clear()
        elif is_team_id(owner_id):
            for member in [access for access in self._by_user.values() if access.team_id == owner_id]:
                self._by_user.pop(member.user_id, None)
        else:
            self._by_user.pop(owner_id, None)


def renew_versions(tables: Collection[str], tx: Transaction, changes: list[TableChange]) -> None:
    """Gives new version ids to the owners of changed rows. They are random, so none recurs after a restore."""
    owners = {change.owner_id for change in changes if change.table in tables}
    version = {"access_version": new_id("access")}
    if None in owners:
        tx.execute(update(table_of(Deployment)).where(col(Deployment.id) == DEPLOYMENT_ROW), version)
    for owner_id in sorted(filter(None, owners)):
        table = table_of(Team if is_team_id(owner_id) else User)
        tx.execute(update(table).where(table.c.id == owner_id), version)
    for owner in owners:
        tx.publish(CHANGED, {"owner_id": owner}, local=True)
