"""FastMCP's proxy, with no auth or audit. Run it in FastMCP's environment: `fastmcp_proxy.py MCP_URL PORT`."""

import sys

import uvicorn
import uvloop
from fastmcp import Client
from fastmcp.server import create_proxy
from starlette.requests import Request
from starlette.responses import Response


async def _health(request: Request) -> Response:
    return Response()


async def serve(mcp_url: str, port: int) -> None:
    # Given a client that is already connected, the proxy shares its session among all requests.
    async with Client(mcp_url) as upstream:
        if upstream.protocol_version != "2026-07-28":
            raise SystemExit(f"FastMCP chose protocol {upstream.protocol_version}, which is slower.")
        proxy = create_proxy(upstream)
        proxy.custom_route("/health", methods=["GET"])(_health)
        app = proxy.http_app(json_response=True, stateless_http=True)
        await uvicorn.Server(uvicorn.Config(app, port=port, log_level="warning", access_log=False)).serve()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1], int(sys.argv[2])))
