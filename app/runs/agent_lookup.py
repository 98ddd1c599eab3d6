"""Finds saved agents, and the ids that the names in their `sub_agents` and `skills` were bound to.

A name means a user's own agent, or else their team's, or else the one that is shared with everyone.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any, cast, get_args

from sqlalchemy import ColumnElement, String, Text, exists, type_coerce, update
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from app.auth.models import User
from app.auth.principal import Principal
from app.auth.schemas import TokenCreate
from app.core.db.database import Database
from app.core.db.models import Owner
from app.core.db.row_writes import Condition, Expected
from app.core.db.transaction import Transaction
from app.core.errors import Conflict, Forbidden, Invalid
from app.policy.engine import AgentRef
from app.runs.audience import Audience
from app.runs.models import SHARED, Agent, AgentReference, AgentVersion, Schedule
from app.runs.schemas import ReferenceField, References

ID = re.compile(r"agent_[0-9a-f]{30}")
REFERENCE_FIELDS: tuple[ReferenceField, ...] = get_args(ReferenceField)
_IS_USABLE = Condition(
    f"(SELECT scope FROM agents WHERE id = r.id {{keep}}) IN (r.user_id, r.team_id, '{SHARED}')",
    id=String(),
    team_id=String(),
)
NOUNS: dict[ReferenceField, str] = {"sub_agents": "agent", "skills": "skill"}
IN_ANY_VERSION = "in the live version, the draft or a version that a schedule pins"

BoundNames = dict[ReferenceField, dict[str, str | None]]
"""For each list, the id that each of its names means."""


def look_up(session: Session, audience: Audience, name_or_id: str) -> Agent | None:
    column, scopes = Agent.id if ID.fullmatch(name_or_id) else Agent.name, audience.scopes(SHARED)
    found = session.exec(select(Agent).where(col(Agent.scope).in_(scopes), column == name_or_id)).all()
    return min(found, key=lambda agent: scopes.index(agent.scope), default=None)


def visible_to(principal: Principal) -> ColumnElement[bool]:
    visible = principal.owns(Agent) | col(Agent.scope).in_(Audience.of_team(principal.team).scopes(SHARED))
    return visible if principal.agents is None else visible & col(Agent.id).in_(principal.agents)


def look_up_again(session: Session, audience: Audience, name_or_id: str, earlier: AgentRef | None) -> Agent | None:
    """For a session or a schedule, where a name keeps meaning the agent that it did, for as long as that is usable."""
    if earlier and earlier.id and earlier.name == name_or_id and (agent := look_up(session, audience, earlier.id)):
        return agent
    return look_up(session, audience, name_or_id)


def find_ref(session: Session, user_id: str | None, team_id: str | None, name_or_id: str) -> AgentRef:
    agent = look_up(session, Audience(user_id, team_id), name_or_id)
    return AgentRef(agent.name, agent.id) if agent else AgentRef(name_or_id, None)


async def bind_token(db: Database, principal: Principal, body: TokenCreate) -> TokenCreate:
    """Replaces the names in `agents` with ids. One that matches no agent gives the token nothing."""
    if not body.agents:
        return body
    audience, names = Audience.of(principal.acting()), body.agents
    found = await db.read(lambda session: [look_up(session, audience, name) for name in names])
    return body.model_copy(update={"agents": [agent.id for agent in found if agent]})


def not_found(name_or_id: str) -> Invalid:
    why = " It may have been deleted. If it was shared, it may no longer be." if ID.fullmatch(name_or_id) else ""
    return Invalid("unknown_agent", f"There is no agent `{name_or_id}`.{why} GET /v1/agents lists them.")


def require_usable(tx: Transaction, user_id: str, ids: Collection[str]) -> None:
    """Locks the agents against deletion and unsharing, which take their rules, until the user's run is committed."""
    if not ids:
        return
    team_id = select(User.team_id).where(User.id == user_id).scalar_subquery()
    usable = select(Agent.id).where(col(Agent.id).in_(ids), col(Agent.scope).in_([user_id, team_id, SHARED]))
    if missing := set(ids) - set(tx.exec(usable.with_for_update(read=True, key_share=True))):
        raise not_found(min(missing))


def is_usable(owner: Owner, id: str) -> Expected:
    """The same, for a conditional write."""
    return _IS_USABLE.of(owner.user_id, id=id, team_id=owner.team_id)


