"""A server built on the official SDK. Run it by path for stdio."""

from typing import Annotated

from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel, Field

REGION_SCHEMA = {"x-mcp-header": "Region"}


class Person(BaseModel):
    name: str


def build():
    server = MCPServer("sdk", log_level="ERROR")

    @server.tool()
    def locate(region: Annotated[str, Field(json_schema_extra=REGION_SCHEMA)]) -> str:
        return f"in {region}"

    @server.tool()
    async def greet(ctx: Context) -> str:
        return f"Hello {(await ctx.elicit('Name?', Person)).data.name}"

    @server.tool()
    async def announce(ctx: Context) -> str:
        await ctx.report_progress(1, 2)
        await ctx.notify_tools_changed()
        await ctx.session.send_tool_list_changed()
        return "announced"

    return server


if __name__ == "__main__":
    build().run()
