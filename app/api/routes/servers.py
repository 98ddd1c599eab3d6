from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ServicesDep, TeamListQueryDep
from app.connections import diagnosis, rest_apis
from app.connections import service as connections
from app.connections.api_preview import ApiPreview
from app.connections.schemas import Inspect
from app.core.schemas import Label, Page
from app.servers import schemas, service

router = APIRouter(prefix="/v1/servers", tags=["connections"], route_class=AdmittedRoute)

TeamQuery = Annotated[Label | None, Query(description="For the operator: the team whose server it is.")]


@router.post("", status_code=201)
async def create_server(
    services: ServicesDep, caller: Caller, idempotent: Idempotent, body: schemas.ServerCreate
) -> schemas.ServerSaved:
    """Lists a server, in every process at once. A team admin's is their team's own.

    Nothing is sent to it, but a REST API's document is read.
    """
    caller.require("connections")
    return await idempotent.once(schemas.ServerSaved, lambda: service.create(services, caller, body))


@router.get("")
async def list_servers(
    services: ServicesDep,
    caller: Caller,
    list_query: TeamListQueryDep,
    connectable: Annotated[bool, Query(description="For an admin: only those that they can connect.")] = False,
) -> Page[schemas.ServerPublic]:
    """What the caller's team may use, whole. The operator gets the file's entries, and then pages of all others."""
    caller.require("connections")
    return await service.list_all(services, caller.personal if connectable else caller, list_query)


@router.post("/inspect")
async def inspect_server(
    services: ServicesDep, caller: Caller, body: Inspect, team: TeamQuery = None
) -> diagnosis.Report:
    """Walks the steps of connecting, and says which fails and which setting would help. Nothing is stored."""
    caller.require("connections")
    if body.directory is not None:
        return await service.inspect_directory_entry(services, caller, body.directory)
    if body.connection_id is not None:
        return await diagnosis.inspect_connection(
            services, await connections.get(services.db, caller, body.connection_id)
        )
    await rest_apis.read_new_documents(services)
    servers = await services.db.read(partial(service.visible_to, services, caller, team))
    return await diagnosis.inspect(services, servers, body.url, server=body.server)


@router.post("/preview")
async def preview_server(
    services: ServicesDep, caller: Caller, body: schemas.ServerPreview, team: TeamQuery = None
) -> ApiPreview:
    """For an admin: the operations and the sign-in that an OpenAPI document yields. Nothing is stored."""
    caller.require("connections")
    return await service.preview_api(services, caller, team, body)


@router.get("/{name}")
async def get_server(services: ServicesDep, caller: Caller, name: str, team: TeamQuery = None) -> schemas.ServerPublic:
    caller.require("connections")
    return await service.get(services, caller, name, team)


@router.patch("/{name}")
async def update_server(
    services: ServicesDep, caller: Caller, name: str, body: schemas.ServerUpdate, team: TeamQuery = None
) -> schemas.ServerSaved:
    """With another host or path it is another server: its connections stop, and `allow` rules for it lapse."""
    caller.require("connections")
    return await service.update(services, caller, name, team, body)


@router.delete("/{name}", status_code=204)
async def delete_server(
    services: ServicesDep,
    caller: Caller,
    name: str,
    team: TeamQuery = None,
    force: Annotated[bool, Query(description="Deletes it even if it has connections, which then stop.")] = False,
) -> None:
    caller.require("connections")
    await service.delete(services, caller, name, team, force=force)
