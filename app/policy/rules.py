"""The API's operations on rules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select

from app.auth import teams, users
from app.auth.models import Team
from app.auth.names import check as check_names
from app.auth.principal import Principal, set_by_operator
from app.connections import names
from app.connections import service as connections
from app.connections.listed_servers import ServerList
from app.connections.models import Connection, StoredServer
from app.core import jsontext
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, equal
from app.core.db.models import Owner
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Invalid, NotFound
from app.core.ids import new_id
from app.core.schemas import Page
from app.policy import lint, stored_rules
from app.policy.deps import PolicyServices
from app.policy.engine import CachedRule, FindAgent
from app.policy.models import DEPLOYMENT, Rule
from app.policy.patterns import BUILT_IN, current_spelling, has_lapsed
from app.policy.schemas import After, Level, RuleCreate, RuleCreated, RulePublic, RuleSave, RuleWarning
from app.policy.service import server_columns

MAX_RULES = 1000
"""For one user, one team, or the deployment. A tool is matched against each."""

_MAX_SCHEMA_LENGTH = 16_000
_HIDDEN_SERVER = "(hidden)"
"""Shown in place of the name of a server that is listed for other teams only."""


@dataclass(frozen=True)
class _CheckedRule:
    owner: Owner | None
    team: str | None
    """The team that an admin's rule binds."""
    fields: dict[str, Any]

    def build(self, session: Session, team_id: str | None, find_agent: FindAgent) -> Rule:
        whose: dict[str, Any] = {"scope": team_id or DEPLOYMENT, "team_id": team_id, "team": self.team}
        if owner := self.owner:
            whose = owner.columns | {"scope": owner.user_id}
            whose["names_version"] = names.current_version(session, owner.user_id)
        rule = Rule(id=new_id("rule"), **whose, **self.fields)
        if rule.agent:
            rule.agent, rule.agent_id = find_agent(session, rule.user_id, rule.team_id, rule.agent)
        return rule


def require_author(principal: Principal, body: RuleCreate) -> Owner | None:
    """The user whose rule it is, or None for an admin's."""
    principal.require("approvals")
    level = _level(body)
    if level == "user" and body.level is None and principal.owner is None and principal.managed_team:
        return None  # A team's key that acts for nobody can only mean its team.
    if level == "deployment":
        principal.require_admin()
        return None
    if level == "team" or body.team is not None:
        principal.require_any_admin()
        return None
    return principal.owner if level == "agent" and principal.is_any_admin else principal.acting()


async def create(services: PolicyServices, principal: Principal, body: RuleSave, find_agent: FindAgent) -> RuleCreated:
    checked = await _check(services, principal, body)
    owner, team = checked.owner, checked.team
    replaced = await get_replaceable(services.db, principal, body.replaces) if body.replaces else None
    unknown = [RuleWarning(**dict(each)) for each in await check_names(services.db, principal, team_names=[team])]

    def add(tx: Transaction) -> Rule:
        if replaced:
            stored_rules.remove(tx, principal.find(tx, Rule, replaced.id), principal.actor)
        rule = checked.build(tx, team and users.team_id(tx, team), find_agent)
        if stored_rules.count_in_scope(tx, rule.scope, by_team=rule.by_team) >= MAX_RULES:
            raise Invalid("too_many_rules", f"The limit is {MAX_RULES:,} rules. Delete some, or join them with `*`.")
        stored_rules.add(tx, rule, principal.actor)
        return rule

    user_ids = [owner.user_id if owner else None, *([replaced.user_id] if replaced else [])]
    rule = await services.db.write(add, lock=sorted({each or users.DIRECTORY_LOCK for each in user_ids}))
    shown = await show(services, principal, rule)
    return RuleCreated(**dict(shown), warnings=unknown + await lint.warnings(services, rule, lapsed=shown.lapsed))


async def draft(services: PolicyServices, principal: Principal, body: RuleCreate, find_agent: FindAgent) -> Rule:
    """The rule as `create` would save it. Nothing is stored, so its team must exist."""
    checked = await _check(services, principal, body)

    def build(session: Session) -> Rule:
        return checked.build(session, checked.team and teams.find(session, principal, checked.team).id, find_agent)

    return await services.db.read(build)


