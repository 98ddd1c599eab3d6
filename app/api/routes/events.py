from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, create_model

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ServicesDep
from app.api.routes.webhooks import WebhookTest
from app.calls.schemas import ApprovalDecided, ApprovalRequested, RunWaiting, ToolResult, ToolStarted
from app.catalog.schemas import ToolChanged
from app.connections.states import ConnectionNeedsAuthorization
from app.core import jsontext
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
    event_schemas.CompactionDone,
)
"""The events that the OpenAPI document describes."""

KEEP_ALIVE = ": keep-alive\n\n"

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


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


def _documented() -> dict[int | str, dict[str, Any]]:
    shapes = []
    for data in EVENT_TYPES:
        fields: dict[str, Any] = {"type": Literal[data.type], "data": data}
        shapes.append(create_model(f"{data.__name__}Event", __base__=Envelope, **fields))
    return {200: {"model": reduce(or_, shapes), "description": "Each event's `data:` line is one of these."}}


_EVENTS: dict[str, Any] = {"response_class": EventStream, "response_model": None, "responses": _documented()}


@router.get("/runs/{id}/events", **_EVENTS)
async def stream_run_events(
    services: ServicesDep, caller: Caller, id: str, last_event_id: LastEventId = None, after: After = None
) -> EventStream:
    """Server-sent events, from the run's start. The stream closes when the run has ended."""
    run = await runs.get(services.db, caller, id)
    return await _respond(services, caller, "run", run.id, (after if last_event_id is None else last_event_id) or 0)


@router.get("/events", **_EVENTS)
async def stream_events(
    services: ServicesDep, caller: Caller, last_event_id: LastEventId = None, after: After = None
) -> EventStream:
    """The same for all of the user's runs, approvals and connections, from now on."""
    caller.require("runs:read")
    return await _respond(
        services, caller, "user", caller.acting().user_id, after if last_event_id is None else last_event_id
    )


async def _respond(services: ServicesDep, caller: Caller, stream: Stream, id: str, after: int | None) -> EventStream:
    # An id beyond the end is from a history that was lost or erased. Waiting for it would skip the next events.
    last = await events.last_step(services.db, stream, id)
    start = last if after is None else min(after, last)

    async def frames() -> AsyncIterator[str]:
        async with aclosing(streams.follow(services, caller, stream, id, after=start)) as items:
            async for item in items:
                yield _frame(item)

    return EventStream(frames(), headers={"X-Accel-Buffering": "no"})


def _frame(item: streams.StreamItem | None) -> str:
    if item is None:
        return KEEP_ALIVE
    return (
        "" if item.step is None else f"id: {item.step}\n"
    ) + f"event: {item.envelope['type']}\n{data_line(item.envelope)}"


def data_line(value: dict[str, Any]) -> str:
    data = jsontext.dumps(value)
    for separator in "\x85\u2028\u2029":  # Some clients split lines at these.
        data = data.replace(separator, f"\\u{ord(separator):04x}")
    return f"data: {data}\n\n"
