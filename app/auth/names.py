"""Searches the names of users and teams, and catches misspelt ones before they make a second user or team."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from sqlalchemy import ColumnElement, false, func, or_, true
from sqlmodel import Session, col, select

from app.auth import teams, users
from app.auth.models import CONSOLE, Team, User
from app.auth.principal import Principal
from app.auth.schemas import NamePublic
from app.core.db.database import Database
from app.core.db.lists import ListQuery, page
from app.core.errors import Invalid
from app.core.schemas import Page, UnknownName

Kind = Literal["user", "team"]


async def search(
    db: Database, principal: Principal, list_query: ListQuery, kind: Kind, text: str | None, names: Sequence[str]
) -> Page[NamePublic]:
    if kind == "team":
        where = [visible_teams(principal), col(Team.status).in_(("active", "suspended"))]
        where += [_contains(Team.name, text)] if text else []
        where += [col(Team.name).in_(names)] if names else []
        return await page(db, Team, list_query, *where, show=_show_team)
    where = [visible_users(principal, by_name=bool(names))]
    searched = [User.user, User.display_name, *([User.email] if principal.is_any_admin else [])]
    where += [or_(*(_contains(column, text) for column in searched))] if text else []
    where += [col(User.user).in_(names)] if names else []
    return await page(db, User, list_query, *where, show=_show_user)


async def check(
    db: Database, principal: Principal, *, user: str | None = None, team_names: Iterable[str | None] = ()
) -> list[UnknownName]:
    """Call before saving what names a user or teams, since that makes the ones that do not exist.

    Returns a warning for each of those. Raises Invalid if it is another spelling of one that exists, and Gone for an
    erased team. A team's admin learns nothing of other teams.
    """
    wanted_teams = [name for name in dict.fromkeys(team_names) if name and principal.is_admin]
    if user is None and not wanted_teams:
        return []

    def read(session: Session) -> list[UnknownName]:
        warnings = [_new_team(session, name) for name in wanted_teams if teams.find_by_name(session, name) is None]
        if user is not None and users.find(session, user) is None:
            warnings.append(_new_user(session, principal, user))
        return warnings

    return await db.scan(read)


def _new_team(session: Session, name: str) -> UnknownName:
    similar = select(Team.name).where(_equals(Team.name, name), col(Team.status).in_(("active", "suspended")))
    _refuse_similar("team", name, session.exec(similar).first())
    return teams.unknown_warning(name)


def _new_user(session: Session, principal: Principal, name: str) -> UnknownName:
    spellings = _equals(User.user, name), _equals(User.user, f"{CONSOLE}:{name}"), col(User.email) == name.lower()
    _refuse_similar("user", name, session.exec(select(User.user).where(principal.owns(User), or_(*spellings))).first())
    detail = f"The user `{name}` did not exist yet, and has now been made. Check the spelling."
    return UnknownName(code="unknown_user", detail=detail)


def _refuse_similar(kind: Kind, name: str, similar: str | None) -> None:
    if similar is not None:
        detail = f"There is no {kind} `{name}`, but there is `{similar}`. Name that one, or first POST /v1/{kind}s."
        raise Invalid("similar_name", detail, similar=similar)


# SQLite, and PostgreSQL in the C locale, ignore case only in ASCII. A regular expression is much slower on SQLite.
def _contains(column: Any, text: str) -> ColumnElement[bool]:
    if text.isascii():
        return col(column).icontains(text, autoescape=True)
    return col(column).regexp_match(_in_any_case(text))


def _equals(column: Any, text: str) -> ColumnElement[bool]:
    if text.isascii():
        return func.lower(column) == text.lower()
    return col(column).regexp_match(f"^{_in_any_case(text)}$")


def _in_any_case(text: str) -> str:
    cases = ("".join(sorted({form for form in (each, each.lower(), each.upper()) if len(form) == 1})) for each in text)
    return "".join(f"[{forms}]" if len(forms) > 1 else re.escape(forms) for forms in cases)


def visible_users(principal: Principal, *, by_name: bool) -> ColumnElement[bool]:
    if principal.is_any_admin or principal.is_auditor:
        return principal.audits(User)
    if by_name and principal.role == "approver" and principal.team and "approvals" in principal.scopes:
        return col(User.team_id) == principal.team.id
    return col(User.id) == principal.owner.user_id if principal.owner else false()


def visible_teams(principal: Principal) -> ColumnElement[bool]:
    if principal.is_admin or (principal.is_auditor and principal.team is None):
        return true()
    return col(Team.id) == principal.team.id if principal.team else false()


def _show_user(user: User) -> NamePublic:
    return NamePublic(id=user.id, name=user.user, display_name=user.display_name, team=user.team)


def _show_team(team: Team) -> NamePublic:
    return NamePublic(id=team.id, name=team.name, display_name=None, team=team.name)
