from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt, Wait
from app.calls import direct, inputs
from app.calls.schemas import CallCreate, CallPublic, CallStatus, HostResult, InputAnswer
from app.core.shapes import Page
from app.runs import service as runs

router = APIRouter(prefix="/v1/calls", tags=["calls"])


@router.post("")
async def create_call(rt: Rt, caller: Caller, body: CallCreate, idempotent: Idempotent) -> CallPublic:
    """Calls a tool, and returns when the call has ended or waits for a person."""
    caller.require("tools")
    return CallPublic.of(await idempotent.with_id("call", lambda id: direct.create(rt, caller, body, id=id)))


@router.get("")
async def list_calls(
    rt: Rt,
    caller: Caller,
    paging: Paging,
    run_id: str | None = None,
    session_id: str | None = None,
    status: CallStatus | None = None,
) -> Page[CallPublic]:
    return await direct.list_all(rt, caller, paging, run_id=run_id, session_id=session_id, status=status)


@router.get("/{id}")
async def get_call(rt: Rt, caller: Caller, id: str, wait: Wait = 0) -> CallPublic:
    return CallPublic.of(await direct.settled(rt, await direct.get(rt, caller, id), seconds=wait))


@router.post("/{id}/input")
async def answer_call(rt: Rt, caller: Caller, id: str, body: InputAnswer, wait: Wait = 0) -> CallPublic:
    """Answers the server's request for input."""
    return CallPublic.of(await direct.settled(rt, await inputs.answer(rt, caller, id, body), seconds=wait))


@router.post("/{id}/result")
async def post_call_result(rt: Rt, caller: Caller, id: str, body: HostResult, wait: Wait = 0) -> CallPublic:
    """Gives the result of a tool that the application carries out itself."""
    call = await direct.get(rt, caller, id)
    await runs.require_agent(rt, caller, (call.agents_above or [call.agent])[0])
    return CallPublic.of(await direct.settled(rt, await inputs.post_result(rt, caller, id, body), seconds=wait))


@router.post("/{id}/cancel")
async def cancel_call(rt: Rt, caller: Caller, id: str) -> CallPublic:
    return CallPublic.of(await direct.cancel(rt, caller, id))
