"""Notices the changes that the bus did not announce, with one query for all who wait in this process.

The query takes the values that were last seen, and returns only those that differ. So a key that does not change costs
one index look-up in the database, however many listen to it, and wakes nobody.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from sqlalchemy import JSON, ColumnElement, Select, Text, bindparam, cast, func, select
from sqlmodel import Session

from app.core import jsontext
from app.core.db.database import Database
from app.core.db.transaction import is_postgres

ValueListener = Callable[[str | None], object]
"""Gets the value as text, "" if there is no such row, or None if the database could not be read."""

ROUND_SECONDS = 1
STREAM_ROUNDS = 3
"""How often a stream's credential and events are checked."""

_KEYS_PER_QUERY = 2000
_UNSEEN = "?"


@dataclass(frozen=True)
class WatchedValue:
    select_for: Callable[[ColumnElement[str]], Select[Any]]
    """Selects one value for a key, by an index."""
    rounds: int
    """It is checked once in this many rounds."""


@dataclass
class _Listeners:
    joining: set[tuple[str, ValueListener]] = field(default_factory=set)
    """They get no result of a query that began before they came."""
    by_key: dict[str, set[ValueListener]] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)


class Watcher:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._listeners: defaultdict[WatchedValue, _Listeners] = defaultdict(_Listeners)
        self._round = 0

    @contextmanager
    def watching(self, value: WatchedValue, key: str, listener: ValueListener) -> Iterator[None]:
        """Calls `listener` at the next check and after each change. It may get the same value twice."""
        listeners = self._listeners[value]
        listeners.joining.add((key, listener))
        try:
            yield
        finally:
            if (key, listener) in listeners.joining:
                listeners.joining.remove((key, listener))
            else:
                listeners.by_key[key].remove(listener)
                if not listeners.by_key[key]:
                    del listeners.by_key[key], listeners.seen[key]

    async def run_round(self) -> None:
        self._round += 1
        due = [
            self._check(value, listeners)
            for value, listeners in self._listeners.items()
            if self._round % value.rounds == 0 and (listeners.joining or listeners.seen)
        ]
        for failure in filter(None, await asyncio.gather(*due, return_exceptions=True)):
            raise failure

    async def _check(self, value: WatchedValue, listeners: _Listeners) -> None:
        for key, listener in listeners.joining:
            listeners.by_key.setdefault(key, set()).add(listener)
            listeners.seen[key] = _UNSEEN
        listeners.joining.clear()
        seen = list(listeners.seen.items())
        for start in range(0, len(seen), _KEYS_PER_QUERY):
            try:
                changes = await self._db.read(partial(_changes, value, dict(seen[start : start + _KEYS_PER_QUERY])))
            except Exception:
                for listener in [each for of_key in listeners.by_key.values() for each in of_key]:
                    listener(None)
                raise
            for key, current in changes:
                if key in listeners.seen:
                    listeners.seen[key] = current
                    for listener in tuple(listeners.by_key[key]):
                        listener(current)
            await asyncio.sleep(0)  # On SQLite the read did not yield.


def _changes(value: WatchedValue, seen: dict[str, str], session: Session) -> Sequence[Any]:
    statement = _statement(value, on_postgres=is_postgres(session))
    return session.connection().execute(statement, {"seen": jsontext.dumps(seen)}).all()


@cache
def _statement(value: WatchedValue, *, on_postgres: bool) -> Select[Any, Any]:
    text = bindparam("seen", type_=Text)
    seen = (func.json_each_text(cast(text, JSON)) if on_postgres else func.json_each(text)).table_valued("key", "value")
    current = func.coalesce(cast(value.select_for(seen.c.key).correlate(seen).scalar_subquery(), Text), "")
    return select(seen.c.key, current).where(current != seen.c.value)
