"""Keeps an unfinished run from outliving its agent's rules, which bind only those who can use the agent."""

from sqlalchemy import ColumnElement, Text, true, type_coerce
from sqlmodel import Session, col, select

from app.auth.models import User
from app.core.errors import Conflict
from app.runs.audience import Audience
from app.runs.models import UNFINISHED_RUN, Agent, Run


def require_none(session: Session, agent: Agent, *, outside: Audience | None = None) -> None:
    """Refuses while a run uses the agent or may delegate to it. The runs of `outside` keep it, and do not count."""
    in_plan = type_coerce(Run.plan, Text).contains(f'"{agent.id}"', autoescape=True)
    busy = select(Run.id).where(col(Run.status).in_(UNFINISHED_RUN), _runs_of(Audience.of(agent)), in_plan)
    if run_id := session.exec(busy.where(~_runs_of(outside)) if outside else busy).first():
        raise Conflict(
            "agent_busy", "A run still depends on this agent's rules. Wait for it, or cancel it.", run_id=run_id
        )


def _runs_of(audience: Audience) -> ColumnElement[bool]:
    if audience.user_id:
        return col(Run.user_id) == audience.user_id
    if audience.team_id:
        return col(Run.user_id).in_(select(User.id).where(User.team_id == audience.team_id))
    return true()
