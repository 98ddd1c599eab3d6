"""Stores each tool's current definition and its pin, the digest that the user accepted.

A tool is accepted as the user first sees it on that server, so connecting again accepts no change.
"""

from typing import Any

from sqlalchemy import bindparam, case, delete, insert, null, update
from sqlmodel import Session, col, select

from app.catalog.definitions import ListedTools, ToolInfo, is_name
from app.catalog.models import KeptPins, Tool, ToolListing
from app.catalog.schemas import ToolChanged
from app.connections import teams
from app.connections.addresses import Address, address_of, is_same_server
from app.connections.models import Connection
from app.core.db.models import SYSTEM, Actor
from app.core.db.statements import table_of
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, NotFound
from app.core.ids import new_id
from app.core.sealing import associated_data
from app.ledger import service as ledger

OUTDATED = "catalog_outdated"
"""The bus topic for a change to a connection's stored tools."""

_TOOLS = table_of(Tool)
_ONE = (_TOOLS.c.connection_id == bindparam("of")) & (_TOOLS.c.name == bindparam("named"))
_CURRENT = select(_TOOLS.c.definition, _TOOLS.c.digest, _TOOLS.c.accepted_digest, _TOOLS.c.unpinned).where(
    _ONE, _TOOLS.c.offered
)
_REDEFINE = (
    update(_TOOLS)
    .where(_ONE)
    .values(
        accepted=case(
            (_TOOLS.c.accepted_digest == bindparam("new_digest"), null()),
            (_TOOLS.c.accepted_digest == _TOOLS.c.digest, _TOOLS.c.definition),
            else_=_TOOLS.c.accepted,
        ),
        definition=bindparam("new_definition"),
        digest=bindparam("new_digest"),
        unpinned=bindparam("new_unpinned"),
        offered=True,
    )
)
"""Stores a listed definition, and keeps the accepted one while the two differ."""


def current(session: Session, connection_id: str, name: str) -> ToolInfo | None:
    """Reads the tool from the database, bypassing the cache."""
    rows = session.execute(_CURRENT, {"of": connection_id, "named": name}).all() if is_name(name) else ()
    return ToolInfo.of(name, *rows[0]) if rows else None


def store(
    services: CoreServices, tx: UserTransaction, connection: Connection, listing: ToolListing, listed: ListedTools
) -> None:
    held = _TOOLS.select().with_only_columns(*_TOOLS.c["name", "digest", "offered", "accepted_digest", "unpinned"])
    known = {row.name: row for row in tx.execute(held.where(_TOOLS.c.connection_id == connection.id))}
    new = [name for name in listed.digests if name not in known]
    moved = [
        name
        for name, digest in listed.digests.items()
        if (row := known.get(name))
        and (row.digest, row.offered, row.unpinned) != (digest, True, listed.unpinned.get(name))
    ]
    absent = [name for name in known if name not in listed.digests]
    withdrawn = [{"of": connection.id, "named": name} for name in absent if known[name].offered]

    changed = [name for name in moved if listed.digests[name] not in (known[name].digest, known[name].accepted_digest)]
    if moved:
        tx.execute(_REDEFINE, [_redefinition(connection.id, name, listed) for name in moved])
    if new:
        earlier = _pins_of_other_connections(services, tx, connection)
        accepted = {name: _first_pin(listed.digests[name], earlier.get(name), listing) for name in new}
        tx.execute(insert(_TOOLS), [_first_row(connection.id, name, listed, accepted[name]) for name in new])
        changed += [name for name in new if accepted[name] != listed.digests[name]]
    if withdrawn:
        tx.execute(update(_TOOLS).where(_ONE).values(offered=False), withdrawn)
    if len(absent) > services.settings.max_tools:
        tx.exec(delete(Tool).where(col(Tool.connection_id) == connection.id, ~col(Tool.offered)))
        listing.has_forgotten = True
    if changed:
        _record_change(tx, connection, {name: listed.digests[name] for name in sorted(changed)})
    if new or moved or withdrawn or listing.set_aside != listed.set_aside:
        listing.set_aside = listed.set_aside
        _increment_version(tx, listing)


