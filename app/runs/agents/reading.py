"""Finds and shows saved agents, and their versions with what each one's runs did."""

from collections.abc import Iterator, Sequence
from functools import partial

from sqlalchemy import case, select
from sqlmodel import Session, col, func

from app.auth.models import User
from app.auth.principal import Principal
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View
from app.core.db.statements import table_of
from app.core.errors import NotFound
from app.core.schemas import Page, Problem
from app.runs import agent_lookup, planning
from app.runs.agents import references, versions
from app.runs.agents.schemas import AgentDetail, AgentPublic, AgentVersionPublic
from app.runs.agents.versions import Version
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.models import FAILED_RUN, SHARED, Agent, AgentVersion, Run
from app.usage.amounts import IS_SETTLED, RECORD_SUMS, RECORDS, ZERO, Amounts

_RUNS = table_of(Run).c


async def get(services: RunServices, principal: Principal, name_or_id: str, number: int | None = None) -> AgentDetail:
    principal.require("runs:read")
    return await services.db.read(
        lambda session: detail(services, session, principal, *find_version(session, principal, name_or_id, number))
    )


async def list_all(
    db: Database, principal: Principal, list_query: ListQuery, *, usable_by: str | None
) -> Page[AgentPublic]:
    principal.require("runs:read")
    where = [agent_lookup.visible_to(principal)]
    if usable_by is not None:
        users = table_of(User).c
        is_them = [users.user == usable_by]
        if not principal.is_admin:  # Or the reply would show which team a stranger is in.
            team, caller = principal.managed_team, Audience.of_caller(principal)
            is_them.append(users.team_id == team.id if team else users.id == caller.user_id)
        own, teams = (col(Agent.scope).in_(select(each).where(*is_them)) for each in (users.id, users.team_id))
        where += [own | teams | (col(Agent.scope) == SHARED), select(users.id).where(*is_them).exists()]

    def show_all(session: Session, agents: Sequence[Agent]) -> list[AgentPublic]:
        return [show(principal, *pair) for pair in zip(agents, versions.all_live(session, agents), strict=True)]

    return await View(Agent, show_all).page(db, list_query, *where)


async def list_versions(
    db: Database, principal: Principal, name_or_id: str, list_query: ListQuery
) -> Page[AgentVersionPublic]:
    principal.require("runs:read")
    agent = await db.read(lambda session: find(session, principal, name_or_id))
    where = col(AgentVersion.agent_id) == agent.id, versions.visible_to(principal, agent)
    return await View(AgentVersion, partial(_show_versions, principal, agent)).page(db, list_query, *where)


def find(session: Session, principal: Principal, name_or_id: str) -> Agent:
    named = agent_lookup.look_up(session, Audience.of_caller(principal), name_or_id)
    is_it = col(Agent.id) == (named.id if named else name_or_id)
    if (agent := session.scalar(select(Agent).where(is_it, agent_lookup.visible_to(principal)))) is None:
        raise NotFound.of("agent")
    return agent


def find_version(session: Session, principal: Principal, name_or_id: str, number: int | None) -> tuple[Agent, Version]:
    agent = find(session, principal, name_or_id)
    if number is None:
        return agent, versions.live(session, agent)
    if (row := versions.find_row(session, agent, number, versions.visible_to(principal, agent))) is None:
        raise NotFound.of("version")
    return agent, versions.of_row(session, agent, row)


def show(principal: Principal, agent: Agent, version: Version) -> AgentPublic:
    columns = version.agent.model_dump() | version.agent.fields
    columns["draft_version"] = agent.draft_version if versions.may_edit(principal, agent) else None
    return AgentPublic(
        **columns,
        shared=agent.user_id is None,
        placeholders=_placeholders(version),
        draft=version.draft,
        live_version=agent.version,
    )


def detail(
    services: RunServices, session: Session, principal: Principal, agent: Agent, version: Version
) -> AgentDetail:
    warnings = list(_warnings(services, session, agent, version))
    return AgentDetail(**dict(show(principal, agent, version)), warnings=warnings)


def new_placeholders(live: Version, version: Version) -> list[str]:
    known = set(_placeholders(live))
    return [name for name in _placeholders(version) if name not in known]


def _placeholders(version: Version) -> list[str]:
    return planning.placeholder_names(version.agent.fields.get("instructions", ""))


def _warnings(services: RunServices, session: Session, agent: Agent, version: Version) -> Iterator[Problem]:
    for error in references.missing(services, session, version):
        yield Problem(code=error.code, detail=error.detail)
    for name, spelling in planning.near_placeholders(version.agent.fields.get("instructions", "")).items():
        yield Problem(
            code="not_a_placeholder",
            detail=f"`{{{name}}}` is not a placeholder, so no run has to give it a value. A placeholder has only the "
            f"letters A to Z, digits and underscores, as in `{{{spelling}}}`.",
        )
    if version.agent.version == agent.draft_version and version.based_on != agent.version:
        yield Problem(
            code="draft_outdated",
            detail=f"This draft was begun from version {version.based_on}, and version {agent.version} has gone live "
            "since. Publishing the draft replaces all of that version.",
        )


def _show_versions(
    principal: Principal, agent: Agent, session: Session, rows: Sequence[AgentVersion]
) -> list[AgentVersionPublic]:
    number = _RUNS.agent_version
    theirs = _RUNS.agent_id == agent.id, number.in_([row.version for row in rows]), principal.owns(Run)
    failures = func.sum(case((_RUNS.status.in_(FAILED_RUN), 1), else_=0))
    counted = select(number, func.count(), failures).where(*theirs).group_by(number)
    counts = {version: (runs, failed) for version, runs, failed in session.execute(counted)}
    summed = select(number, *RECORD_SUMS).where(*theirs, RECORDS.run_id == _RUNS.id, IS_SETTLED).group_by(number)
    amounts = {version: Amounts.of(sums) for version, *sums in session.execute(summed)}
    shown = []
    for row in rows:
        runs, failed = counts.get(row.version, (0, 0))
        shown.append(
            AgentVersionPublic(
                **dict(show(principal, agent, versions.of_row(session, agent, row))),
                usable=versions.is_usable(agent, row),
                runs=runs,
                failures=failed,
                usage=amounts.get(row.version, ZERO).usage,
            )
        )
    return shown
