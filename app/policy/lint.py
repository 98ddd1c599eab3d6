"""Warns where a new rule may not do what its author meant. A misspelt `deny` would deny nothing."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, exists, func, true
from sqlmodel import Session, col, select

from app.catalog import pins
from app.catalog.definitions import READING_METHODS
from app.catalog.models import Tool, ToolListing
from app.connections import names
from app.connections.listed_servers import ServerMatch
from app.connections.models import Connection
from app.connections.teams import usable_by
from app.core.spelling import closest
from app.policy import stored_rules
from app.policy.deps import PolicyServices
from app.policy.engine import STRICTNESS, CachedRule
from app.policy.models import Rule
from app.policy.patterns import BUILT_IN, connection_part, current_spelling, has_lapsed, matches
from app.policy.schemas import RuleWarning

BUILT_IN_TOOLS = (
    *("delegate", "list_agents", "read_agent", "steer_agent", "stop_agent"),
    *("list_files", "read_file", "search_files", "write_file", "edit_file", "delete_file"),
    *("ask_user", "remember", "edit_memory", "read_skill", "read_result", "search_tools", "run_code"),
)
"""Runs define them, in a layer above this one. A test keeps the two in step."""

_LISTING_TIMEOUT_SECONDS = 3.0
_MAX_LISTED_NOW = 10
_MAX_ADDRESSES = 5000
_MAX_NAMES = 50_000
_MAX_SCHEMAS = 100
_NOT_TERMS = {"id", "created_at", "names_version"}


@dataclass(frozen=True)
class _KnownTool:
    shown: str
    """Its name, as the rule would spell it."""
    name: str
    connection_id: str


async def warnings(services: PolicyServices, rule: Rule, *, lapsed: bool) -> list[RuleWarning]:
    """Uses stored listings, and waits briefly for connections that are too new to have one."""
    filters = await services.db.scan(partial(_connection_filters, services, rule))
    is_listed = exists().where(col(ToolListing.connection_id) == Connection.id, col(ToolListing.listed_at).is_not(None))
    unlisted = select(Connection).where(*filters, Connection.status == "connected", ~is_listed).limit(_MAX_LISTED_NOW)
    connections = await services.db.scan(lambda session: session.exec(unlisted).all())
    await asyncio.gather(
        *(services.catalog.tools(each, timeout=_LISTING_TIMEOUT_SECONDS) for each in connections),
        return_exceptions=True,
    )
    found = await services.db.scan(lambda session: list(_review(session, rule, filters, lapsed)))
    return found + await services.db.scan(partial(_review_after, services, rule)) if rule.after else found


def _review_after(services: PolicyServices, rule: Rule, session: Session) -> list[RuleWarning]:
    """A misspelt `after` would never switch its rule on."""
    written = rule.after or {}
    after = written.get("bound", written)
    source = Rule(
        **rule.model_dump()
        | {"server": after.get("server", "*"), "server_id": after.get("server_id"), "tool": after.get("tool", "*")}
    )
    cached_rule, known = (
        CachedRule.of(source),
        _known_tools(session, source, _connection_filters(services, source, session)),
    )
    is_built_in = _names_a_built_in(cached_rule) or source.server == BUILT_IN or source.tool.startswith(f"{BUILT_IN}.")
    if is_built_in or any(_matches_known(cached_rule, tool) for tool in known):
        return []
    alike = closest(source.tool, [tool.name for tool in known])
    advice = f"Did you mean `{alike}`?" if alike else "Give a `server`, or a tool's own name, or both."
    return [
        RuleWarning(
            code="matches_no_tool", detail=f"`after` matches no known tool, so the rule may never apply. {advice}"
        )
    ]


def _connection_filters(services: PolicyServices, rule: Rule, session: Session) -> list[ColumnElement[bool]]:
    """Conditions for the connections that the rule binds."""
    whose: ColumnElement[bool] = true()
    if rule.user_id or rule.team_id:
        whose = usable_by(rule.user_id) if rule.user_id else col(Connection.team_id) == rule.team_id
    if rule.server is None or rule.server == "*":
        return [whose]
    one_of_each = select(func.min(Connection.id)).where(whose).group_by(col(Connection.server), col(Connection.url))
    samples = session.exec(select(Connection).where(col(Connection.id).in_(one_of_each)).limit(_MAX_ADDRESSES)).all()
    listed = services.listed_servers
    known = listed.read(rule.team_id, session) if rule.team_id else listed.read_for_operator(session)
    servers = {
        each.server
        for each in samples
        if ServerMatch(services.sealer, known, each).is_named(rule.server, rule.server_id)
    }
    return [whose, col(Connection.server).in_(servers)]


def _review(session: Session, rule: Rule, filters: list[ColumnElement[bool]], lapsed: bool) -> Iterator[RuleWarning]:
    cached_rule, known = CachedRule.of(rule), _known_tools(session, rule, filters)
    matched = [tool for tool in known if _matches_known(cached_rule, tool)]
    if lapsed and rule.server is None and ("." in rule.tool or "*" in rule.tool):
        yield RuleWarning(code="matches_no_tool", detail=_no_connection(rule, known))
    elif matched:
        yield from _unknown_arguments(session, rule, matched)
    elif not (_names_a_reading_anywhere(rule) or _names_a_built_in(cached_rule)):
        yield RuleWarning(code="matches_no_tool", detail=_no_match(rule, known))
    if rule.agent and rule.agent_id is None:
        yield RuleWarning(code="matches_no_agent", detail=_no_agent(rule))
    if rule.effect == "allow" and rule.when and (loose := _loose_keys(rule.when)):
        yield RuleWarning(
            code="loose_condition",
            detail=f"`when` also holds if {_listed(loose)} is missing or of another type, and so allows such calls. "
            "Add `required` and `type`.",
        )
    if rule.effect == "deny" and rule.arguments:
        yield RuleWarning(
            code="always_denies",
            detail="This denies the calls that keep to `arguments` too. To deny only some calls, use `when`; "
            "to deny those that break the limits, use `allow` or `ask`.",
        )
    if rule.approver == "team" and rule.user_id and not rule.team_id:
        yield RuleWarning(code="no_approver", detail="This user is in no team, so only an admin can approve.")
    in_scope = list(stored_rules.of_scope(session, rule.scope))
    if any(other.id != rule.id and _is_same(session, other, rule) for other in in_scope):
        yield RuleWarning(code="duplicate", detail="The same rule was already saved. Delete one of the two.")
    yield from _overrides(cached_rule, [CachedRule.of(other) for other in in_scope])


def _is_same(session: Session, older: Rule, new: Rule) -> bool:
    if older.tool != new.tool or older.model_dump(exclude=_NOT_TERMS) != new.model_dump(exclude=_NOT_TERMS):
        return False
    if older.names_version == new.names_version or new.server or not new.user_id:
        return True
    # The user's connections have changed in between, so the name may have meant another one.
    history = names.histories_without_addresses(session, {new.user_id})[new.user_id]
    written, is_permission = (history, older.tool, older.names_version), older.effect == "allow"
    is_renamed = current_spelling(*written, is_permission=is_permission) != new.tool
    return not (is_renamed or (is_permission and has_lapsed(*written)))


def _known_tools(session: Session, rule: Rule, filters: list[ColumnElement[bool]]) -> list[_KnownTool]:
    """One of each name that the rule could mean."""
    apart = [] if rule.server else [col(Connection.name)]
    names = (
        select(func.min(Connection.name), Tool.name, func.min(Connection.id))
        .select_from(Connection)
        .join(Tool, (col(Tool.connection_id) == Connection.id) & col(Tool.offered))
    )
    rows = list(session.exec(names.where(*filters).group_by(col(Tool.name), *apart).limit(_MAX_NAMES)))
    connections = select(func.min(Connection.name), func.min(Connection.id)).where(*filters).group_by(*apart)
    rows += [(name, method, id) for name, id in session.exec(connections) if id for method in READING_METHODS]
    return [_KnownTool(name if rule.server else f"{connection}.{name}", name, id) for connection, name, id in rows]


def _matches_known(cached_rule: CachedRule, tool: _KnownTool) -> bool:
    return cached_rule.matches_tool(tool.shown.partition(".")[0], tool.name)


def _names_a_reading_anywhere(rule: Rule) -> bool:
    return rule.server == "*" and any(matches(rule.tool, method) for method in READING_METHODS)


def _names_a_built_in(cached_rule: CachedRule) -> bool:
    is_ours = cached_rule.server in (None, "*", BUILT_IN)
    return is_ours and any(cached_rule.matches_tool(BUILT_IN, name) for name in BUILT_IN_TOOLS)


def _no_connection(rule: Rule, known: list[_KnownTool]) -> str:
    alike = closest(rule.tool, [tool.shown for tool in known])
    return (
        f"There is no connection `{connection_part(rule.tool)}`, so this rule has lapsed and will never allow a call. "
        "Connect first and save the rule again, or give `server` and the tool's own name."
        + (f" Did you mean `{alike}`?" if alike else "")
    )


def _no_agent(rule: Rule) -> str:
    missing = f"There is no {'agent' if rule.user_id else 'shared agent'} `{rule.agent}`"
    if rule.effect == "allow":
        return f"{missing}, so this rule will never allow a call. Create the agent, then save the rule again."
    return f"{missing}. The rule applies to any agent of that name, so check the spelling."


def _no_match(rule: Rule, known: list[_KnownTool]) -> str:
    if rule.server == BUILT_IN or (rule.server is None and rule.tool.startswith(f"{BUILT_IN}.")):
        alike = closest(rule.tool.removeprefix(f"{BUILT_IN}."), BUILT_IN_TOOLS)
        advice = f" Did you mean `{alike}`?" if alike else ""
        return f"`{rule.tool}` matches no built-in tool, so it applies only to a host tool of that name.{advice}"
    where = f" on `{rule.server}`" if rule.server not in (None, "*") else ""
    if not known:
        advice = "No connection that it would bind has been made yet, so check the spelling yourself."
    elif alike := closest(rule.tool, [tool.shown for tool in known]):
        advice = f"Did you mean `{alike}`?"
    else:
        advice = "With `server`, give the tool's own name." if rule.server else "Name it as CONNECTION.TOOL."
    return f"`{rule.tool}` matches no known tool{where}. The rule is saved, and does nothing for now. {advice}"


def _unknown_arguments(session: Session, rule: Rule, matched: list[_KnownTool]) -> Iterator[RuleWarning]:
    limits = rule.arguments or {}
    used = {
        *(limits.get("allowed_keys") or ()),
        *(limits.get("required_keys") or ()),
        *(limits.get("trusted_keys") or ()),
    }
    for schema in (rule.when or {}, limits.get("schema") or {}):
        used |= {*schema.get("properties", ()), *schema.get("required", ())}
    if not used or len(matched) > _MAX_SCHEMAS:
        return
    tools = (pins.current(session, each.connection_id, each.name) for each in matched)
    declared: list[Any] = [tool.input_schema.get("properties") for tool in tools if tool]
    if declared and all(isinstance(keys, dict) for keys in declared) and (unknown := used.difference(*declared)):
        yield RuleWarning(
            code="unknown_argument",
            detail=f"No tool that the rule matches takes {_listed(sorted(unknown))}. Check the spelling.",
        )


def _loose_keys(when: dict[str, Any]) -> list[str]:
    def is_loose(key: str, schema: Any) -> bool:
        return key not in when.get("required", ()) or schema.keys().isdisjoint({"type", "enum", "const", "$ref"})

    return [key for key, each in when.get("properties", {}).items() if isinstance(each, dict) and is_loose(key, each)]


def _overrides(new: CachedRule, others: list[CachedRule]) -> Iterator[RuleWarning]:
    """Warns of a rule that overrides a stricter one with `when`. Overriding one without it is usually meant."""
    for other in others:
        for guard, loose in ((new, other), (other, new)):
            is_same_place = guard.agent == loose.agent and guard.server in (None, "*", loose.server)
            is_looser = STRICTNESS[loose.effect] < STRICTNESS[guard.effect]
            if guard.when and is_looser and is_same_place and loose.outranks(guard):
                yield RuleWarning(
                    code="overridden",
                    detail=f"For `{loose.tool}`, {loose.id} ({loose.effect}) is more specific than {guard.id} "
                    f"({guard.effect}, with `when`), and wins. To keep the guard, repeat it for `{loose.tool}`.",
                )


def _listed(keys: list[str]) -> str:
    return " or ".join(f"`{key}`" for key in keys[:10])
