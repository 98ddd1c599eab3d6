"""Names the actors of entries, and finds entries by their actor.

A person's name is that of their own chain, so it goes when they are erased. A reader who may not read the whole ledger
learns it only if the person has been in the entry's team.
"""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, column, or_, table
from sqlmodel import Session, col, select

from app.ledger.format import STATEMENT, owners_of
from app.ledger.models import Chain, ChainNames, EntryActor, LedgerEntry
from app.ledger.schemas import EntryPublic

# Its model is in a package above this one.
_KEYS = table("credentials", column("id"), column("team_id"), column("name")).c
_OWNER_COLUMNS = {"usr": LedgerEntry.user_id, "run": LedgerEntry.run_id}
_PEOPLE = select(Chain.user_id, Chain.team_id, ChainNames.user).join(ChainNames, col(ChainNames.chain) == Chain.id)


def add_names(session: Session, entries: Sequence[EntryPublic], *, across_teams: bool) -> None:
    ids = {entry.actor for entry in entries}
    people = _PEOPLE.where(col(Chain.user_id).in_(ids), col(ChainNames.user).is_not(None))
    keys = select(_KEYS.id, _KEYS.team_id, _KEYS.name).where(_KEYS.id.in_(ids))
    names = {(id, team_id): name for id, team_id, name in session.exec(people)}
    names |= {(id, team_id): name for id, team_id, name in session.exec(keys) if name and (team_id or across_teams)}
    in_any_team = {id: name for (id, _), name in names.items()}
    for entry in entries:
        _, team_id = owners_of(entry.chain)
        entry.actor_name = in_any_team.get(entry.actor) if across_teams else names.get((entry.actor, team_id))


def newest_ids(
    session: Session, actor: str, where: Sequence[ColumnElement[bool]], *, limit: int, across_teams: bool
) -> list[str]:
    """The newest entries that meet `where`, by an actor who is given by id or by a user's name."""
    teams_by_id: dict[str, list[str | None]] = {}
    for id, team_id, _ in session.exec(_PEOPLE.where(ChainNames.user == actor)):
        teams_by_id.setdefault(id or "", []).append(team_id)
    found: set[str] = set()
    for id, team_ids in [*teams_by_id.items(), (actor, [])]:
        entries = select(LedgerEntry.id).where(*where).limit(limit)
        if team_ids and not across_teams:
            entries = entries.where(or_(*(col(LedgerEntry.team_id) == team_id for team_id in team_ids)))
        # Two queries, since each has an index that gives its order.
        on_others = entries.join(EntryActor, col(EntryActor.id) == LedgerEntry.id).where(EntryActor.actor == id)
        found.update(session.exec(on_others.order_by(col(EntryActor.id).desc())))
        if owner := _OWNER_COLUMNS.get(id.partition("_")[0]):
            own = entries.where(col(owner) == id, has_field("actor", id))
            found.update(session.exec(own.order_by(col(LedgerEntry.id).desc())))
    return sorted(found, reverse=True)[:limit]


def has_field(name: str, id: str) -> ColumnElement[bool]:
    """Searches the signed line, so other conditions must narrow the rows. An outside actor's may hold any text."""
    return col(LedgerEntry.line).contains(f'"{name}":"{id}"', autoescape=True) & (col(LedgerEntry.kind) != STATEMENT)
