"""Reads chains and entries in pages, so that a ledger of any size takes the same memory."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from app.core.runtime import Runtime
from app.ledger.models import Chain, Entry
from app.ledger.scope import Scope

CHAINS = 500
ENTRIES = 200


async def chains(rt: Runtime, scope: Scope, *where: ColumnElement[bool]) -> AsyncIterator[Sequence[Chain]]:
    """In byte order."""
    ordered = select(Chain).where(*scope.covers(Chain), *where).order_by(col(Chain.id)).limit(CHAINS)
    page = await _rows(rt, ordered)
    while page:
        yield page
        page = await _rows(rt, ordered.where(Chain.id > page[-1].id)) if len(page) == CHAINS else []


async def entries(rt: Runtime, columns: Any, chain: str, *, after: int, up_to: int) -> Sequence[Any]:
    """The next page of a chain."""
    steps = columns.where(Entry.chain == chain, Entry.step > after, Entry.step <= up_to)
    return await _rows(rt, steps.order_by(Entry.step).limit(ENTRIES))


async def _rows(rt: Runtime, statement: Any) -> Sequence[Any]:
    return await rt.db.scan(lambda session: list(session.exec(statement)))
