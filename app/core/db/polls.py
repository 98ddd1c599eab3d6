"""Joins the checks of periodic jobs into one query. On PostgreSQL, they are most of an idle process's CPU time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sqlalchemy import Select, func, select
from sqlmodel import Session

from app.core.db import precompiled

_JOIN_SECONDS = 0.003

Read = Callable[[Callable[[Session], Any]], Awaitable[Any]]


@dataclass
class _Poll:
    values: dict[Any, Any] = field(default_factory=dict)
    has_succeeded: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Polls:
    def __init__(self, read: Read) -> None:
        self._read = read
        self._next: _Poll | None = None

    async def lowest(self, *columns: Any) -> Sequence[Any]:
        """The lowest value in each indexed column, or None. The first caller runs the query for those who join it."""
        while poll := self._next:
            poll.values.update(dict.fromkeys(columns))
            await poll.ended.wait()
            if poll.has_succeeded:
                break
        else:
            await self._run(poll := _Poll(dict.fromkeys(columns)))
        return [poll.values[column] for column in columns]

    async def _run(self, poll: _Poll) -> None:
        self._next = poll
        try:
            try:
                await asyncio.sleep(_JOIN_SECONDS)
            finally:
                self._next = None
            columns = tuple(sorted(poll.values, key=id))
            [row] = await self._read(lambda session: precompiled.execute(session, _select_lowest(columns), {}))
            poll.values, poll.has_succeeded = dict(zip(columns, row, strict=True)), True
        finally:
            poll.ended.set()


@lru_cache(maxsize=64)
def _select_lowest(columns: tuple[Any, ...]) -> Select[Any]:
    """The condition lets SQLite use an index of only the rows where the column is set."""
    parts = (select(func.min(column)).where(column.is_not(None)) for column in columns)
    return select(*(part.label(f"lowest_{number}") for number, part in enumerate(parts)))
