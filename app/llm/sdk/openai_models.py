"""pydantic-ai's OpenAI models, changed to keep the total token count and the first reason to distrust a turn."""

from collections.abc import AsyncIterator

from openai.types import CompletionUsage
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import ChoiceDelta
from openai.types.responses import Response, ResponseUsage
from pydantic_ai.models.openai import (
    OpenAIChatModel,
    OpenAIResponsesModel,
    OpenAIResponsesStreamedResponse,
    OpenAIStreamedResponse,
)
from pydantic_ai.usage import RequestUsage

from app.llm.sdk.response import TOTAL_TOKENS, means_complete


class ChatStream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        """Some proxies follow `length` with `tool_calls`, and Azure's filter reports in a chunk with no delta."""
        incomplete = None
        async for chunk in super().validate_chunks():
            if chunk.choices and (choice := chunk.choices[0]).finish_reason:
                if incomplete is None and not means_complete(choice.finish_reason):
                    incomplete = choice.finish_reason
                choice.finish_reason = incomplete or choice.finish_reason
                choice.delta = choice.delta or ChoiceDelta()
            yield chunk

    def _map_usage(self, response: ChatCompletionChunk) -> RequestUsage:
        return _with_total(super()._map_usage(response), response.usage)


class ChatModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return ChatStream


class ResponsesStream(OpenAIResponsesStreamedResponse):
    def _map_usage(self, response: Response) -> RequestUsage:
        return _with_total(super()._map_usage(response), response.usage)


class ResponsesModel(OpenAIResponsesModel):
    @property
    def _streamed_response_cls(self) -> type[OpenAIResponsesStreamedResponse]:
        return ResponsesStream


def _with_total(usage: RequestUsage, reported: CompletionUsage | ResponseUsage | None) -> RequestUsage:
    """pydantic-ai drops the total, and has no public hook for usage. tests/llm/test_usage.py guards these overrides."""
    if reported and isinstance(reported.total_tokens, int):
        usage.details[TOTAL_TOKENS] = reported.total_tokens
    return usage
