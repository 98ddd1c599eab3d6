"""Decides whether a call runs, asks a person, or is denied, from the rules and the operator's file."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from msgspec import Struct
from sqlmodel import select

from app.catalog import pins
from app.catalog.definitions import ToolInfo
from app.connections.addresses import origin_of, read_url
from app.connections.listed_servers import ServerList, ServerMatch
from app.connections.models import Connection
from app.core.config import Config, ToolConfig
from app.core.db.models import Actor, Owner
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Invalid, SetupError
from app.core.ids import new_id
from app.core.masking import mask_url
from app.core.tasks import sliced
from app.dataflow.addresses import normalize_host
from app.dataflow.schemas import AddressOrigin
from app.dataflow.service import CallFlow
from app.policy import engine, flow, stored_rules
from app.policy.deps import PolicyOptions, PolicyServices
from app.policy.engine import AgentRef, CachedRule, FlowFacts, Verdict
from app.policy.models import Rule
from app.policy.patterns import BUILT_IN, NameMatcher, current_spelling, depends_on_names, matches
from app.policy.schemas import Effect
from app.policy.stored_rules import UserRules

_MAX_CACHED_TOOLS = 1000
_CHANGED = "The tool's definition has changed since it was accepted, so a person must review the call."
_CHANGED_FOR_TEAM = f"{_CHANGED} Only an admin of the team can accept the change."


class Subject(Struct, frozen=True):
    owner: Owner
    connection: Connection
    tool: ToolInfo
    arguments: dict[str, Any]
    agent: AgentRef | None = None
    session_id: str | None = None
    flow: CallFlow | None = None
    """None where no past can matter: outside a session, for a user with no `after` rule."""


@dataclass(frozen=True)
class ToolPolicy:
    """What the rules and the operator's file say about one tool, whatever a call's arguments are."""

    rule_lists: list[tuple[CachedRule, ...]]
    """Each is evaluated by itself, and the strictest verdict wins."""
    uses_arguments: bool
    """Or the session's past."""
    flow_rules: tuple[CachedRule, ...]
    """Those with `after` or `trusted_keys`."""
    default: Verdict
    is_read_only: bool
    reads_open_world: bool
    """Whether it is read-only, and does not say that it keeps to its own server."""
    may_repeat: bool
    """Whether a call with an unknown outcome may be sent again."""
    timeout: float
    fixed_verdicts: list[Verdict | None] = field(default_factory=list)
    """The verdict of each list, kept from the first call unless some rule looks at the arguments."""


async def decide(services: PolicyServices, rules: UserRules, subject: Subject) -> Verdict:
    policy = for_tool(services, rules, subject)
    if not (ruled := policy.fixed_verdicts):
        facts = await flow.facts_for(rules, policy.flow_rules, subject.arguments, subject.flow)
        ruled = [await _evaluate(services, each, subject, facts) for each in policy.rule_lists]
        if not policy.uses_arguments:
            policy.fixed_verdicts[:] = ruled
    verdicts = [_final_verdict(rules, subject, each, policy.default) for each in ruled]
    verdict = max(verdicts, key=lambda verdict: verdict.strictness)
    if subject.flow and verdict.effect == "allow" and policy.reads_open_world:
        is_allowed_by_rule = all(each and each.effect == "allow" for each in ruled)
        if not is_allowed_by_rule and (risk := await subject.flow.risk(trusted_hosts(services, rules, subject))):
            return flow.ask_about(risk)
    return verdict


async def decide_built_in(services: PolicyServices, rules: UserRules, subject: Subject) -> Verdict | None:
    """None if no rule applies."""
    matching = matching_rules(services, rules, subject)
    facts = await flow.facts_for(rules, matching, subject.arguments, subject.flow)
    return await _evaluate(services, matching, subject, facts)


async def _evaluate(
    services: CoreServices, rules: Sequence[CachedRule], subject: Subject, facts: FlowFacts
) -> Verdict | None:
    return await engine.evaluate(services.validator, subject.owner.user_id, rules, subject.arguments, facts)


def trusted_hosts(services: PolicyServices, rules: UserRules, subject: Subject) -> Callable[[str], bool]:
    """Whether the operator has named a host, or an approval has remembered it for this connection."""

    def is_trusted(host: str) -> bool:
        is_remembered = (subject.connection.id, stored_rules.host_term(host)) in rules.remembered
        return is_remembered or flow.is_operators_host(services.policy_options, host)

    return is_trusted


