"""A user's tools for the OpenAI Agents SDK.

The SDK pauses only before a tool runs. So the call is made when it asks whether the tool needs approval, and the tool
itself only hands over the outcome.
"""

import asyncio
import json
from typing import Any, Unpack
from uuid import uuid4
from weakref import WeakKeyDictionary

from deputize_client import AsyncDeputize, _outcomes
from deputize_client._async.own_agent import AsyncToolCaller, AsyncUsageMeter
from deputize_client._outcomes import Outcome, reference
from deputize_client.options import ToolOptions, UsageOptions
from deputize_client.types import CallPublic, UserTool, Wait

try:
    from agents import (
        Agent,
        AgentBase,
        AgentHooks,
        FunctionTool,
        ModelResponse,
        RunContextWrapper,
        RunState,
        Tool,
        ToolApprovalItem,
        ToolOutputImage,
        ToolOutputText,
        UserError,
    )
    from agents.tool_context import ToolContext
except ImportError as error:
    raise ImportError("Install deputize-client[openai-agents] to use this module.") from error

__all__ = ["DeputizeTools", "UsageReporter", "deputize_tools"]

_CONVERSATION = "deputize/conversation"
_TOOL_CALL = "deputize/tool_call"
_MAX_CALLS_IN_A_TURN = 200


async def deputize_tools(
    user: AsyncDeputize, /, *, conversation_id: str, **options: Unpack[ToolOptions]
) -> "DeputizeTools":
    """The user's tools, for one conversation. A call that waits for a person is one of the result's `interruptions`.

    `conversation_id` is your own id for it. The SDK keeps none, and a resumed run finds its calls by it.
    """
    if not isinstance(conversation_id, str) or not conversation_id:
        raise ValueError("`conversation_id` must be text that is not empty.")
    caller = AsyncToolCaller(user, options)
    return DeputizeTools(caller, conversation_id, await caller.tools())


