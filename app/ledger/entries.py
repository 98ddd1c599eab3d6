"""Reads entries and chains, within the scope that a caller may see."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Literal, TypeVar

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select

from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, during, equal
from app.core.db.statements import table_of
from app.core.errors import Conflict, Invalid, NotFound, Unavailable
from app.core.schemas import Page
from app.ledger import actor_names
from app.ledger.digests import digest
from app.ledger.format import read_line
from app.ledger.models import Chain, ChainNames, EntrySalt, LedgerEntry
from app.ledger.schemas import EntryPublic, EntryWithSalt
from app.ledger.service import tool_name

CHAINS_PER_PAGE = 500
_MAX_ENTRIES_PER_PAGE = 200


E = TypeVar("E", bound=EntryPublic)

_SHOWN = (
    select(LedgerEntry, ChainNames, EntrySalt)
    .outerjoin(ChainNames, col(ChainNames.chain) == LedgerEntry.chain)
    .outerjoin(EntrySalt, col(EntrySalt.id) == LedgerEntry.id)
)


@dataclass(frozen=True)
class TimeRange:
    start: datetime | None = None
    end: datetime | None = None


@dataclass(frozen=True)
class LedgerScope:
    """The chains of one user, one team, or one user in one team. With neither, all of them."""

    user_id: str | None = None
    team_id: str | None = None

    def covers(self, table: type[Chain] | type[LedgerEntry]) -> list[ColumnElement[bool]]:
        return [table_of(table).c[name] == id for name, id in vars(self).items() if id]

    def includes(self, entry: LedgerEntry) -> bool:
        return self.user_id in (None, entry.user_id) and self.team_id in (None, entry.team_id)

    @property
    def is_everything(self) -> bool:
        return self.user_id is None and self.team_id is None


async def narrow(db: Database, readable: LedgerScope, *, user: str | None, team: str | None) -> LedgerScope:
    """Narrows `readable` to a user and a team, each given by the host's id or ours."""
    scope = readable
    if team is not None:
        scope = replace(scope, team_id=await _only_id(db, scope, "team", team))
    if user is not None:
        scope = replace(scope, user_id=await _only_id(db, scope, "user", user))
    return scope


async def _ids_named(db: Database, readable: LedgerScope, noun: Literal["user", "team"], name: str) -> list[str]:
    """The host's users and console accounts are named apart, so one name may be several users'."""
    id = table_of(Chain).c[f"{noun}_id"]
    within = select(id).where(*readable.covers(Chain)).distinct()
    named = within.join(ChainNames, col(ChainNames.chain) == Chain.id).where(table_of(ChainNames).c[noun] == name)
    return list(await db.all(within.where(id == name)) or await db.all(named))


async def _only_id(db: Database, readable: LedgerScope, noun: Literal["user", "team"], name: str) -> str:
    ids = await _ids_named(db, readable, noun, name)
    if not ids:
        raise NotFound("not_found", f"The ledger that you may read has no such {noun}. Check the spelling.")
    if len(ids) > 1:
        raise Invalid("ambiguous_user", f"Several users have that name. Give one of their ids: {', '.join(ids)}.")
    return ids[0]


async def chain_pages(
    db: Database, scope: LedgerScope, *where: ColumnElement[bool], limit: int = CHAINS_PER_PAGE
) -> AsyncIterator[Sequence[Chain]]:
    """Yields pages of chains, in byte order, so that a ledger of any size takes the same memory."""
    ordered = select(Chain).where(*scope.covers(Chain), *where).order_by(col(Chain.id)).limit(limit)
    page = await _rows(db, ordered)
    while page:
        yield page
        page = await _rows(db, ordered.where(Chain.id > page[-1].id)) if len(page) == limit else []


async def entry_page(
    db: Database, columns: Any, chain: str, *, after: int, up_to: int, limit: int = _MAX_ENTRIES_PER_PAGE
) -> Sequence[Any]:
    """The next page of a chain."""
    steps = columns.where(LedgerEntry.chain == chain, LedgerEntry.step > after, LedgerEntry.step <= up_to)
    return await _rows(db, steps.order_by(LedgerEntry.step).limit(min(limit, _MAX_ENTRIES_PER_PAGE)))


