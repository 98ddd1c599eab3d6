"""Binds the names in a saved agent's `sub_agents` and `skills` to ids."""

from sqlalchemy import delete
from sqlmodel import col

from app.core.db.transaction import Transaction
from app.core.errors import Invalid
from app.core.ids import new_id
from app.runs import agent_lookup
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.features.skills import service as skills
from app.runs.models import Agent, AgentReference
from app.runs.schemas import ReferenceField


def save(
    services: RunServices, tx: Transaction, agent: Agent, field: ReferenceField, author: Audience, *, is_given: bool
) -> bool:
    """Returns whether any name now means something else.

    Only a list that `is_given` binds a name anew. A name is refused if `author` can use it and the agent's users
    cannot.
    """
    names = set(agent.fields.get(field, ())) - {skills.ALL}
    before, audience = agent_lookup.references_of(tx, agent)[field].ids, Audience.of(agent)
    skills_of = {
        each: skills.by_name_and_id(services, tx, each) for each in {audience, author} if names and field == "skills"
    }

    def find(whose: Audience, name_or_id: str) -> str | None:
        found = skills_of[whose].get(name_or_id) if skills_of else agent_lookup.look_up(tx, whose, name_or_id)
        return found.id if found else None

    def bind(name: str) -> str | None:
        bound = before.get(name)
        id = (bound and find(audience, bound)) or (find(audience, name) if is_given or not bound else None)
        if id is None and not author.includes(audience) and find(author, bound or name):
            noun = agent_lookup.NOUNS[field]
            raise Invalid(
                "private_dependency",
                f"The {noun} `{name}` in `{field}` is not shared with all who would run this agent. "
                f"Share that {noun} first, or take it off the list.",
            )
        return id if is_given else id or bound

    after = {name: bind(name) for name in sorted(names)}
    tx.exec(delete(AgentReference).filter_by(agent_id=agent.id, field=field))
    for name, id in after.items():
        tx.add(
            AgentReference(
                id=new_id("ref"), user_id=agent.user_id, agent_id=agent.id, field=field, name=name, target_id=id
            )
        )
    return any(id != before.get(name) for name, id in after.items())


def delete_all(tx: Transaction, agent: Agent) -> None:
    tx.exec(delete(AgentReference).where(col(AgentReference.agent_id) == agent.id))
