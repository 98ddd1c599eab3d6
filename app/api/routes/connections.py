from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, ServicesDep
from app.calls import task_cancellation
from app.catalog import pins
from app.connections import callbacks, flows, schemas, service
from app.connections.service import show
from app.core.schemas import Page

router = APIRouter(prefix="/v1", tags=["connections"], route_class=AdmittedRoute)


@router.post("/connections", status_code=201)
async def create_connection(
    services: ServicesDep, caller: Caller, idempotent: Idempotent, body: schemas.ConnectionCreate
) -> schemas.ConnectionPublic:
    """Without `auth`, finds out what the server needs. Send the user to `authorize_url` if there is one."""
    caller.require("connections")

    async def create() -> schemas.ConnectionPublic:
        return await show(services, caller, await service.create(services, caller, body))

    return await idempotent.once(schemas.ConnectionPublic, create)


@router.get("/connections")
async def list_connections(
    services: ServicesDep,
    caller: Caller,
    list_query: ListQueryDep,
    status: schemas.Status | None = None,
    server: str | None = None,
    name: str | None = None,
    shared: Annotated[bool | None, Query(description="Only teams' connections, or only users' own.")] = None,
    failing: Annotated[bool | None, Query(description="Those whose `health` is not `ok` or `inactive`.")] = None,
) -> Page[schemas.ConnectionPublic]:
    caller.require("connections", "tools", "runs")
    return await service.list_all(
        services, caller, list_query, shared=shared, status=status, failing=failing, server=server, name=name
    )


@router.get("/connections/{id}")
async def get_connection(services: ServicesDep, caller: Caller, id: str) -> schemas.ConnectionPublic:
    caller.require("connections", "tools", "runs")
    return await show(services, caller, await service.get_visible(services.db, caller, id))


@router.patch("/connections/{id}")
async def update_connection(
    services: ServicesDep, caller: Caller, id: str, body: schemas.ConnectionUpdate
) -> schemas.ConnectionPublic:
    """Renaming also needs the `approvals` scope, since rules name connections."""
    caller.require("connections")
    if body.disabled:
        # The other changes come first, so that a request that is refused has cancelled no task.
        if body.model_dump(exclude={"disabled", "status"}, exclude_none=True):
            await service.update(services, caller, id, body.model_copy(update={"disabled": None}))
            body = schemas.ConnectionUpdate(disabled=True)
        else:
            body = schemas.ConnectionUpdate(disabled=True, expected=body.expected)
        await task_cancellation.before_connection_ends(services, caller, id)
    return await show(services, caller, await service.update(services, caller, id, body))


@router.delete("/connections/{id}", status_code=204)
async def delete_connection(services: ServicesDep, caller: Caller, id: str) -> None:
    """Also revokes the grant at its provider."""
    caller.require("connections")
    await task_cancellation.before_connection_ends(services, caller, id)
    await service.delete(services, caller, id, before=partial(pins.keep, services))


@router.post("/connections/{id}/authorize")
async def authorize_connection(
    services: ServicesDep, caller: Caller, id: str, body: schemas.Authorize | None = None
) -> schemas.ConnectionPublic:
    """Gives a new `authorize_url`, which replaces any earlier one."""
    caller.require("connections")
    return await show(services, caller, await flows.authorize(services, caller, id, body or schemas.Authorize()))


@router.post("/connections/{id}/complete")
async def complete_connection(
    services: ServicesDep, caller: Caller, id: str, body: schemas.Complete
) -> schemas.ConnectionPublic:
    """Call it as the user who is signed in to your application, never as one that the URL names."""
    caller.require("connections")
    return await show(services, caller, await callbacks.complete(services, caller, id, body.ticket))


@router.post("/connections/{id}/refresh")
async def refresh_connection(services: ServicesDep, caller: Caller, id: str) -> schemas.ConnectionPublic:
    """Refreshes the token now. If the provider refuses, the status becomes `needs_authorization`."""
    caller.require("connections")
    return await show(services, caller, await service.refresh(services, caller, id))


@router.post("/connections/{id}/reset")
async def reset_breaker(services: ServicesDep, caller: Caller, id: str) -> schemas.ConnectionPublic:
    """Closes the circuit breaker."""
    caller.require("connections")
    return await show(services, caller, await service.reset_breaker(services, caller, id))
