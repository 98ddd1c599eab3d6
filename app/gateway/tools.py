"""`tools/list` and `tools/call`."""

from mcp.shared.inbound import validate_mcp_param_headers

from app.core.errors import Conflict, Invalid
from app.gateway import calling, offer, results, rpc
from app.gateway.offer import Offered
from app.gateway.request import Request
from app.upstream.exchange import Json


async def list_all(request: Request) -> Json:
    return {"tools": [definition(request, offered) for offered in await offer.tools(request.caller)]}


async def call(request: Request) -> Json:
    name, arguments = rpc.required_text(request.params, "name"), rpc.optional_object(request.params, "arguments")
    if (offered := await offer.find_tool(request.caller, name)) is None:
        raise rpc.bad_params(f"Unknown tool: {name[:200]}. List the tools again.")
    headers = request.mirrored_headers
    if headers is not None and (mismatch := validate_mcp_param_headers(offered.tool.input_schema, arguments, headers)):
        raise rpc.RpcError.rejecting(mismatch)
    return await run(request, offered, arguments)


async def run(request: Request, offered: Offered, arguments: Json) -> Json:
    try:
        return results.of_tool(request, await calling.call(request, offered.connection, offered.tool, arguments))
    except (Invalid, Conflict) as error:
        return results.failure(error.detail)


def definition(request: Request, offered: Offered) -> Json:
    """Strict clients drop a whole list for one schema that is not an object's."""
    tool, output = offered.tool, offered.tool.output_schema
    fits = output and (request.terms.is_modern or output.get("type") == "object")
    optional = {
        "title": tool.title,
        "description": tool.description,
        "outputSchema": output if fits else None,
        "annotations": tool.annotations,
    }
    given = {key: value for key, value in optional.items() if value}
    return {"name": offered.name, **given, "inputSchema": tool.input_schema | {"type": "object"}}
