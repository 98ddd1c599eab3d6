"""Saved agents, as the API offers them. Each change makes a version, and a run keeps the one that it started with."""

from typing import Any

from sqlalchemy import ColumnElement, delete
from sqlmodel import col, func, select

from app.auth import users
from app.auth.principal import Principal
from app.core.db.listing import Listing, page
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Forbidden, Invalid, NotFound
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.ledger import service as ledger
from app.runs import planning
from app.runs.agents import rules
from app.runs.agents.models import SHARED, Agent, AgentVersion
from app.runs.agents.placeholders import names_in
from app.runs.agents.schemas import AgentCreate, AgentPublic, AgentUpdate
from app.runs.agents.service import look_up
from app.runs.models import UNFINISHED_RUN, Run
from app.runs.providers import Providers
from app.runs.schemas import AgentFields

MOST_AGENTS = 500

_FIELDS = set(AgentFields.model_fields)
_DEFINITION = {"description", "fields", "rules"}


async def create(rt: Runtime, principal: Principal, body: AgentCreate) -> AgentPublic:
    _require_author(principal)
    if body.shared:
        principal.require_admin()
    owner = None if body.shared else principal.acting()
    if body.rules:
        principal.require("approvals")
    terms, scope = rules.check(rt, owner, body.name, body.rules), owner.user_id if owner else SHARED
    _check(rt, body)

    def add(tx: Tx) -> Agent:
        if look_up(tx, scope, body.name):
            raise Conflict("name_taken", f"There is already an agent `{body.name}`. Change it, or use another name.")
        if tx.exec(select(func.count()).where(Agent.scope == scope)).one() >= MOST_AGENTS:
            raise Invalid("too_many_agents", f"The limit is {MOST_AGENTS} agents. Delete one that is no longer used.")
        columns: dict[str, Any] = {
            **(owner.columns if owner else {}),
            "description": "",
            "fields": {},
            **_given(body, {}),
        }
        tx.add(agent := Agent(id=new_id("agent"), scope=scope, name=body.name, updated_at=now(), **columns))
        rules.replace(tx, agent, terms, principal.actor)
        _keep_version(tx, principal, agent, "agent.created")
        return agent

    return show(await rt.db.write(add, lock=owner.user_id if owner else users.DIRECTORY))


async def update(rt: Runtime, principal: Principal, name_or_id: str, body: AgentUpdate) -> AgentPublic:
    found = await _to_change(rt, principal, name_or_id)
    terms = rules.check(rt, found.owner if found.user_id else None, found.name, body.rules)

    def change(tx: Tx) -> Agent:
        agent = _find(tx, principal, found.id)
        changes = {name: value for name, value in _given(body, agent.fields).items() if value != getattr(agent, name)}
        if "rules" in changes:
            principal.require("approvals")
            rules.replace(tx, agent, terms, principal.actor)
        if changes:
            agent.sqlmodel_update(changes | {"version": agent.version + 1, "updated_at": now()})
            _keep_version(tx, principal, agent, "agent.changed")
        return agent

    _check(rt, AgentFields(**_given(body, found.fields)["fields"]))
    return show(await rt.db.write(change, lock=found.user_id or users.DIRECTORY))


async def remove(rt: Runtime, principal: Principal, name_or_id: str) -> None:
    found = await _to_change(rt, principal, name_or_id)

    def drop(tx: Tx) -> None:
        agent = _find(tx, principal, found.id)
        if agent.rule_ids:
            principal.require("approvals")
            _require_idle(tx, agent)
        rules.replace(tx, agent, [], principal.actor)
        _log(tx, principal, agent, "agent.deleted")
        tx.exec(delete(AgentVersion).where(col(AgentVersion.agent_id) == agent.id))
        tx.delete(agent)

    await rt.db.write(drop, lock=found.user_id or users.DIRECTORY)


async def get(rt: Runtime, principal: Principal, name_or_id: str) -> Agent:
    principal.require("runs:read")
    return await rt.db.read(lambda session: _find(session, principal, name_or_id))


