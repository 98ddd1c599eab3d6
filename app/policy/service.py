"""Decides whether a call runs, asks a person, or is denied."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from sqlmodel import select

from app.catalog import service as catalog
from app.catalog.service import ToolInfo
from app.connections.addresses import servers_beside, servers_matching
from app.connections.models import Connection
from app.core.db.models import Actor, Owner
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Invalid
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.policy import engine, store
from app.policy.engine import Clause, Verdict
from app.policy.models import Rule
from app.policy.options import is_read_only, may_repeat, timeout_for
from app.policy.schemas import Effect

__all__ = ["Subject", "Verdict", "decide", "is_read_only", "may_repeat", "remember", "standing", "timeout_for"]

_CHANGED = "The tool's definition has changed since it was accepted, so a person must review the call."


@dataclass(frozen=True)
class Subject:
    owner: Owner
    connection: Connection
    tool: ToolInfo
    arguments: dict[str, Any]
    agent: str | None = None
    session_id: str | None = None


def decide(rt: Runtime, session: Session, subject: Subject) -> Verdict:
    readings = _readings(naming(rt, session, subject), servers_beside(rt, subject.connection))
    return max((_decide(rt, session, subject, clauses) for clauses in readings), key=lambda verdict: verdict.strictness)


def _readings(clauses: Sequence[Clause], beside: set[str]) -> list[tuple[Clause, ...]]:
    """An address beside a listed server may be that server or another. It is held to the stricter reading."""
    certain = tuple(clause for clause in clauses if clause.server not in beside)
    return [certain] if len(certain) == len(clauses) else [certain, tuple(clauses)]


def _decide(rt: Runtime, session: Session, subject: Subject, clauses: Sequence[Clause]) -> Verdict:
    connection, tool = subject.connection, subject.tool
    ruled = engine.weigh(clauses, subject.arguments)
    verdict = ruled or _by_default(rt, connection, tool)
    if tool.changed:
        if verdict.effect == "allow" or (verdict.effect == "ask" and not ruled):
            return Verdict("ask", _CHANGED, can_remember=True)
        return replace(verdict, reason=f"{verdict.reason} {_CHANGED}") if verdict.effect == "ask" else verdict
    if verdict.can_remember:
        remembered_id = store.remembered(session, connection.id, subject.session_id, tool.digest).get(tool.digest)
        if remembered_id and engine.is_newer(remembered_id, verdict.rule_id):
            return Verdict("allow", "An earlier approval of this tool was remembered.", remembered_id, "user")
    return verdict


def naming(rt: Runtime, session: Session, subject: Subject) -> list[Clause]:
    """The rules that bind the caller and name the tool."""
    clauses = rt.shared(store.Rulebook).binding(session, subject.owner, subject.agent)
    servers = _servers(rt, subject.connection) if any(clause.server for clause in clauses) else set()
    return [clause for clause in clauses if clause.names(subject.connection.name, servers, subject.tool.name)]


def standing(
    rt: Runtime,
    session: Session,
    owner: Owner,
    connection: Connection,
    tools: Mapping[str, ToolInfo] | Iterable[ToolInfo],
    *,
    agent: str | None = None,
    session_id: str | None = None,
) -> dict[str, Effect]:
    """For each tool: `deny` if it is denied whatever the arguments, `ask` if it may ask, otherwise `allow`."""
    clauses = rt.shared(store.Rulebook).binding(session, owner, agent)
    servers, beside = _servers(rt, connection), servers_beside(rt, connection)
    remembered = store.remembered(session, connection.id, session_id)
    outlook = cache(engine.outlook)  # Most tools of a large server are named by the same few rules.

    def of(tool: ToolInfo) -> Effect:
        named = [clause for clause in clauses if clause.names(connection.name, servers, tool.name)]
        default = _by_default(rt, connection, tool).effect
        outlooks = [outlook(reading, default, remembered.get(tool.digest)) for reading in _readings(named, beside)]
        may_ask = tool.changed or any("ask" in effects for effects in outlooks)
        return "deny" if {"deny"} in outlooks else "ask" if may_ask else "allow"

    return {tool.name: of(tool) for tool in (tools.values() if isinstance(tools, Mapping) else tools)}


def remember(tx: Tx, subject: Subject, how: Literal["session", "always"], actor: Actor) -> None:
    """Allows this definition of the tool on this connection, and accepts it. Needs the owner's lock."""
    if how == "session" and subject.session_id is None:
        raise Invalid("no_session", "This call is in no session. Use `remember: always`, or leave it out.")
    connection, tool = subject.connection, subject.tool
    if tool.changed:
        catalog.accept(tx, connection, tool.name, tool.digest, actor)
    bound: dict[str, Any] = {
        "connection_id": connection.id,
        "digest": tool.digest,
        "session_id": subject.session_id if how == "session" else None,
    }
    for earlier in tx.exec(select(Rule).filter_by(**bound)).all():
        store.remove(tx, earlier, actor)
    terms: dict[str, Any] = {"scope": subject.owner.user_id, "level": "user", "tool": f"{connection.name}.{tool.name}"}
    store.add(tx, Rule(id=new_id("rule"), effect="allow", **terms, **bound, **subject.owner.columns), actor)


def _servers(rt: Runtime, connection: Connection) -> set[str]:
    return servers_matching(rt, connection) | servers_beside(rt, connection)


def _by_default(rt: Runtime, connection: Connection, tool: ToolInfo) -> Verdict:
    if rt.config.policy.default == "deny":
        return Verdict("deny", "No rule allows it, and this deployment denies by default.")
    if is_read_only(rt, connection, tool):
        return Verdict("allow", "No rule applies, and the tool only reads.")
    is_distrusted = tool.annotations.get("readOnlyHint") is True
    why = "its server's claim that it only reads is not trusted" if is_distrusted else "the tool may change something"
    return Verdict("ask", f"No rule applies, and {why}, so a person must approve the call.", can_remember=True)
