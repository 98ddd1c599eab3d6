from typing import Literal

from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.core.shapes import Page
from app.runs import sessions
from app.runs.schemas import MessagePublic, SessionCreate, SessionPublic

router = APIRouter(prefix="/v1/sessions", tags=["sessions"])


@router.post("", status_code=201)
async def create_session(
    rt: Rt, caller: Caller, idempotent: Idempotent, body: SessionCreate | None = None
) -> SessionPublic:
    caller.require("runs")
    return await idempotent.once(SessionPublic, lambda: sessions.create(rt, caller, body or SessionCreate()))


@router.get("")
async def list_sessions(rt: Rt, caller: Caller, paging: Paging) -> Page[SessionPublic]:
    return await sessions.list_all(rt, caller, paging)


@router.get("/{id}")
async def get_session(rt: Rt, caller: Caller, id: str) -> SessionPublic:
    return await sessions.show(rt, await sessions.get(rt, caller, id))


@router.get("/{id}/messages")
async def list_messages(
    rt: Rt, caller: Caller, id: str, paging: Paging, order: Literal["desc", "asc"] = "desc"
) -> Page[MessagePublic]:
    return await sessions.messages(rt, caller, id, paging, oldest_first=order == "asc")
