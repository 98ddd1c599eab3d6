from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from functools import partial, reduce
from operator import or_
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Header, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, create_model
from starlette.types import Send

from app.accounts.schemas import HistoryErased
from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ServicesDep
from app.api.routes.webhooks import WebhookTest
from app.calls.schemas import ApprovalDecided, ApprovalRequested, RunWaiting, ToolResult, ToolStarted
from app.catalog.schemas import ToolChanged
from app.connections.states import ConnectionNeedsAuthorization
from app.core import jsontext
from app.core.streams import KEEP_ALIVE, OpenStream, ReaderTooSlow
from app.runs import event_schemas, streams
from app.runs import service as runs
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
    ToolResult,
    ApprovalRequested,
    ApprovalDecided,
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
    event_schemas.CompactionDone,
)
"""The events that the OpenAPI document describes."""

Write = Callable[[bytes], Awaitable[None]]

LastEventId = Annotated[int | None, Header(ge=0, lt=2**53, description="Replays the stored events after this one.")]
After = Annotated[int | None, Query(ge=0, lt=2**53, description="The same as Last-Event-ID, which wins.")]


class Envelope(BaseModel):
    id: str
    created_at: datetime
    user: str
    team: str | None
    run_id: str | None
    session_id: str | None
    metadata: dict[str, str]
    origin: dict[str, str | None] | None = None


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

    async def stream_response(self, send: Send) -> None:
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
    run = await runs.get(services.db, caller, id)
    start = (after if last_event_id is None else last_event_id) or 0
    return await _respond(services, caller, stream, "run", run.id, start)


@router.get("/events", **_EVENTS)
async def stream_events(
    services: ServicesDep, caller: Caller, stream: StreamDep, last_event_id: LastEventId = None, after: After = None
) -> EventStream:
    """The same for all of the user's runs, approvals and connections, from now on."""
    caller.require("runs:read")
    start = after if last_event_id is None else last_event_id
    user_id = caller.acting().user_id
    if caller.key_team and start is not None:
        start = await events.last_step_outside_team(services.db, user_id, caller.key_team.id, after=start)
    return await _respond(services, caller, stream, "user", user_id, start)


async def _respond(
    services: ServicesDep, caller: Caller, stream: OpenStream, kind: Stream, id: str, after: int | None
) -> EventStream:
    # An id beyond the end is from a history that was lost or erased. Waiting for it would skip the next events.
    last = await events.last_step(services.db, kind, id)
    start = last if after is None else min(after, last)
    return EventStream(
        stream, lambda write: streams.Follower(services, stream, kind, id, _Frames(write), after=start).follow(caller)
    )


class _Frames:
    """An `EventReader` that writes server-sent events."""

    def __init__(self, write: Write) -> None:
        self._write = write

    async def send(self, item: streams.StreamItem) -> None:
        id = "" if item.step is None else f"id: {item.step}\n"
        await self._write(frame(item.envelope, f"{id}event: {item.envelope['type']}\n"))

    async def caught_up(self) -> None:
        pass

    async def keep_alive(self) -> None:
        await self._write(KEEP_ALIVE)


def frame(value: dict[str, Any], fields: str = "") -> bytes:
    data = jsontext.encode(value)
    if not data.isascii():
        for separator in "\x85\u2028\u2029":  # Some clients split lines at these.
            data = data.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return b"%bdata: %b\n\n" % (fields.encode(), data)
