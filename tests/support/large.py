"""Stores large rows directly, and measures the memory that handling them takes."""

import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

from msgspec import Raw

from app.auth import users
from app.calls.models import Call
from app.core.ids import new_id, now

MB = 1_000_000


def many_lists(size):
    """JSON of about that many bytes, which takes over twenty times as much memory once it is parsed."""
    return Raw(b'{"rows":[' + b"[]," * (size // 3) + b"[]]}")


async def store_calls(service, user, count, **columns):
    """Returns their ids, oldest first."""
    await user.get("/v1/me")
    owner = (await users.get(service.services.db, user.name)).owner
    ended = {"status": "succeeded", "finished_at": now(), "tool": "notes.read_note", "arguments": {}, "patience": 60}
    ids = sorted(new_id("call") for _ in range(count))
    await service.services.db.write_for(
        owner.user_id, lambda tx: tx.add_all(Call(id=id, **ended | columns, **owner.columns) for id in ids)
    )
    return ids


@contextmanager
def traced_memory():
    """Afterwards, `peak` is the most that Python held at once beyond what it began with."""
    measured = SimpleNamespace()
    tracemalloc.start()
    try:
        yield measured
        measured.peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
