"""Streams a model's tokens through LangGraph. Run it in LangGraph's environment: `langgraph_streams.py MODEL_URL`.

For each line on standard input, it runs that many streams to their end, and prints how late each one's tokens were.
"""

import asyncio
import json
import sys
import uuid
from typing import Any

import uvloop
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from bench.load import WrongReply, expect, gather_or_cancel
from bench.tokens import TokenReader


async def serve(model_url: str) -> None:
    model = ChatOpenAI(model="gpt-4o-mini", base_url=model_url, api_key="none")

    async def turn(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        agent = StateGraph(MessagesState).add_node("model", turn).add_edge(START, "model").compile(checkpointer=saver)

        async def stream() -> list[float]:
            reader, thread = TokenReader(), {"configurable": {"thread_id": uuid.uuid4().hex}}
            given = {"messages": [("user", "paced:peer")]}
            async for chunk, _ in agent.astream(given, thread, stream_mode="messages", durability="sync"):
                reader.add(chunk.content)
            state = await agent.aget_state(thread)
            expect(reader.text, state.values["messages"][-1].content, "LangGraph's streamed text")
            return reader.late_ms

        while line := await asyncio.to_thread(sys.stdin.readline):
            try:
                late_ms = await gather_or_cancel(*(stream() for _ in range(int(line))))
                print(json.dumps({"late_ms": late_ms}), flush=True)
            except WrongReply as error:
                print(json.dumps({"wrong": str(error)}), flush=True)


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
