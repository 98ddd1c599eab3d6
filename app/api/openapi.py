from typing import Any

from fastapi import FastAPI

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


class DescribedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """FastAPI gives a stream the schema of our events. OpenAPI wants that of the frame around each."""
        if self.openapi_schema is None:
            spec = super().openapi()
            for path in ("/v1/events", "/v1/runs/{id}/events"):
                if path in spec["paths"]:
                    stream = spec["paths"][path]["get"]["responses"]["200"]["content"]["text/event-stream"]
                    spec["components"]["schemas"]["Event"] = {"anyOf": stream["schema"]["anyOf"]}
                    stream["schema"] = _FRAME
        return super().openapi()
