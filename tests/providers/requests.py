"""A request in a form that is the same for every provider, and the checks that all of them make."""

import re
from dataclasses import dataclass, field

from jsonschema import Draft202012Validator, SchemaError


class InvalidRequest(Exception):
    """Answered with 400."""


def require(condition, message):
    if not condition:
        raise InvalidRequest(message)


@dataclass
class SeenCall:
    id: str
    name: str
    arguments: dict


@dataclass
class SeenResult:
    id: str
    text: str
    is_error: bool = False


@dataclass
class Message:
    role: str
    """`user`, `assistant` or `tool`. A `tool` message holds one result."""
    text: str = ""
    tool_calls: list[SeenCall] = field(default_factory=list)
    tool_results: list[SeenResult] = field(default_factory=list)
    images: list[tuple[str, str]] = field(default_factory=list)
    """Media types and base64 data."""
    signatures: list[str] = field(default_factory=list)

    @classmethod
    def result(cls, call_id, text, is_error=False, images=()):
        return cls("tool", text, tool_results=[SeenResult(call_id, text, is_error)], images=list(images))


@dataclass
class Request:
    provider: str
    model: str
    body: dict
    headers: dict
    path: str = ""
    key: str | None = None
    """The key or token that it carried, or the access key that signed it."""
    instructions: str = ""
    tools: dict[str, dict] = field(default_factory=dict)
    """Each name's `description` and `schema`."""
    messages: list[Message] = field(default_factory=list)
    output_schema: dict | None = None
    refusal: str | None = None
    """Why the server answered 400 without taking a step."""

    @property
    def tool_results(self):
        return [result.text for message in self.messages for result in message.tool_results]

    def add_tool(self, name, description, schema):
        require(name not in self.tools, f"Tool names must be unique: {name}")
        self.tools[name] = {"description": description or "", "schema": schema}


_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_GEMINI_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}")
_MAGIC = {"image/png": "iVBORw0KGg", "image/jpeg": "/9j/", "image/webp": "UklGR", "image/gif": "R0lGOD"}


def check(request):
    require(request.messages, "At least one message is required.")
    require(request.messages[0].role == "user", "The first message must be the user's.")
    require(request.messages[-1].role != "assistant", "The conversation must not end with the assistant.")
    _check_pairs(request.messages)
    called = [call.name for message in request.messages for call in message.tool_calls]
    for name in (*request.tools, *called):
        require((_GEMINI_NAME if request.provider == "google" else _NAME).fullmatch(name), f"Bad tool name: {name!r}")
    for message in request.messages:
        has_content = message.text.strip() or message.tool_calls or message.images or message.signatures
        require(has_content, f"A {message.role} message is blank.")
        for media_type, data in message.images:
            magic = _MAGIC.get(media_type)
            require(magic and data.replace("_", "/").startswith(magic), f"The image is not a valid {media_type}.")
            require(len(data) <= 5 * 2**20, "An image exceeds 5 MB.")
    require(sum(len(message.images) for message in request.messages) <= 100, "There are more than 100 images.")
    for name, tool in request.tools.items():
        _check_schema(request.provider, name, tool["schema"])


def _check_pairs(messages):
    seen, waiting = set(), set()
    for message in messages:
        for result in message.tool_results:
            require(result.id in waiting, f"The result {result.id} has no call just before it.")
            waiting.remove(result.id)
        require(message.role == "tool" or not waiting, f"These calls have no result: {sorted(waiting)}")
        for call in message.tool_calls:
            require(call.id not in seen, f"Call ids must be unique: {call.id}")
            require(re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call.id), f"Bad call id: {call.id!r}")
            seen.add(call.id)
            waiting.add(call.id)
    require(not waiting, f"These calls have no result: {sorted(waiting)}")


_accepted_schemas = set()


def _check_schema(provider, name, schema):
    key = (provider, repr(schema))
    if key in _accepted_schemas:  # Checking is slow, and a run sends the same tools on every turn.
        return
    require(schema.get("type") == "object", f"{name}: the schema must have type object.")
    for keyword in ("anyOf", "oneOf", "allOf", "enum", "not"):
        require(keyword not in schema, f"{name}: {keyword} is not supported at the top level.")
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise InvalidRequest(f"{name}: the schema must match JSON Schema draft 2020-12: {error.message}") from None
    if provider not in ("anthropic", "google"):
        require("properties" in schema, f"{name}: object schema missing properties.")
    for node in _nodes(schema):
        for property_name in node.get("properties", {}):  # Claude's rule, and Claude can be behind any of the APIs.
            require(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", property_name), f"{name}: bad key {property_name!r}.")
        require(node.get("$ref", "#").startswith("#"), f"{name}: a remote reference cannot be resolved.")
        if provider != "anthropic":
            require(node.get("type") != "array" or "items" in node, f"{name}: array schema missing items.")
        if provider == "google":
            require(not node.get("$ref", "").startswith("#/definitions"), f"{name}: reference to undefined schema.")
            undefined = set(node.get("required", [])) - set(node.get("properties", {}))
            require(not undefined, f"{name}: required properties are not defined: {sorted(undefined)}")
    _accepted_schemas.add(key)


def _nodes(schema):
    if not isinstance(schema, dict):
        return
    yield schema
    children = [schema.get("items"), schema.get("additionalProperties")]
    children += [child for key in ("properties", "$defs", "definitions") for child in schema.get(key, {}).values()]
    children += [child for key in ("anyOf", "oneOf", "allOf", "prefixItems") for child in schema.get(key, [])]
    for child in children:
        yield from _nodes(child)
