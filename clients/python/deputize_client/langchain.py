"""A user's tools for LangChain and LangGraph."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack
from uuid import uuid4

from deputize_client import AsyncDeputize, Deputize
from deputize_client._async.own_agent import AsyncToolCaller, AsyncUsageMeter
from deputize_client._outcomes import Outcome, reference
from deputize_client._sync.own_agent import ToolCaller, UsageMeter
from deputize_client.options import ToolOptions, UsageOptions
from deputize_client.types import UserTool

try:
    from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, LLMResult
    from langchain_core.runnables import run_in_executor
    from langchain_core.tools import BaseTool, StructuredTool, ToolException
    from langgraph.prebuilt import ToolRuntime
    from langgraph.types import interrupt
except ImportError as error:
    raise ImportError("Install deputize-client[langchain] to use this module.") from error

__all__ = ["AsyncUsageReporter", "UsageReporter", "async_deputize_tools", "deputize_tools"]


def deputize_tools(user: Deputize, /, **options: Unpack[ToolOptions]) -> list[BaseTool]:
    """The user's tools. In a graph with a checkpointer, a call that waits for a person is an interrupt."""
    caller = ToolCaller(user, options)

    def convert(tool: UserTool) -> BaseTool:
        def call(deputize_runtime: ToolRuntime = _NOT_IN_A_GRAPH, **arguments: Any) -> str:
            named, can_pause = _identify(deputize_runtime, tool, arguments)
            return _finish(caller.start(tool.alias, arguments, named, is_unique=True, can_pause=can_pause))

        return _Tool(func=call, **_definition(tool))

    return [convert(tool) for tool in caller.tools()]


async def async_deputize_tools(user: AsyncDeputize, /, **options: Unpack[ToolOptions]) -> list[BaseTool]:
    """As `deputize_tools`, for `ainvoke` and `astream`."""
    caller = AsyncToolCaller(user, options)

    def convert(tool: UserTool) -> BaseTool:
        async def call(deputize_runtime: ToolRuntime = _NOT_IN_A_GRAPH, **arguments: Any) -> str:
            named, can_pause = _identify(deputize_runtime, tool, arguments)
            return _finish(await caller.start(tool.alias, arguments, named, is_unique=True, can_pause=can_pause))

        return _Tool(coroutine=call, **_definition(tool))

    return [convert(tool) for tool in await caller.tools()]


_NOT_IN_A_GRAPH: Any = None
"""LangGraph injects only into a parameter of exactly its type, so that cannot be `ToolRuntime | None`."""


class _Tool(StructuredTool):
    """`StructuredTool` would take a tool's arguments named `config` or `run_manager` for its own."""

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.func is None:
            raise TypeError("These tools are async. Use `ainvoke`, or make them with `deputize_tools`.")
        return self.func(**kwargs)

    async def _arun(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.coroutine is None:
            return await run_in_executor(None, partial(self._run, **kwargs))
        return await self.coroutine(**kwargs)


def _definition(tool: UserTool) -> dict[str, Any]:
    return {
        "name": tool.alias,
        "description": tool.description,
        "args_schema": tool.input_schema,
        "handle_tool_error": True,
    }


def _identify(runtime: object, tool: UserTool, arguments: dict[str, Any]) -> tuple[str, bool]:
    """The call's reference, which is the same each time that its node runs again, and whether the graph can pause."""
    if not (isinstance(runtime, ToolRuntime) and runtime.execution_info and runtime.execution_info.thread_id):
        return str(uuid4()), False
    # The message's id outlasts `update_state`, which gives the task a new one.
    turn = _message_id(runtime.state, runtime.tool_call_id) or runtime.execution_info.checkpoint_ns
    return reference(runtime.execution_info.thread_id, turn, runtime.tool_call_id, tool.alias, arguments), True


def _message_id(state: Any, tool_call_id: str | None) -> str | None:
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    for message in reversed(messages) if isinstance(messages, list) else ():
        if isinstance(message, AIMessage):
            return message.id if any(call["id"] == tool_call_id for call in message.tool_calls) else None
    return None


def _finish(outcome: Outcome) -> str:
    # `interrupt` returns once for each earlier resume. The call still waits, so their values decide nothing.
    while outcome.should_pause:
        interrupt(outcome.pause)
    if outcome.is_error:
        raise ToolException(outcome.text)
    return outcome.text


def _tokens(response: LLMResult) -> tuple[int, int, int, int]:
    """Every choice of a reply carries the whole reply's usage."""
    match response.generations:
        case [[ChatGeneration(message=AIMessage(usage_metadata=used)), *_], *_] if used:
            cached = used.get("input_token_details", {})
            read, written = cached.get("cache_read") or 0, cached.get("cache_creation") or 0
            return used["input_tokens"], used["output_tokens"], read, written
    return 0, 0, 0, 0


class UsageReporter(BaseCallbackHandler):
    """Checks the user's quotas before each model request, and reports its tokens as those of `PROVIDER:MODEL`."""

    raise_error = True

    def __init__(self, user: Deputize, model: str, /, **options: Unpack[UsageOptions]) -> None:
        self._meter = UsageMeter(user, model, options)

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._meter.check()

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        self._meter.report(*_tokens(response))


class AsyncUsageReporter(AsyncCallbackHandler):
    """As `UsageReporter`, for `ainvoke` and `astream`."""

    raise_error = True

    def __init__(self, user: AsyncDeputize, model: str, /, **options: Unpack[UsageOptions]) -> None:
        self._meter = AsyncUsageMeter(user, model, options)

    async def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        await self._meter.check()

    async def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        await self._meter.report(*_tokens(response))
