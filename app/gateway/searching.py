"""`?tools=search`: two small tools in place of every definition, for clients that put the whole list in a prompt."""

import asyncio
from collections import Counter

from app.agent.search import Entry, Index
from app.core import jsontext, validation
from app.gateway import offer, results, rpc, tools
from app.gateway.offer import Offered
from app.gateway.request import Request
from app.upstream.exchange import Json
from app.upstream.messages import object_at

_DEFAULT_LIMIT = 5
_SCHEMAS: dict[str, Json] = {
    "search_tools": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What you want to do, or a tool's name."},
            "limit": {"type": "integer", "minimum": 1, "maximum": 20, "default": _DEFAULT_LIMIT},
        },
        "required": ["query"],
    },
    "call_tool": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "As search_tools gave it."},
            "arguments": {"type": "object", "description": "They must fit that tool's inputSchema."},
        },
        "required": ["name"],
    },
}


async def list_all(request: Request) -> Json:
    counts = Counter(offered.connection.name for offered in await offer.tools(request.caller))
    index = ", ".join(f"{name} ({count})" for name, count in counts.items()) or "none yet"
    search = {
        "name": "search_tools",
        "description": f"Find tools, and get their definitions. The connections, with how many each has: {index}.",
        "annotations": {"readOnlyHint": True},
    }
    call = {"name": "call_tool", "description": "Call a tool that search_tools found."}
    return {"tools": [tool | {"inputSchema": _SCHEMAS[str(tool["name"])]} for tool in (search, call)]}


async def call(request: Request) -> Json:
    name, arguments = rpc.required_text(request.params, "name"), rpc.optional_object(request.params, "arguments")
    if name not in _SCHEMAS:
        return await tools.call(request)
    if faults := validation.problems(_SCHEMAS[name], arguments):
        return results.failure(f"The arguments do not fit the tool's schema: {'; '.join(faults)}. Correct them.")
    if name == "search_tools":
        return await _search(request, arguments["query"], int(arguments.get("limit", _DEFAULT_LIMIT)))
    if (offered := await offer.find_tool(request.caller, arguments["name"])) is None:
        return results.failure(f"There is no tool `{arguments['name'][:200]}`. Find its name with search_tools.")
    return await tools.run(request, offered, arguments.get("arguments", {}))


async def _search(request: Request, query: str, limit: int) -> Json:
    offered = {each.name: each for each in await offer.tools(request.caller)}
    best = await asyncio.to_thread(lambda: Index(map(_entry, offered.values())).search(query, limit))
    found = {"tools": [tools.definition(request, offered[entry.name]) for entry in best]}
    return {"content": [results.text(jsontext.dumps(found))], "structuredContent": found}


def _entry(offered: Offered) -> Entry:
    return Entry(offered.name, offered.tool.description, list(object_at(offered.tool.input_schema, "properties")))
