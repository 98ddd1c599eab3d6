"""Creating, changing, publishing, sharing and deleting saved agents. Each change makes a new version."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import delete
from sqlalchemy import update as update_rows
from sqlmodel import Session, col, func, select

from app.auth.principal import Principal
from app.connections.addresses import origin_of, read_url
from app.core.db.database import Database
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Forbidden, Invalid
from app.core.ids import new_id, now
from app.core.masking import mask_url
from app.policy.schemas import RuleCreate
from app.runs import agent_lookup, dependents, needed_servers, planning, tool_lists
from app.runs import audience as audiences
from app.runs.agent_lookup import ID, look_up
from app.runs.agents import dependent_runs, reading, references, rules, versions
from app.runs.agents.schemas import AgentCreate, AgentDefinition, AgentDetail, AgentPublish, AgentUpdate
from app.runs.agents.versions import DEFINITION, Version
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.models import SHARED, Agent, AgentVersion
from app.runs.schemas import AgentFields

_MAX_AGENTS = 500
_FIELDS = set(AgentFields.model_fields)


async def create(services: RunServices, principal: Principal, body: AgentCreate) -> AgentDetail:
    _require_author(principal)
    audience = await services.db.read(lambda session: audiences.for_new(session, principal, body))
    if body.rules:
        principal.require("approvals")
    terms = await rules.check(services, audience, body.name, body.rules)
    await _check(services, audience.user_id, body, body.model_fields_set)
    if ID.fullmatch(body.name):
        raise Invalid("invalid_agent", "That name has the form of an agent's id. Choose another.")
    author = Audience.of_caller(principal)

    def add(tx: Transaction) -> AgentDetail:
        audiences.require_unchanged(audience, audiences.for_new(tx, principal, body))
        _require_room(tx, audience, body.name, may_shadow=principal.is_admin and audience.user_id is None)
        columns: dict[str, Any] = {"description": "", "fields": {}, **_changed_columns(body, {}), **_placed(audience)}
        tx.add(
            agent := Agent(id=new_id("agent"), name=body.name, author_id=author.user_id, updated_at=now(), **columns)
        )
        rules.replace(services.sealer, tx, agent, terms, principal.actor)
        agent_lookup.bind_unbound_references(tx, "sub_agents", agent.name, agent.id, audience)
        first = Version(agent, {}).revised()
        _bind(services, tx, first, None, body.model_fields_set, author)
        versions.add(tx, first)
        _go_live(tx, agent, first)
        _log(tx, principal, first.agent, "agent.created")
        return reading.detail(services, tx, principal, agent, first)

    return await services.db.write(add, lock=audience.lock)


async def update(
    services: RunServices, principal: Principal, name_or_id: str, body: AgentUpdate, *, force: bool = False
) -> AgentDetail:
    found, given = await _get_for_change(services.db, principal, name_or_id), body.model_fields_set
    before = Audience.of(found)
    after = await services.db.read(lambda session: audiences.after_change(session, principal, found, body))
    is_moving = after.id != before.id
    if before.user_id and not is_moving:
        principal.require_may_act_for(found)
    if is_moving and body.draft:
        raise Invalid("invalid_sharing", "Sharing takes effect at once, so it cannot be a draft. Send it by itself.")
    seen = await services.db.read(lambda session: _base(session, found, draft=body.draft))
    wanted = body.rules if "rules" in given or not is_moving else [RuleCreate(**rule) for rule in seen.agent.rules]
    terms = await rules.check(services, after, found.name, wanted)
    fields = AgentFields(**_changed_columns(body, seen.agent.fields)["fields"])
    await _check(services, found.user_id, fields, given)
    if "instructions" in given and not (body.draft or force):
        await _require_schedules_work(services.db, seen, seen.revised(fields={"instructions": body.instructions}))
    # Whoever changes a user's agent, its lists name only what that user can use.
    author = before if is_moving or before.user_id else Audience.of_caller(principal)

    def change(tx: Transaction) -> AgentDetail:
        agent = _lock(tx, principal, found) if is_moving else reading.find(tx, principal, found.id)
        audiences.require_unchanged(before, Audience.of(agent))
        audiences.require_unchanged(after, to := audiences.after_change(tx, principal, agent, body))
        was = base = _base(tx, agent, draft=body.draft)
        body.require_expected(reading.show(principal, agent, base))
        if is_moving:
            if (agent.version, was.agent.rules) != (found.version, seen.agent.rules):
                raise audiences.changed_meanwhile()
            _move(tx, principal, agent, to)
            base = versions.live(tx, agent)
        new = base.revised(**_changed_columns(body, base.agent.fields))
        if rules_differ := new.agent.rules != base.agent.rules or (is_moving and bool(base.agent.rules)):
            principal.require("approvals")
        rules.require_right_to_change(tx, principal, agent, new.changed_fields(base))
        _bind(services, tx, new, base, given, author, is_moving=is_moving)
        may_renew = "rules" in given and "approvals" in principal.scopes
        if not body.draft and (rules_differ or (may_renew and rules.can_renew(services.sealer, tx, agent))):
            rules.replace(services.sealer, tx, agent, terms, principal.actor)
            agent.rules = new.agent.rules
        if is_moving or _differs(new, base):
            agent.last_version += 1
            new.agent.sqlmodel_update({"version": agent.last_version, "updated_at": now()})
            if body.draft:
                new.draft, new.based_on = True, base.based_on if base.draft else agent.version
                agent.draft_version = agent.last_version
            versions.add(tx, new)
            _log(tx, principal, new.agent, "agent.drafted" if body.draft else "agent.changed")
        if not body.draft:
            versions.retire(tx, was)
            _go_live(tx, agent, new)
        return reading.detail(services, tx, principal, agent, new)

    return await services.db.write(change, lock=[before.lock, after.lock])


async def publish(
    services: RunServices, principal: Principal, name_or_id: str, body: AgentPublish, *, force: bool = False
) -> AgentDetail:
    """Makes a stored version the live one, under its own number, with its names meaning what they did."""
    found = await _get_for_edit(services.db, principal, name_or_id)
    audience = Audience.of(found)

    def load(session: Session, agent: Agent) -> tuple[Version, Version]:
        wanted = versions.usable(session, agent, body.version, versions.visible_to(principal, agent))
        return versions.live(session, agent), wanted

    seen_live, seen = await services.db.read(lambda session: load(session, found))
    terms = await rules.check(services, audience, found.name, [RuleCreate(**rule) for rule in seen.agent.rules])
    await _check(services, found.user_id, AgentFields(**seen.agent.fields), _FIELDS)
    if not force:
        await _require_schedules_work(services.db, seen_live, seen)

    def apply(tx: Transaction) -> AgentDetail:
        agent = reading.find(tx, principal, found.id)
        audiences.require_unchanged(audience, Audience.of(agent))
        was, new = load(tx, agent)
        if agent.version == body.version:
            return reading.detail(services, tx, principal, agent, was)
        body.require_expected(reading.show(principal, agent, was))
        if new.agent.rules != seen.agent.rules:
            raise audiences.changed_meanwhile()
        if errors := references.missing(services, tx, new):
            raise errors[0]
        needed_servers.save(services, tx, new.agent, needed_servers.of_agent(new.agent))
        rules.require_right_to_change(tx, principal, agent, new.changed_fields(was))
        if new.agent.rules != was.agent.rules:
            principal.require("approvals")
            rules.replace(services.sealer, tx, agent, terms, principal.actor)
            agent.rules = new.agent.rules
        versions.retire(tx, was)
        tx.exec(update_rows(AgentVersion).filter_by(agent_id=agent.id, version=body.version).values(draft=False))
        new.draft, new.agent.updated_at = False, now()
        _go_live(tx, agent, new)
        _log(tx, principal, new.agent, "agent.published", from_version=was.agent.version)
        return reading.detail(services, tx, principal, agent, new)

    return await services.db.write(apply, lock=audience.lock)


async def discard_draft(db: Database, principal: Principal, name_or_id: str) -> None:
    found = await _get_for_edit(db, principal, name_or_id)

    def apply(tx: Transaction) -> None:
        agent = reading.find(tx, principal, found.id)
        audiences.require_unchanged(Audience.of(found), Audience.of(agent))
        if agent.draft_version:
            _log(tx, principal, _base(tx, agent, draft=True).agent, "agent.draft_discarded")
            agent.draft_version = None

    await db.write(apply, lock=Audience.of(found).lock)


async def remove(services: CoreServices, principal: Principal, name_or_id: str, *, force: bool = False) -> None:
    found = await _get_for_change(services.db, principal, name_or_id)

    def drop(tx: Transaction) -> None:
        agent = _lock(tx, principal, found)
        if not force:
            dependents.require_unused(tx, principal, "sub_agents", agent.id)
        if rules.in_force(tx, [agent])[agent.id]:
            principal.require("approvals")
            dependent_runs.require_none(tx, agent)
        rules.replace(services.sealer, tx, agent, [], principal.actor)
        references.delete_all(tx, agent)
        dependents.recheck_schedules(tx, agent.id)
        _log(tx, principal, agent, "agent.deleted")
        tx.exec(delete(AgentVersion).where(col(AgentVersion.agent_id) == agent.id))
        tx.delete(agent)

    await services.db.write(drop, lock=Audience.of(found).lock)


async def _check(services: RunServices, user_id: str | None, fields: AgentFields, given: Collection[str]) -> None:
    """What depends on the user, such as connections, is checked when a run starts."""
    await planning.check_output(services, user_id, fields)
    planning.check_text_size(services.settings, fields.instructions)
    team_keys = (await services.access_cache.verified(user_id)).team_keys if user_id else ()
    for model in filter(None, (fields.model, *fields.fallback_models)):
        if user_id:
            services.providers.choose(model, team_keys)
        else:  # Whoever runs a shared agent may have their team's own key.
            services.providers.models.check(model, needs_key=False)
    if any(name in given for name in ("budget", "model", "fallback_models")):
        for model in filter(None, (fields.model or services.providers.default_for(team_keys), *fields.fallback_models)):
            planning.check_price(services, model, fields)


async def _require_schedules_work(db: Database, live: Version, new: Version) -> None:
    added = reading.new_placeholders(live, new)
    if added and (broken := await db.scan(lambda session: dependents.schedules_lacking(session, new.agent.id, added))):
        detail = (
            f"The instructions would need {', '.join(f'`{name}`' for name in added[:20])}, which schedules such as "
            f"{broken[0]['id']} do not give. Add to their `variables` or pin their `agent_version` first, "
            "or add `?force=true`."
        )
        raise Conflict("breaks_schedules", detail, placeholders=added[:20], schedules=broken)


def _base(session: Session, agent: Agent, *, draft: bool) -> Version:
    """The version that a change builds on."""
    return versions.usable(session, agent, agent.draft_version if draft else None)


def _bind(
    services: RunServices,
    tx: Transaction,
    new: Version,
    base: Version | None,
    given: Collection[str],
    author: Audience,
    *,
    is_moving: bool = False,
) -> None:
    """Records what the names in the `given` fields mean. A move checks the other lists too."""
    agent, servers = new.agent, needed_servers.of_agent(new.agent)
    if is_moving and agent.user_id is None:
        agent.names_versions = None
        tool_lists.bind(services, tx, agent, {}, tool_lists.FIELDS)
    else:
        tool_lists.bind(services, tx, agent, base.agent.fields if base else {}, given)
    if is_moving or "servers" in given:
        needed_servers.save(services, tx, agent, None if "servers" in given else servers)
    for field in agent_lookup.REFERENCE_FIELDS:
        if is_moving or field in given:
            references.bind(services, tx, new, field, author, is_given=field in given)


def _differs(new: Version, base: Version) -> bool:
    def meaning(version: Version) -> tuple[Any, ...]:
        agent = version.agent
        return agent.description, agent.rules, version.references, needed_servers.of_agent(agent)

    return bool(new.changed_fields(base)) or meaning(new) != meaning(base)


def _go_live(tx: Transaction, agent: Agent, version: Version) -> None:
    """Its rules are stored apart, by `rules.replace`."""
    agent.sqlmodel_update(
        version.agent.model_dump(include={"description", "fields", "names_versions", "version", "updated_at"})
    )
    if agent.draft_version == agent.version:
        agent.draft_version = None
    references.store(tx, version)
    dependents.recheck_schedules(tx, agent.id)


def _changed_columns(body: AgentDefinition, fields: dict[str, Any]) -> dict[str, Any]:
    given = body.model_dump(mode="json", include={"description", "rules"}, exclude_unset=True)
    for terms in (each for rule in given.get("rules", ()) for each in (rule, rule.get("after") or {})):
        if (server := terms.get("server")) and "://" in server and mask_url(server) != server:
            terms["server"] = origin_of(read_url(server))  # The origin means the same, and holds no key.
    changed = body.model_dump(mode="json", include=_FIELDS & body.model_fields_set)
    return given | {"fields": fields | tool_lists.with_origins(changed)}


def _move(tx: Transaction, principal: Principal, agent: Agent, to: Audience) -> None:
    """Shares or unshares the agent. Its rules, lists and references must then be saved again."""
    if agent.draft_version:
        raise Conflict("draft_pending", "The agent has a draft, which cannot follow it. Publish or discard it first.")
    # A user who gets an agent back may keep a name that a shared one has taken since.
    _require_room(tx, to, agent.name, may_shadow=principal.is_admin or to.user_id is not None)
    agent_lookup.require_no_dependents(tx, "sub_agents", agent.id, to)
    if agent.rule_ids:
        dependent_runs.require_none(tx, agent, outside=to)
    Audience.of(agent).record_move(tx, "agent", principal, to, agent_id=agent.id)
    agent.sqlmodel_update(_placed(to) | {"author_id": agent.user_id or agent.author_id})
    if to.user_id:
        tool_lists.keep_naming_servers(agent)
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


def _log(tx: Transaction, principal: Principal, agent: Agent, kind: str, **facts: int) -> None:
    content = {"agent": agent.model_dump(include={"name", *DEFINITION})}
    Audience.of(agent).record(
        tx, kind, principal, facts={"agent_id": agent.id, "version": agent.version, **facts}, content=content
    )


def _require_author(principal: Principal) -> None:
    principal.require("runs")
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token starts the agents that it names, and changes none.")


async def _get_for_change(db: Database, principal: Principal, name_or_id: str) -> Agent:
    _require_author(principal)
    principal.require("runs:read")
    agent = await db.read(lambda session: reading.find(session, principal, name_or_id))
    audiences.require_manager(principal, Audience.of(agent))
    return agent


async def _get_for_edit(db: Database, principal: Principal, name_or_id: str) -> Agent:
    """A team's admin can share or delete a member's agent, but not edit it."""
    if (agent := await _get_for_change(db, principal, name_or_id)).user_id:
        principal.require_may_act_for(agent)
    return agent


def _lock(tx: Transaction, principal: Principal, found: Agent) -> Agent:
    """Waits for the runs of the agent that are being accepted under other users' locks."""
    tx.exec(select(Agent.id).where(Agent.id == found.id).with_for_update())
    agent = reading.find(tx, principal, found.id)
    audiences.require_unchanged(Audience.of(found), Audience.of(agent))
    return agent
