"""A host application on one agent framework. It runs in the frameworks' environment, and obeys JSON lines on stdin.

Each command builds its client and agent anew, so that only stored state passes from one to the next.
"""

import asyncio
import inspect
import json
import sqlite3
import sys
import traceback
from importlib import import_module

from deputize_client import AsyncDeputize, Deputize

MODEL = "gpt-5.4"
PRICED_AS = f"openai:{MODEL}"


class OpenAIAgents:
    client = AsyncDeputize

    def __init__(self):
        self.sdk, self.adapter = import_module("agents"), import_module("deputize_client.openai_agents")
        self.given = {"model": MODEL}

    async def turn(self, ada, chat, text, stored, decision, options):
        tools = await self.adapter.deputize_tools(ada, conversation_id=chat, **options)
        agent = self.sdk.Agent("Assistant", model=MODEL, tools=tools, hooks=self.adapter.UsageReporter(ada, PRICED_AS))
        if text:
            given = [*(stored["history"] if stored else ()), {"role": "user", "content": text}]
        else:
            given = await self.sdk.RunState.from_string(agent, stored["state"])
            for each in given.get_interruptions():
                if decision in ("approve", "always"):
                    given.approve(each, always_approve=decision == "always")
                elif decision == "reject":
                    given.reject(each)
            if decision is None:
                await tools.approve_decided(given)
        result = self.sdk.Runner.run_streamed(agent, given)  # The manual's example does not stream.
        async for _ in result.stream_events():
            pass
        waits = [wait.model_dump(mode="json") for each in result.interruptions for wait in await tools.waiting_on(each)]
        # The SDK itself drops a result from a history in which an id is repeated.
        said = [item for item in result.to_input_list() if "call_id" not in item]
        return result.final_output, waits, {"state": result.to_state().to_string(), "history": said}


class PydanticAI:
    client = AsyncDeputize

    def __init__(self):
        self.sdk, self.adapter = import_module("pydantic_ai"), import_module("deputize_client.pydantic_ai")
        self.given = {"model": f"openai-responses:{MODEL}"}

    async def turn(self, ada, chat, text, stored, decision, options):
        capabilities = [self.adapter.DeputizeTools(ada, **options), self.adapter.UsageReporter(ada, PRICED_AS)]
        agent = self.sdk.Agent(
            **self.given, capabilities=capabilities, output_type=[str, self.sdk.DeferredToolRequests]
        )
        history = stored and self.sdk.ModelMessagesTypeAdapter.validate_json(stored["messages"])
        results = None
        if not text:
            results = self.sdk.DeferredToolResults(approvals=dict.fromkeys(stored["paused"], decision != "reject"))
        result = await agent.run(text, message_history=history, deferred_tool_results=results)
        paused = getattr(result.output, "metadata", {})
        waits = [wait for call in paused.values() for wait in call["waiting_on"]]
        return (
            None if paused else result.output,
            waits,
            {"messages": result.all_messages_json().decode(), "paused": list(paused)},
        )


class LangChain:
    """The async tools in a graph with a `ToolNode`. The manual's example has the sync ones in `create_agent`."""

    client = Deputize

    def __init__(self):
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.checkpoint.sqlite import SqliteSaver

        self.adapter, self.saver = import_module("deputize_client.langchain"), InMemorySaver()
        self.given = {
            "model": ChatOpenAI(model=MODEL, use_responses_api=True),
            "checkpointer": SqliteSaver(sqlite3.connect("checkpoints.db", check_same_thread=False)),
        }

    async def turn(self, ada, chat, text, stored, decision, options):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition
        from langgraph.types import Command

        tools = await self.adapter.async_deputize_tools(ada, **options)

        async def ask(state):
            return {"messages": await self.given["model"].bind_tools(tools).ainvoke(state["messages"])}

        async def own_node(state):
            by_name = {tool.name: tool for tool in tools}
            return {
                "messages": [await by_name[call["name"]].ainvoke(call) for call in state["messages"][-1].tool_calls]
            }

        node = own_node if "own-node" in str(chat) else ToolNode(tools)
        graph = StateGraph(MessagesState).add_node(ask).add_node("tools", node)
        graph.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")
        agent = graph.compile(self.saver if chat else None)
        config = {"callbacks": [self.adapter.AsyncUsageReporter(ada, PRICED_AS)]}
        config |= {"configurable": {"thread_id": chat}} if chat else {}
        given = {"messages": [("user", text)]} if text else Command(resume=decision or "go on")
        if decision == "update_state":
            await agent.aupdate_state(config, {"messages": []}, as_node="ask")
            given = None
        result = await agent.ainvoke(given, config)
        waits = [wait for each in result.get("__interrupt__", ()) for wait in each.value["waiting_on"]]
        return None if waits else result["messages"][-1].text, waits, None


async def obey(host, url, key, user, example=None, function=None, arguments=(), **turn):
    if example is None:
        async with AsyncDeputize(url, key, max_retries=0) as client:
            return await host.turn(client.user(user), **turn)
    names = dict(host.given)
    exec(example, names)
    result = names[function](host.client(url, key).user(user), *arguments)
    return await result if inspect.isawaitable(result) else result


async def main():
    host = {"openai_agents": OpenAIAgents, "langchain": LangChain, "pydantic_ai": PydanticAI}[sys.argv[1]]()
    replies, sys.stdout = sys.stdout, sys.stderr
    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            reply = {"result": await obey(host, **json.loads(line))}
        except Exception:  # noqa: BLE001 - The test reads it.
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), file=replies, flush=True)


asyncio.run(main())
