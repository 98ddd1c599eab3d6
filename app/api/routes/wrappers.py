import asyncio
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse

from app.api.deps import Caller, Rt
from app.catalog import service as catalog
from app.connections import service as connections
from app.wrappers.definitions import ToolDefinition
from app.wrappers.module import generate

router = APIRouter(prefix="/v1/connections/{id}", tags=["tools"])


class PythonResponse(PlainTextResponse):
    media_type = "text/x-python"


@router.get("/wrappers.py", response_class=PythonResponse)
async def download_wrappers(
    rt: Rt, caller: Caller, id: str, refresh: Annotated[bool, Query(description="Ask the server now.")] = False
) -> PythonResponse:
    """A Python module with one typed function for each of the connection's tools."""
    caller.require("tools")
    connection = await connections.get(rt, caller, id)
    tools = (await catalog.tools(rt, connection, refresh=refresh)).values()
    source = await asyncio.to_thread(lambda: generate(connection.name, [ToolDefinition.of(vars(t)) for t in tools]))
    # The suffix keeps a connection named `time` or `json` from hiding the library of that name.
    filename = f"{connection.name.replace('-', '_')}_tools.py"
    return PythonResponse(source, headers={"Content-Disposition": f'attachment; filename="{filename}"'})
