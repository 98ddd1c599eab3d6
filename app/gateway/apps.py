"""MCP Apps: a tool's `_meta` names a `ui://` resource, which the client shows as a page that may call tools."""

from app.catalog.definitions import ToolInfo, is_visible_to
from app.core.jsontext import Json
from app.gateway.request import Endpoint
from app.upstream.messages import object_at

_FLAT_URI_KEYS = ("ui/resourceUri", "openai/outputTemplate")
"""The extension's first spelling, and ChatGPT's."""


def page_uris(meta: Json) -> list[str]:
    given = [object_at(meta, "ui").get("resourceUri"), *map(meta.get, _FLAT_URI_KEYS)]
    return [uri for uri in given if isinstance(uri, str)]


def may_call(tool: ToolInfo) -> bool:
    return is_visible_to(tool.meta, "app")


def forwarded_meta(endpoint: Endpoint, connection: str, meta: Json) -> Json:
    """A tool's or a result's `_meta`, under this endpoint's URIs, and without keys that only we may set."""
    kept = {key: value for key, value in meta.items() if not key.startswith(("io.modelcontextprotocol/", "deputize/"))}
    for key in _FLAT_URI_KEYS:
        if isinstance(uri := kept.get(key), str):
            kept[key] = endpoint.uri(connection, uri)
    if isinstance(uri := object_at(kept, "ui").get("resourceUri"), str):
        kept["ui"] = kept["ui"] | {"resourceUri": endpoint.uri(connection, uri)}
    return kept
