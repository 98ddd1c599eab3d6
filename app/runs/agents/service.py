"""Creating, changing, sharing, importing and deleting saved agents. Each change makes a new version."""

from typing import Any

from pydantic import ValidationError
from sqlalchemy import ColumnElement, delete, true
from sqlmodel import Session, col, func, select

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
from app.policy.schemas import RuleCreate
from app.runs import agent_lookup, needed_servers, planning, tool_lists
from app.runs import audience as audiences
from app.runs.agent_lookup import ID, look_up
from app.runs.agents import dependent_runs, references, rules
from app.runs.agents.other_assistants import from_other_assistants
from app.runs.agents.schemas import AgentCreate, AgentDefinition, AgentImport, AgentPublic, AgentUpdate
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.models import SHARED, Agent, AgentVersion
from app.runs.planning import placeholder_names
from app.runs.schemas import AgentFields

_MAX_AGENTS = 500
_FIELDS = set(AgentFields.model_fields)
_DEFINITION = {"description", "fields", "rules"}
_MAX_FRONT_MATTER_CHARS = 64_000
_LIST_FIELDS = ("connections", "servers", "allow_tools", "deny_tools", "fallback_models", "sub_agents", "skills")


async def create(services: RunServices, principal: Principal, body: AgentCreate) -> AgentPublic:
    _require_author(principal)
    audience = await services.db.read(lambda session: audiences.for_new(session, principal, body))
    if body.rules:
        principal.require("approvals")
    terms = await rules.check(services, audience, body.name, body.rules)
    await _check(services, audience.user_id, body)
    if ID.fullmatch(body.name):
        raise Invalid("invalid_agent", "That name has the form of an agent's id. Choose another.")
    author = Audience.of_caller(principal)

    def add(tx: Transaction) -> Agent:
        audiences.require_unchanged(audience, audiences.for_new(tx, principal, body))
        _require_room(tx, audience, body.name, may_shadow=principal.is_admin and audience.user_id is None)
        columns: dict[str, Any] = {"description": "", "fields": {}, **_changed_columns(body, {}), **_placed(audience)}
        tx.add(
            agent := Agent(id=new_id("agent"), name=body.name, author_id=author.user_id, updated_at=now(), **columns)
        )
        rules.replace(services.sealer, tx, agent, terms, principal.actor)
        tool_lists.bind(services, tx, agent, {}, body.model_fields_set)
        if body.servers:
            needed_servers.save(services, tx, agent)
        agent_lookup.bind_unbound_references(tx, "sub_agents", agent.name, agent.id, audience)
        for field in agent_lookup.REFERENCE_FIELDS:
            references.save(services, tx, agent, field, author, is_given=True)
        _save_version(tx, principal, agent, "agent.created")
        return agent

    return show(await services.db.write(add, lock=audience.lock))


