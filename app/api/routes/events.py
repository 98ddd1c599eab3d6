import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial, reduce
from operator import or_
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Header, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, create_model
from starlette.types import Receive, Send

from app.accounts.schemas import CallErased, HistoryErased, SessionErased
from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ServicesDep
from app.api.routes.webhooks import WebhookTest
from app.calls import approvals
from app.calls.schemas import (
    ApprovalDecided,
    ApprovalFinished,
    ApprovalRequested,
    CallFinished,
    RunWaiting,
    ToolProgress,
    ToolResult,
    ToolStarted,
)
from app.catalog.schemas import ToolChanged
from app.connections.states import ConnectionNeedsAuthorization
from app.core.streams import KEEP_ALIVE, OpenStream, ReaderTooSlow
from app.runs import event_schemas, reading, streams
from app.usage.schemas import QuotaReached, QuotaWarning
from app.work import events
from app.work.events import EventData, Stream

router = APIRouter(prefix="/v1", tags=["events"], route_class=AdmittedRoute)

EVENT_TYPES: tuple[type[EventData], ...] = (
    ToolChanged,
    ConnectionNeedsAuthorization,
    QuotaWarning,
    QuotaReached,
    ToolStarted,
    ToolProgress,
    ToolResult,
    ApprovalRequested,
    ApprovalDecided,
    ApprovalFinished,
    CallFinished,
    RunWaiting,
    event_schemas.RunStarted,
    event_schemas.MessageCompleted,
    event_schemas.Retry,
    event_schemas.RunSteered,
    event_schemas.RunFinished,
    event_schemas.TextSnapshot,
    event_schemas.TextDelta,
    event_schemas.ThinkingDelta,
    event_schemas.ToolCallDelta,
    event_schemas.ChildStarted,
    event_schemas.ChildFinished,
    WebhookTest,
    HistoryErased,
    SessionErased,
    CallErased,
    event_schemas.CompactionDone,
)
"""The events that the OpenAPI document describes."""

Write = Callable[[bytes], Awaitable[None]]

LastEventId = Annotated[int | None, Header(ge=0, lt=2**53, description="Replays the stored events after this one.")]
After = Annotated[int | None, Query(ge=0, lt=2**53, description="The same as Last-Event-ID, which wins.")]
_USER_EVENT_ID = r"^[0-9]{1,16}(-[0-9]{1,16})?$"
LastUserEventId = Annotated[
    str | None, Header(pattern=_USER_EVENT_ID, description="Replays the stored events after this one.")
]
AfterUserEvent = Annotated[
    str | None, Query(pattern=_USER_EVENT_ID, description="The same as Last-Event-ID, which wins.")
]


class Envelope(BaseModel):
    id: str
    created_at: datetime
    user: str | None = Field(description="Null in a webhook about a team or the deployment.")
    team: str | None
    run_id: str | None
    session_id: str | None
    metadata: dict[str, str]
    origin: dict[str, str | None] | None


async def _open_stream(services: ServicesDep, caller: Caller) -> AsyncIterator[OpenStream]:
    with services.streams.open(caller.actor.id) as stream:
        yield stream


StreamDep = Annotated[OpenStream, Depends(_open_stream)]
"""Refuses a caller who has too many streams, before the route does anything."""


class EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, stream: OpenStream, produce: Callable[[Write], Awaitable[None]], status_code: int = 200) -> None:
        super().__init__((), status_code, headers={"X-Accel-Buffering": "no"})
        self._stream, self._produce = stream, produce

    async def listen_for_disconnect(self, receive: Receive) -> None:
        await super().listen_for_disconnect(receive)
        await self._stream.take_turn()  # A thousand readers may leave at once.

    async def stream_response(self, send: Send) -> None:
        # Starlette cancels this task at a disconnect. If the task ended with that error, anyio would keep it, and so
        # the whole request, in a reference cycle. Collecting a thousand of those stalls the loop.
        with suppress(asyncio.CancelledError):
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            with suppress(ReaderTooSlow):  # A client discards an event that was cut short.
                await self._produce(partial(self._stream.write_body, send))
            await send({"type": "http.response.body"})


