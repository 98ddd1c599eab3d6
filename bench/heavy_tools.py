"""The fake MCP server's tools at /heavy/PERCENT/TOOL, whose schema and result are that share of their full size."""

import json
from functools import cache
from typing import Any

Json = dict[str, Any]

SLOW_PATTERN = "^(a|aa)+$"
_PROPERTIES, _DEFINITIONS = 4000, 2000
_TEXT_BYTES, _ROWS = 5_000_000, 540_000


def definition(tool: str, percent: int) -> Json:
    schema: Json = {}
    if tool == "wide":
        numbers = range(_PROPERTIES * percent // 100)
        schema = {"properties": {f"field_{number}": {"type": "string", "maxLength": 80} for number in numbers}}
    elif tool == "pattern":
        schema = {"properties": {"text": {"type": "string", "pattern": SLOW_PATTERN}}}
    elif tool == "huge":
        schema = _huge_schema(_DEFINITIONS * percent // 100)
    return {"name": tool, "inputSchema": {"type": "object", **schema}}


def _huge_schema(count: int) -> Json:
    """Objects that each refer to the next two, as in a generated API's schema."""

    def object_type(number: int) -> Json:
        later = [{"$ref": f"#/$defs/type_{(number + step) % count}"} for step in (1, 2)]
        own = {f"field_{number}_{field}": {"type": "string"} for field in range(12)}
        return {"type": "object", "properties": own | {"next": {"anyOf": later}}}

    types = {f"type_{number}": object_type(number) for number in range(count)}
    return {"properties": {name: {"$ref": f"#/$defs/{name}"} for name in types}, "$defs": types}


@cache
def result(tool: str, percent: int) -> bytes:
    """Encoded once. `rows` is 29 MB at full size."""
    text = "x" * (_TEXT_BYTES * percent // 100) if tool == "text" else "done"
    value: Json = {"resultType": "complete", "content": [{"type": "text", "text": text}]}
    if tool == "rows":
        numbers = range(_ROWS * percent // 100)
        value["structuredContent"] = {"rows": [{"id": n, "name": f"row {n}", "tags": ["a"], "x": 0.5} for n in numbers]}
    return json.dumps(value, separators=(",", ":")).encode()
