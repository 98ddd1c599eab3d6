"""Loads and stores an agent's versions, and says who may see each.

The `Agent` row, its rules and its `AgentReference` rows are the live version. Any other is an `AgentVersion` alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, false, true
from sqlmodel import Session, col, select

from app.auth.models import User
from app.auth.principal import Principal
from app.core.db.transaction import Transaction
from app.core.errors import Conflict, Invalid
from app.core.ids import new_id
from app.runs import agent_lookup
from app.runs.agent_lookup import BoundNames
from app.runs.agents import rules
from app.runs.audience import Audience
from app.runs.models import Agent, AgentVersion
from app.runs.schemas import AgentFields

DEFINITION = {"description", "fields", "rules"}


@dataclass
class Version:
    agent: Agent
    """A copy that no session tracks, with this version's number, definition and `names_versions`."""
    references: BoundNames
    draft: bool = False
    """Whether it has never been live."""
    based_on: int | None = None
    """For a draft, the version that was live when it was begun."""

    def revised(self, **columns: Any) -> "Version":
        return Version(_copy(self.agent, **columns), dict(self.references), self.draft, self.based_on)

    def changed_fields(self, other: "Version") -> list[str]:
        theirs = AgentFields(**other.agent.fields)
        return [name for name, value in AgentFields(**self.agent.fields) if value != getattr(theirs, name)]


def live(session: Session, agent: Agent) -> Version:
    return all_live(session, [agent])[0]


def all_live(session: Session, agents: Sequence[Agent]) -> list[Version]:
    in_force, bound = rules.in_force(session, agents), agent_lookup.bound_names(session, agents)
    return [Version(_copy(agent, rules=in_force[agent.id]), bound[agent.id]) for agent in agents]


def of_row(session: Session, agent: Agent, row: AgentVersion) -> Version:
    if row.version == agent.version:
        return live(session, agent).revised(updated_at=row.created_at)
    bindings = row.bindings or {"names_versions": None, "references": live(session, agent).references}
    columns = {"version": row.version, "updated_at": row.created_at, "names_versions": bindings["names_versions"]}
    return Version(_copy(agent, **row.definition, **columns), bindings["references"], row.draft, row.based_on)


def find_row(session: Session, agent: Agent, number: int, *where: ColumnElement[bool]) -> AgentVersion | None:
    return session.exec(select(AgentVersion).filter_by(agent_id=agent.id, version=number).where(*where)).first()


def usable(session: Session, agent: Agent, number: int | None, *where: ColumnElement[bool]) -> Version:
    """A version to run or to publish. None means the live one."""
    if number is None or number == agent.version:
        return live(session, agent)
    if (row := find_row(session, agent, number, *where)) is None:
        raise unknown(agent, number)
    if not is_usable(agent, row):
        raise Conflict(
            "version_outdated",
            f"Version {number} of `{agent.name}` is from before it was shared or unshared, when its rules and lists "
            "named other things. Save its fields as a new version, and use that.",
        )
    return of_row(session, agent, row)


def is_usable(agent: Agent, row: AgentVersion) -> bool:
    return (row.user_id or row.team_id) == Audience.of(agent).id


def unknown(agent: Agent, number: int) -> Invalid:
    return Invalid(
        "unknown_version",
        f"The agent `{agent.name}` has no version {number} that you can use. A draft is only for those who may edit "
        "the agent.",
    )


def add(tx: Transaction, version: Version) -> None:
    agent = version.agent
    columns = agent.model_dump(include={"version", "user_id" if agent.user_id else "team_id"}) | _contents(version)
    tx.add(AgentVersion(id=new_id("ver"), agent_id=agent.id, draft=version.draft, based_on=version.based_on, **columns))


def retire(tx: Transaction, version: Version) -> None:
    """Stores the live version as it now is, since a rule may have been deleted or a name bound after it was saved."""
    if row := find_row(tx, version.agent, version.agent.version):
        row.sqlmodel_update(_contents(version))


def may_edit(principal: Principal, agent: Agent) -> bool:
    """For an agent that the caller can see."""
    if "runs" not in principal.scopes or principal.agents is not None:
        return False
    if principal.is_admin:
        return True
    if agent.user_id:
        return agent.user_id == Audience.of_caller(principal).user_id
    return principal.managed_team is not None and principal.managed_team.id == agent.team_id


def user_may_edit(user: User, agent: Agent) -> bool:
    """For a schedule, which acts for its user with no credential."""
    manages_team = user.role == "team_admin" and agent.scope == user.team_id
    return agent.user_id == user.id or user.role == "admin" or manages_team


def visible_to(principal: Principal, agent: Agent) -> ColumnElement[bool]:
    """Those that were its present user's or the caller's, or were shared with the caller. Drafts are for editors."""
    caller, user_id, team_id = Audience.of_caller(principal), col(AgentVersion.user_id), col(AgentVersion.team_id)
    was_shared = user_id.is_(None) & (team_id.is_(None) | (team_id == caller.team_id))
    was_theirs = was_shared | user_id.in_([id for id in (agent.user_id, caller.user_id) if id])
    is_published = col(AgentVersion.draft) == false()
    if principal.is_admin:
        return true() if may_edit(principal, agent) else is_published
    if not may_edit(principal, agent):
        return was_theirs & is_published
    # An agent that was handed over does not show its earlier editors' drafts.
    owner = user_id == agent.user_id if agent.user_id else user_id.is_(None) & (team_id == agent.team_id)
    return was_theirs & (is_published | owner)


def require_may_run(session: Session, principal: Principal, agent: Agent, number: int | None) -> None:
    """An `allow` was given for the live version, so running another is like overriding the fields that differ."""
    if number is None or number == agent.version:
        return
    wanted, current = usable(session, agent, number, visible_to(principal, agent)), live(session, agent)
    allows = [rule for rule in current.agent.rules if rule["effect"] == "allow"]
    had_them_too = not wanted.draft and all(rule in wanted.agent.rules for rule in allows)
    rules.require_right_to_change(
        session, principal, agent, wanted.changed_fields(current), ignored=agent.rule_ids if had_them_too else ()
    )


def _contents(version: Version) -> dict[str, Any]:
    bindings = {"names_versions": version.agent.names_versions, "references": version.references}
    return {"definition": version.agent.model_dump(include=DEFINITION), "bindings": bindings}


def _copy(agent: Agent, **columns: Any) -> Agent:
    return Agent(**agent.model_dump() | columns)
