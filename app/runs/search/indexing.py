"""Brings the search index up to date, in batches, so that a run pays nothing for it.

A session is marked in the statements that start and end a run. A periodic job indexes the marked sessions, and a search
first indexes those that it could find.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any

from sqlalchemy import ColumnElement, Row, func, select, update
from sqlmodel import Session

from app.core.db.database import Database
from app.core.db.sizes import StoredBytes, first_batch
from app.core.db.statements import build_upsert, table_of
from app.core.db.transaction import Transaction
from app.core.tasks import sliced
from app.runs.models import Conversation, SessionMessage, SessionWords
from app.runs.search import words

NO_MESSAGE = -1
"""The position of a word that is only in the title, or stands for the owner."""

_MAX_WORDS = 20_000
"""For one session. A tsvector holds 1 MB."""
_BATCH_SESSIONS, _BATCH_MESSAGES, _BATCH_BYTES = 100, 2000, 256 * 1024
_LOCK = "session_words"

_SESSIONS, _MESSAGES, _WORDS = table_of(Conversation), table_of(SessionMessage), table_of(SessionWords)
_WITH_WORDS = _SESSIONS.outerjoin(_WORDS, _WORDS.c.session_id == _SESSIONS.c.id)
_INDEXED_LENGTH = func.coalesce(_WORDS.c.length, 0)
_IS_BEHIND = _SESSIONS.c.unindexed_change.is_not(None) & (
    _SESSIONS.c.active_run_id.is_(None)
    | _SESSIONS.c.unindexed_change.is_distinct_from(_WORDS.c.change)
    | (_SESSIONS.c.length > _INDEXED_LENGTH)
)
_CHANGING = ("words", "positions", "length", "change")
_PUT = build_upsert(
    SessionWords,
    lambda add: add.on_conflict_do_update(
        index_elements=["session_id"], set_={name: add.excluded[name] for name in _CHANGING}
    ),
)


@dataclass
class _Document:
    session: Row[Any]
    length: int
    """How much of the transcript it has once `messages` are added."""
    messages: list[Row[Any]] = field(default_factory=list)
    positions: dict[str, int] = field(default_factory=dict)


def positions_of(stored: Row[Any]) -> dict[str, int]:
    """By word, the position of the last message that has it."""
    return dict(zip(stored.words.split(), map(int, stored.positions.split()), strict=True)) if stored.words else {}


async def index_all(db: Database) -> None:
    """The periodic job. It rests for as long as it works, since an upgrade leaves it every session."""
    began = monotonic()
    while await index_batch(db):
        await asyncio.sleep(monotonic() - began)
        began = monotonic()


async def index_batch(db: Database, *where: ColumnElement[bool]) -> bool:
    """Indexes some of the sessions that meet the conditions. Returns whether more may be left."""
    documents, is_cut = await db.scan(partial(_load, where))
    if not documents:
        return is_cut
    async for document in sliced(documents):
        known = {word: at for word, at in positions_of(document.session).items() if at != NO_MESSAGE}
        async for message in sliced(document.messages):
            known |= dict.fromkeys(words.split(words.text_of(message.entry)), message.position)
        document.positions = _complete(document.session, known)
    return not await db.write(partial(_store, documents), lock=_LOCK) or is_cut


def _complete(session: Row[Any], known: dict[str, int]) -> dict[str, int]:
    if session.parent_run_id:  # A sub-agent's session is in no list.
        return {}
    if len(known) > _MAX_WORDS:
        known = dict(sorted(known.items(), key=lambda each: each[1])[-_MAX_WORDS:])
    owners = [words.owner_word(id) for id in (session.user_id, session.team_id) if id]
    return known | {word: NO_MESSAGE for word in (*words.split(session.title or ""), *owners) if word not in known}


def _load(where: Sequence[ColumnElement[bool]], session: Session) -> tuple[list[_Document], bool]:
    """Also returns whether the batch was full."""
    behind = select(_SESSIONS.c.id).select_from(_WITH_WORDS).where(_IS_BEHIND, *where)
    oldest = behind.order_by(_SESSIONS.c.unindexed_change).limit(_BATCH_SESSIONS)
    ids = [id for (id,) in first_batch(session, oldest, StoredBytes(_WORDS.c.words), room=_BATCH_BYTES)]
    if not ids:
        return [], False
    columns = select(
        *_SESSIONS.c["id", "user_id", "team_id", "title", "length", "parent_run_id", "unindexed_change"],
        *_WORDS.c["words", "positions", "change"],
        _INDEXED_LENGTH.label("indexed_length"),
    )
    rows = session.execute(columns.select_from(_WITH_WORDS).where(_SESSIONS.c.id.in_(ids)).order_by(_SESSIONS.c.id))
    # Another task may have indexed a session since its id was read.
    documents = {row.id: _Document(row, row.length) for row in rows if row.unindexed_change}

    unread = (
        select(_MESSAGES.c.id)
        .select_from(_WITH_WORDS.join(_MESSAGES, _MESSAGES.c.session_id == _SESSIONS.c.id))
        .where(_SESSIONS.c.id.in_(ids), _SESSIONS.c.parent_run_id.is_(None), _MESSAGES.c.position >= _INDEXED_LENGTH)
        .order_by(_SESSIONS.c.id, _MESSAGES.c.position)
        .limit(_BATCH_MESSAGES)
    )
    fitting = [id for (id,) in first_batch(session, unread, StoredBytes(_MESSAGES.c.entry), room=_BATCH_BYTES)]
    entries = select(*_MESSAGES.c["session_id", "position", "entry"]).where(_MESSAGES.c.id.in_(fitting))
    for message in session.execute(entries.order_by(_MESSAGES.c.position)):
        if document := documents.get(message.session_id):
            document.messages.append(message)

    ready, is_cut = [], len(ids) < _BATCH_SESSIONS and session.scalar(behind.offset(len(ids)).limit(1)) is not None
    for document in documents.values():
        row = document.session
        if document.messages:
            document.length = document.messages[-1].position + 1
        elif fitting and row.length > row.indexed_length and not row.parent_run_id:
            document.length = row.indexed_length
        is_cut |= document.length < row.length
        if document.messages or document.length == row.length:
            ready.append(document)
    return ready, is_cut or len(ids) == _BATCH_SESSIONS or len(documents) < len(ids)


def _store(documents: Sequence[_Document], tx: Transaction) -> bool:
    """Returns False if another task has indexed one of the sessions meanwhile.

    It has no user's lock, so it waits for no row that a run has locked.
    """
    connection, in_batch = tx.connection(), _SESSIONS.c.id.in_([each.session.id for each in documents])
    stored = select(_SESSIONS.c.id, _WORDS.c.change, _INDEXED_LENGTH).select_from(_WITH_WORDS).where(in_batch)
    undeleted = stored.with_for_update(of=_SESSIONS, read=True, key_share=True, skip_locked=True)
    states = {id: (change, length) for id, change, length in connection.execute(undeleted)}
    current = [
        each for each in documents if states.get(each.session.id) == (each.session.change, each.session.indexed_length)
    ]
    last = connection.scalar(select(func.max(_WORDS.c.number))) or 0
    if current:
        connection.execute(_PUT(tx), [_row(each, number) for number, each in enumerate(current, last + 1)])
    done = (
        select(_SESSIONS.c.id)
        .select_from(_WITH_WORDS)
        .where(in_batch, _SESSIONS.c.active_run_id.is_(None), _SESSIONS.c.length <= _WORDS.c.length)
        .where(_SESSIONS.c.unindexed_change == _WORDS.c.change)
        .with_for_update(of=_SESSIONS, key_share=True, skip_locked=True)
    )
    ids = connection.scalars(done).all()
    connection.execute(update(_SESSIONS).where(_SESSIONS.c.id.in_(ids)).values(unindexed_change=None))
    return len(current) == len(documents)


def _row(document: _Document, number: int) -> dict[str, Any]:
    return {
        "number": number,
        "session_id": document.session.id,
        "user_id": document.session.user_id,
        "change": document.session.unindexed_change,
        "length": document.length,
        "words": " ".join(document.positions),
        "positions": " ".join(map(str, document.positions.values())),
    }