async def update(services: RunServices, principal: Principal, name_or_id: str, body: AgentUpdate) -> AgentPublic:
    found, given = await _get_for_change(services.db, principal, name_or_id), body.model_fields_set
    before = Audience.of(found)
    after = await services.db.read(lambda session: audiences.after_change(session, principal, found, body))
    is_moving = after.id != before.id
    if before.user_id and not is_moving:
        principal.require_may_act_for(found)
    wanted = body.rules if "rules" in given or not is_moving else [RuleCreate(**rule) for rule in found.rules]
    terms = await rules.check(services, after, found.name, wanted)
    # Whoever changes a user's agent, its lists name only what that user can use.
    author = before if is_moving or before.user_id else Audience.of_caller(principal)

    def change(tx: Transaction) -> Agent:
        agent = _lock(tx, principal, found) if is_moving else _find(tx, principal, found.id)
        body.require_expected(show(agent))
        audiences.require_unchanged(before, Audience.of(agent))
        audiences.require_unchanged(after, to := audiences.after_change(tx, principal, agent, body))
        servers = needed_servers.of_agent(agent)
        if is_moving:
            if agent.version != found.version:
                raise audiences.changed_meanwhile()
            _move(tx, principal, agent, to)
        changes = {
            name: value for name, value in _changed_columns(body, agent.fields).items() if value != getattr(agent, name)
        }
        if "rules" in changes or (is_moving and agent.rules):
            principal.require("approvals")
            rules.replace(services.sealer, tx, agent, terms, principal.actor)
        elif "rules" in given and "approvals" in principal.scopes and rules.can_renew(services.sealer, tx, agent):
            rules.replace(services.sealer, tx, agent, terms, principal.actor)
        earlier = agent.fields
        was, will_be = AgentFields(**earlier), AgentFields(**changes.get("fields", earlier))
        rules.require_right_to_change(
            tx, principal, agent, [name for name, old in was if old != getattr(will_be, name)]
        )
        agent.sqlmodel_update(changes)
        if is_moving and after.user_id is None:
            tool_lists.bind(services, tx, agent, {}, tool_lists.FIELDS)
        else:
            tool_lists.bind(services, tx, agent, earlier, given)
        if is_moving or "servers" in given:
            needed_servers.save(services, tx, agent, None if "servers" in given else servers)
        rebound = [
            references.save(services, tx, agent, field, author, is_given=field in given)
            for field in agent_lookup.REFERENCE_FIELDS
            if is_moving or field in given
        ]
        if is_moving or changes or any(rebound) or servers != needed_servers.of_agent(agent):
            agent.sqlmodel_update({"version": agent.version + 1, "updated_at": now()})
            _save_version(tx, principal, agent, "agent.changed")
        return agent

    await _check(services, found.user_id, AgentFields(**_changed_columns(body, found.fields)["fields"]))
    return show(await services.db.write(change, lock=[before.lock, after.lock]))


async def remove(services: CoreServices, principal: Principal, name_or_id: str) -> None:
    found = await _get_for_change(services.db, principal, name_or_id)

    def drop(tx: Transaction) -> None:
        agent = _lock(tx, principal, found)
        if agent.rule_ids:
            principal.require("approvals")
            dependent_runs.require_none(tx, agent)
        rules.replace(services.sealer, tx, agent, [], principal.actor)
        references.delete_all(tx, agent)
        _log(tx, principal, agent, "agent.deleted")
        tx.exec(delete(AgentVersion).where(col(AgentVersion.agent_id) == agent.id))
        tx.delete(agent)

    await services.db.write(drop, lock=Audience.of(found).lock)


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

    where = col(AgentVersion.agent_id) == agent.id, _versions_visible_to(principal, agent)
    return await page(db, AgentVersion, list_query, *where, show=as_it_was)


def show(agent: Agent, **earlier: Any) -> AgentPublic:
    columns = agent.model_dump() | earlier
    placeholders = placeholder_names(columns["fields"].get("instructions", ""))
    return AgentPublic(**columns, **columns["fields"], shared=agent.user_id is None, placeholders=placeholders)


async def _check(services: RunServices, user_id: str | None, fields: AgentFields) -> None:
    """What depends on the user, such as connections, is checked when a run starts."""
    await planning.check_output(services, user_id, fields)
    planning.check_text_size(services.settings, fields.instructions)
    for model in filter(None, (fields.model, *fields.fallback_models)):
        if user_id:
            services.providers.choose(model, (await services.access_cache.verified(user_id)).team_keys)
        else:  # Whoever runs a shared agent may have their team's own key.
            services.providers.models.check(model, needs_key=False)


def _changed_columns(body: AgentDefinition, fields: dict[str, Any]) -> dict[str, Any]:
    given = body.model_dump(mode="json", include={"description", "rules"}, exclude_unset=True)
    for terms in (each for rule in given.get("rules", ()) for each in (rule, rule.get("after") or {})):
        if (server := terms.get("server")) and "://" in server and mask_url(server) != server:
            terms["server"] = origin_of(read_url(server))  # The origin means the same, and holds no key.
    changed = body.model_dump(mode="json", include=_FIELDS & body.model_fields_set)
    return given | {"fields": fields | tool_lists.with_origins(changed)}


