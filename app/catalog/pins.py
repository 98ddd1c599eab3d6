"""Stores what a server offers beside what was accepted. A tool is accepted as it is first seen."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sqlalchemy import bindparam, delete, insert, update
from sqlmodel import col, select

from app.catalog.definitions import Offer, ToolInfo, differences, is_name
from app.catalog.models import Tool, ToolListing
from app.catalog.schemas import Difference, ToolChanged
from app.catalog.snapshots import Snapshots
from app.connections.models import Connection
from app.core.db.models import SYSTEM, Actor
from app.core.db.prepared import Prepared
from app.core.db.session import Session
from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.core.errors import Conflict, NotFound
from app.ledger import service as ledger
from app.work import events

_NAMES_IN_A_QUERY = 500
_TOOLS = table_of(Tool)
_ONE = (_TOOLS.c.connection_id == bindparam("of")) & (_TOOLS.c.name == bindparam("named"))
_CURRENT = Prepared(
    select(_TOOLS.c.definition, _TOOLS.c.digest, _TOOLS.c.accepted_digest).where(_ONE, _TOOLS.c.offered)
)


def current(session: Session, connection_id: str, name: str) -> ToolInfo | None:
    """The tool as SQL has it now."""
    rows = session.run(_CURRENT, {"of": connection_id, "named": name}) if is_name(name) else ()
    return ToolInfo.of(name, *rows[0]) if rows else None


def store(tx: Tx, connection: Connection, listing: ToolListing, offer: Offer) -> None:
    held = select(Tool.name, Tool.digest, Tool.offered).where(Tool.connection_id == connection.id)
    known = {name: (digest, offered) for name, digest, offered in tx.exec(held)}
    new = [name for name in offer.digests if name not in known]
    moved = [name for name, digest in offer.digests.items() if name in known and known[name] != (digest, True)]
    absent = [name for name in known if name not in offer.digests]
    withdrawn = [{"of": connection.id, "named": name} for name in absent if known[name][1]]

    if new:
        rows = [_first_row(connection.id, name, offer, trusted=not listing.has_forgotten) for name in new]
        tx.execute(insert(_TOOLS), rows)
    changed = [tool.name for tool in _rows(tx, connection.id, moved) if _redefine(tool, offer)]
    if listing.has_forgotten:
        changed += new
    if withdrawn:
        tx.execute(update(_TOOLS).where(_ONE).values(offered=False), withdrawn)
    if len(absent) > tx.rt.settings.max_tools:
        tx.exec(delete(Tool).where(col(Tool.connection_id) == connection.id, ~col(Tool.offered)))
        listing.has_forgotten = True
    if changed:
        _announce(tx, connection, {name: offer.digests[name] for name in sorted(changed)})
    if new or moved or withdrawn or listing.set_aside != offer.set_aside:
        listing.set_aside = offer.set_aside
        _outdate(tx, listing)


def accept(tx: Tx, connection: Connection, name: str, digest: str, actor: Actor) -> ToolInfo:
    """Needs the owner's lock. `digest` names the definition that the person saw."""
    tool = tx.get(Tool, (connection.id, name)) if is_name(name) else None
    if tool is None or not tool.offered:
        raise NotFound("unknown_tool", f"No such tool. GET /v1/connections/{connection.id}/tools lists them.")
    if tool.digest != digest:
        raise Conflict(
            "digest_mismatch",
            "That is not the tool's present digest, so it may have changed again. List it, review it, and accept that.",
        )
    if tool.accepted_digest != digest:
        ledger.record(
            tx,
            "tool.accepted",
            actor=actor,
            owner=connection.owner,
            tool=f"{connection.name}.{name}",
            facts={"connection_id": connection.id},
            content={"digest": digest, "replaces": tool.accepted_digest},
        )
        tool.accepted_digest, tool.accepted = digest, None
        _outdate(tx, tx.get_one(ToolListing, connection.id))
        tx.flush()
    return ToolInfo.of(name, tool.definition, digest, digest)


def unaccepted(session: Session, connection_id: str) -> dict[tuple[str, str], list[Difference]]:
    """How each changed tool differs, by its name and digest."""
    changed = select(Tool).where(
        Tool.connection_id == connection_id, Tool.offered, col(Tool.digest).is_distinct_from(col(Tool.accepted_digest))
    )
    return {
        (tool.name, tool.digest): list(differences(tool.accepted or {}, tool.definition))
        for tool in session.exec(changed)
    }


def _rows(tx: Tx, connection_id: str, names: list[str]) -> Iterator[Tool]:
    ours = select(Tool).where(Tool.connection_id == connection_id)
    for start in range(0, len(names), _NAMES_IN_A_QUERY):
        yield from tx.exec(ours.where(col(Tool.name).in_(names[start : start + _NAMES_IN_A_QUERY]))).all()


def _first_row(connection_id: str, name: str, offer: Offer, *, trusted: bool) -> dict[str, Any]:
    return {
        "connection_id": connection_id,
        "name": name,
        "offered": True,
        "digest": offer.digests[name],
        "definition": offer.definitions[name],
        "accepted_digest": offer.digests[name] if trusted else None,
    }


def _redefine(tool: Tool, offer: Offer) -> bool:
    """Whether this is news of a change."""
    was, digest = tool.digest, offer.digests[tool.name]
    if digest == tool.accepted_digest:
        tool.accepted = None
    elif was == tool.accepted_digest:
        tool.accepted = tool.definition
    tool.definition, tool.digest, tool.offered = offer.definitions[tool.name], digest, True
    return digest not in (was, tool.accepted_digest)


def _announce(tx: Tx, connection: Connection, digests: dict[str, str]) -> None:
    news = ToolChanged(connection_id=connection.id, connection=connection.name, tools=list(digests))
    events.emit(tx, events.Source(connection.owner), news)
    facts = {"connection_id": connection.id, "count": len(digests)}
    ledger.record(tx, "tool.changed", actor=SYSTEM, owner=connection.owner, facts=facts, content={"digests": digests})


def _outdate(tx: Tx, listing: ToolListing) -> None:
    listing.version += 1
    tx.after_commit(partial(tx.rt.shared(Snapshots).outdate, listing.connection_id))
