"""Wires a process together: the runtime, the API and the worker."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from starlette.types import ASGIApp

from app.api.application import create_api
from app.api.observed import Observed
from app.auth import keys
from app.catalog.service import Watcher
from app.core import rotation, tracing
from app.core.runtime import Runtime, open_runtime
from app.core.settings import Settings
from app.gateway import door
from app.policy.hooks import Hooks
from app.policy.options import Options
from app.runs.context.transforms import Transforms
from app.runs.providers import Providers
from app.runs.skills.folders import OperatorSkills
from app.work import frozen, sweeper
from app.work.presence import Presence
from app.worker.service import working


@dataclass(frozen=True)
class Service:
    rt: Runtime
    api: ASGIApp
    first_key: str | None
    """The admin key, when this start made it up."""


@asynccontextmanager
async def open_process(
    settings: Settings, *, worker: bool, prepare: Callable[[Runtime], None] | None = None
) -> AsyncIterator[Runtime]:
    """`prepare` runs before any work is taken."""
    async with AsyncExitStack() as stack:
        stack.enter_context(tracing.exporting(settings.environ))
        rt = await stack.enter_async_context(open_runtime(settings))
        if prepare:
            prepare(rt)
        await rotation.require_every_key(rt)
        for read_at_start in (Hooks, Options, Transforms, OperatorSkills):
            rt.shared(read_at_start)
        rt.shared(Providers).check_default()
        await rt.shared(Presence).start()
        await rt.shared(Watcher).start()
        if settings.on_postgres:
            rt.every(settings.lease_seconds / 2, lambda: frozen.end_their_transactions(rt))
        if worker:
            await stack.enter_async_context(working(rt))
        else:
            # Only this process can tell that it has dropped a call which it still holds.
            rt.every(settings.lease_seconds / 4, lambda: sweeper.requeue_stranded(rt))
        yield rt


@asynccontextmanager
async def open_service(
    settings: Settings, *, worker: bool = True, prepare: Callable[[Runtime], None] | None = None
) -> AsyncIterator[Service]:
    async with open_process(settings, worker=worker, prepare=prepare) as rt:
        yield Service(rt, Observed(door.wrap(rt, create_api(rt))), await keys.ensure_first_key(rt))