async def _check(services: PolicyServices, principal: Principal, body: RuleCreate) -> _CheckedRule:
    owner = require_author(principal, body)
    if by_team := owner is None and principal.managed_team is not None:
        body = body.model_copy(update={"team": principal.team_named(body.team)})
    return _CheckedRule(owner, body.team, await validated_fields(services, body, owner) | {"by_team": by_team})


async def get(db: Database, principal: Principal, id: str) -> Rule:
    principal.require("approvals", "tools")
    if rule := await db.first(select(Rule).where(Rule.id == id, _readable_by(principal))):
        return rule
    raise NotFound.of("rule")


async def list_all(
    services: PolicyServices, principal: Principal, list_query: ListQuery, *, level: Level | None, agent: str | None
) -> Page[RulePublic]:
    principal.require("approvals", "tools")
    of_agent = [(col(Rule.agent) == agent) | (col(Rule.agent_id) == agent)] if agent else []
    where = [_readable_by(principal), *equal(Rule, level=level), *of_agent]
    return await View(Rule, partial(_show_all, services, principal)).page(services.db, list_query, *where)


async def get_replaceable(db: Database, principal: Principal, id: str) -> Rule:
    if (rule := await _get_deletable(db, principal, id)).connection_id:
        raise _invalid("`replaces` names a remembered approval, which cannot be edited. Leave it out.")
    return rule


async def _get_deletable(db: Database, principal: Principal, id: str) -> Rule:
    principal.require("approvals")
    rule = await get(db, principal, id)
    if principal.managed_team and rule.user_id is None and not rule.by_team:
        raise set_by_operator("rule")
    return rule


async def delete(db: Database, principal: Principal, id: str) -> None:
    rule = await _get_deletable(db, principal, id)

    def remove(tx: Transaction) -> None:
        stored_rules.remove(tx, principal.find(tx, Rule, id), principal.actor)

    await db.write(remove, lock=rule.user_id or users.DIRECTORY_LOCK)


def _readable_by(principal: Principal) -> ColumnElement[bool]:
    """A team admin also reads the deployment's rules, but for those on servers that only other customers may use."""
    if (team := principal.managed_team) is None:
        return principal.owns(Rule)
    # A team chooses its own servers' names, so those say nothing of the operator's.
    is_operators = col(Connection.server_id).is_(None) | (
        select(StoredServer.id)
        .where(StoredServer.id == Connection.server_id, col(StoredServer.team_id).is_(None))
        .exists()
    )
    in_use = select(Connection.server).filter_by(team=team.name, team_id=team.id).where(is_operators)
    on_their_servers = col(Rule.server).in_(["*", BUILT_IN]) | col(Rule.server).in_(in_use)
    return principal.owns(Rule) | ((col(Rule.scope) == DEPLOYMENT) & on_their_servers)


async def show(services: PolicyServices, principal: Principal, rule: Rule) -> RulePublic:
    return (await services.db.read(lambda session: _show_all(services, principal, session, [rule])))[0]


def show_after(rule: Rule | CachedRule, servers: ServerList | None) -> After | None:
    """As it was written, for a reader who may use these servers. None is for one who may know of them all."""
    if rule.after is None:
        return None
    server = rule.after.get("server")
    is_listed_name = server not in (None, "*", BUILT_IN) and "://" not in str(server)
    if servers and rule.scope == DEPLOYMENT and is_listed_name:
        is_offered = any(entry.name == server and not entry.team_id for entry in servers.entries)
        server = server if is_offered else _HIDDEN_SERVER
    return After(server=server, tool=rule.after.get("tool"))


def _show_all(
    services: PolicyServices, principal: Principal, session: Session, rules: Sequence[Rule]
) -> list[RulePublic]:
    team = principal.managed_team
    servers = services.listed_servers.read(team.id, session) if team else None
    user_ids = {rule.user_id for rule in rules if rule.user_id and rule.server is None}
    histories = names.histories_without_addresses(session, user_ids)
    named = {rule.server_id for rule in rules if rule.server_id}
    existing = set(session.exec(select(StoredServer.id).where(col(StoredServer.id).in_(named))) if named else ())

    def public(rule: Rule) -> RulePublic:
        remember = "host" if rule.host else "session" if rule.session_id else "always"
        after = show_after(rule, servers)
        fields = rule.model_dump() | {"remember": rule.connection_id and remember, "after": after}
        fields["set_by"] = "user" if rule.user_id else "team" if rule.by_team else "operator"
        if rule.server_id and rule.effect == "allow":
            fields["lapsed"] = rule.server_id not in existing
        if rule.user_id is None or rule.server is not None:
            return RulePublic.model_validate(fields)
        history, is_permission = histories[rule.user_id], rule.effect == "allow"
        if rule.connection_id is None:
            fields["tool"] = current_spelling(history, rule.tool, rule.names_version, is_permission=is_permission)
            fields["lapsed"] = is_permission and has_lapsed(history, rule.tool, rule.names_version)
        elif name := history.current_name(rule.connection_id):
            fields["tool"] = f"{name}.{rule.tool.partition('.')[2]}"
        return RulePublic.model_validate(fields)

    return [public(rule) for rule in rules]