def accept(tx: UserTransaction, connection: Connection, name: str, digest: str, actor: Actor) -> ToolInfo:
    """`digest` names the definition that the person saw."""
    tool = tx.get(Tool, (connection.id, name), populate_existing=True) if is_name(name) else None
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
            **connection.ledger_chain,
            tool=f"{connection.name}.{name}",
            facts={"connection_id": connection.id},
            content={"digest": digest, "replaces": tool.accepted_digest},
        )
        tool.accepted_digest, tool.accepted = digest, None
        _increment_version(tx, tx.get_one(ToolListing, connection.id))
        tx.flush()
    return ToolInfo.of(name, tool.definition, digest, digest, tool.unpinned)


def keep(services: CoreServices, tx: UserTransaction, connection: Connection) -> None:
    """Saves the pins of a connection that is about to be deleted."""
    digests = dict(tx.exec(select(Tool.name, Tool.accepted_digest).where(Tool.connection_id == connection.id)).all())
    if not digests:
        return
    address = address_of(services.sealer, connection)
    kept, url = (
        tx.exec(select(KeptPins).filter_by(user_id=connection.user_id, server=address.server)).all(),
        address.url,
    )
    if same := next((each for each in kept if (each.url and services.sealer.get(each, "url")) == url), None):
        merged = same.digests | digests
        same.digests = merged if len(merged) <= 2 * services.settings.max_tools else digests
    else:
        pins = KeptPins(id=new_id("pins"), user_id=connection.user_id, server=address.server, digests=digests)
        if url is not None:
            services.sealer.put(pins, "url", url)
        tx.add(pins)


def _pins_of_other_connections(
    services: CoreServices, tx: UserTransaction, connection: Connection
) -> dict[str, list[str | None]]:
    """For each tool, what the user accepted on other connections to this server, deleted ones too."""
    pins: dict[str, list[str | None]] = {}
    mine = select(Connection).where(Connection.user_id == connection.user_id, Connection.id != connection.id)
    if ids := [each.id for each in tx.exec(mine).all() if is_same_server(services, each, connection)]:
        theirs = select(Tool.name, Tool.accepted_digest).where(col(Tool.connection_id).in_(ids)).distinct()
        for name, digest in tx.exec(theirs):
            pins.setdefault(name, []).append(digest)
    addresses = select(KeptPins.id, KeptPins.server, KeptPins.url).where(KeptPins.user_id == connection.user_id)
    for id, server, sealed in tx.exec(addresses):
        url = sealed and services.sealer.open(sealed, associated_data("kept_pins", "url", id, connection.user_id))
        if is_same_server(services, Address(server, url), connection):
            for name, digest in tx.get_one(KeptPins, id).digests.items():
                pins.setdefault(name, []).append(digest)
    return pins


def _first_pin(digest: str, earlier: list[str | None] | None, listing: ToolListing) -> str | None:
    if listing.has_forgotten:
        return None
    return digest if earlier is None or digest in earlier else earlier[0]


def _first_row(connection_id: str, name: str, listed: ListedTools, accepted_digest: str | None) -> dict[str, Any]:
    return {
        "connection_id": connection_id,
        "name": name,
        "offered": True,
        "digest": listed.digests[name],
        "definition": listed.definitions[name],
        "accepted_digest": accepted_digest,
        "unpinned": listed.unpinned.get(name),
    }


def _redefinition(connection_id: str, name: str, listed: ListedTools) -> dict[str, Any]:
    return {
        "of": connection_id,
        "named": name,
        "new_digest": listed.digests[name],
        "new_definition": listed.definitions[name],
        "new_unpinned": listed.unpinned.get(name),
    }


def _record_change(tx: UserTransaction, connection: Connection, digests: dict[str, str]) -> None:
    event = ToolChanged(connection_id=connection.id, connection=connection.name, tools=list(digests))
    teams.emit(tx, connection, event)
    facts = {"connection_id": connection.id, "count": len(digests)}
    ledger.record(
        tx, "tool.changed", actor=SYSTEM, facts=facts, content={"digests": digests}, **connection.ledger_chain
    )


def _increment_version(tx: UserTransaction, listing: ToolListing) -> None:
    listing.version += 1
    tx.publish(OUTDATED, {"connection_id": listing.connection_id})
