"""The arguments that a tool's schema marks with `x-mcp-header`, to be repeated in HTTP headers.

The SDK's functions walk a whole schema in Python, and few schemas have any mark. Looking in the text is far quicker.
"""

from mcp.shared.inbound import X_MCP_HEADER_KEY, find_invalid_x_mcp_header, x_mcp_header_map

from app.core import jsontext
from app.core.jsontext import Json

_MARK = X_MCP_HEADER_KEY.encode()


def fault(schema: object) -> str | None:
    return find_invalid_x_mcp_header(schema) if _MARK in jsontext.encode(schema) else None


def by_path(schema: Json) -> dict[tuple[str, ...], str]:
    """Each header's name. Empty if any mark is invalid."""
    is_marked = _MARK in jsontext.encode(schema)
    return x_mcp_header_map(schema) if is_marked and find_invalid_x_mcp_header(schema) is None else {}


def only(schema: Json) -> Json:
    """The schema cut down to its marked arguments."""
    pruned: Json = {}
    for path, header in by_path(schema).items():
        whole, part = schema, pruned
        for name in path:
            whole, part = whole["properties"][name], part.setdefault("properties", {}).setdefault(name, {})
        part |= {"type": whole["type"], X_MCP_HEADER_KEY: header}
    return pruned
