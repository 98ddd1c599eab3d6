"""Makes one streamed request to a provider."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from cachetools import LRUCache
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelResponse, PartStartEvent, ThinkingPart
from pydantic_ai.models import Model, StreamedResponse

from app.agent.prompt import Delta, ModelReply, Prompt, Tokens
from app.core.outbound import Outbound, Proxies
from app.llm.errors import ModelError
from app.llm.estimate import OutputEstimate, estimate_content, estimate_input
from app.llm.providers import ModelTarget
from app.llm.sdk import failures
from app.llm.sdk.adjustments import ABOUT_ONE_PROMPT, Adjustment, adjust_prompt, asked_for, without_thinking
from app.llm.sdk.clients import SdkClients
from app.llm.sdk.credentials import CredentialsFailed
from app.llm.sdk.history import to_messages
from app.llm.sdk.request import (
    fit_images,
    has_images,
    ignores_thinking,
    is_thinking,
    refuses_earlier_thinking,
    to_parameters,
    to_settings,
)
from app.llm.sdk.response import NO_REASON_GIVEN, DeltaReader, raw_reason, to_entry, to_tokens
from app.llm.sdk.tools import prepare_tools

_MAX_CACHED_MODELS = 256
_KEEP_ALIVE_FACTOR = 6
"""How many times longer than silence a stream may send only keep-alives, as it does while thinking is hidden."""


class SdkAdapter:
    def __init__(self, stall_seconds: float, proxies: Proxies, outbound: Outbound | None) -> None:
        self._keep_alive_seconds = stall_seconds * _KEEP_ALIVE_FACTOR
        self._clients = SdkClients(stall_seconds, proxies, outbound)
        self._models: LRUCache[ModelTarget, Model] = LRUCache(_MAX_CACHED_MODELS)
        self._building = asyncio.Lock()
        self._text_only: LRUCache[ModelTarget, bool] = LRUCache(_MAX_CACHED_MODELS)
        self._adjustments: LRUCache[tuple[ModelTarget, str | None], frozenset[Adjustment]]
        self._adjustments = LRUCache(_MAX_CACHED_MODELS)

    async def stream(
        self, target: ModelTarget, prompt: Prompt, on_delta: Callable[[Delta], None], output: OutputEstimate
    ) -> ModelReply:
        model = self._models.get(target) or await self._build(target)
        if has_images(prompt.entries):
            supported = not self._text_only.get(target)
            prompt = replace(prompt, entries=await asyncio.to_thread(fit_images, prompt.entries, supported=supported))
        if refuses_earlier_thinking(model, prompt):
            prompt = without_thinking(prompt)
        key = target, prompt.settings.thinking
        known = adjustments = self._adjustments.get(key, frozenset())
        while True:
            reply = await self._send(target, model, prompt, adjustments, on_delta, output)
            if isinstance(reply, ModelReply):
                break
            adjustments |= reply
        if adjustments != known:  # Only a reply proves that they were the cause.
            self._adjustments[key] = adjustments - ABOUT_ONE_PROMPT
        return reply

    async def _send(
        self,
        target: ModelTarget,
        model: Model,
        asked: Prompt,
        adjustments: frozenset[Adjustment],
        on_delta: Callable[[Delta], None],
        output: OutputEstimate,
    ) -> ModelReply | frozenset[Adjustment]:
        """The reply, or the further adjustments that a refusal calls for."""
        prompt = adjust_prompt(asked, adjustments)
        tools, aliases = prepare_tools(model, prompt.tools)
        messages = to_messages(prompt.entries, provider=target.endpoint.account, system=model.system, aliases=aliases)
        settings = to_settings(target, model, prompt, adjustments)
        parameters = to_parameters(target, model, prompt, tools)
        stream: StreamedResponse | None = None
        deltas, in_callback = DeltaReader(), False
        if is_thinking(model, prompt):
            output.begin_thinking()  # Some providers send nothing at all until the thinking is over.
        # The socket's own timeout ends a silent stream. This one ends a stream that sends only keep-alives.
        clock, limit = asyncio.get_running_loop().time, self._keep_alive_seconds
        deadline, renew_at = asyncio.timeout(limit), 0.0
        try:
            async with (
                deadline,
                model_request_stream(
                    model, messages, model_settings=settings, model_request_parameters=parameters, instrument=False
                ) as stream,
            ):
                async for event in stream:
                    if (now := clock()) > renew_at:  # A new timer for each token would be a cost for nothing.
                        renew_at = now + limit / 1000
                        deadline.reschedule(renew_at + limit)
                    if isinstance(event, PartStartEvent) and isinstance(event.part, ThinkingPart):
                        output.begin_thinking()
                    if delta := deltas.read(event):
                        in_callback = True
                        on_delta(delta)
                        in_callback = False
            response = _require_complete(target, stream)
        except Exception as error:
            if in_callback or isinstance(error, Warning):  # Neither is the provider's fault.
                raise
            if deadline.expired():
                output.begin_thinking(seconds_ago=limit)
                error = failures.OnlyKeepAlives(f"it sent nothing but keep-alives for {limit:g} s")
            is_unanswered = stream is None or not stream.get().parts  # A gateway may refuse in its first event.
            if is_unanswered and (more := asked_for(failures.refusal(error), target.format) - adjustments):
                return more
            # Not chained: an SDK's error can hold the request, and so the key.
            raise self._failure(target, prompt, stream, output, error) from None
        entry = to_entry(target, prompt, response, aliases, is_new_start=Adjustment.NO_STALE_THINKING in adjustments)
        tokens = to_tokens(prompt, response, estimate_content(entry.content), complete=True)
        was_refused = Adjustment.NO_THINKING_SETTING in adjustments and asked.settings.thinking not in (None, "off")
        return ModelReply(entry, tokens, ignored_thinking=was_refused or ignores_thinking(model, prompt))

    async def aclose(self) -> None:
        await self._clients.aclose()

    def _failure(
        self,
        target: ModelTarget,
        prompt: Prompt,
        stream: StreamedResponse | None,
        output: OutputEstimate,
        error: Exception,
    ) -> ModelError:
        if stream is not None:
            partial = stream.get()
            tokens = to_tokens(prompt, partial, output.tokens, complete=partial.finish_reason is not None)
        elif failures.was_never_served(error):
            tokens = Tokens()
        else:
            tokens = Tokens(estimate_input(prompt), output.tokens, estimated=True)
        if failures.refuses_images(error) and has_images(prompt.entries) and target.format == "openai-chat":
            # One screenshot would otherwise end a session on a text-only model for good.
            self._text_only[target] = True
            detail = f"{target.model} does not read images. The next attempt sends a note in place of each."
            return ModelError("images_unsupported", detail, retryable=True, retry_after=0, tokens=tokens)
        return failures.to_model_error(target, error, tokens)

    async def _build(self, target: ModelTarget) -> Model:
        async with self._building:
            if target not in self._models:
                try:
                    self._models[target] = await asyncio.to_thread(self._import_and_build, target)
                except (UserError, CredentialsFailed) as error:  # A model that is not served, or a damaged key.
                    raise failures.to_model_error(target, error, Tokens()) from None
            return self._models[target]

    def _import_and_build(self, target: ModelTarget) -> Model:
        model = self._clients.model(target)
        _ = model.profile  # Its first use loads the price data.
        return model


def _require_complete(target: ModelTarget, stream: StreamedResponse) -> ModelResponse:
    """A stream that ends early raises nothing by itself."""
    response = stream.get()
    reason = raw_reason(response)
    if response.finish_reason == "error" or reason == "error":
        raise failures.IncompleteStream(f"it ended with {reason or 'an error'}")
    if response.finish_reason is None and not reason:
        if target.format != "anthropic" or stream.state != "complete":  # Only `message_stop` sets that state.
            raise failures.IncompleteStream("the stream ended early")
        response.provider_details = {"finish_reason": NO_REASON_GIVEN}
    return response
