from typing import Annotated

from fastapi import APIRouter, Query

from app.api.deps import Caller, Rt
from app.catalog.schemas import Acceptance, ToolPage, ToolPublic
from app.policy import review

router = APIRouter(prefix="/v1/connections/{id}/tools", tags=["tools"])


@router.get("")
async def list_tools(
    rt: Rt,
    caller: Caller,
    id: str,
    refresh: Annotated[bool, Query(description="Ask the server now.")] = False,
    changed: Annotated[bool | None, Query(description="Only tools that have changed, or only the others.")] = None,
    limit: Annotated[int | None, Query(ge=1, description="Without it, every tool is in one page.")] = None,
    cursor: str | None = None,
) -> ToolPage:
    """The stored listing, in the order of the tools' names."""
    return await review.list_tools(rt, caller, id, refresh=refresh, changed=changed, limit=limit, cursor=cursor)


@router.post("/{name:path}/accept")
async def accept_tool(rt: Rt, caller: Caller, id: str, name: str, body: Acceptance) -> ToolPublic:
    """Accepts a changed definition, so that rules allow the tool as before. Remembered approvals stay lapsed."""
    return await review.accept_tool(rt, caller, id, name, body.digest)
