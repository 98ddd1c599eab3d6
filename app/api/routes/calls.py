from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, ListQueryDep, ServicesDep, WaitQuery
from app.calls import direct, inputs
from app.calls.schemas import CallCreate, CallPublic, CallStatus, HostResult, InputAnswer
from app.core.schemas import Page
from app.runs import agent_lookup

router = APIRouter(prefix="/v1/calls", tags=["calls"])


@router.post("")
async def create_call(services: ServicesDep, caller: Caller, body: CallCreate, idempotent: Idempotent) -> CallPublic:
    """Calls a tool, and returns when the call has ended or waits for a person."""
    caller.require("tools")
    may_exist = idempotent.key is not None
    call = await idempotent.with_id(
        "call", lambda id: direct.create(services, caller, body, id=id, may_exist=may_exist)
    )
    return CallPublic.of(call)


@router.get("")
async def list_calls(
    services: ServicesDep,
    caller: Caller,
    list_query: ListQueryDep,
    run_id: str | None = None,
    session_id: str | None = None,
    status: CallStatus | None = None,
) -> Page[CallPublic]:
    return await direct.list_all(services.db, caller, list_query, run_id=run_id, session_id=session_id, status=status)


@router.get("/{id}")
async def get_call(services: ServicesDep, caller: Caller, id: str, wait: WaitQuery = 0) -> CallPublic:
    return CallPublic.of(
        await direct.wait_until_stopped(services, await direct.get(services.db, caller, id), seconds=wait)
    )


@router.post("/{id}/input")
async def answer_call(
    services: ServicesDep, caller: Caller, id: str, body: InputAnswer, wait: WaitQuery = 0
) -> CallPublic:
    """Answers the server's request for input."""
    return CallPublic.of(
        await direct.wait_until_stopped(services, await inputs.answer(services.db, caller, id, body), seconds=wait)
    )


@router.post("/{id}/result")
async def post_call_result(
    services: ServicesDep, caller: Caller, id: str, body: HostResult, wait: WaitQuery = 0
) -> CallPublic:
    """Gives the result of a tool that the application carries out itself."""
    call = await direct.get(services.db, caller, id)
    agent_lookup.require_agent(caller, (call.agent_ids_above or [call.agent_id])[0])
    return CallPublic.of(
        await direct.wait_until_stopped(services, await inputs.post_result(services.db, caller, id, body), seconds=wait)
    )


@router.post("/{id}/cancel")
async def cancel_call(services: ServicesDep, caller: Caller, id: str) -> CallPublic:
    return CallPublic.of(await direct.cancel(services.db, caller, id))
