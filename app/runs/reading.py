"""Showing and listing runs, and waiting for one to stop."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, partial
from time import monotonic
from typing import Any

from msgspec import Raw
from sqlmodel import Session

from app.auth.principal import Principal
from app.calls.schemas import Wait
from app.core import jsontext
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, during, equal
from app.core.deps import CoreServices
from app.core.errors import NotFound
from app.core.queue.bus import Message
from app.core.schemas import Page, Until
from app.runs import delays, lifecycle, run_tree
from app.runs.models import Run, RunData
from app.runs.run_tree import RunWithTotals
from app.runs.schemas import RunPublic
from app.work import events, leases


async def get(db: Database, principal: Principal, id: str) -> Run:
    principal.require("runs:read")
    return await db.read(lambda session: principal.find(session, Run, id))


async def list_all(
    services: CoreServices,
    principal: Principal,
    list_query: ListQuery,
    *,
    since: datetime | None = None,
    before: datetime | None = None,
    **wanted: str | int | None,
) -> Page[RunPublic]:
    principal.require("runs:read")
    where = [*equal(Run, **wanted), *during(Run, "run", since, before)]
    return await _view(services.settings.public_url).page(services.db, list_query, principal.owns(Run), *where)


async def show(services: CoreServices, run: RunData, *, wait: float = 0, until: Until = "stopped") -> RunPublic:
    """The run as the API shows it, after waiting up to `wait` seconds for it to stop or finish."""
    ready = leases.has_finished if until == "finished" else _is_waiting_or_ended
    deadline = monotonic() + wait
    while True:
        run, ended = await _wait_until(services, run, ready, deadline)
        if ended:
            return _public(ended, [])
        [shown] = await services.db.read(partial(_show, services.settings.public_url, runs=[run]))
        if (
            shown.status != "awaiting_children"
            or shown.waiting_on
            or monotonic() >= deadline
            or services.tasks.stopping.is_set()
        ):
            return shown
        run = await _wait_for_children(services, run, deadline)


async def _wait_until(
    services: CoreServices, run: RunData, ready: Callable[[RunData], bool], deadline: float
) -> tuple[RunData, RunWithTotals | None]:
    """The run, and its totals if it has ended meanwhile."""
    found: RunWithTotals | None = None

    async def reload() -> RunData | None:
        nonlocal found
        found = await services.db.read(partial(run_tree.load_with_totals, run.id))
        return found.run if found else None

    if not ready(run) and monotonic() < deadline and services.heartbeat.is_working_on(run.id):
        if completed := await _wait_for_own_worker(services, run, deadline):
            return completed.run, completed
        if (reloaded := await reload()) is None:  # Its user was erased.
            raise NotFound.of("run")
        run = reloaded
    run = await leases.wait_until(services, Run, run, ready, seconds=deadline - monotonic(), reload=reload)
    return run, found if run.finished_at else None


async def _wait_for_own_worker(services: CoreServices, run: RunData, deadline: float) -> RunWithTotals | None:
    """Waits for a run that this process executes, with no subscription in Redis.

    Returns the run if it completed in one statement, and None if its state may have changed in any other way.
    """
    inbox = services.bus.new_inbox()

    def on_message(message: Message) -> None:
        if not message or "completed" in message:  # A run's events share the topic.
            inbox.put(message)

    def on_state(state: str | None) -> None:
        if state not in (None, f"{run.epoch}/running"):
            inbox.put({})

    with (
        services.bus.listening_locally(run.id, on_message),
        services.watcher.watching(leases.watched_state(Run), run.id, on_state),
    ):
        if run.status != "queued":  # Once it has begun, it may have stopped since it was read.
            on_state(await services.db.read(partial(leases.read_state, Run, run.id)))
        message = None if services.tasks.stopping.is_set() else await inbox.next(deadline - monotonic())
    return message.get("completed") if message else None


async def _wait_for_children(services: CoreServices, run: RunData, deadline: float) -> RunData:
    """Returns when the run or its waits may have changed. A sub-agent's wait shows only as an event."""
    inbox, step = services.bus.new_inbox(), await events.last_step(services.db, "run", run.id)

    def on_step(last: str | None) -> None:
        if last and int(last) > step:
            inbox.put({})

    async with leases.watching(services, Run, run.id, lambda: run, inbox):
        with services.watcher.watching(events.LAST_STEPS["run"], run.id, on_step):
            waits = await services.db.read(lambda session: lifecycle.waits(session, run, services.settings.public_url))
            if not (waits or services.tasks.stopping.is_set()):
                await inbox.next(deadline - monotonic())
    if (found := await services.db.get(Run, run.id)) is None:  # Its user was erased.
        raise NotFound.of("run")
    return found


def _is_waiting_or_ended(run: RunData) -> bool:
    return run.status not in ("queued", "running")


def _show(public_url: str, session: Session, runs: Sequence[RunData]) -> list[RunPublic]:
    return [
        _public(each, [] if each.run.finished_at else lifecycle.waits(session, each.run, public_url))
        for each in run_tree.with_totals(session, runs)
    ]


def _public(found: RunWithTotals, waits: list[Wait]) -> RunPublic:
    run, usage, warnings = found
    return RunPublic(
        budget=_budget(run.plan),
        usage=usage,
        waiting_on=waits,
        metadata=run.meta,
        **vars(run) | {"warnings": warnings, "delay": delays.current(run)},
    )


def _budget(plan: dict[str, Any] | Raw) -> Any:
    return jsontext.loads(jsontext.members(plan)["budget"]) if isinstance(plan, Raw) else plan["budget"]


@cache
def _view(public_url: str) -> View[Run, RunPublic]:
    return View(Run, partial(_show, public_url), raw=("plan", "output"), extra_bytes=run_tree.BYTES_OF_WAITS)
