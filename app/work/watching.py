from collections.abc import Callable
from time import monotonic
from typing import TypeVar

from app.core.errors import NotFound
from app.core.runtime import Runtime
from app.work.models import Work

W = TypeVar("W", bound=Work)

LOOK_AGAIN_SECONDS = 1.0
"""How long a lost message can delay a listener."""


async def until(rt: Runtime, work: W, ready: Callable[[W], bool], *, seconds: float) -> W:
    """The work as soon as it is `ready`, or as it stands after `seconds`."""
    if ready(work) or seconds <= 0:
        return work
    deadline = monotonic() + seconds
    async with rt.bus.inbox(work.id) as inbox:
        while True:
            if (found := await rt.db.get(type(work), work.id)) is None:  # Its user was erased.
                raise NotFound.of(str(work.__tablename__).removesuffix("s"))
            work = found
            if ready(work) or monotonic() >= deadline or rt.stopping.is_set():
                return work
            # A change of state is announced with an empty message; a run's events and text share the topic.
            look_at = min(deadline, monotonic() + LOOK_AGAIN_SECONDS)
            while await inbox.next(look_at - monotonic()) and monotonic() < look_at:
                pass
