from fastapi import APIRouter

from app.api.deps import Caller, Rt
from app.connections import diagnosis, servers
from app.connections.schemas import Inspect, ServerPublic
from app.core.shapes import Page

router = APIRouter(prefix="/v1/servers", tags=["connections"])


@router.get("")
async def list_servers(rt: Rt, caller: Caller) -> Page[ServerPublic]:
    """The operator's list, whole and in its order."""
    caller.require("connections")
    return Page(data=servers.list_all(rt))


@router.post("/inspect")
async def inspect_server(rt: Rt, caller: Caller, body: Inspect) -> diagnosis.Report:
    """Walks the steps of connecting, and says which fails and which setting would help. Nothing is stored."""
    caller.require("connections")
    return await diagnosis.inspect(rt, body.url, server=body.server)
