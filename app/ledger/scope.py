"""Which chains a reader may see, and which of those they asked for."""

from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from app.core.db.statements import table_of
from app.core.errors import Invalid, NotFound
from app.core.runtime import Runtime
from app.ledger.models import Chain, ChainNames, Entry


@dataclass(frozen=True)
class Scope:
    """The chains of one user, one team, or one user in one team. With neither, all of them."""

    user_id: str | None = None
    team_id: str | None = None

    def covers(self, table: type[Chain] | type[Entry]) -> list[ColumnElement[bool]]:
        return [table_of(table).c[name] == id for name, id in vars(self).items() if id]


async def narrow(rt: Runtime, reach: Scope, *, user: str | None, team: str | None) -> Scope:
    """The part of `reach` that a user and a team name, each by the host's id or ours."""
    scope = reach
    if team is not None:
        scope = replace(scope, team_id=await _only_id(rt, scope, "team", team))
    if user is not None:
        scope = replace(scope, user_id=await _only_id(rt, scope, "user", user))
    return scope


async def ids_named(rt: Runtime, reach: Scope, noun: Literal["user", "team"], name: str) -> list[str]:
    """The host's users and console accounts are named apart, so one name may be several users'."""
    id = table_of(Chain).c[f"{noun}_id"]
    within = select(id).where(*reach.covers(Chain)).distinct()
    named = within.join(ChainNames, col(ChainNames.chain) == Chain.id).where(table_of(ChainNames).c[noun] == name)
    return list(await rt.db.all(within.where(id == name)) or await rt.db.all(named))


async def _only_id(rt: Runtime, reach: Scope, noun: Literal["user", "team"], name: str) -> str:
    ids = await ids_named(rt, reach, noun, name)
    if not ids:
        raise NotFound("not_found", f"The ledger that you may read has no such {noun}. Check the spelling.")
    if len(ids) > 1:
        raise Invalid("ambiguous_user", f"Several users have that name. Give one of their ids: {', '.join(ids)}.")
    return ids[0]
