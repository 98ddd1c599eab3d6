from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ReservationDep, ServicesDep
from app.catalog.schemas import Acceptance, ToolPage, ToolPublic
from app.connections import service as connections
from app.connections import teams
from app.core import jsontext
from app.core.tasks import sliced
from app.policy import review
from app.runs import user_tools
from app.wrappers.codegen import generate_from_json

router = APIRouter(prefix="/v1", tags=["tools"], route_class=AdmittedRoute)


@router.get("/tools")
async def list_tools(
    services: ServicesDep,
    caller: Caller,
    reservation: ReservationDep,
    connection: Annotated[list[str] | None, Query(description="Only the connections with these names.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
    cursor: str | None = None,
) -> user_tools.UserToolPage:
    """The acting user's tools and their team's, less the denied ones, ready to be given to a model."""
    return await user_tools.list_all(services, caller, reservation, names=connection, limit=limit, cursor=cursor)


@router.get("/connections/{id}/tools")
async def list_connection_tools(
    services: ServicesDep,
    caller: Caller,
    id: str,
    reservation: ReservationDep,
    refresh: Annotated[bool, Query(description="Ask the server now.")] = False,
    changed: Annotated[bool | None, Query(description="Only tools that have changed, or only the others.")] = None,
    limit: Annotated[int | None, Query(ge=1, description="Without it, every tool is in one page.")] = None,
    cursor: str | None = None,
) -> ToolPage:
    """The stored listing, in the order of the tools' names."""
    return await review.list_tools(
        services, caller, id, refresh=refresh, changed=changed, limit=limit, cursor=cursor, reservation=reservation
    )


@router.post("/connections/{id}/tools/{name:path}/accept")
async def accept_tool(services: ServicesDep, caller: Caller, id: str, name: str, body: Acceptance) -> ToolPublic:
    """Accepts a changed definition, so that rules allow the tool as before. Remembered approvals stay lapsed."""
    return await review.accept_tool(services, caller, id, name, body.digest)


class PythonResponse(PlainTextResponse):
    media_type = "text/x-python"


@router.get("/connections/{id}/wrappers.py", response_class=PythonResponse)
async def download_wrappers(
    services: ServicesDep,
    caller: Caller,
    id: str,
    refresh: Annotated[bool, Query(description="Ask the server now.")] = False,
) -> PythonResponse:
    """A Python module with one typed function for each of the connection's tools."""
    caller.require("tools")
    connection = await connections.get_visible(services.db, caller, id)
    refresh = refresh and teams.may_manage(caller, connection)
    tools = (await services.catalog.tools(connection, refresh=refresh)).values()
    listed = [jsontext.encode(tool) async for tool in sliced(tools) if not tool.app_only]
    user_id = caller.actor.id if connection.shared else connection.user_id
    source = await services.processes.run(user_id, generate_from_json, connection.name, listed)
    # The suffix keeps a connection named `time` or `json` from hiding the library of that name.
    filename = f"{connection.name.replace('-', '_')}_tools.py"
    return PythonResponse(source, headers={"Content-Disposition": f'attachment; filename="{filename}"'})
