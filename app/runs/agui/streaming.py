"""One of the protocol's runs: ours, from where the frontend left it until it ends or needs a person."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from app.auth.principal import Principal
from app.calls.schemas import RunWaiting
from app.core.runtime import Runtime
from app.runs import lifecycle, streams
from app.runs.agui import interrupts
from app.runs.agui.schemas import RunAgentInput
from app.runs.agui.translation import Translator
from app.runs.models import Run
from app.runs.schemas import RunFinished
from app.work import events

Json = dict[str, Any]

_CUT_OFF = {
    "type": "RUN_ERROR",
    "code": "stream_closed",
    "message": "The run goes on. Send the request again to follow it.",
}


async def follow(rt: Runtime, principal: Principal, run: Run, body: RunAgentInput) -> AsyncGenerator[Json | None, None]:
    """Yields None when nothing has happened for a while."""
    ids, translator, step = {"threadId": body.thread_id, "runId": body.run_id}, Translator(body.messages), 0
    yield {"type": "RUN_STARTED", **ids, "metadata": {"run_id": run.id, "session_id": run.session_id}}
    last: Json = _CUT_OFF
    async with aclosing(streams.follow(rt, principal, "run", run.id, after=0)) as items:
        async for item in items:
            kind, step = item and item.envelope["type"], (item and item.step) or step
            for event in translator.translate(item.envelope) if item else [None]:
                yield event
            if item and kind == RunFinished.type:
                last = _ending(ids, item.envelope["data"])
            elif kind in (None, RunWaiting.type) and (outcome := await _wait_at(rt, run.id, step)):
                last = {"type": "RUN_FINISHED", **ids, "outcome": outcome}
                break
    for event in (*translator.close(), last):
        yield event


async def _wait_at(rt: Runtime, run_id: str, step: int) -> Json | None:
    """What the run waits for now, unless the stream has yet to catch up with it."""
    waits = await rt.db.read(lambda session: lifecycle.waits(session, session.get_one(Run, run_id)))
    return interrupts.outcome(run_id, waits) if waits and step == await events.last_step(rt, "run", run_id) else None


def _ending(ids: Json, finished: Json) -> Json:
    if finished["status"] == "cancelled":
        return {"type": "RUN_FINISHED", **ids, "outcome": {"type": "cancelled"}}
    if error := finished["error"]:
        return {"type": "RUN_ERROR", "code": error["code"], "message": error["detail"]}
    result = {} if finished["output"] is None else {"result": finished["output"]}
    return {"type": "RUN_FINISHED", **ids, "outcome": {"type": "success"}, **result}
