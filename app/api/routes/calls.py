from fastapi import APIRouter, Response

from app.api.admission import AdmittedRoute
from app.api.deps import (
    Caller,
    Idempotent,
    MetadataListQueryDep,
    ReservationDep,
    ServicesDep,
    UntilQuery,
    WaitQuery,
)
from app.api.replies import json_reply
from app.calls import direct, inputs, reading
from app.calls.models import CallData
from app.calls.schemas import CallCreate, CallPublic, CallStatus, HostResult, InputAnswer
from app.core.schemas import Page
from app.runs import agent_lookup, user_tools

router = APIRouter(prefix="/v1/calls", tags=["calls"], route_class=AdmittedRoute)


@router.post("", response_model=CallPublic)
async def create_call(
    services: ServicesDep,
    caller: Caller,
    body: CallCreate,
    idempotent: Idempotent,
    reservation: ReservationDep,
    wait: WaitQuery = 0,
    until: UntilQuery = "stopped",
) -> Response:
    """Calls a tool, and returns when the call has ended or waits for a person."""
    caller.require("tools")

    async def create(id: str) -> CallData | str:
        """Returns only the id if an earlier request made the call."""
        if idempotent.key is not None and await reading.exists(services.db, id):
            return id
        return await direct.create(services, caller, await user_tools.resolve_alias(services, caller, body), id=id)

    # The rest is outside `with_id`, which frees the key after a refusal. By now the call exists.
    call = await idempotent.with_id("call", create)
    if isinstance(call, str):
        id = call
        if not wait:
            wait, until = services.settings.call_timeout_seconds, "stopped"
    elif wait and call.finished_at is None:
        id = call.id
    else:
        return json_reply(CallPublic.of(services.settings.public_url, call))
    return json_reply(await reading.show(services, caller, id, reservation, wait=wait, until=until))


@router.get("", response_model=Page[CallPublic])
async def list_calls(
    services: ServicesDep,
    caller: Caller,
    list_query: MetadataListQueryDep,
    run_id: str | None = None,
    session_id: str | None = None,
    status: CallStatus | None = None,
) -> Response:
    wanted = {"run_id": run_id, "session_id": session_id, "status": status}
    return json_reply(await reading.list_all(services, caller, list_query, **wanted))


@router.get("/{id}", response_model=CallPublic)
async def get_call(
    services: ServicesDep,
    caller: Caller,
    id: str,
    reservation: ReservationDep,
    wait: WaitQuery = 0,
    until: UntilQuery = "stopped",
) -> Response:
    return json_reply(await reading.show(services, caller, id, reservation, wait=wait, until=until))


@router.post("/{id}/input", response_model=CallPublic)
async def answer_call(
    services: ServicesDep,
    caller: Caller,
    id: str,
    body: InputAnswer,
    reservation: ReservationDep,
    wait: WaitQuery = 0,
    until: UntilQuery = "stopped",
) -> Response:
    """Answers the server's request for input."""
    call = await inputs.answer(services, caller, id, body)
    return json_reply(
        await reading.show(services, caller, id, reservation, wait=wait, until=until)
        if wait
        else CallPublic.of(services.settings.public_url, call)
    )


@router.post("/{id}/result", response_model=CallPublic)
async def post_call_result(
    services: ServicesDep,
    caller: Caller,
    id: str,
    body: HostResult,
    reservation: ReservationDep,
    wait: WaitQuery = 0,
    until: UntilQuery = "stopped",
) -> Response:
    """Gives the result of a tool that the application carries out itself."""
    call = await reading.state(services.db, id, reading.visible_to(caller))
    agent_lookup.require_agent(caller, (call.agent_ids_above or [call.agent_id])[0])
    call = await inputs.post_result(services.db, caller, id, body)
    return json_reply(
        await reading.show(services, caller, id, reservation, wait=wait, until=until)
        if wait
        else CallPublic.of(services.settings.public_url, call)
    )


@router.post("/{id}/cancel", response_model=CallPublic)
async def cancel_call(
    services: ServicesDep,
    caller: Caller,
    id: str,
    reservation: ReservationDep,
    wait: WaitQuery = 0,
    until: UntilQuery = "stopped",
) -> Response:
    await direct.cancel(services.db, caller, id)
    return json_reply(await reading.show(services, caller, id, reservation, wait=wait, until=until))
