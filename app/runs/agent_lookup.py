"""Finds saved agents, and the ids that the names in their `sub_agents` and `skills` were bound to.

A user sees their own agents, and those that an admin has shared.
"""

import re
from collections.abc import Collection
from typing import get_args

from sqlalchemy import update
from sqlmodel import Session, col, select

from app.auth.principal import Principal
from app.auth.schemas import TokenCreate
from app.core.db.database import Database
from app.core.db.transaction import Transaction
from app.core.errors import Forbidden, Invalid
from app.policy.engine import AgentRef
from app.runs.models import SHARED, Agent, AgentReference
from app.runs.schemas import ReferenceField, References

ID = re.compile(r"agent_[0-9a-f]{30}")
REFERENCE_FIELDS: tuple[ReferenceField, ...] = get_args(ReferenceField)


def look_up(session: Session, user_id: str | None, name_or_id: str) -> Agent | None:
    """With no user, only shared agents are found. A name that the user's own agent has too means the user's."""
    column = Agent.id if ID.fullmatch(name_or_id) else Agent.name
    found = session.exec(
        select(Agent).where(col(Agent.scope).in_([user_id or SHARED, SHARED]), column == name_or_id)
    ).all()
    return min(found, key=lambda agent: agent.scope == SHARED, default=None)


def look_up_again(session: Session, user_id: str, name_or_id: str, earlier: AgentRef | None) -> Agent | None:
    """For a session or a schedule, where a name keeps meaning the agent that it did, for as long as that exists."""
    if earlier and earlier.id and earlier.name == name_or_id and (agent := look_up(session, user_id, earlier.id)):
        return agent
    return look_up(session, user_id, name_or_id)


def find_ref(session: Session, user_id: str | None, name_or_id: str) -> AgentRef:
    agent = look_up(session, user_id, name_or_id)
    return AgentRef(agent.name, agent.id) if agent else AgentRef(name_or_id, None)


async def bind_token(db: Database, principal: Principal, body: TokenCreate) -> TokenCreate:
    """Replaces the names in `agents` with ids. One that matches no agent gives the token nothing."""
    if not body.agents:
        return body
    user_id, names = principal.acting().user_id, body.agents
    found = await db.read(lambda session: [look_up(session, user_id, name) for name in names])
    return body.model_copy(update={"agents": [agent.id for agent in found if agent]})


def not_found(name_or_id: str) -> Invalid:
    why = " It may have been deleted." if ID.fullmatch(name_or_id) else ""
    return Invalid("unknown_agent", f"There is no agent `{name_or_id}`.{why} GET /v1/agents lists them.")


def require_existing(tx: Transaction, ids: Collection[str]) -> None:
    """Locks the agents against deletion, which deletes their rules too, until the run that needs them is committed."""
    if not ids:
        return
    locked = select(Agent.id).where(col(Agent.id).in_(ids)).with_for_update(read=True, key_share=True)
    if missing := set(ids) - set(tx.exec(locked)):
        raise not_found(min(missing))


def references_of(session: Session, agent: Agent) -> dict[ReferenceField, References]:
    rows = session.exec(select(AgentReference).where(AgentReference.agent_id == agent.id)).all()
    return {
        field: References(
            shared=agent.scope == SHARED,
            ids={row.name: row.target_id for row in rows if row.field == field and row.target_id},
        )
        for field in REFERENCE_FIELDS
    }


def bind_unbound_references(tx: Transaction, field: ReferenceField, name: str, id: str, user_id: str | None) -> None:
    """An agent may name something before it exists. The name then means the first that its author can use."""
    unbound = update(AgentReference).filter_by(field=field, name=name, target_id=None)
    tx.exec((unbound.filter_by(user_id=user_id) if user_id else unbound).values(target_id=id))


def reference_not_found(field: ReferenceField, name: str, references: References) -> Invalid:
    noun = "agent" if field == "sub_agents" else "skill"
    if name in references.ids:
        who = "An admin must save" if references.shared else "Save"
        detail = (
            f"The {noun} `{name}` in this agent's `{field}` was deleted. "
            f"{who} that list again, without it or to use a new {noun} of that name."
        )
    else:
        detail = f"There is no {'shared ' if references.shared else ''}{noun} `{name}`. GET /v1/{noun}s lists them."
    return Invalid(f"unknown_{noun}", detail)


def require_agent(principal: Principal, agent_id: str | None) -> None:
    """Checks that the token may send this agent text: a message, a tool's result, a file or a memory."""
    if principal.agents is not None and agent_id not in principal.agents:
        raise Forbidden(
            "agent_not_allowed",
            "This token works only with the saved agents that it named, which had to exist when it was made.",
        )
