"""Keeps an unfinished run from outliving its agent's rules, which bind only those who can use the agent."""

from sqlalchemy import ColumnElement, Text, true, type_coerce
from sqlmodel import Session, col, select

from app.auth.models import User
from app.core.db.models import Actor
from app.core.db.transaction import UserTransaction
from app.core.errors import Conflict
from app.runs import lifecycle
from app.runs.audience import Audience
from app.runs.features.sub_agents.feature import sub_agent_ids
from app.runs.models import UNFINISHED_RUN, Agent, Run
from app.runs.schemas import Plan


def require_none(session: Session, agent: Agent, *, outside: Audience | None = None) -> None:
    """Refuses while a run uses the agent or may delegate to it. The runs of `outside` keep it, and do not count."""
    in_plan = type_coerce(Run.plan, Text).contains(f'"{agent.id}"', autoescape=True)
    busy = select(Run.id).where(col(Run.status).in_(UNFINISHED_RUN), _runs_of(Audience.of(agent)), in_plan)
    if run_id := session.exec(busy.where(~_runs_of(outside)) if outside else busy).first():
        raise Conflict(
            "agent_busy", "A run still depends on this agent's rules. Wait for it, or cancel it.", run_id=run_id
        )


def cancel_for_leaver(tx: UserTransaction, user_id: str, team_id: str, actor: Actor) -> None:
    """Cancels the user's runs that use one of their former team's agents, or may delegate to one."""
    lost = set(tx.exec(select(Agent.id).where(Agent.scope == team_id)))
    unfinished = select(Run.id).where(Run.user_id == user_id, col(Run.status).in_(UNFINISHED_RUN))
    for id in sorted(tx.exec(unfinished)) if lost else ():
        plan = Plan.model_validate((run := tx.get_one(Run, id)).plan)
        if not lost.isdisjoint([plan.agent_id, *sub_agent_ids(plan)]):
            lifecycle.cancel(tx, run, actor, "The user left the team whose agent this run uses.")


def _runs_of(audience: Audience) -> ColumnElement[bool]:
    if audience.user_id:
        return col(Run.user_id) == audience.user_id
    if audience.team_id:
        return col(Run.user_id).in_(select(User.id).where(User.team_id == audience.team_id))
    return true()
