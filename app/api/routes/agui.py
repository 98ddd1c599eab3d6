from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Query

from app.api.deps import Caller, Rt
from app.api.routes.events import KEEP_ALIVE, EventStream, data_line
from app.core.shapes import Label
from app.runs.agui import requests, streaming
from app.runs.agui.schemas import RunAgentInput

router = APIRouter(prefix="/v1", tags=["runs"])


@router.post("/agui", response_class=EventStream, response_model=None, status_code=200)
async def stream_agui(
    rt: Rt, caller: Caller, body: RunAgentInput, agent: Annotated[Label | None, Query()] = None
) -> EventStream:
    """Starts or continues a run, and streams it in the AG-UI protocol until it ends or needs a person."""
    run = await requests.take(rt, caller, body, agent)

    async def frames() -> AsyncIterator[str]:
        async with aclosing(streaming.follow(rt, caller, run, body)) as events:
            async for event in events:
                yield KEEP_ALIVE if event is None else data_line(event)

    return EventStream(frames(), headers={"X-Accel-Buffering": "no"})
