"""A user's tools for LangChain and LangGraph."""

from collections.abc import Mapping
from contextvars import ContextVar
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
    from langgraph.runtime import ExecutionInfo, get_runtime
    from langgraph.types import interrupt
except ImportError as error:
    raise ImportError("Install deputize-client[langchain] to use this module.") from error

__all__ = ["AsyncUsageReporter", "UsageReporter", "async_deputize_tools", "deputize_tools"]


def deputize_tools(user: Deputize, /, **options: Unpack[ToolOptions]) -> list[BaseTool]:
    """The user's tools. In a graph with a checkpointer, a call that waits for a person is an interrupt."""
    caller = ToolCaller(user, options)

    def convert(tool: UserTool) -> BaseTool:
        def call(deputize_runtime: ToolRuntime = _NOT_INJECTED, **arguments: Any) -> str:
            named, can_pause = _identify(deputize_runtime, tool, arguments)
            return _finish(caller.start(tool.alias, arguments, named, is_unique=True, can_pause=can_pause))

        return _Tool(func=call, **_definition(tool))

    return [convert(tool) for tool in caller.tools()]


async def async_deputize_tools(user: AsyncDeputize, /, **options: Unpack[ToolOptions]) -> list[BaseTool]:
    """As `deputize_tools`, for `ainvoke` and `astream`."""
    caller = AsyncToolCaller(user, options)

    def convert(tool: UserTool) -> BaseTool:
        async def call(deputize_runtime: ToolRuntime = _NOT_INJECTED, **arguments: Any) -> str:
            named, can_pause = _identify(deputize_runtime, tool, arguments)
            return _finish(await caller.start(tool.alias, arguments, named, is_unique=True, can_pause=can_pause))

        return _Tool(coroutine=call, **_definition(tool))

    return [convert(tool) for tool in await caller.tools()]


_NOT_INJECTED: Any = None
"""LangGraph injects only into a parameter of exactly its type, so that cannot be `ToolRuntime | None`."""
_TOOL_CALL_ID: ContextVar[str | None] = ContextVar("tool_call_id", default=None)


class _Tool(StructuredTool):
    """Keeps the model's id for a call, which only a `ToolNode` would inject.

    It also passes on arguments named `config` or `run_manager`, which `StructuredTool` would take for its own.
    """

    def run(self, *args: Any, **kwargs: Any) -> Any:
        _TOOL_CALL_ID.set(kwargs.get("tool_call_id"))
        return super().run(*args, **kwargs)

    async def arun(self, *args: Any, **kwargs: Any) -> Any:
        _TOOL_CALL_ID.set(kwargs.get("tool_call_id"))
        return await super().arun(*args, **kwargs)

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
    task, tool_call_id = _current_task(), _TOOL_CALL_ID.get()
    if not (task and task.thread_id and tool_call_id):
        return str(uuid4()), False
    # The message outlasts `update_state`, which gives the task a new id.
    message = _message_key(runtime.state, tool_call_id) if isinstance(runtime, ToolRuntime) else None
    return reference(task.thread_id, message or task.checkpoint_ns, tool_call_id, tool.alias, arguments), True


def _current_task() -> ExecutionInfo | None:
    runtime: Any = get_runtime()  # None outside a graph.
    return runtime.execution_info if runtime else None


def _message_key(state: Any, tool_call_id: str) -> tuple[str, int] | None:
    """The id of the reply that made the call, and how many replies have had that id."""
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    replies = [each for each in messages if isinstance(each, AIMessage)] if isinstance(messages, list) else []
    if replies and (id := replies[-1].id) and any(call["id"] == tool_call_id for call in replies[-1].tool_calls):
        return id, sum(each.id == id for each in replies)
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