async def list_all(rt: Runtime, principal: Principal, listing: Listing) -> Page[AgentPublic]:
    principal.require("runs:read")
    return await page(rt.db, Agent, listing, _visible_to(principal), show=show)


async def versions(rt: Runtime, principal: Principal, name_or_id: str, listing: Listing) -> Page[AgentPublic]:
    agent = await get(rt, principal, name_or_id)

    def as_it_was(old: AgentVersion) -> AgentPublic:
        return show(agent, **old.definition, version=old.version, updated_at=old.created_at)

    paging = Listing(listing.limit, listing.cursor)
    return await page(rt.db, AgentVersion, paging, col(AgentVersion.agent_id) == agent.id, show=as_it_was)


def show(agent: Agent, **earlier: Any) -> AgentPublic:
    columns = agent.model_dump() | earlier
    placeholders = names_in(columns["fields"].get("instructions", ""))
    return AgentPublic(**columns, **columns["fields"], shared=agent.scope == SHARED, placeholders=placeholders)


def _check(rt: Runtime, fields: AgentFields) -> None:
    """What depends on the user, such as connections, is checked when a run starts."""
    planning.check_output(fields)
    planning.limit_text(rt, fields.instructions)
    for model in filter(None, (fields.model, *fields.fallback_models)):
        rt.shared(Providers).choose(model)


def _given(body: AgentUpdate, fields: dict[str, Any]) -> dict[str, Any]:
    given = body.model_dump(mode="json", include={"description", "rules"}, exclude_unset=True)
    return given | {"fields": fields | body.model_dump(mode="json", include=_FIELDS & body.model_fields_set)}


def _keep_version(tx: Tx, principal: Principal, agent: Agent, kind: str) -> None:
    columns = agent.model_dump(include={"user_id", "version"})
    tx.add(
        AgentVersion(id=new_id("ver"), agent_id=agent.id, definition=agent.model_dump(include=_DEFINITION), **columns)
    )
    _log(tx, principal, agent, kind)


def _log(tx: Tx, principal: Principal, agent: Agent, kind: str) -> None:
    ledger.record(
        tx,
        kind,
        actor=principal.actor,
        owner=agent.owner if agent.user_id else None,
        facts={"agent_id": agent.id, "version": agent.version},
        content={"agent": agent.model_dump(include={"name", *_DEFINITION})},
    )


def _require_idle(session: Session, agent: Agent) -> None:
    """Its runs would otherwise go on without the rules that bind them."""
    busy = select(Run.id).where(col(Run.status).in_(UNFINISHED_RUN), Run.agent == agent.name)
    if run_id := session.exec(busy.where(Run.user_id == agent.user_id) if agent.user_id else busy).first():
        raise Conflict(
            "agent_busy", "A run still depends on this agent's rules. Wait for it, or cancel it.", run_id=run_id
        )


def _require_author(principal: Principal) -> None:
    principal.require("runs")
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token starts the agents that it names, and changes none.")


async def _to_change(rt: Runtime, principal: Principal, name_or_id: str) -> Agent:
    _require_author(principal)
    agent = await get(rt, principal, name_or_id)
    if agent.scope == SHARED:
        principal.require_admin()
    return agent


def _visible_to(principal: Principal) -> ColumnElement[bool]:
    visible = principal.owns(Agent) | (col(Agent.scope) == SHARED)
    named = principal.agents
    return visible if named is None else visible & (col(Agent.name).in_(named) | col(Agent.id).in_(named))


def _find(session: Session, principal: Principal, name_or_id: str) -> Agent:
    named = look_up(session, principal.owner.user_id if principal.owner else SHARED, name_or_id)
    agent = session.exec(
        select(Agent).where(Agent.id == (named.id if named else name_or_id), _visible_to(principal))
    ).first()
    if agent is None:
        raise NotFound.of("agent")
    return agent
