"""Picks a passage of each session that a search has found."""

import re
import unicodedata
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, case, select
from sqlmodel import Session

from app.core.db.database import Database
from app.core.db.full_text import Term
from app.core.db.sizes import StoredBytes, first_batch
from app.core.db.statements import table_of
from app.core.tasks import sliced
from app.runs.models import SessionMessage, SessionWords
from app.runs.schemas import SessionPublic, Snippet, SnippetPart
from app.runs.search import indexing, words

_CHARS_BEFORE, _SNIPPET_CHARS = 40, 200
_MAX_SHIFT = 400
"""How far from its estimated place a word is looked for, since folding changes the length of some text."""

_MESSAGES, _WORDS = table_of(SessionMessage).c, table_of(SessionWords).c


async def add_to(db: Database, found: Sequence[SessionPublic], terms: Sequence[Term]) -> None:
    by_id, places = {each.id: each for each in found}, dict[str, int]()
    columns = select(_WORDS.session_id, _WORDS.words, _WORDS.positions)
    async for row in _in_batches(db, columns, _WORDS.session_id, _WORDS.words, list(by_id)):
        if (position := _best_position(row, terms)) is not None:
            places[row.session_id] = position
    if not places:
        return
    at_place = _MESSAGES.session_id == _WORDS.session_id, _MESSAGES.position == case(places, value=_WORDS.session_id)
    at_places = select(select(_MESSAGES.id).where(*at_place).scalar_subquery()).where(_WORDS.session_id.in_(places))
    ids = await db.scan(lambda session: session.scalars(at_places).all())
    columns = select(_MESSAGES.session_id, _MESSAGES.position, _MESSAGES.entry)
    async for row in _in_batches(db, columns, _MESSAGES.id, _MESSAGES.entry, ids):
        parts = _passage(words.text_of(row.entry), terms)
        by_id[row.session_id].snippet = Snippet(position=row.position, role=row.entry["role"], parts=parts)


async def _in_batches(
    db: Database, columns: Select[Any], key: ColumnElement[str], large: ColumnElement[Any], keys: Sequence[str]
) -> AsyncIterator[Row[Any]]:
    """The rows with those keys, a few megabytes at a time."""

    def load(left: set[str], session: Session) -> tuple[set[str], Sequence[Row[Any]]]:
        fitting = {id for (id,) in first_batch(session, select(key).where(key.in_(left)), StoredBytes(large))}
        return left - fitting if fitting else set(), session.execute(columns.where(key.in_(fitting))).all()

    left = set(keys)
    while left:
        left, rows = await db.scan(partial(load, left))
        async for row in sliced(rows):
            yield row


def _best_position(stored: Row[Any], terms: Sequence[Term]) -> int | None:
    """The message with the most terms, and of those the latest. None if only the title has any."""
    starts = tuple(term.word for term in terms)
    pairs = zip(stored.words.split(), stored.positions.split(), strict=True)
    near = [(word, int(at)) for word, at in pairs if word.startswith(starts)]
    counts = Counter(at for term in terms for at in {at for word, at in near if term.matches(word)})
    del counts[indexing.NO_MESSAGE]
    return max(counts, key=lambda at: (counts[at], at), default=None)


def _passage(text: str, terms: Sequence[Term]) -> list[SnippetPart]:
    text = " ".join(unicodedata.normalize("NFC", text).split())
    folded = words.fold(text)
    patterns = (
        rf"(?<![a-z0-9]){word}" + ("" if is_prefix else "(?![a-z0-9])") if word.isascii() else word
        for word, is_prefix in terms
    )
    found = re.search("|".join(patterns), folded)
    at = found.start() * len(text) // len(folded) if found else 0
    if len(folded) != len(text):
        at = next(_matches(text, terms, max(at - _MAX_SHIFT, 0), at + _MAX_SHIFT), (at, at))[0]
    start = max(at - _CHARS_BEFORE, 0)
    if start and (space := text.find(" ", start, at)) >= 0:
        start = space + 1
    end = min(start + _SNIPPET_CHARS, len(text))
    parts, done = [SnippetPart(text="…" * (start > 0), is_match=False)], start
    for first, last in _matches(text, terms, start, end):
        parts += [
            SnippetPart(text=text[done:first], is_match=False),
            SnippetPart(text=text[max(first, done) : last], is_match=True),
        ]
        done = last
    parts.append(SnippetPart(text=text[done:end] + "…" * (end < len(text)), is_match=False))
    runs = groupby((part for part in parts if part.text), lambda part: part.is_match)
    return [SnippetPart(text="".join(part.text for part in run), is_match=is_match) for is_match, run in runs]


def _matches(text: str, terms: Sequence[Term], start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where each word that matches a term starts and ends. Pairs of characters may overlap."""
    for match in words.word_pattern().finditer(text, start, end):
        if match["unspaced"]:
            for at in range(*match.span()):
                if size := max((len(term.word) for term in terms if text.startswith(term.word, at)), default=0):
                    yield at, at + size
        elif any(term.matches(word) for word in words.split(match[0]) for term in terms):
            yield match.span()