async def origins(services: PolicyServices, subject: Subject) -> list[AddressOrigin]:
    return await subject.flow.origins(partial(flow.is_operators_host, services.policy_options)) if subject.flow else []


def for_tool(services: PolicyServices, rules: UserRules, subject: Subject) -> ToolPolicy:
    """Computed once for each copy of a user's rules. The key holds all else that it depends on and that can change."""
    connection, tool = subject.connection, subject.tool
    key = (connection.id, connection.name, tool.name, tool.digest, tool.changed, subject.agent)
    if (policy := rules.tool_policies.get(key)) is None:
        if len(rules.tool_policies) >= _MAX_CACHED_TOOLS:
            rules.tool_policies.clear()
        policy = rules.tool_policies[key] = _compute_policy(services, rules, subject)
    return policy


def _compute_policy(services: PolicyServices, rules: UserRules, subject: Subject) -> ToolPolicy:
    connection, tool = subject.connection, subject.tool
    matching, options = matching_rules(services, rules, subject), _options_for(services, rules, connection, tool)
    rule_lists = _rule_lists(matching, _file_restricts(services, connection, tool))
    read_only = is_read_only(services, connection, tool)
    retryable = next((each.retryable for each in options if each.retryable is not None), None)
    timeouts = (each.timeout_seconds for each in options if each.timeout_seconds)
    return ToolPolicy(
        rule_lists,
        uses_arguments=any(rule.is_conditional or rule.arguments for rule in matching),
        flow_rules=tuple(rule for rule in matching if rule.after is not None or rule.trusted_keys),
        default=_by_default(services, connection, tool),
        is_read_only=read_only,
        reads_open_world=read_only and tool.annotations.get("openWorldHint") is not False,
        may_repeat=read_only if retryable is None else retryable and not tool.changed,
        timeout=next(timeouts, services.settings.call_timeout_seconds),
    )


def _rule_lists(cached_rules: Sequence[CachedRule], file_restricts: bool) -> list[tuple[CachedRule, ...]]:
    """The lists of rules to evaluate. A URL near a listed server gets a list with and one without its rules.

    Each list is also evaluated without inherited rules, so that they never allow what would not run without them.
    The same goes for a team's own rules, where the operator's file has made the default stricter.
    """
    certain = tuple(rule for rule in cached_rules if not rule.is_for_other_server)
    rule_lists = [certain] if len(certain) == len(cached_rules) else [certain, tuple(cached_rules)]
    if file_restricts and any(rule.by_team for rule in cached_rules):
        rule_lists += [tuple(rule for rule in each if not rule.by_team) for each in rule_lists]
    if any(rule.inherited for rule in cached_rules):
        return [*rule_lists, *(tuple(rule for rule in each if not rule.inherited) for each in rule_lists)]
    return rule_lists


def _final_verdict(rules: UserRules, subject: Subject, ruled: Verdict | None, default: Verdict) -> Verdict:
    """Applies a changed definition and remembered approvals to the rules' verdict."""
    connection, tool, verdict = subject.connection, subject.tool, ruled or default
    if tool.changed and verdict.effect != "deny":
        # Remembering accepts the definition, which on a team's connection would be for every member.
        why, can_remember = (_CHANGED_FOR_TEAM, False) if connection.shared else (_CHANGED, True)
        if verdict.effect == "allow" or not ruled:
            return Verdict("ask", why, can_remember=can_remember)
        return replace(verdict, reason=f"{verdict.reason} {why}", can_remember=verdict.can_remember and can_remember)
    if verdict.can_remember:
        remembered_id = rules.remembered.get((connection.id, tool.digest))
        if remembered_id and engine.is_newer(remembered_id, verdict.rule_id):
            return Verdict("allow", "An earlier approval of this tool was remembered.", remembered_id, "user")
    return verdict


def matching_rules(services: CoreServices, rules: UserRules, subject: Subject) -> list[CachedRule]:
    """The rules that bind the caller and name the tool."""
    cached_rules = _rules_for_connection(services, rules, subject.agent, subject.connection)
    return _rules_for_tool(
        cached_rules, ServerMatch(services.sealer, rules.servers, subject.connection), subject.connection, subject.tool
    )


