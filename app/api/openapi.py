from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, FastAPI

from app.api import problems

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
    """Serves the routers' routes as they are. Including a router builds each again, so that waits for the document."""

    def __init__(self, routers: Sequence[APIRouter], **options: Any) -> None:
        super().__init__(**options)
        self._routers = routers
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
            self.openapi_schema = _with_frames(described.openapi())
        return self.openapi_schema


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