def references_of(session: Session, agent: Agent) -> dict[ReferenceField, References]:
    return as_references(agent, bound_names(session, [agent])[agent.id])


def bound_names(session: Session, agents: Sequence[Agent]) -> dict[str, BoundNames]:
    """By agent id, for their live versions."""
    bound: dict[str, BoundNames] = {agent.id: {field: {} for field in REFERENCE_FIELDS} for agent in agents}
    if ids := [agent.id for agent in agents if any(map(agent.fields.get, REFERENCE_FIELDS))]:
        for row in session.exec(select(AgentReference).where(col(AgentReference.agent_id).in_(ids))):
            bound[row.agent_id][cast(ReferenceField, row.field)][row.name] = row.target_id
    return bound


def as_references(agent: Agent, bound: BoundNames) -> dict[ReferenceField, References]:
    return {
        field: References(
            shared=agent.user_id is None,
            team_id=None if agent.user_id else agent.team_id,
            ids={name: id for name, id in bound.get(field, {}).items() if id},
        )
        for field in REFERENCE_FIELDS
    }


def audience_of(references: References, user: Audience) -> Audience:
    """Whose agents or skills a list can name, in this user's run."""
    return Audience(team_id=references.team_id) if references.shared else user


def bind_unbound_references(tx: Transaction, field: ReferenceField, name: str, id: str, audience: Audience) -> None:
    """A stored agent may name something that never existed. The name then means the first that its users can use."""
    unbound = update(AgentReference).filter_by(field=field, name=name, target_id=None)
    if audience.user_id:
        unbound = unbound.filter_by(user_id=audience.user_id)
    elif audience.team_id:
        unbound = unbound.where(col(AgentReference.agent_id).in_(select(Agent.id).filter_by(team_id=audience.team_id)))
    tx.exec(unbound.values(target_id=id))


def naming_live(id: str) -> SelectOfScalar[str]:
    """The ids of the agents whose live version names this agent or skill."""
    return select(AgentReference.agent_id).where(AgentReference.target_id == id)


def version_names(id: str, agent_id: Any, version: Any) -> ColumnElement[bool]:
    """Whether the stored version that these columns identify names this agent or skill."""
    in_bindings = type_coerce(AgentVersion.bindings, Text).contains(f'"{id}"', autoescape=True)
    found = exists().where(col(AgentVersion.agent_id) == agent_id, col(AgentVersion.version) == version, in_bindings)
    return col(version).is_not(None) & found


def depends_on(id: str) -> ColumnElement[bool]:
    """Whether an agent names this agent or skill in its live version, its draft, or a version that a schedule pins."""
    pinned = select(Schedule.agent_id).where(version_names(id, Schedule.agent_id, Schedule.agent_version))
    in_draft = version_names(id, Agent.id, Agent.draft_version)
    return (col(Agent.id) != id) & (col(Agent.id).in_(naming_live(id)) | in_draft | col(Agent.id).in_(pinned))


def require_no_dependents(session: Session, field: ReferenceField, id: str, audience: Audience) -> None:
    """Refuses to leave an agent or skill to `audience` while an agent that is shared with others names it."""
    if audience.id is None:
        return
    losing = col(Agent.user_id).is_(None), Agent.scope != audience.id, depends_on(id)
    if agent := session.exec(select(Agent).where(*losing).limit(1)).first():
        raise Conflict(
            "shared_dependency",
            f"The shared agent `{agent.name}` has this {NOUNS[field]} in its `{field}`, {IN_ANY_VERSION}. "
            "Change or unshare it first.",
            agent_id=agent.id,
        )


def reference_not_found(field: ReferenceField, name: str, references: References) -> Invalid:
    noun = NOUNS[field]
    if name in references.ids:
        who = "An admin must save" if references.shared else "Save"
        detail = (
            f"The {noun} `{name}` in this agent's `{field}` was deleted, or is no longer shared. "
            f"{who} that list again, without it or to use a new {noun} of that name."
        )
    else:
        detail = f"There is no {'shared ' if references.shared else ''}{noun} `{name}`. GET /v1/{noun}s lists them."
    return Invalid(f"unknown_{noun}", detail, name=name)


def require_agent(principal: Principal, agent_id: str | None) -> None:
    """Checks that the token may send this agent text: a message, a tool's result, a file or a memory."""
    if principal.agents is not None and agent_id not in principal.agents:
        raise Forbidden(
            "agent_not_allowed",
            "This token works only with the saved agents that it named, which had to exist when it was made.",
        )
