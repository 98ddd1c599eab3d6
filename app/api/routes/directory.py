from typing import Annotated

from fastapi import APIRouter, Query

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ServicesDep
from app.servers import directory

router = APIRouter(prefix="/v1/directory", tags=["connections"], route_class=AdmittedRoute)


@router.get("")
async def list_directory(
    services: ServicesDep,
    caller: Caller,
    q: Annotated[str, Query(max_length=256, description="Words to find in the name, title and description.")] = "",
) -> directory.Directory:
    """Well-known MCP servers and REST APIs, all in one reply. None was tested against its vendor."""
    caller.require("connections")
    return directory.search(services.settings, q)
