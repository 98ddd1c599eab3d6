from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.connections import callbacks, flows, linking, service
from app.connections.schemas import Authorize, Complete, ConnectionCreate, ConnectionPublic, ConnectionUpdate, Status
from app.connections.views import show
from app.core.shapes import Page

router = APIRouter(prefix="/v1/connections", tags=["connections"])


@router.post("", status_code=201)
async def create_connection(rt: Rt, caller: Caller, idempotent: Idempotent, body: ConnectionCreate) -> ConnectionPublic:
    """Without `auth`, finds out what the server needs. Send the user to `authorize_url` if there is one."""
    caller.require("connections")

    async def create() -> ConnectionPublic:
        return await show(rt, await linking.create(rt, caller, body))

    return await idempotent.once(ConnectionPublic, create)


@router.get("")
async def list_connections(
    rt: Rt,
    caller: Caller,
    paging: Paging,
    status: Status | None = None,
    server: str | None = None,
    name: str | None = None,
) -> Page[ConnectionPublic]:
    caller.require("connections", "tools", "runs")
    return await service.list_all(rt, caller, paging, status=status, server=server, name=name)


@router.get("/{id}")
async def get_connection(rt: Rt, caller: Caller, id: str) -> ConnectionPublic:
    caller.require("connections", "tools", "runs")
    return await show(rt, await service.get(rt, caller, id))


@router.patch("/{id}")
async def update_connection(rt: Rt, caller: Caller, id: str, body: ConnectionUpdate) -> ConnectionPublic:
    """Renaming also needs the `approvals` scope, since rules name connections."""
    caller.require("connections")
    return await show(rt, await linking.change(rt, caller, id, body))


@router.delete("/{id}", status_code=204)
async def delete_connection(rt: Rt, caller: Caller, id: str) -> None:
    """Also revokes the grant at its provider."""
    caller.require("connections")
    await service.delete(rt, caller, id)


@router.post("/{id}/authorize")
async def authorize_connection(rt: Rt, caller: Caller, id: str, body: Authorize | None = None) -> ConnectionPublic:
    """Gives a new `authorize_url`, which replaces any earlier one."""
    caller.require("connections")
    return await show(rt, await flows.authorize(rt, caller, id, body or Authorize()))


@router.post("/{id}/complete")
async def complete_connection(rt: Rt, caller: Caller, id: str, body: Complete) -> ConnectionPublic:
    """Call it as the user who is signed in to your application, never as one that the URL names."""
    caller.require("connections")
    return await show(rt, await callbacks.complete(rt, caller, id, body.ticket))


@router.post("/{id}/refresh")
async def refresh_connection(rt: Rt, caller: Caller, id: str) -> ConnectionPublic:
    """Refreshes the token now. If the provider refuses, the status becomes `needs_authorization`."""
    caller.require("connections")
    return await show(rt, await service.refresh(rt, caller, id))


@router.post("/{id}/reset")
async def reset_breaker(rt: Rt, caller: Caller, id: str) -> ConnectionPublic:
    """Closes the circuit breaker."""
    caller.require("connections")
    return await show(rt, await service.reset_breaker(rt, caller, id))