async def _rows(db: Database, statement: Any) -> Sequence[Any]:
    return await db.scan(lambda session: list(session.exec(statement)))


async def list_all(
    db: Database,
    readable: LedgerScope,
    list_query: ListQuery,
    period: TimeRange,
    *,
    tool: str | None,
    actor: str | None = None,
    **columns: str | None,
) -> Page[EntryPublic]:
    where = [
        *readable.covers(LedgerEntry),
        *equal(LedgerEntry, **columns),
        *during(LedgerEntry, "led", period.start, period.end),
    ]
    if list_query.user is not None:
        where.append(col(LedgerEntry.user_id).in_(await _ids_named(db, readable, "user", list_query.user)))
    if list_query.team is not None:
        where.append(col(LedgerEntry.team_id).in_(await _ids_named(db, readable, "team", list_query.team)))
    where += list_query.after_cursor(LedgerEntry)
    key, is_its_salt = None, col(EntrySalt.id) == LedgerEntry.id
    if tool is not None and readable.covers(LedgerEntry):
        # The index of tools holds every team's entries. A subquery makes the database go over the reader's own.
        where.append(select(EntrySalt.tool).where(is_its_salt).scalar_subquery() == tool_name(tool))
    elif tool is not None:
        where += [is_its_salt, col(EntrySalt.tool) == tool_name(tool)]
        key = col(EntrySalt.id)  # The same order, but one that the index of tools can give.
    if actor is not None:
        limit, across_teams = list_query.limit + 1, readable.is_everything
        newest = partial(actor_names.newest_ids, actor=actor, where=where, limit=limit, across_teams=across_teams)
        where, key = [col(LedgerEntry.id).in_(await db.scan(newest))], None
    return (await View(LedgerEntry, partial(show_all, readable)).read(db, list_query, *where, key=key)).as_page()


def show_all(readable: LedgerScope, session: Session, entries: Sequence[LedgerEntry]) -> list[EntryPublic]:
    of_chains = select(ChainNames).where(col(ChainNames.chain).in_({entry.chain for entry in entries}))
    of_entries = select(EntrySalt).where(col(EntrySalt.id).in_([entry.id for entry in entries]))
    names = {row.chain: row for row in session.exec(of_chains)}
    salts = {row.id: row for row in session.exec(of_entries)}
    shown = [_show(EntryPublic, entry, names.get(entry.chain), salts.get(entry.id)) for entry in entries]
    actor_names.add_names(session, shown, across_teams=readable.is_everything)
    return shown


async def get(db: Database, readable: LedgerScope, id: str) -> EntryWithSalt:
    entry = await find(db, col(LedgerEntry.id) == id, *readable.covers(LedgerEntry))
    await db.read(lambda session: actor_names.add_names(session, [entry], across_teams=readable.is_everything))
    return entry


async def find(db: Database, *where: ColumnElement[bool]) -> EntryWithSalt:
    row = await db.read(lambda session: session.exec(_SHOWN.where(*where)).first())
    if row is None:
        raise NotFound.of("entry")
    return _show(EntryWithSalt, *row)


async def check_content(db: Database, readable: LedgerScope, id: str, content: Mapping[str, Any]) -> dict[str, bool]:
    """Whether each value is the one that the entry's digest of that name was made from."""
    entry = await get(db, readable, id)
    digests = entry.payload.get("digests", {})
    if not content.keys() <= digests.keys():
        raise Invalid(
            "unknown_digest", f"This entry has digests of {', '.join(digests) or 'nothing'}. Send only those."
        )
    if entry.salt is None:
        raise Conflict("erased", "This entry's salt was erased with its user, so nothing can be tested against it.")
    return {name: digest(entry.salt, name, value) == digests[name] for name, value in content.items()}


def _show(shape: type[E], entry: LedgerEntry, names: ChainNames | None, salt: EntrySalt | None) -> E:
    unsigned = {
        "created_at": entry.created_at,
        "user": names and names.user,
        "team": names and names.team,
        "tool": salt and salt.tool,
        "salt": salt and salt.salt,
    }
    try:
        return shape.model_validate((read_line(entry.line) or {}) | unsigned)
    except ValueError:
        detail = f"The stored entry {entry.id} cannot be read. POST /v1/ledger/verify names the damage."
        raise Unavailable("ledger_damaged", detail) from None
