"""Finds where a rule that was just saved may not do what its author meant. A misspelt gate is an open gate."""

import asyncio
import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, exists, func, true
from sqlmodel import col, select

from app.catalog import service as catalog
from app.catalog.models import Tool, ToolListing
from app.connections.addresses import servers_matching
from app.connections.models import Connection
from app.core.db.session import Session
from app.core.runtime import Runtime
from app.policy import store
from app.policy.engine import STRICTNESS, Clause
from app.policy.models import Rule
from app.policy.patterns import matches
from app.policy.schemas import RuleWarning

BUILT_IN_TOOLS = (
    *("delegate", "list_agents", "read_agent", "steer_agent", "stop_agent"),
    *("list_files", "read_file", "search_files", "write_file", "edit_file", "delete_file"),
    *("ask_user", "remember", "edit_memory", "read_skill", "read_result", "search_tools", "run_code"),
)
"""Runs define them, in a layer above this one. A test keeps the two in step."""

_OURS = "deputize"
_PATIENCE = 3.0
_MOST_LISTED_NOW = 10
_MOST_ADDRESSES = 5000
_MOST_NAMES = 50_000
_MOST_SCHEMAS = 100


@dataclass(frozen=True)
class _Known:
    shown: str
    """Its name, as the rule would spell it."""
    name: str
    connection_id: str


async def warnings(rt: Runtime, rule: Rule) -> list[RuleWarning]:
    """Goes by stored listings, and waits a little for connections that are too new to have one."""
    reach = await rt.db.scan(partial(_reach, rt, rule))
    is_listed = exists().where(col(ToolListing.connection_id) == Connection.id, col(ToolListing.listed_at).is_not(None))
    unlisted = select(Connection).where(*reach, Connection.status == "connected", ~is_listed).limit(_MOST_LISTED_NOW)
    connections = await rt.db.scan(lambda session: session.exec(unlisted).all())
    await asyncio.gather(*(catalog.tools(rt, each, patience=_PATIENCE) for each in connections), return_exceptions=True)
    return await rt.db.scan(lambda session: list(_review(session, rule, reach)))


def _reach(rt: Runtime, rule: Rule, session: Session) -> list[ColumnElement[bool]]:
    """Conditions for the connections that the rule binds."""
    whose: ColumnElement[bool] = true()
    if rule.user_id or rule.team_id:
        whose = col(Connection.user_id) == rule.user_id if rule.user_id else col(Connection.team_id) == rule.team_id
    if rule.server in (None, "*"):
        return [whose]
    one_of_each = select(func.min(Connection.id)).where(whose).group_by(col(Connection.server), col(Connection.url))
    samples = session.exec(select(Connection).where(col(Connection.id).in_(one_of_each)).limit(_MOST_ADDRESSES))
    servers = {each.server for each in samples if rule.server in servers_matching(rt, each)}
    return [whose, col(Connection.server).in_(servers)]


def _review(session: Session, rule: Rule, reach: list[ColumnElement[bool]]) -> Iterator[RuleWarning]:
    clause, known = Clause.of(rule), _known(session, rule, reach)
    matched = [tool for tool in known if _names(clause, tool)]
    if matched:
        yield from _unknown_arguments(session, rule, matched)
    elif not (_names_a_reading_anywhere(rule) or _names_a_built_in(clause)):
        yield RuleWarning(code="matches_no_tool", detail=_no_match(rule, known))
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
    yield from _overrides(clause, [Clause.of(other) for other in store.written(session, rule.scope)])


def _known(session: Session, rule: Rule, reach: list[ColumnElement[bool]]) -> list[_Known]:
    """One of each name that the rule could mean."""
    apart = [] if rule.server else [col(Connection.name)]
    names = (
        select(func.min(Connection.name), Tool.name, func.min(Connection.id))
        .select_from(Connection)
        .join(Tool, (col(Tool.connection_id) == Connection.id) & col(Tool.offered))
    )
    rows = list(session.exec(names.where(*reach).group_by(col(Tool.name), *apart).limit(_MOST_NAMES)))
    connections = select(func.min(Connection.name), func.min(Connection.id)).where(*reach).group_by(*apart)
    rows += [(name, method, id) for name, id in session.exec(connections) if id for method in catalog.READING_METHODS]
    return [_Known(name if rule.server else f"{connection}.{name}", name, id) for connection, name, id in rows]


def _names(clause: Clause, tool: _Known) -> bool:
    return clause.names(tool.shown.partition(".")[0], {clause.server or ""}, tool.name)


def _names_a_reading_anywhere(rule: Rule) -> bool:
    return rule.server == "*" and any(matches(rule.tool, method) for method in catalog.READING_METHODS)


def _names_a_built_in(clause: Clause) -> bool:
    return any(clause.names(_OURS, {_OURS}, name) for name in BUILT_IN_TOOLS)


def _no_match(rule: Rule, known: list[_Known]) -> str:
    if rule.server == _OURS or (rule.server is None and rule.tool.startswith(f"{_OURS}.")):
        alike = difflib.get_close_matches(rule.tool.removeprefix(f"{_OURS}."), BUILT_IN_TOOLS, n=1)
        advice = f" Did you mean `{alike[0]}`?" if alike else ""
        return f"`{rule.tool}` matches no built-in tool, so it applies only to a host tool of that name.{advice}"
    where = f" on `{rule.server}`" if rule.server not in (None, "*") else ""
    if not known:
        advice = "No connection that it would bind has been made yet, so check the spelling yourself."
    elif alike := difflib.get_close_matches(rule.tool, [tool.shown for tool in known], n=1):
        advice = f"Did you mean `{alike[0]}`?"
    else:
        advice = "With `server`, give the tool's own name." if rule.server else "Name it as CONNECTION.TOOL."
    return f"`{rule.tool}` matches no known tool{where}. The rule is saved, and does nothing for now. {advice}"


def _unknown_arguments(session: Session, rule: Rule, matched: list[_Known]) -> Iterator[RuleWarning]:
    limits = rule.arguments or {}
    used = {*(limits.get("allowed_keys") or ()), *(limits.get("required_keys") or ())}
    for schema in (rule.when or {}, limits.get("schema") or {}):
        used |= {*schema.get("properties", ()), *schema.get("required", ())}
    if not used or len(matched) > _MOST_SCHEMAS:
        return
    tools = (catalog.current(session, each.connection_id, each.name) for each in matched)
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


def _overrides(new: Clause, others: list[Clause]) -> Iterator[RuleWarning]:
    """An exception to a blanket rule is meant. One that switches off a guard on arguments seldom is."""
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
