"""A user's tools for Pydantic AI."""

from base64 import b64decode
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, Self, Unpack

from deputize_client import AsyncDeputize
from deputize_client._async.own_agent import AsyncToolCaller, AsyncUsageMeter
from deputize_client._outcomes import Outcome, reference
from deputize_client.options import ToolOptions, UsageOptions
from deputize_client.types import UserTool

try:
    from pydantic_ai import BinaryContent, FunctionToolset, RunContext, Tool
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ApprovalRequired, ToolFailed, UserError
    from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart
    from pydantic_ai.models import ModelRequestContext
except ImportError as error:
    raise ImportError("Install deputize-client[pydantic-ai] to use this module.") from error

__all__ = ["DeputizeTools", "UsageReporter"]


class DeputizeTools(AbstractCapability[Any]):
    """A capability that lists the user's tools for each run. A call that waits ends it with `DeferredToolRequests`."""

    def __init__(self, user: AsyncDeputize, /, **options: Unpack[ToolOptions]) -> None:
        super().__init__()
        self._caller = AsyncToolCaller(user, options)
        self._toolset: FunctionToolset[Any] | None = None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy(self)
        own._toolset = FunctionToolset([self._tool(each) for each in await self._caller.tools()])
        return own

    def get_toolset(self) -> FunctionToolset[Any] | None:
        return self._toolset

    def _tool(self, tool: UserTool) -> Tool[Any]:
        async def call(ctx: RunContext[Any], /, **arguments: Any) -> str | list[str | BinaryContent]:
            named = reference(ctx.conversation_id, ctx.tool_call_id, tool.alias, arguments)
            if not ctx.tool_call_approved:
                outcome = await self._caller.start(tool.alias, arguments, named)
            elif found := await self._caller.find(named):
                outcome = await self._caller.collect(found, arguments)
            else:
                raise UserError(
                    f"Deputize has no call to {tool.name} for this approval. Resume as the same user, with the same "
                    "`conversation_id` and no `override_args`. To edit arguments, use `approvals.approve`."
                )
            if outcome.should_pause:
                raise ApprovalRequired(outcome.pause)
            if outcome.is_error:
                raise ToolFailed(outcome.text)
            return _content(outcome)

        converted = Tool.from_schema(call, tool.alias, tool.description, tool.input_schema, takes_ctx=True)
        converted.strict = False
        return converted

    async def process_history(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> list[ModelMessage]:
        """A tool never hears of its denial. This withdraws the call, or else tells the model that it went ahead."""
        messages = list(messages)
        last = max((index for index, each in enumerate(messages) if isinstance(each, ModelResponse)), default=None)
        if last is None:
            return messages
        calls = {part.tool_call_id: part for part in messages[last].parts if isinstance(part, ToolCallPart)}
        for index, message in enumerate(messages[last + 1 :], last + 1):
            if isinstance(message, ModelRequest):
                parts = list(message.parts)
                for place, part in enumerate(parts):
                    if isinstance(part, ToolReturnPart) and part.outcome == "denied" and part.tool_call_id in calls:
                        parts[place] = await self._after_denial(ctx, calls[part.tool_call_id], part)
                if parts != list(message.parts):
                    messages[index] = replace(message, parts=parts)
        return messages

    async def _after_denial(self, ctx: RunContext[Any], call: ToolCallPart, denial: ToolReturnPart) -> ToolReturnPart:
        arguments = call.args_as_dict()
        found = await self._caller.find(reference(ctx.conversation_id, call.tool_call_id, call.tool_name, arguments))
        if found is None:
            return denial
        outcome = await self._caller.withdraw(found, arguments)
        if outcome.call and outcome.call.status in ("cancelled", "denied"):
            return replace(denial, content=f"{denial.content}\n{outcome.text}")
        return replace(denial, content=_content(outcome), outcome="failed" if outcome.is_error else "success")


def _content(outcome: Outcome) -> str | list[str | BinaryContent]:
    images = []
    for image in outcome.images:
        with suppress(ValueError):  # The call has run, so a broken image must not lose its text.
            images.append(BinaryContent(b64decode(image.base64), media_type=image.media_type))
    return [outcome.text, *images] if images else outcome.text


class UsageReporter(AbstractCapability[Any]):
    """Checks the user's quotas before each model request, and reports its tokens as those of `PROVIDER:MODEL`."""

    def __init__(self, user: AsyncDeputize, model: str, /, **options: Unpack[UsageOptions]) -> None:
        super().__init__()
        self._meter = AsyncUsageMeter(user, model, options)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await self._meter.check()
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        used = response.usage
        await self._meter.report(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens)
        return response
