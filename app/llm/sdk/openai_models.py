"""OpenAI's client and pydantic-ai's OpenAI models, changed to work with compatible servers and to count all tokens.

tests/test_library_internals.py guards the private names that are overridden here.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, cast

import httpx2
from cachetools import LRUCache
from openai import APIError, AsyncOpenAI
from openai.resources.responses import AsyncResponses
from openai.types.chat import ChatCompletionChunk, ChatCompletionMessageParam
from openai.types.responses import Response, ResponseStreamEvent
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    ModelResponsePart,
    ModelResponseStreamEvent,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import (
    OpenAIChatModel,
    OpenAIResponsesModel,
    OpenAIResponsesStreamedResponse,
    OpenAIStreamedResponse,
)
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from app.llm.sdk.adjustments import SETTING, adjust_messages
from app.llm.sdk.chat_chunks import ChunkReader, ErrorChunk
from app.llm.sdk.chat_http import ChatCompletions, ChatEvents
from app.llm.sdk.history import SIGNED_REASONING
from app.llm.sdk.response import IS_CLOSED, NO_REASON_GIVEN, TOTAL_TOKENS, means_complete
from app.llm.sdk.tools import TakesPreparedTools

_MAX_PREPARED_SETTINGS = 16


class ChatClient(AsyncOpenAI):
    """Sends nothing itself. Set `chat_completions` before its first use."""

    chat_completions: ChatCompletions

    @cached_property
    def chat(self) -> Any:
        return SimpleNamespace(completions=self.chat_completions)


class ResponsesClient(AsyncOpenAI):
    @cached_property
    def responses(self) -> AsyncResponses:
        return _Responses(self)


class _Responses(AsyncResponses):
    async def create(self, **request: Any) -> Any:
        """The SDK walks each message against its type hints, which costs more than the rest of a long run's turn."""
        lists = {name: request[name] for name in ("input", "tools") if isinstance(request.get(name), list)}
        request |= {name: [] for name in lists} | {"extra_body": lists | (request.get("extra_body") or {})}
        return await super().create(**request)


class ChatStream(OpenAIStreamedResponse):
    @cached_property
    def _reader(self) -> ChunkReader:
        return ChunkReader({tool.name for tool in self.model_request_parameters.function_tools})

    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        reader, source = self._reader, cast(ChatEvents, self._response.source)
        try:
            async with aclosing(source.events()) as events:
                async for data, name in events:
                    if chunk := reader.read(data, name):
                        yield chunk
        except ErrorChunk as chunk_error:
            request = httpx2.Request("POST", self.provider_url)
            raise APIError(chunk_error.error["message"], request, body=chunk_error.error) from None
        except httpx2.RequestError:
            if reader.finish_reason is None:  # Otherwise only the usage was lost, and the reply has been paid for.
                raise
        if source.is_done or reader.ends_with_usage:
            reader.finish_reason = reader.finish_reason or NO_REASON_GIVEN

    def get(self) -> ModelResponse:
        response, reader = super().get(), self._reader
        parts: list[ModelResponsePart] = [part for part in response.parts if not isinstance(part, ToolCallPart)]
        for call in reader.calls.calls():
            is_closed = reader.has_closed_calls or not call.awaits_arguments
            details = {"extra_content": call.extra_content, IS_CLOSED: is_closed}
            parts.append(ToolCallPart(call.name, call.arguments, call.id, provider_details=details))
        # Reasoning that was cut off has no signature, and would be refused.
        if parts and isinstance(last := parts[-1], TextPart | ToolCallPart) and means_complete(reader.finish_reason):
            parts[-1] = replace(last, provider_details=(last.provider_details or {}) | reader.signed_reasoning)
        response.parts, response.usage = parts, reader.usage
        if response.finish_reason != "content_filter":
            response.finish_reason = "stop" if reader.finish_reason else None
            response.provider_details = {"finish_reason": reader.finish_reason}
        return response


class ChatModel(TakesPreparedTools, OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return ChatStream

    def prepare_request(
        self, model_settings: ModelSettings | None, model_request_parameters: ModelRequestParameters
    ) -> tuple[ModelSettings | None, ModelRequestParameters]:
        """pydantic-ai copies the parameters eight times, and changes neither our tools nor our instructions."""
        given = model_request_parameters
        if given.output_object:
            return super().prepare_request(model_settings, given)
        if (key := repr(model_settings)) not in self._prepared:
            self._prepared[key] = super().prepare_request(model_settings, ModelRequestParameters())
        settings, parameters = self._prepared[key]
        return settings, replace(
            parameters, function_tools=given.function_tools, instruction_parts=given.instruction_parts
        )

    @cached_property
    def _prepared(self) -> LRUCache[str, tuple[ModelSettings | None, ModelRequestParameters]]:
        return LRUCache(_MAX_PREPARED_SETTINGS)

    def _map_model_response(self, message: ModelResponse) -> ChatCompletionMessageParam | None:
        mapped: Any = super()._map_model_response(message)
        if mapped and message.model_name == self.model_name:  # A gateway's other models cannot check the signature.
            for details in filter(None, (part.provider_details for part in message.parts)):
                mapped.update({name: details[name] for name in SIGNED_REASONING if name in details})
        return cast(ChatCompletionMessageParam | None, mapped)

    async def _map_messages(
        self,
        messages: Sequence[ModelMessage],
        model_request_parameters: ModelRequestParameters,
        *,
        model_settings: ModelSettings | None = None,
    ) -> list[ChatCompletionMessageParam]:
        mapped = await super()._map_messages(messages, model_request_parameters, model_settings=model_settings)
        adjustments = cast(dict[str, Any], model_settings or {}).get(SETTING)
        return adjust_messages(mapped, adjustments) if adjustments else mapped


class ResponsesStream(OpenAIResponsesStreamedResponse):
    def _map_event(self, chunk: ResponseStreamEvent) -> Iterator[ModelResponseStreamEvent]:
        return iter(()) if str(chunk.type) in ("keepalive", "ping") else super()._map_event(chunk)

    def _map_usage(self, response: Response) -> RequestUsage:
        """pydantic-ai drops the total."""
        usage = super()._map_usage(response)
        if response.usage and isinstance(response.usage.total_tokens, int):
            usage.details[TOTAL_TOKENS] = response.usage.total_tokens
        return usage


class ResponsesModel(TakesPreparedTools, OpenAIResponsesModel):
    @property
    def _streamed_response_cls(self) -> type[OpenAIResponsesStreamedResponse]:
        return ResponsesStream
