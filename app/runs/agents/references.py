"""Binds the names in a saved agent's `sub_agents` and `skills` to ids."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import delete
from sqlmodel import Session, col

from app.core.db.transaction import Transaction
from app.core.errors import Invalid
from app.core.ids import new_id
from app.runs import agent_lookup
from app.runs.agents.versions import Version
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.features.skills import service as skills
from app.runs.models import Agent, AgentReference
from app.runs.schemas import ReferenceField


def bind(
    services: RunServices,
    session: Session,
    version: Version,
    field: ReferenceField,
    author: Audience,
    *,
    is_given: bool,
) -> None:
    """Only a list that `is_given` binds a name anew, and each of its names must mean something.

    A name is also refused if `author` can use it and the agent's users cannot.
    """
    agent, before, noun = version.agent, version.references.get(field, {}), agent_lookup.NOUNS[field]
    audience, names = Audience.of(agent), _names(version, field)
    find = {whose: _finder(services, session, whose, field) for whose in {audience, author} if names}

    def target(name: str) -> str | None:
        bound = before.get(name)
        id = (bound and find[audience](bound)) or (find[audience](name) if is_given or not bound else None)
        if id is None and not author.includes(audience) and find[author](bound or name):
            raise Invalid(
                "private_dependency",
                f"The {noun} `{name}` in `{field}` is not shared with all who would run this agent. "
                f"Share that {noun} first, or take it off the list.",
            )
        if id is None and is_given:
            shared = "" if agent.user_id else "shared "
            detail = f"There is no {shared}{noun} `{name}`. Make it first, or take it out of `{field}`."
            raise Invalid(f"unknown_{noun}", detail, name=name)
        return id or bound

    version.references[field] = {name: target(name) for name in names}


def missing(services: RunServices, session: Session, version: Version) -> list[Invalid]:
    """The errors with which each run of this version would be refused."""
    errors = []
    for field, bound in agent_lookup.as_references(version.agent, version.references).items():
        if names := _names(version, field):
            find = _finder(services, session, Audience.of(version.agent), field)
            gone = [name for name in names if find(bound.ids.get(name, name)) is None]
            errors += [agent_lookup.reference_not_found(field, name, bound) for name in gone]
    return errors


def store(tx: Transaction, version: Version) -> None:
    """For the version that is going live."""
    delete_all(tx, agent := version.agent)
    for field in agent_lookup.REFERENCE_FIELDS:
        bound = version.references.get(field, {})
        for name in _names(version, field):
            columns: dict[str, Any] = {"field": field, "name": name, "target_id": bound.get(name)}
            tx.add(AgentReference(id=new_id("ref"), user_id=agent.user_id, agent_id=agent.id, **columns))


def delete_all(tx: Transaction, agent: Agent) -> None:
    tx.exec(delete(AgentReference).where(col(AgentReference.agent_id) == agent.id))


def _names(version: Version, field: ReferenceField) -> list[str]:
    return sorted(set(version.agent.fields.get(field, ())) - {skills.ALL})


def _finder(
    services: RunServices, session: Session, audience: Audience, field: ReferenceField
) -> Callable[[str], str | None]:
    """A function from a name or an id to the id that it means to that audience."""
    usable = skills.by_name_and_id(services, session, audience) if field == "skills" else {}

    def find(key: str) -> str | None:
        found = skills.pick(usable, key) if field == "skills" else agent_lookup.look_up(session, audience, key)
        return found.id if found else None

    return find
