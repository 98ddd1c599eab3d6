"""Searches tools. A large index is built in the process pool, which keeps it for the next search."""

from collections.abc import Iterable

from app.agent import search
from app.agent.search import SearchEntry, SearchIndex
from app.core import jsontext
from app.core.process_pool import ProcessPool
from app.core.tasks import sliced

_MAX_BYTES_ON_LOOP = 32 * 1024
"""About 5 ms of indexing."""


async def best_names(
    processes: ProcessPool, user_id: str, entries: Iterable[SearchEntry], query: str, limit: int
) -> list[str]:
    listed = [entry async for entry in sliced(entries)]
    if len(text := jsontext.encode(listed)) > _MAX_BYTES_ON_LOOP:
        return await processes.run(user_id, search.best_names, text, query, limit)
    return [entry.name for entry in SearchIndex(listed).search(query, limit)]
