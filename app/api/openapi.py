import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response

from app.api import problems
from app.runs.schemas import AgentFields

_FRAME = {
    "type": "object",
    "description": "One server-sent event. Live ones have no `id`.",
    "required": ["event", "data"],
    "properties": {
        "id": {"type": "string"},
        "event": {"type": "string"},
        "data": {
            "type": "string",
            "contentMediaType": "application/json",
            "contentSchema": {"$ref": "#/components/schemas/Event"},
        },
    },
}
_AGUI_FRAME = {
    "type": "object",
    "description": "One server-sent event, whose data is an event of the AG-UI protocol.",
    "required": ["data"],
    "properties": {"data": {"type": "string", "contentMediaType": "application/json"}},
}


class DescribedApi(FastAPI):
    """Adds the routers' routes directly. `include_router` rebuilds each route, so only `openapi` pays for it."""

    def __init__(self, routers: Sequence[APIRouter], **options: Any) -> None:
        super().__init__(openapi_url=None, **options)
        self._routers = routers
        self.add_route("/openapi.json", self._send_document, include_in_schema=False)
        self.router.routes += [route for router in routers for route in router.routes]

    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            described = FastAPI(
                title=self.title,
                version=self.version,
                responses=problems.RESPONSES,
                generate_unique_id_function=lambda route: route.name,
            )
            for router in self._routers:
                described.include_router(router)
            self.openapi_schema = _with_distinct_titles(_without_request_defaults(_with_frames(described.openapi())))
        return self.openapi_schema

    @cached_property
    def _document(self) -> bytes:
        """Anyone may ask for it, and FastAPI's own route would encode it every time."""
        return json.dumps(self.openapi(), ensure_ascii=False, separators=(",", ":")).encode()

    async def _send_document(self, request: Request) -> Response:
        return Response(self._document, media_type="application/json")


def _without_request_defaults(spec: dict[str, Any]) -> dict[str, Any]:
    """Moves the default of each field of a request body into its description.

    Generated clients send a published default as if the caller had set it. In a PATCH, or in a run of a saved agent,
    that would replace the saved value.
    """
    operations = [(method, each) for item in spec["paths"].values() for method, each in item.items()]
    for is_patch in (False, True):
        bodies = [each.get("requestBody") for method, each in operations if (method == "patch") == is_patch]
        for schema in _objects(spec, bodies):
            for name, field in schema["properties"].items():
                if "default" not in field:
                    continue
                default = f"`{json.dumps(field.pop('default'))}`"
                if schema.get("title") == "RunCreate" and name in AgentFields.model_fields:
                    default = f"the saved agent's, or else {default}"
                if not is_patch:
                    field["description"] = f"{field.get('description', '')} Default: {default}.".lstrip()
    return spec


def _objects(spec: dict[str, Any], roots: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """Each schema with properties that the roots hold or refer to, at any depth."""
    pending, seen = list(roots), set()
    while pending:
        match node := pending.pop():
            case list():
                pending += node
            case {"$ref": str(reference)}:
                if reference not in seen:
                    seen.add(reference)
                    pending.append(spec["components"]["schemas"][reference.rpartition("/")[2]])
            case {"type": "object", "properties": dict()}:
                yield node
                pending += node.values()
            case dict():
                pending += node.values()


def _with_distinct_titles(spec: dict[str, Any]) -> dict[str, Any]:
    """Generators name a class by its title, and drop whatever uses the second of two with the same one."""
    for name, schema in spec["components"]["schemas"].items():
        if name.endswith(("-Input", "-Output")):
            schema["title"] = name.replace("-", "")
    return spec


def _with_frames(spec: dict[str, Any]) -> dict[str, Any]:
    """FastAPI gives a stream the schema of our events. OpenAPI wants that of the frame around each."""
    for path in ("/v1/events", "/v1/runs/{id}/events"):
        if path in spec["paths"]:
            stream = spec["paths"][path]["get"]["responses"]["200"]["content"]["text/event-stream"]
            spec["components"]["schemas"]["Event"] = {"anyOf": stream["schema"]["anyOf"]}
            stream["schema"] = _FRAME
    if "/v1/agui" in spec["paths"]:
        spec["paths"]["/v1/agui"]["post"]["responses"]["200"]["content"]["text/event-stream"]["schema"] = _AGUI_FRAME
    return spec
