"""Creating, changing, importing and deleting saved agents. Each change makes a new version."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from sqlalchemy import ColumnElement, Text, delete, type_coerce
from sqlmodel import Session, col, func, select

from app.auth import users
from app.auth.principal import Principal
from app.connections.addresses import origin_of, read_url
from app.core import front_matter
from app.core.db.database import Database
from app.core.db.lists import ListQuery, page
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Forbidden, Invalid, NotFound
from app.core.ids import new_id, now
from app.core.masking import mask_url
from app.core.schemas import Page
from app.ledger import service as ledger
from app.runs import agent_lookup, planning, tool_lists
from app.runs.agent_lookup import ID, look_up, references_of
from app.runs.agents import rules
from app.runs.agents.other_assistants import from_other_assistants
from app.runs.agents.schemas import AgentCreate, AgentImport, AgentPublic, AgentUpdate
from app.runs.deps import RunServices
from app.runs.features.skills import service as skills
from app.runs.models import SHARED, UNFINISHED_RUN, Agent, AgentReference, AgentVersion, Run
from app.runs.planning import placeholder_names
from app.runs.schemas import AgentFields, ReferenceField

_MAX_AGENTS = 500
_FIELDS = set(AgentFields.model_fields)
_DEFINITION = {"description", "fields", "rules"}
_MAX_FRONT_MATTER_CHARS = 64_000
_LIST_FIELDS = ("connections", "allow_tools", "deny_tools", "fallback_models", "sub_agents", "skills")


async def create(services: RunServices, principal: Principal, body: AgentCreate) -> AgentPublic:
    _require_author(principal)
    if body.shared:
        principal.require_admin()
    owner = None if body.shared else principal.acting()
    if body.rules:
        principal.require("approvals")
    terms, scope = await rules.check(services, owner, body.name, body.rules), owner.user_id if owner else SHARED
    await _check(services, owner.user_id if owner else None, body)
    if ID.fullmatch(body.name):
        raise Invalid("invalid_agent", "That name has the form of an agent's id. Choose another.")

    def add(tx: Transaction) -> Agent:
        if look_up(tx, scope, body.name):
            raise Conflict("name_taken", f"There is already an agent `{body.name}`. Change it, or use another name.")
        if tx.exec(select(func.count()).where(Agent.scope == scope)).one() >= _MAX_AGENTS:
            raise Invalid("too_many_agents", f"The limit is {_MAX_AGENTS} agents. Delete one that is no longer used.")
        columns: dict[str, Any] = {
            **(owner.columns if owner else {}),
            "description": "",
            "fields": {},
            **_changed_columns(body, {}),
        }
        tx.add(agent := Agent(id=new_id("agent"), scope=scope, name=body.name, updated_at=now(), **columns))
        rules.replace(services.sealer, tx, agent, terms, principal.actor)
        tool_lists.bind(services, tx, agent, {}, body.model_fields_set)
        agent_lookup.bind_unbound_references(tx, "sub_agents", agent.name, agent.id, agent.user_id)
        for field in agent_lookup.REFERENCE_FIELDS:
            _save_references(services, tx, agent, field)
        _save_version(tx, principal, agent, "agent.created")
        return agent

    return show(await services.db.write(add, lock=owner.user_id if owner else users.DIRECTORY_LOCK))


async def update(services: RunServices, principal: Principal, name_or_id: str, body: AgentUpdate) -> AgentPublic:
    found = await _get_for_change(services.db, principal, name_or_id)
    terms = await rules.check(services, found.owner if found.user_id else None, found.name, body.rules)

    def change(tx: Transaction) -> Agent:
        agent = _find(tx, principal, found.id)
        changes = {
            name: value for name, value in _changed_columns(body, agent.fields).items() if value != getattr(agent, name)
        }
        if "rules" in changes:
            principal.require("approvals")
            rules.replace(services.sealer, tx, agent, terms, principal.actor)
        elif (
            "rules" in body.model_fields_set
            and "approvals" in principal.scopes
            and rules.can_renew(services.sealer, tx, agent)
        ):
            rules.replace(services.sealer, tx, agent, terms, principal.actor)
        earlier = agent.fields
        was, will_be = AgentFields(**earlier), AgentFields(**changes.get("fields", earlier))
        rules.require_right_to_change(
            tx, principal, agent, [name for name, old in was if old != getattr(will_be, name)]
        )
        agent.sqlmodel_update(changes)
        tool_lists.bind(services, tx, agent, earlier, body.model_fields_set)
        rebound = [
            _save_references(services, tx, agent, field)
            for field in agent_lookup.REFERENCE_FIELDS
            if field in body.model_fields_set
        ]
        if changes or any(rebound):
            agent.sqlmodel_update({"version": agent.version + 1, "updated_at": now()})
            _save_version(tx, principal, agent, "agent.changed")
        return agent

    await _check(services, found.user_id, AgentFields(**_changed_columns(body, found.fields)["fields"]))
    return show(await services.db.write(change, lock=found.user_id or users.DIRECTORY_LOCK))


async def remove(services: CoreServices, principal: Principal, name_or_id: str) -> None:
    found = await _get_for_change(services.db, principal, name_or_id)

    def drop(tx: Transaction) -> None:
        # Waits for runs that are being accepted under other users' locks.
        tx.exec(select(Agent.id).where(Agent.id == found.id).with_for_update())
        agent = _find(tx, principal, found.id)
        if agent.rule_ids:
            principal.require("approvals")
            _require_idle(tx, agent)
        rules.replace(services.sealer, tx, agent, [], principal.actor)
        _delete_references(tx, agent)
        _log(tx, principal, agent, "agent.deleted")
        tx.exec(delete(AgentVersion).where(col(AgentVersion.agent_id) == agent.id))
        tx.delete(agent)

    await services.db.write(drop, lock=found.user_id or users.DIRECTORY_LOCK)


async def get(db: Database, principal: Principal, name_or_id: str) -> Agent:
    principal.require("runs:read")
    return await db.read(lambda session: _find(session, principal, name_or_id))


async def list_all(db: Database, principal: Principal, list_query: ListQuery) -> Page[AgentPublic]:
    principal.require("runs:read")
    return await page(db, Agent, list_query, _visible_to(principal), show=show)


async def versions(db: Database, principal: Principal, name_or_id: str, list_query: ListQuery) -> Page[AgentPublic]:
    agent = await get(db, principal, name_or_id)

    def as_it_was(old: AgentVersion) -> AgentPublic:
        return show(agent, **old.definition, version=old.version, updated_at=old.created_at)

    unfiltered = replace(list_query, user=None, team=None, metadata={})
    return await page(db, AgentVersion, unfiltered, col(AgentVersion.agent_id) == agent.id, show=as_it_was)


def show(agent: Agent, **earlier: Any) -> AgentPublic:
    columns = agent.model_dump() | earlier
    placeholders = placeholder_names(columns["fields"].get("instructions", ""))
    return AgentPublic(**columns, **columns["fields"], shared=agent.scope == SHARED, placeholders=placeholders)


async def _check(services: RunServices, user_id: str | None, fields: AgentFields) -> None:
    """What depends on the user, such as connections, is checked when a run starts."""
    await planning.check_output(services, user_id, fields)
    planning.check_text_size(services.settings, fields.instructions)
    for model in filter(None, (fields.model, *fields.fallback_models)):
        services.providers.choose(model)


def _changed_columns(body: AgentUpdate, fields: dict[str, Any]) -> dict[str, Any]:
    given = body.model_dump(mode="json", include={"description", "rules"}, exclude_unset=True)
    for rule in given.get("rules", ()):
        if (server := rule.get("server")) and "://" in server and mask_url(server) != server:
            rule["server"] = origin_of(read_url(server))  # The origin means the same, and holds no key.
    changed = body.model_dump(mode="json", include=_FIELDS & body.model_fields_set)
    return given | {"fields": fields | tool_lists.with_origins(changed)}


def _save_version(tx: Transaction, principal: Principal, agent: Agent, kind: str) -> None:
    columns = agent.model_dump(include={"user_id", "version"})
    tx.add(
        AgentVersion(id=new_id("ver"), agent_id=agent.id, definition=agent.model_dump(include=_DEFINITION), **columns)
    )
    _log(tx, principal, agent, kind)


def _log(tx: Transaction, principal: Principal, agent: Agent, kind: str) -> None:
    ledger.record(
        tx,
        kind,
        actor=principal.actor,
        owner=agent.owner if agent.user_id else None,
        facts={"agent_id": agent.id, "version": agent.version},
        content={"agent": agent.model_dump(include={"name", *_DEFINITION})},
    )


def _require_idle(session: Session, agent: Agent) -> None:
    """Refuses while a run uses the agent or may delegate to it, since that run would lose its rules."""
    in_plan = type_coerce(Run.plan, Text).contains(f'"{agent.id}"', autoescape=True)
    busy = select(Run.id).where(col(Run.status).in_(UNFINISHED_RUN), in_plan)
    if run_id := session.exec(busy.where(Run.user_id == agent.user_id) if agent.user_id else busy).first():
        raise Conflict(
            "agent_busy", "A run still depends on this agent's rules. Wait for it, or cancel it.", run_id=run_id
        )


def _require_author(principal: Principal) -> None:
    principal.require("runs")
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token starts the agents that it names, and changes none.")


async def _get_for_change(db: Database, principal: Principal, name_or_id: str) -> Agent:
    _require_author(principal)
    agent = await get(db, principal, name_or_id)
    if agent.scope == SHARED:
        principal.require_admin()
    return agent


def _visible_to(principal: Principal) -> ColumnElement[bool]:
    visible = principal.owns(Agent) | (col(Agent.scope) == SHARED)
    return visible if principal.agents is None else visible & col(Agent.id).in_(principal.agents)


def _find(session: Session, principal: Principal, name_or_id: str) -> Agent:
    named = look_up(session, principal.owner.user_id if principal.owner else SHARED, name_or_id)
    agent = session.exec(
        select(Agent).where(Agent.id == (named.id if named else name_or_id), _visible_to(principal))
    ).first()
    if agent is None:
        raise NotFound.of("agent")
    return agent


def parse_markdown(body: AgentImport) -> AgentCreate:
    try:
        front, instructions = front_matter.split(body.markdown)
        fields = front_matter.fields(front or "", max_length=_MAX_FRONT_MATTER_CHARS, patterns=_LIST_FIELDS)
    except front_matter.InvalidFrontMatter as error:
        raise _invalid(str(error)) from None
    fields = from_other_assistants(fields)
    if instructions:
        if "instructions" in fields:
            raise _invalid("The instructions are the text below the front matter. Remove `instructions` from it.")
        fields["instructions"] = instructions
    for name in _LIST_FIELDS:
        if name in fields and fields[name] is None:
            raise _invalid(f"`{name}` has no value. Write `[]` for none, or leave it out for the default.")
        if isinstance(fields.get(name), str):
            fields[name] = [item.strip() for item in fields[name].split(",") if item.strip()]
    try:
        return AgentCreate.model_validate(fields | body.model_dump(include={"name", "shared"}, exclude_defaults=True))
    except ValidationError as error:
        faults = [f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors()[:10]]
        raise _invalid(f"Fix the front matter. {'; '.join(faults)}.") from None


def _invalid(detail: str) -> Invalid:
    return Invalid("invalid_agent", detail)


def _save_references(services: RunServices, tx: Transaction, agent: Agent, field: ReferenceField) -> bool:
    """Binds new names, and those whose target was deleted. Returns whether any name now means something else."""
    names = set(agent.fields.get(field, ())) - {skills.ALL}
    before = references_of(tx, agent)[field].ids

    def find(name_or_id: str) -> str | None:
        if field == "sub_agents":
            return agent_lookup.find_ref(tx, agent.user_id, name_or_id).id
        return known[name_or_id].id if name_or_id in known else None

    known = skills.by_name_and_id(services, tx, agent.user_id) if field == "skills" and names else {}
    after = {name: (name in before and find(before[name])) or find(name) for name in names}
    tx.exec(delete(AgentReference).filter_by(agent_id=agent.id, field=field))
    for name, id in after.items():
        tx.add(
            AgentReference(
                id=new_id("ref"), user_id=agent.user_id, agent_id=agent.id, field=field, name=name, target_id=id
            )
        )
    return any(id != before.get(name) for name, id in after.items())


def _delete_references(tx: Transaction, agent: Agent) -> None:
    tx.exec(delete(AgentReference).where(col(AgentReference.agent_id) == agent.id))
