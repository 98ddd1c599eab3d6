"""Reads calls back. Arguments and results can be many megabytes, so they are left unparsed, or not loaded at all."""

from collections.abc import Sequence
from functools import cache, partial

from sqlalchemy import ColumnElement, bindparam, case, func, select, type_coerce
from sqlmodel import Session, col

from app.auth.principal import Principal
from app.calls.models import WAITING, Call, CallData, DetachedCall
from app.calls.schemas import MAX_ARGUMENTS_IN_ALL_WAITS, MAX_ARGUMENTS_IN_WAIT, CallPublic
from app.core.db.columns import JsonText
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, equal, per_row
from app.core.db.sizes import StoredBytes
from app.core.db.statements import table_of
from app.core.deps import CoreServices
from app.core.errors import NotFound
from app.core.reply_memory import Reservation
from app.core.schemas import Page, Until
from app.work import leases

_CALLS = table_of(Call).c
_STATE = select(
    *_CALLS["id", "user_id", "status", "epoch", "finished_at", "run_id", "agent_id", "agent_ids_above", "connection_id"]
)

_ARGUMENT_BYTES = StoredBytes(_CALLS.arguments)
_BYTES_IN_WAIT = case((_ARGUMENT_BYTES <= MAX_ARGUMENTS_IN_WAIT, _ARGUMENT_BYTES))
_FITS_IN_WAITS = _BYTES_IN_WAIT.is_not(None) & (
    func.sum(_BYTES_IN_WAIT).over(order_by=_CALLS.id) <= MAX_ARGUMENTS_IN_ALL_WAITS
)
_WAITING = (
    select(
        *_CALLS["id", "run_id", "status", "tool", "tool_call_id", "connection_id", "waits_until", "client"],
        *_CALLS["approval_id", "approval_details", "questions", "answers", "built_in"],
        type_coerce(case((_FITS_IN_WAITS, _CALLS.arguments)), JsonText).label("arguments"),
    )
    .where(_CALLS.run_id.in_(bindparam("run_ids", expanding=True)), _CALLS.status.in_(WAITING))
    .order_by(_CALLS.id)
)


def visible_to(principal: Principal) -> ColumnElement[bool]:
    """The `tools` scope shows only calls outside a run, and `runs:read` only calls in one."""
    principal.require("tools", "runs:read", "approvals")
    scopes, run_id = principal.scopes, col(Call.run_id)
    if "approvals" in scopes or {"tools", "runs:read"} <= scopes:
        return principal.owns(Call)
    return principal.owns(Call) & (run_id.is_(None) if "tools" in scopes else run_id.is_not(None))


@cache
def _view(public_url: str) -> View[Call, CallPublic]:
    unused = ("server_state", "state", "unfiltered", "refusal")
    return View(Call, per_row(partial(CallPublic.of, public_url)), raw=("arguments", "result"), unused=unused)


async def list_all(
    services: CoreServices, principal: Principal, list_query: ListQuery, **wanted: str | None
) -> Page[CallPublic]:
    view = _view(services.settings.public_url)
    return await view.page(services.db, list_query, visible_to(principal), *equal(Call, **wanted))


async def show(
    services: CoreServices,
    principal: Principal,
    id: str,
    reservation: Reservation,
    *,
    wait: float = 0,
    until: Until = "stopped",
) -> CallPublic:
    """First waits, for up to `wait` seconds."""
    db, visible = services.db, visible_to(principal)
    if wait:
        reload, ready = partial(state, db, id, visible), leases.has_finished if until == "finished" else has_stopped
        await leases.wait_until(services, Call, await reload(), ready, seconds=wait, reload=reload)
    if shown := await _view(services.settings.public_url).one(db, reservation, col(Call.id) == id, visible):
        return shown
    raise NotFound.of("call")


def has_stopped(call: CallData) -> bool:
    return bool(call.finished_at) or call.status in WAITING


async def exists(db: Database, id: str) -> bool:
    return await db.read(lambda session: session.scalar(select(_CALLS.id).where(_CALLS.id == id)) is not None)


async def state(db: Database, id: str, visible: ColumnElement[bool]) -> CallData:
    """The call's status, and whose it is. Its other fields are not loaded."""
    row = await db.read(lambda session: session.execute(_STATE.where(_CALLS.id == id, visible)).first())
    if row is None:
        raise NotFound.of("call")
    return DetachedCall.of(row._asdict())


def waiting_in(session: Session, run_ids: Sequence[str]) -> list[CallData]:
    """The runs' waiting calls, oldest first, with only the fields that `waits_of` shows."""
    rows = session.execute(_WAITING, {"run_ids": run_ids}) if run_ids else ()
    return [DetachedCall.of(row._asdict()) for row in rows]


def running_tasks(session: Session, run_id: str) -> set[str]:
    """The ids of the run's calls that are parked while their servers work."""
    parked = _CALLS.run_id == run_id, _CALLS.status == "running", _CALLS.parked_on.is_not(None)
    return set(session.scalars(select(_CALLS.id).where(*parked)))


def bytes_of_waits(of_runs: ColumnElement[bool]) -> ColumnElement[int]:
    """About how much the waiting calls that `of_runs` selects add to a reply."""
    shown = StoredBytes(_CALLS.approval_details, _CALLS.questions) + func.coalesce(_BYTES_IN_WAIT, 0) + 500
    return select(func.coalesce(func.sum(shown), 0)).where(of_runs, _CALLS.status.in_(WAITING)).scalar_subquery()
