"""A server's resources and prompts. Each request is a call, under the same rules and records as a tool's."""

from typing import Any

from fastapi import APIRouter, Response

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ServicesDep
from app.api.replies import json_reply
from app.calls import direct
from app.calls.schemas import CallCreate, CallPublic
from app.connections import service as connections
from app.core.ids import new_id
from app.core.schemas import Body

router = APIRouter(prefix="/v1/connections/{id}", tags=["resources and prompts"], route_class=AdmittedRoute)


class ResourceRead(Body):
    uri: str


class PromptGet(Body):
    name: str
    arguments: dict[str, str] = {}


async def _call(services: ServicesDep, caller: Caller, id: str, method: str, **params: Any) -> Response:
    caller.require("tools")
    connection = await connections.get_visible(services.db, caller.personal, id)
    arguments = {name: value for name, value in params.items() if value is not None}
    body = CallCreate(tool=f"{connection.name}.{method}", arguments=arguments)
    call = await direct.create(services, caller, body, id=new_id("call"), method=method)
    return json_reply(CallPublic.of(services.settings.public_url, call))


@router.get("/resources", response_model=CallPublic)
async def list_resources(services: ServicesDep, caller: Caller, id: str, cursor: str | None = None) -> Response:
    """One page. Pass the result's `nextCursor` as `cursor` for the next."""
    return await _call(services, caller, id, "resources/list", cursor=cursor)


@router.get("/resources/templates", response_model=CallPublic)
async def list_resource_templates(
    services: ServicesDep, caller: Caller, id: str, cursor: str | None = None
) -> Response:
    return await _call(services, caller, id, "resources/templates/list", cursor=cursor)


@router.post("/resources/read", response_model=CallPublic)
async def read_resource(services: ServicesDep, caller: Caller, id: str, body: ResourceRead) -> Response:
    return await _call(services, caller, id, "resources/read", uri=body.uri)


@router.get("/prompts", response_model=CallPublic)
async def list_prompts(services: ServicesDep, caller: Caller, id: str, cursor: str | None = None) -> Response:
    return await _call(services, caller, id, "prompts/list", cursor=cursor)


@router.post("/prompts/get", response_model=CallPublic)
async def get_prompt(services: ServicesDep, caller: Caller, id: str, body: PromptGet) -> Response:
    return await _call(services, caller, id, "prompts/get", name=body.name, arguments=body.arguments)
