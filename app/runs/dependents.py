"""Finds the agents and schedules that a change to an agent or a skill would stop."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, update
from sqlmodel import Session, col, select

from app.auth.principal import Principal
from app.core.db.transaction import Transaction
from app.core.errors import Conflict
from app.core.ids import now
from app.runs import agent_lookup
from app.runs.models import Agent, Schedule
from app.runs.schemas import ReferenceField

_MAX_LISTED = 20


def require_unused(session: Session, principal: Principal, field: ReferenceField, id: str) -> None:
    """Whoever may delete an agent or a skill can see each agent that can use it."""
    users = agent_lookup.visible_to(principal), agent_lookup.depends_on(id)
    found = session.exec(select(Agent.id, Agent.name, Agent.user).where(*users).order_by(Agent.id).limit(_MAX_LISTED))
    if agents := [{"id": id, "name": name, "user": user} for id, name, user in found]:
        noun, names = agent_lookup.NOUNS[field], ", ".join(f"`{each['name']}`" for each in agents)
        detail = (
            f"These agents have this {noun} in their `{field}`, {agent_lookup.IN_ANY_VERSION}: {names}. "
            "That version could not run without it. Change them first, or add `?force=true`."
        )
        raise Conflict(f"{noun}_in_use", detail, agents=agents)


def schedules_lacking(session: Session, agent_id: str, placeholders: Collection[str]) -> list[dict[str, str | None]]:
    """Some that would get the agent's next live version, and give no value for one of these."""
    follows_live = (col(Schedule.agent_id) != agent_id) | col(Schedule.agent_version).is_(None)
    schedules = select(Schedule.id, Schedule.name, Schedule.user, Schedule.request).where(_uses(agent_id), follows_live)
    lacking: list[dict[str, str | None]] = []
    after, needed = "", set(placeholders)
    # A few at a time, since each one's request may be large.
    while len(lacking) < _MAX_LISTED and (
        rows := session.exec(schedules.where(Schedule.id > after).order_by(Schedule.id).limit(_MAX_LISTED)).all()
    ):
        for id, name, user, request in rows:
            if not request["variables"].keys() >= needed:
                lacking.append({"id": id, "name": name, "user": user})
            after = id
    return lacking[:_MAX_LISTED]


def recheck_schedules(tx: Transaction, id: str) -> None:
    """Marks the schedules that use this agent or skill, so that their health is worked out again."""
    tx.exec(update(Schedule).where(_uses(id)).values(recheck_at=now()).execution_options(synchronize_session=False))


def _uses(id: str) -> ColumnElement[bool]:
    """A sub-agent's placeholders are filled from its parent's variables, so the parent's schedules count."""
    agent_id, version = col(Schedule.agent_id), col(Schedule.agent_version)
    in_pinned = agent_lookup.version_names(id, agent_id, version)
    return (agent_id == id) | agent_id.in_(agent_lookup.naming_live(id)) | in_pinned
