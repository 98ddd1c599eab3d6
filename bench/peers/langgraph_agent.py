"""The benchmark's agent in LangGraph. Run it in LangGraph's environment: `langgraph_agent.py MODEL_URL MCP_URL`.

A third argument is the URL of a PostgreSQL database for the checkpoints, which otherwise go to SQLite.
For each line `[seconds, concurrency]` on standard input, it runs one window and prints the timings.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

import uvloop
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from mcp import Client
from mcp_types import Tool
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from bench.load import WrongReply, expect, run_window


def _as_tool(server: Client, tool: Tool) -> StructuredTool:
    """Used instead of langchain-mcp-adapters, which pins the SDK below version 2 and so to the slower protocol."""

    async def call(**arguments: Any) -> str:
        return (await server.call_tool(tool.name, arguments)).content[0].text

    return StructuredTool(name=tool.name, description=tool.description, args_schema=tool.input_schema, coroutine=call)


def _graph(model_url: str, tools: list[StructuredTool]) -> StateGraph:
    model = ChatOpenAI(model="gpt-4o-mini", base_url=model_url, api_key="none").bind_tools(tools)

    async def turn(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    async def route(state: MessagesState) -> str:
        """Async, because LangGraph would run a plain function in a thread."""
        return tools_condition(state)

    graph = StateGraph(MessagesState).add_node("model", turn).add_node("tools", ToolNode(tools))
    return graph.add_edge(START, "model").add_conditional_edges("model", route).add_edge("tools", "model")


@asynccontextmanager
async def _on_postgres(url: str) -> AsyncIterator[AsyncPostgresSaver]:
    """With a pool, since on one connection the saver writes one checkpoint at a time."""
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(url, min_size=16, kwargs=options, open=False) as pool:
        yield AsyncPostgresSaver(pool)


async def serve(model_url: str, mcp_url: str, postgres_url: str | None = None) -> None:
    checkpoints = _on_postgres(postgres_url) if postgres_url else AsyncSqliteSaver.from_conn_string("checkpoints.db")
    async with Client(mcp_url) as server, checkpoints as saver:
        await saver.setup()
        tools = [_as_tool(server, tool) for tool in (await server.list_tools()).tools]
        agent = _graph(model_url, tools).compile(checkpointer=saver)

        async def run(number: int) -> None:
            thread = {"configurable": {"thread_id": str(number)}}
            state = await agent.ainvoke({"messages": [("user", f"tools:n{number}")]}, thread, durability="sync")
            expect(state["messages"][-1].content, f"n{number}-0 n{number}-1", "A LangGraph run's output")

        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                print(json.dumps(asdict(await run_window(run, *json.loads(line)))), flush=True)
            except WrongReply as error:
                print(json.dumps({"wrong": str(error)}), flush=True)


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
