"""A tool as the gateway lists it."""

from cachetools import LRUCache

from app.catalog.definitions import ToolInfo
from app.core import jsontext
from app.core.jsontext import Json
from app.core.process_pool import TooComplex
from app.gateway import apps, content, portable_schemas
from app.gateway.request import McpCaller, McpRequest
from app.gateway.visible_tools import VisibleTool
from app.llm.json_schema import expands_within

_MAX_BYTES_ON_LOOP = 32 * 1024
_MAX_VALUES_ON_LOOP = 2_000
_CACHE_BYTES = 32 * 1024 * 1024

_Schemas = tuple[Json, Json | None]
_repaired: LRUCache[tuple[str, bool], _Schemas] = LRUCache(
    _CACHE_BYTES, lambda each: min(1024 + len(jsontext.encode(each)), _CACHE_BYTES)
)


async def for_model(request: McpRequest, visible: VisibleTool) -> Json:
    """Without what only a client's interface uses."""
    tool = visible.tool
    input_schema, output = await schemas(request.caller, tool)
    optional = {
        "title": tool.title,
        "description": tool.description,
        "outputSchema": output if output and (request.is_modern or output.get("type") == "object") else None,
        "annotations": content.tool_annotations(tool.annotations),
    }
    return {"name": visible.name, **_given(optional), "inputSchema": input_schema}


async def for_client(request: McpRequest, visible: VisibleTool) -> Json:
    meta = apps.forwarded_meta(request.caller.endpoint, visible.connection.name, visible.tool.meta)
    return await for_model(request, visible) | _given({"icons": content.icons(visible.tool.icons), "_meta": meta})


async def schemas(caller: McpCaller, tool: ToolInfo) -> _Schemas:
    """The input and output schemas, repaired once for each definition."""
    flat = caller.endpoint.connection is None and portable_schemas.must_flatten(tool.input_schema)
    if (repaired := _repaired.get((tool.digest, flat))) is None:
        try:
            repaired = _repaired[tool.digest, flat] = await _repair(caller, tool, flat)
        except TooComplex:
            repaired = _repaired[tool.digest, flat] = portable_schemas.ANY_OBJECT, None
    return repaired


async def _repair(caller: McpCaller, tool: ToolInfo, flat: bool) -> _Schemas:
    given = tool.input_schema, tool.output_schema
    is_small = len(jsontext.encode(given)) <= _MAX_BYTES_ON_LOOP
    if is_small and (not flat or expands_within(tool.input_schema, _MAX_VALUES_ON_LOOP)):
        return portable_schemas.repair(*given, flat)
    return await caller.services.processes.run(
        caller.user_id, portable_schemas.repair, *given, flat, time_setting="validation_seconds"
    )


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
