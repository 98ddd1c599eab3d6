"""A tool as the gateway lists it."""

from cachetools import LRUCache

from app.calls.access import Access
from app.catalog.definitions import ToolInfo
from app.core import jsontext
from app.core.jsontext import Json
from app.core.process_pool import TooComplex
from app.gateway import apps, content, portable_schemas, tasks
from app.gateway.portable_schemas import Repaired
from app.gateway.request import McpCaller, McpRequest
from app.gateway.visible_tools import VisibleTool
from app.llm.json_schema import expands_within
from app.llm.property_aliases import rename_keys

_MAX_BYTES_ON_LOOP = 32 * 1024
_MAX_VALUES_ON_LOOP = 2_000
_CACHE_BYTES = 32 * 1024 * 1024

_repaired: LRUCache[tuple[str, bool], Repaired] = LRUCache(
    _CACHE_BYTES, lambda each: min(1024 + len(jsontext.encode(each)), _CACHE_BYTES)
)


async def for_model(request: McpRequest, visible: VisibleTool) -> Json:
    """Without what only a client's interface uses."""
    tool = visible.tool
    input_schema, output, _ = await schemas(request.caller, tool)
    optional = {
        "title": tool.title,
        "description": tool.description,
        "outputSchema": output if output and (request.is_modern or output.get("type") == "object") else None,
        "annotations": content.tool_annotations(tool.annotations),
        **tasks.tool_fields(request),
    }
    return {"name": visible.name, **_given(optional), "inputSchema": input_schema}


async def for_client(request: McpRequest, visible: VisibleTool) -> Json:
    meta = apps.forwarded_meta(request.caller.endpoint, visible.connection.name, visible.tool.meta)
    return await for_model(request, visible) | _given({"icons": content.icons(visible.tool.icons), "_meta": meta})


async def own_arguments(caller: McpCaller, access: Access, tool: ToolInfo, arguments: Json) -> Json:
    """With each alias of a property replaced by the server's name for it."""
    if caller.endpoint.connection:
        return arguments
    if (key := ("own_names", tool.digest)) not in access.derived:
        may_have_aliases = portable_schemas.must_flatten(tool.input_schema)
        access.derived[key] = (await schemas(caller, tool)).own_names if may_have_aliases else {}
    return dict(rename_keys(arguments, access.derived[key])) if access.derived[key] else arguments


async def schemas(caller: McpCaller, tool: ToolInfo) -> Repaired:
    """The input and output schemas, repaired once for each definition."""
    flat = caller.endpoint.connection is None and portable_schemas.must_flatten(tool.input_schema)
    if (repaired := _repaired.get((tool.digest, flat))) is None:
        try:
            repaired = _repaired[tool.digest, flat] = await _repair(caller, tool, flat)
        except TooComplex:
            repaired = _repaired[tool.digest, flat] = Repaired(portable_schemas.ANY_OBJECT, None, {})
    return repaired


async def _repair(caller: McpCaller, tool: ToolInfo, flat: bool) -> Repaired:
    given = tool.input_schema, tool.output_schema
    is_small = len(jsontext.encode(given)) <= _MAX_BYTES_ON_LOOP
    if is_small and (not flat or expands_within(tool.input_schema, _MAX_VALUES_ON_LOOP)):
        return portable_schemas.repair(*given, flat)
    return await caller.services.processes.run(
        caller.user_id, portable_schemas.repair, *given, flat, time_setting="validation_seconds"
    )


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