def _rules_for_connection(
    services: CoreServices, rules: UserRules, agent: AgentRef | None, connection: Connection
) -> list[CachedRule]:
    """The rules that bind the caller. One that names connections is here once for each way that it reaches this one."""
    cached_rules, names = [bound for rule in rules.cached_rules if (bound := rule.for_agent(agent))], rules.names
    matcher, reaching = NameMatcher(services, names, connection), []
    server = ServerMatch(services.sealer, rules.servers, connection)
    for rule in cached_rules:
        if rule.server is not None:
            if server.is_named(rule.server, rule.server_id):
                reaching.append(rule)
            elif server.may_reach(rule.server, rule.server_id, rule.server_url):
                has_lapsed = rule.effect == "allow" and bool(rule.server_id) and not rules.servers.by_id(rule.server_id)
                reaching.append(replace(rule, is_for_other_server=True, inherited=rule.inherited or has_lapsed))
        elif connection.id == BUILT_IN or not depends_on_names(rule.tool):
            reaching.append(rule)
        # An agent shows its rules as they were written, so there the written name must keep its restrictions.
        elif found := matcher.matches(rule.tool, rule.names_version, keeps_name=rule.agent is not None):
            is_permission = rule.effect == "allow"
            spelling = current_spelling(names, rule.tool, rule.names_version, is_permission=is_permission)
            reaching += filter(None, (rule.for_connection(match, spelling) for match in found))
    return reaching


def _rules_for_tool(
    cached_rules: Sequence[CachedRule], server: ServerMatch, connection: Connection, tool: ToolInfo
) -> list[CachedRule]:
    closest: dict[str, CachedRule] = {}
    for rule in cached_rules:
        if rule.id not in closest and rule.matches_tool(connection.name, tool.name):
            is_on_source = rule.after is not None and flow.is_source(rule, server, f"{connection.name}.{tool.name}")
            closest[rule.id] = replace(rule, is_on_source=True) if is_on_source else rule
    return list(closest.values())


async def effects_of(
    services: PolicyServices,
    rules: UserRules,
    connection: Connection,
    tools: Mapping[str, ToolInfo] | Iterable[ToolInfo],
    *,
    agent: AgentRef | None = None,
) -> dict[str, Effect]:
    """For each tool: `deny` if it is denied whatever the arguments, `ask` if it may ask, otherwise `allow`."""
    cached_rules = _rules_for_connection(services, rules, agent, connection)
    server = ServerMatch(services.sealer, rules.servers, connection)
    known: dict[Hashable, list[set[Effect]]] = {}  # Most tools of a large server are named by the same few rules.
    effects: dict[str, Effect] = {}
    async for tool in sliced(tools.values() if isinstance(tools, Mapping) else tools):
        named = _rules_for_tool(cached_rules, server, connection, tool)
        default = _by_default(services, connection, tool).effect
        remembered_id = rules.remembered.get((connection.id, tool.digest))
        file_restricts = _file_restricts(services, connection, tool)
        bound = ((rule.id, rule.is_on_source, id(rule.match)) for rule in named)
        if (key := (default, file_restricts, remembered_id, *bound)) not in known:
            known[key] = [
                await engine.possible_effects(each, default, remembered_id)
                for each in _rule_lists(named, file_restricts)
            ]
        may_ask = tool.changed or any("ask" in possible for possible in known[key])
        effects[tool.name] = "deny" if {"deny"} in known[key] else "ask" if may_ask else "allow"
    return effects


def remember(tx: UserTransaction, subject: Subject, how: Literal["session", "always"], actor: Actor) -> None:
    """Allows this definition of the tool on this connection, and accepts it."""
    if how == "session" and subject.session_id is None:
        raise Invalid("no_session", "This call is in no session. Use `remember: always`, or leave it out.")
    connection, tool = subject.connection, subject.tool
    if tool.changed:
        pins.accept(tx, connection, tool.name, tool.digest, actor)
    bound: dict[str, Any] = {
        "connection_id": connection.id,
        "digest": tool.digest,
        "session_id": subject.session_id if how == "session" else None,
    }
    for earlier in tx.exec(select(Rule).filter_by(user_id=subject.owner.user_id, **bound)).all():
        stored_rules.remove(tx, earlier, actor)
    terms: dict[str, Any] = {"scope": subject.owner.user_id, "level": "user", "tool": f"{connection.name}.{tool.name}"}
    stored_rules.add(tx, Rule(id=new_id("rule"), effect="allow", **terms, **bound, **subject.owner.columns), actor)