class DeputizeTools(list[Tool]):
    """A list of tools, which also says what their interruptions wait for."""

    def __init__(self, caller: AsyncToolCaller, conversation_id: str, tools: list[UserTool]) -> None:
        self._caller, self._conversation_id = caller, conversation_id
        self._aliases = {tool.name: tool.alias for tool in tools}
        self._outcomes: dict[str, Outcome] = {}
        """By reference, from when a call is made until its tool is invoked."""
        self._rejectable: WeakKeyDictionary[RunContextWrapper[Any], dict[str, CallPublic]] = WeakKeyDictionary()
        """For each run, the calls that it may have paused for, by the model's id."""
        self._lock = asyncio.Lock()
        super().__init__(map(self._convert, tools))

    async def waiting_on(self, interruption: ToolApprovalItem) -> list[Wait]:
        """Empty if the call waits no longer, or the tool is not one of these."""
        if interruption.name not in self._aliases.values():
            return []
        arguments = _parse(interruption.arguments or "")
        call = await self._caller.find(self._reference(interruption.call_id, interruption.name, arguments))
        return call.waiting_on if call else []

    async def approve_decided(self, state: RunState[Any, Any]) -> list[Wait]:
        """Lets the run collect each call that waits no longer, approved or denied. Returns what the others wait for."""
        waits = []
        for interruption in state.get_interruptions():
            if interruption.name in self._aliases.values():
                if found := await self.waiting_on(interruption):
                    waits += found
                else:
                    state.approve(interruption)
        return waits

    def _reference(self, tool_call_id: str | None, alias: str | None, arguments: dict[str, Any] | None) -> str:
        return reference(self._conversation_id, tool_call_id, alias, arguments)

    async def _start(self, tool_call_id: str, alias: str, arguments: dict[str, Any], *, can_pause: bool) -> Outcome:
        metadata = {_CONVERSATION: self._conversation_id, _TOOL_CALL: tool_call_id}
        named = self._reference(tool_call_id, alias, arguments)
        return await self._caller.start(alias, arguments, named, can_pause=can_pause, metadata=metadata)

    def _convert(self, tool: UserTool) -> FunctionTool:
        async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], tool_call_id: str) -> bool:
            named = self._reference(tool_call_id, tool.alias, arguments)
            if named not in self._outcomes:
                outcome = await self._start(tool_call_id, tool.alias, arguments, can_pause=True)
                if outcome.should_pause and outcome.call:
                    self._rejectable.setdefault(context, {})[tool_call_id] = outcome.call
                    return True
                self._outcomes[named] = outcome
            return False

        async def invoke(context: ToolContext[Any], text: str) -> str | list[ToolOutputText | ToolOutputImage]:
            arguments = _parse(text)
            if arguments is None:
                return _outcomes.refused("Its arguments are not a JSON object.").text
            named = self._reference(context.tool_call_id, tool.alias, arguments)
            outcome = self._outcomes.pop(named, None) or await self._resume(context, tool, arguments, named)
            images = [
                ToolOutputImage(image_url=f"data:{each.media_type};base64,{each.base64}") for each in outcome.images
            ]
            return [ToolOutputText(text=outcome.text), *images] if images else outcome.text

        async def is_enabled(context: RunContextWrapper[Any], agent: AgentBase[Any]) -> bool:
            """A tool never hears of its rejection, and this is its only hook that runs when a run is resumed."""
            await self._withdraw_rejected(context, tool)
            return True

        return FunctionTool(
            tool.alias,
            tool.description,
            tool.input_schema,
            invoke,
            strict_json_schema=False,
            needs_approval=needs_approval,
            is_enabled=is_enabled,
        )

    async def _resume(
        self, context: ToolContext[Any], tool: UserTool, arguments: dict[str, Any], named: str
    ) -> Outcome:
        if context.is_tool_approved(tool.alias, str(uuid4())):
            raise UserError(
                f"`always_approve` would stop calls to {tool.name} from pausing. Resume without it. "
                'To stop Deputize from asking, use `approvals.approve(id, remember="always")`.'
            )
        if call := await self._caller.find(named):
            return await self._caller.collect(call, arguments, can_pause=False)
        if not context.tool_arguments.strip():  # The SDK pauses for blank arguments without asking the tool.
            return await self._start(context.tool_call_id, tool.alias, arguments, can_pause=False)
        raise UserError(
            f"Deputize has no call to {tool.name} for this approval. "
            "Resume as the same user, with the same `conversation_id`."
        )

    async def _withdraw_rejected(self, context: RunContextWrapper[Any], tool: UserTool) -> None:
        async with self._lock:
            if context not in self._rejectable:
                is_resumed = context.usage.requests > 0
                self._rejectable[context] = await self._latest_calls() if is_resumed else {}
        calls = self._rejectable[context]
        for tool_call_id, call in list(calls.items()):
            if call.tool == tool.name and context.is_tool_approved(tool.alias, tool_call_id) is False:
                outcome = await self._caller.withdraw(call, call.arguments)
                if outcome.call and outcome.call.status not in ("cancelled", "denied"):
                    raise UserError(
                        f"The rejected call to {call.tool} had already gone ahead, and is `{outcome.call.status}`. "
                        "Resume with `approve_decided`, so that the model is told."
                    )
                calls.pop(tool_call_id, None)

    async def _latest_calls(self) -> dict[str, CallPublic]:
        calls: dict[str, CallPublic] = {}
        async for page in (await self._caller.calls({_CONVERSATION: self._conversation_id})).pages():
            for call in page.data:
                calls.setdefault(call.metadata.get(_TOOL_CALL, ""), call.model_copy(update={"result": None}))
            if len(calls) >= _MAX_CALLS_IN_A_TURN:
                break
        return calls


def _parse(arguments: str) -> dict[str, Any] | None:
    try:
        parsed = json.loads(arguments.strip() or "{}")
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


class UsageReporter(AgentHooks[Any]):
    """Checks the user's quotas before each model request, and reports its tokens as those of `PROVIDER:MODEL`."""

    def __init__(self, user: AsyncDeputize, model: str, /, **options: Unpack[UsageOptions]) -> None:
        self._meter = AsyncUsageMeter(user, model, options)

    async def on_llm_start(self, *args: Any, **kwargs: Any) -> None:
        await self._meter.check()

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        used, cached = response.usage, response.usage.input_tokens_details
        await self._meter.report(used.input_tokens, used.output_tokens, cached.cached_tokens, cached.cache_write_tokens)