def _move(tx: Transaction, principal: Principal, agent: Agent, to: Audience) -> None:
    """Shares or unshares the agent. Its rules, lists and references must then be saved again."""
    # A user who gets an agent back may keep a name that a shared one has taken since.
    _require_room(tx, to, agent.name, may_shadow=principal.is_admin or to.user_id is not None)
    agent_lookup.require_no_dependents(tx, "sub_agents", agent.id, to)
    if agent.rule_ids:
        dependent_runs.require_none(tx, agent, outside=to)
    Audience.of(agent).record_move(tx, "agent", principal, to, agent_id=agent.id)
    agent.sqlmodel_update(_placed(to) | {"author_id": agent.user_id or agent.author_id})
    if to.user_id:
        tool_lists.keep_naming_servers(agent)
    else:
        agent.names_versions = None
    agent_lookup.bind_unbound_references(tx, "sub_agents", agent.name, agent.id, to)


def _placed(audience: Audience) -> dict[str, Any]:
    return audience.columns | {"scope": audience.id or SHARED}


def _require_room(session: Session, audience: Audience, name: str, *, may_shadow: bool) -> None:
    """With `may_shadow`, the name may be that of an agent which is shared more widely."""
    scope, taken = audience.id or SHARED, look_up(session, audience, name)
    if taken and (taken.scope == scope or not may_shadow):
        raise Conflict("name_taken", f"There is already an agent `{name}`. Change it, or use another name.")
    if session.exec(select(func.count()).where(Agent.scope == scope)).one() >= _MAX_AGENTS:
        raise Invalid("too_many_agents", f"The limit is {_MAX_AGENTS} agents. Delete one that is no longer used.")


def _save_version(tx: Transaction, principal: Principal, agent: Agent, kind: str) -> None:
    columns = agent.model_dump(include={"version", "user_id" if agent.user_id else "team_id"})
    tx.add(
        AgentVersion(id=new_id("ver"), agent_id=agent.id, definition=agent.model_dump(include=_DEFINITION), **columns)
    )
    _log(tx, principal, agent, kind)


def _log(tx: Transaction, principal: Principal, agent: Agent, kind: str) -> None:
    facts, content = {"agent_id": agent.id, "version": agent.version}, agent.model_dump(include={"name", *_DEFINITION})
    Audience.of(agent).record(tx, kind, principal, facts=facts, content={"agent": content})


def _require_author(principal: Principal) -> None:
    principal.require("runs")
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token starts the agents that it names, and changes none.")


async def _get_for_change(db: Database, principal: Principal, name_or_id: str) -> Agent:
    _require_author(principal)
    agent = await get(db, principal, name_or_id)
    audiences.require_manager(principal, Audience.of(agent))
    return agent


def _lock(tx: Transaction, principal: Principal, found: Agent) -> Agent:
    """Waits for the runs of the agent that are being accepted under other users' locks."""
    tx.exec(select(Agent.id).where(Agent.id == found.id).with_for_update())
    agent = _find(tx, principal, found.id)
    audiences.require_unchanged(Audience.of(found), Audience.of(agent))
    return agent


def _visible_to(principal: Principal) -> ColumnElement[bool]:
    visible = principal.owns(Agent) | col(Agent.scope).in_(Audience.of_team(principal.team).scopes(SHARED))
    return visible if principal.agents is None else visible & col(Agent.id).in_(principal.agents)


def _versions_visible_to(principal: Principal, agent: Agent) -> ColumnElement[bool]:
    """Those that were its present user's or the caller's, or were shared with the caller."""
    if principal.is_admin:
        return true()
    caller, user_id, team_id = Audience.of_caller(principal), col(AgentVersion.user_id), col(AgentVersion.team_id)
    was_shared = user_id.is_(None) & (team_id.is_(None) | (team_id == caller.team_id))
    return was_shared | user_id.in_([id for id in (agent.user_id, caller.user_id) if id])


def _find(session: Session, principal: Principal, name_or_id: str) -> Agent:
    named = look_up(session, Audience.of_caller(principal), name_or_id)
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
        return AgentCreate.model_validate(
            fields | body.model_dump(include={"name", "shared", "team"}, exclude_defaults=True)
        )
    except ValidationError as error:
        faults = [f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors()[:10]]
        raise _invalid(f"Fix the front matter. {'; '.join(faults)}.") from None


def _invalid(detail: str) -> Invalid:
    return Invalid("invalid_agent", detail)