def remember_hosts(tx: UserTransaction, subject: Subject, hosts: Iterable[str], actor: Actor) -> None:
    """Addresses on these hosts no longer make this connection's read-only tools ask. It allows no tool."""
    connection = subject.connection
    known = set(
        tx.exec(select(Rule.host).filter_by(connection_id=connection.id, digest=None, scope=subject.owner.user_id))
    )
    terms: dict[str, Any] = {"scope": subject.owner.user_id, "level": "user", "tool": f"{connection.name}.*"}
    for host in hosts:
        if host not in known:
            bound: dict[str, Any] = {"connection_id": connection.id, "host": host, **subject.owner.columns}
            stored_rules.add(tx, Rule(id=new_id("rule"), effect="allow", **terms, **bound), actor)


def _by_default(services: PolicyServices, connection: Connection, tool: ToolInfo) -> Verdict:
    if services.config.policy.default == "deny":
        return Verdict("deny", "No rule allows it, and this deployment denies by default.")
    if is_read_only(services, connection, tool):
        return Verdict("allow", "No rule applies, and the tool only reads.")
    is_distrusted = tool.annotations.get("readOnlyHint") is True
    why = "its server's claim that it only reads is not trusted" if is_distrusted else "the tool may change something"
    return Verdict("ask", f"No rule applies, and {why}, so a person must approve the call.", can_remember=True)


def _file_restricts(services: PolicyServices, connection: Connection, tool: ToolInfo) -> bool:
    """Whether the operator denies by default, or distrusts this tool's claim that it only reads."""
    if services.config.policy.default == "deny":
        return True
    return tool.annotations.get("readOnlyHint") is True and not is_read_only(services, connection, tool)


def is_read_only(services: PolicyServices, connection: Connection, tool: ToolInfo) -> bool:
    if tool.method != "tools/call":
        return True  # The protocol guarantees it, so no hint is needed.
    is_hinted = tool.annotations.get("readOnlyHint") is True and not tool.changed
    if not (is_hinted and (distrusted := services.policy_options.distrusted)):
        return is_hinted
    return not any(map(ServerMatch(services.sealer, services.listed_servers.in_file, connection).may_reach, distrusted))


def server_columns(servers: ServerList, given: str | None) -> dict[str, str | None]:
    """What a rule stores of the server that its author names."""
    if given and (entry := servers.named(given)) and entry.id and entry.location:
        return {"server": given, "server_id": entry.id, "server_url": entry.location.masked_url}
    return {"server": given and server_name(servers, given)}


def server_name(servers: ServerList, given: str) -> str:
    """The one spelling of a server: `*`, `deputize` for the built-in tools, a listed name, or an origin."""
    if given in ("*", "deputize") or servers.named(given):
        return given
    if "*" in given or "://" not in given:
        listed = servers.some_names()
        raise Invalid(
            "unknown_server",
            f"`{_masked(given)[:100]}` names no server. Give a URL such as https://mcp.example.com, or `*` alone"
            + (f", or a listed server: {listed}." if listed else "."),
        )
    return origin_of(read_url(given))


def load_options(config: Config) -> PolicyOptions:
    """Called at start, so that a misspelt server stops the start rather than leave a tool unguarded."""
    servers = ServerList.of_file(config)
    try:
        return PolicyOptions(
            distrusted={server_name(servers, server) for server in config.policy.distrust_read_only},
            tools=[(server_name(servers, each.server), each) for each in config.policy.tools],
            trusted_hosts=[_host_pattern(host) for host in config.policy.trusted_hosts],
        )
    except Invalid as error:
        raise SetupError(f"DEPUTIZE_CONFIG: in [policy], {error.detail}") from None


def _host_pattern(given: str) -> str:
    host = given.partition("://")[2].removesuffix("/") or given
    if host != "*" and not re.fullmatch(r"(\*\.)?[\w.:\[\]-]+", host):
        detail = "Give one such as `docs.example.com` or `*.example.com`, with no path."
        raise Invalid("invalid_host", f"`{_masked(given)[:100]}` in `trusted_hosts` is not a host. {detail}")
    return f"*.{normalize_host(host[2:])}" if host.startswith("*.") else normalize_host(host)


def _options_for(
    services: PolicyServices, rules: UserRules, connection: Connection, tool: ToolInfo
) -> list[ToolConfig]:
    server = ServerMatch(services.sealer, rules.servers, connection)
    return [
        each
        for name, each in services.policy_options.tools
        if matches(each.tool, tool.name) and (server.may_reach if each.retryable is False else server.is_named)(name)
    ]


def _masked(given: str) -> str:
    """A URL may hold a key even when its scheme was left out."""
    return mask_url(given) if "://" in given else mask_url(f"//{given}").removeprefix("//")
