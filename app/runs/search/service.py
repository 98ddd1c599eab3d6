"""Finds the sessions that have every word of a query."""

from collections.abc import Sequence
from time import monotonic
from typing import Any

from sqlalchemy import ColumnElement, select
from sqlmodel import Session

from app.auth.principal import Principal
from app.core.db import full_text
from app.core.db.database import Database
from app.core.db.full_text import Term
from app.core.db.statements import table_of
from app.core.errors import Unavailable
from app.runs.models import Conversation, SessionWords
from app.runs.search import indexing, words

_TOP_OF_LIST = 1000
_INDEXING_SECONDS = 10

_SESSIONS, _WORDS = table_of(Conversation).c, table_of(SessionWords)


async def first_matches(
    db: Database,
    principal: Principal,
    terms: Sequence[Term],
    where: Sequence[ColumnElement[bool]],
    key: Any,
    count: int,
) -> Sequence[str]:
    """The ids of the first `count` sessions that match, of those that meet `where`, in descending order of `key`."""
    if not terms:
        return []
    deadline = monotonic() + _INDEXING_SECONDS
    while await indexing.index_batch(db, *where):
        if monotonic() > deadline:
            detail = "These sessions are still being indexed, as after an upgrade. Try again soon, or filter by `user`."
            raise Unavailable("search_not_ready", detail, retry_after=5)
    listed = select(_SESSIONS.id, key.label("rank")).where(*where).order_by(key.desc())

    def find(session: Session) -> Sequence[str]:
        # The index would give every session that has a common word. Such a word fills a page from the top of the list.
        top = listed.limit(_TOP_OF_LIST).subquery()
        has_all = select(full_text.has_all(session, _WORDS, terms)).where(_WORDS.c.session_id == top.c.id)
        in_top = select(top.c.id).where(has_all.scalar_subquery()).order_by(top.c.rank.desc())
        if len(ids := session.scalars(in_top.limit(count)).all()) == count:
            return ids
        matches = full_text.find(session, _WORDS.c.session_id, [*_owner_terms(principal), *terms])
        return session.scalars(listed.where(_SESSIONS.id.in_(matches)).limit(count)).all()

    return await db.scan(find)


def _owner_terms(principal: Principal) -> list[Term]:
    if principal.is_admin:
        return []
    team = principal.managed_team
    return [Term(words.owner_word(team.id if team else principal.acting().user_id))]