def _documented() -> dict[int | str, dict[str, Any]]:
    shapes = []
    for data in EVENT_TYPES:
        fields: dict[str, Any] = {"type": Literal[data.type], "data": data}
        shapes.append(create_model(f"{data.__name__}Event", __base__=Envelope, **fields))
    return {200: {"model": reduce(or_, shapes), "description": "Each event's `data:` line is one of these."}}


_EVENTS: dict[str, Any] = {"response_class": EventStream, "response_model": None, "responses": _documented()}


@router.get("/runs/{id}/events", **_EVENTS)
async def stream_run_events(
    services: ServicesDep,
    caller: Caller,
    stream: StreamDep,
    id: str,
    last_event_id: LastEventId = None,
    after: After = None,
) -> EventStream:
    """Server-sent events, from the run's start. The stream closes when the run has ended."""
    run = await reading.get(services.db, caller, id)
    start = (after if last_event_id is None else last_event_id) or 0
    return _respond(services, caller, stream, [await _position(services, "run", run.id, start)])


@router.get("/events", **_EVENTS)
async def stream_events(
    services: ServicesDep,
    caller: Caller,
    stream: StreamDep,
    last_event_id: LastUserEventId = None,
    after: AfterUserEvent = None,
) -> EventStream:
    """The same for all of the user's runs, approvals and connections, from now on.

    An approver, a team's admin and a team's key also get the events of the approvals that they decide for the team.
    """
    team_id = approvals.team_decided_for(caller)
    own, _, of_team = (last_event_id or after or "").partition("-")
    positions = []
    if team_id is None or (caller.owner and "runs:read" in caller.scopes):
        caller.require("runs:read")
        user_id, start = caller.acting().user_id, int(own) if own else None
        if caller.key_team and start is not None:
            start = await events.last_step_outside_team(services.db, user_id, caller.key_team.id, after=start)
        positions.append(await _position(services, "user", user_id, start))
    if team_id:
        positions.append(await _position(services, "team", team_id, int(of_team) if of_team else None))
    return _respond(services, caller, stream, positions, with_first_id=True)


async def _position(services: ServicesDep, kind: Stream, id: str, after: int | None) -> streams.Position:
    # An id beyond the end is from a history that was lost or erased. Waiting for it would skip the next events.
    last = await events.last_step(services.db, kind, id)
    return streams.Position(kind, id, last if after is None else min(after, last))


def _respond(
    services: ServicesDep,
    caller: Caller,
    stream: OpenStream,
    positions: Sequence[streams.Position],
    *,
    with_first_id: bool = False,
) -> EventStream:
    async def produce(write: Write) -> None:
        frames = _Frames(write, positions)
        if with_first_id:
            await frames.send_position()
        await streams.Follower(services, caller, stream, positions, frames).follow()

    return EventStream(stream, produce)


class _Frames:
    """An `EventReader` that writes server-sent events. With a team's log, an id is `USER_STEP-TEAM_STEP`."""

    def __init__(self, write: Write, positions: Sequence[streams.Position]) -> None:
        self._write, self._positions = write, positions

    async def send(self, item: streams.StreamItem) -> None:
        id = "" if item.step is None else f"id: {self._event_id(item.step)}\n"
        await self._write(frame(item.encode(), f"{id}event: {item.type}\n"))

    async def send_position(self) -> None:
        """An id with no event. Without it, a reader that is cut off before its first event could not resume."""
        await self._write(f"id: {self._event_id(self._positions[0].step)}\n\n".encode())

    def _event_id(self, step: int) -> str:
        steps = {position.kind: position.step for position in self._positions}
        return f"{steps.get('user', 0)}-{steps['team']}" if "team" in steps else str(step)

    async def caught_up(self) -> None:
        pass

    async def keep_alive(self) -> None:
        await self._write(KEEP_ALIVE)


def frame(data: bytes, fields: str = "") -> bytes:
    if not data.isascii():
        for separator in "\x85\u2028\u2029":  # Some clients split lines at these.
            data = data.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return b"%bdata: %b\n\n" % (fields.encode(), data)