def _level(body: RuleCreate) -> Level:
    return body.level or ("agent" if body.agent else "team" if body.team else "user")


async def validated_fields(services: PolicyServices, body: RuleCreate, owner: Owner | None) -> dict[str, Any]:
    level = _level(body)
    if (level == "agent") != (body.agent is not None):
        raise _invalid("An agent rule needs `agent`, and no other level takes it.")
    if level != "agent" and (level == "team") != (body.team is not None):
        raise _invalid("A team rule needs `team`. Only team and agent rules take it.")
    if body.approver == "team" and body.effect != "ask":
        raise _invalid("`approver` says who is asked, so it needs `effect: ask`.")
    if owner is None and body.server is None:
        raise _invalid("Users choose connection names, so this rule needs a `server` (or `*`) and the tool's own name.")
    if limits := body.arguments:
        await _check_schema(services, owner, "arguments.schema", limits.values)
        if limits.allowed_keys is not None and not set(limits.required_keys or ()) <= set(limits.allowed_keys):
            raise _invalid("No call could pass, since `required_keys` has a key that `allowed_keys` lacks. Add it.")
        if limits.trusted_keys and body.effect != "allow":
            raise _invalid("`trusted_keys` says when an `allow` asks after all, so it needs `effect: allow`.")
    await _check_schema(services, owner, "when", body.when)
    servers = await services.db.read(partial(_servers_known_to, services, owner, body.team))
    return body.model_dump(include={"effect", "approver", "agent"}) | {
        "level": level,
        "tool": re.sub(r"\*+", "*", body.tool),
        **server_columns(servers, body.server),
        "arguments": limits and limits.model_dump(exclude_none=True),
        "when": body.when,
        "after": None if body.after is None else await _after(services, servers, body.after, owner),
    }


def _servers_known_to(services: PolicyServices, owner: Owner | None, team: str | None, session: Session) -> ServerList:
    """The servers that a user's rule, a team's, or else the deployment's may name."""
    if owner is None and team is None:
        return services.listed_servers.read_for_operator(session)
    team_id = owner.team_id if owner else session.exec(select(Team.id).where(Team.name == team)).first()
    servers = services.listed_servers.read(team_id, session)
    return servers if owner else replace(servers, team=team)  # The file may name a team that has yet to be made.


async def _after(services: CoreServices, servers: ServerList, given: After, owner: Owner | None) -> dict[str, Any]:
    """A connection's name is bound to its server, so that no rename or second connection sheds the rule."""
    after: dict[str, Any] = server_columns(servers, given.server) if given.server else {}
    if given.tool:
        after["tool"] = re.sub(r"\*+", "*", given.tool)
        name, _, own_name = after["tool"].partition(".")
        may_be_connection = own_name and not given.server
        if owner and may_be_connection and (named := await connections.named(services.db, owner.user_id, name)):
            after["bound"] = {"server": named.server, "server_id": named.server_id, "tool": own_name}
    return after


async def _check_schema(services: CoreServices, owner: Owner | None, field: str, schema: dict[str, Any] | None) -> None:
    if schema is None:
        return
    if len(jsontext.dumps(schema)) > _MAX_SCHEMA_LENGTH:
        raise _invalid(f"`{field}` is over {_MAX_SCHEMA_LENGTH:,} characters. Split the rule.")
    try:
        await services.validator.check_schema(owner.user_id if owner else None, schema, strict=True)
    except Invalid as error:
        raise Invalid(error.code, f"Fix `{field}`. {error.detail}") from None


def _invalid(detail: str) -> Invalid:
    return Invalid("invalid_rule", detail)
