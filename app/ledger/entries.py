"""Entries, as the API shows them."""

from collections.abc import Mapping
from typing import Any, TypeVar

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from app.core.db.listing import Listing, during, equal
from app.core.errors import Conflict, Invalid, NotFound, Unavailable
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.ledger.content import digest, tool_name
from app.ledger.format import read_line
from app.ledger.models import ChainNames, Entry, EntrySalt
from app.ledger.schemas import EntryPublic, EntryWithSalt
from app.ledger.scope import Scope, ids_named
from app.ledger.spans import Period

E = TypeVar("E", bound=EntryPublic)

_SHOWN = (
    select(Entry, ChainNames, EntrySalt)
    .outerjoin(ChainNames, col(ChainNames.chain) == Entry.chain)
    .outerjoin(EntrySalt, col(EntrySalt.id) == Entry.id)
)


async def list_all(
    rt: Runtime, reach: Scope, listing: Listing, period: Period, *, tool: str | None, **columns: str | None
) -> Page[EntryPublic]:
    if listing.metadata:
        raise Invalid("invalid_filter", "Ledger entries have no metadata. Leave the metadata filter out.")
    where = [*reach.covers(Entry), *equal(Entry, **columns), *during(Entry, "led", period.start, period.end)]
    if listing.user is not None:
        where.append(col(Entry.user_id).in_(await ids_named(rt, reach, "user", listing.user)))
    if listing.team is not None:
        where.append(col(Entry.team_id).in_(await ids_named(rt, reach, "team", listing.team)))
    if tool is not None:
        where.append(col(EntrySalt.tool) == tool_name(tool))
    where += listing.after_cursor(Entry)
    # The same order, but one that the index of tools can give.
    order = Entry.id if tool is None else EntrySalt.id
    newest = _SHOWN.where(*where).order_by(col(order).desc()).limit(listing.limit + 1)
    rows = await rt.db.scan(lambda session: session.exec(newest).all())
    shown = [_show(EntryPublic, *row) for row in rows[: listing.limit]]
    return Page(data=shown, next_cursor=shown[-1].id if len(rows) > len(shown) else None)


async def get(rt: Runtime, reach: Scope, id: str) -> EntryWithSalt:
    return await find(rt, col(Entry.id) == id, *reach.covers(Entry))


async def find(rt: Runtime, *where: ColumnElement[bool]) -> EntryWithSalt:
    row = await rt.db.read(lambda session: session.exec(_SHOWN.where(*where)).first())
    if row is None:
        raise NotFound.of("entry")
    return _show(EntryWithSalt, *row)


async def check_content(rt: Runtime, reach: Scope, id: str, content: Mapping[str, Any]) -> dict[str, bool]:
    """Whether each value is the one that the entry's digest of that name was made from."""
    entry = await get(rt, reach, id)
    digests = entry.payload.get("digests", {})
    if not content.keys() <= digests.keys():
        raise Invalid(
            "unknown_digest", f"This entry has digests of {', '.join(digests) or 'nothing'}. Send only those."
        )
    if entry.salt is None:
        raise Conflict("erased", "This entry's salt was erased with its user, so nothing can be tested against it.")
    return {name: digest(entry.salt, name, value) == digests[name] for name, value in content.items()}


def _show(shape: type[E], entry: Entry, names: ChainNames | None, salt: EntrySalt | None) -> E:
    beside = {
        "created_at": entry.created_at,
        "user": names and names.user,
        "team": names and names.team,
        "tool": salt and salt.tool,
        "salt": salt and salt.salt,
    }
    try:
        return shape.model_validate((read_line(entry.line) or {}) | beside)
    except ValueError:
        detail = f"The stored entry {entry.id} cannot be read. POST /v1/ledger/verify names the damage."
        raise Unavailable("ledger_damaged", detail) from None
