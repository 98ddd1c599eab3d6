"""The OpenAPI document: FastAPI's own, adjusted so that client generators take it on their default settings."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response

from app.api import problems
from app.core.jsontext import Json
from app.core.schemas import MAY_BE_ABSENT
from app.runs.schemas import AgentFields

_SCHEMAS = "#/components/schemas/"
_ERROR_STATUSES = ("4XX", "5XX")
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
            "contentSchema": {"$ref": f"{_SCHEMAS}Event"},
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

    def openapi(self) -> Json:
        if self.openapi_schema is None:
            described = FastAPI(
                title=self.title,
                version=self.version,
                responses={status: {} for status in _ERROR_STATUSES},  # Or FastAPI would describe its own 422.
                generate_unique_id_function=lambda route: route.name,
            )
            for router in self._routers:
                described.include_router(router)
            spec = described.openapi()
            spec.setdefault("components", {"schemas": {}})
            _name_schemas(spec)
            _separate_replies_from_requests(spec)
            _require_reply_fields(spec)
            _move_request_defaults(spec)
            _describe_streams(spec)
            _describe_metadata_filters(spec)
            _describe_errors(spec)
            self.openapi_schema = spec
        return self.openapi_schema

    @cached_property
    def _document(self) -> bytes:
        """Anyone may ask for it, and FastAPI's own route would encode it every time."""
        return json.dumps(self.openapi(), ensure_ascii=False, separators=(",", ":")).encode()

    async def _send_document(self, request: Request) -> Response:
        return Response(self._document, media_type="application/json")


def _name_schemas(spec: Json) -> None:
    """Generators name a class by its key or its title, so each is one plain word: `RunPage` for `Page_RunPublic_`."""
    schemas = spec["components"]["schemas"]
    names = {
        name: re.sub(r"^Page_(\w+?)(Public)?_$", r"\1Page", name).removesuffix("-Input").replace("-Output", "Output")
        for name in schemas
    }
    if len(set(names.values())) < len(names):
        raise ValueError("Two schemas would have the same name. Rename a class.")
    _rename_references(spec, names)
    spec["components"]["schemas"] = {names[name]: schema | {"title": names[name]} for name, schema in schemas.items()}


def _separate_replies_from_requests(spec: Json) -> None:
    """A shape that is in both gets a copy for replies, where its fields are required."""
    schemas, replies = spec["components"]["schemas"], _parts(spec, "responses")
    in_replies = _reachable(spec, replies)
    copies = {name: f"{name}Output" for name in sorted(in_replies & _reachable(spec, _parts(spec, "requestBody")))}
    schemas |= {copy: deepcopy(schemas[name]) | {"title": copy} for name, copy in copies.items()}
    _rename_references([replies, *(schemas[copies.get(name, name)] for name in in_replies)], copies)
    spec["components"]["schemas"] = dict(sorted(schemas.items()))


def _require_reply_fields(spec: Json) -> None:
    """A reply has all of its fields, with a default or not. A later release may add more."""
    for name in _reachable(spec, _parts(spec, "responses")):
        schema = spec["components"]["schemas"][name]
        if fields := schema.get("properties"):
            schema["required"] = [field for field, each in fields.items() if not MAY_BE_ABSENT.items() <= each.items()]
            if schema.get("additionalProperties") is False:
                del schema["additionalProperties"]
            for each in fields.values():
                each.pop("default", None)


def _move_request_defaults(spec: Json) -> None:
    """Moves the default of each field of a request body into its description.

    Generated clients send a published default as if the caller had set it. In a PATCH, or in a run of a saved agent,
    that would replace the saved value.
    """
    for is_patch in (False, True):
        bodies = [each.get("requestBody") for method, each in _operations(spec) if (method == "patch") == is_patch]
        for name in _reachable(spec, bodies):
            for field, each in spec["components"]["schemas"][name].get("properties", {}).items():
                if "default" not in each:
                    continue
                default = f"`{json.dumps(each.pop('default'))}`"
                if name == "RunCreate" and field in AgentFields.model_fields:
                    default = f"the saved agent's, or else {default}"
                if not is_patch:
                    each["description"] = f"{each.get('description', '')} Default: {default}.".lstrip()


def _describe_streams(spec: Json) -> None:
    """Some tools hold each frame to a stream's schema, and others the whole text, so it allows both."""
    schemas = spec["components"]["schemas"]
    for responses in _parts(spec, "responses"):
        if (stream := responses.get("200", {}).get("content", {}).get("text/event-stream")) is None:
            continue
        if events := stream.get("schema", {}).get("anyOf"):
            types = {schemas[_name_in(each["$ref"])]["properties"]["type"]["const"]: each["$ref"] for each in events}
            discriminator = {"propertyName": "type", "mapping": types}
            schemas["Event"] = {"title": "Event", "oneOf": events, "discriminator": discriminator}
        stream["schema"] = {"anyOf": [_FRAME if events else _AGUI_FRAME, {"type": "string"}]}


def _describe_metadata_filters(spec: Json) -> None:
    """FastAPI has no parameters of the form `metadata[key]`."""
    for parameters in _parts(spec, "parameters"):
        for each in parameters:
            if (each["in"], each["name"]) == ("query", "metadata"):
                schema = {
                    "type": "object",
                    "additionalProperties": {"type": "string"},
                    "description": each["description"],
                }
                each |= {"style": "deepObject", "explode": True, "schema": schema}


def _describe_errors(spec: Json) -> None:
    """All by one reference, so that a generator makes one class."""
    spec["components"]["schemas"]["ProblemDocument"] = problems.ProblemDocument.model_json_schema()
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": f"{_SCHEMAS}ProblemDocument"}}}
    for responses in _parts(spec, "responses"):
        responses |= {status: {"description": "A problem", "content": content} for status in _ERROR_STATUSES}


def _operations(spec: Json) -> Iterator[tuple[str, Json]]:
    return (operation for item in spec["paths"].values() for operation in item.items())


def _parts(spec: Json, part: str) -> list[Any]:
    return [operation[part] for _, operation in _operations(spec) if part in operation]


def _reachable(spec: Json, root: Any) -> set[str]:
    """The names of the schemas that `root` refers to, at any depth."""
    names, pending = set[str](), [root]
    while pending:
        found = {_name_in(holder[key]) for holder, key in _references(pending.pop())} - names
        pending += [spec["components"]["schemas"][name] for name in found]
        names |= found
    return names


def _rename_references(root: Any, names: Mapping[str, str]) -> None:
    for holder, key in _references(root):
        if name := names.get(_name_in(holder[key])):
            holder[key] = _SCHEMAS + name


def _references(node: Any) -> Iterator[tuple[Json, str]]:
    """The object and key of each reference, be it a `$ref` or in a discriminator's mapping."""
    if isinstance(node, list):
        for item in node:
            yield from _references(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            if isinstance(value, str) and value.startswith(_SCHEMAS):
                yield node, key
            else:
                yield from _references(value)


def _name_in(reference: str) -> str:
    return reference.removeprefix(_SCHEMAS)
