"""Finding saved agents. A user sees their own, and those that an admin has shared."""

from sqlmodel import col, select

from app.auth.principal import Principal
from app.core.db.session import Session
from app.core.errors import Invalid
from app.runs.agents.models import SHARED, Agent


def resolve(session: Session, user_id: str, name_or_id: str) -> Agent:
    agent = look_up(session, user_id, name_or_id)
    if agent is None:
        raise Invalid("unknown_agent", f"There is no agent `{name_or_id}`. GET /v1/agents lists them.")
    return agent


def look_up(session: Session, user_id: str, name_or_id: str) -> Agent | None:
    """Where an admin has shared an agent under a name that the user already had, the name means the user's."""
    named = (col(Agent.name) == name_or_id) | (col(Agent.id) == name_or_id)
    found = session.exec(select(Agent).where(col(Agent.scope).in_([user_id, SHARED]), named))
    return min(found, key=lambda agent: agent.scope == SHARED, default=None)


def is_allowed(principal: Principal, agent: Agent) -> bool:
    return principal.agents is None or not {agent.id, agent.name}.isdisjoint(principal.agents)
