"""pydantic-ai's Gemini model, changed to count the thinking that shows only in `totalTokenCount`."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, cast

from google.genai.types import GenerateContentResponse
from pydantic_ai.models import StreamedResponse
from pydantic_ai.models.google import GoogleModel

from app.llm.sdk.tools import TakesPreparedTools


class GeminiModel(TakesPreparedTools, GoogleModel):
    async def _process_streamed_response(
        self, response: AsyncIterator[GenerateContentResponse], *args: Any, **kwargs: Any
    ) -> StreamedResponse:
        """pydantic-ai has no public hook for chunks or usage. tests/llm/test_usage.py guards this override."""
        chunks = cast(AsyncGenerator[GenerateContentResponse], response)
        return await super()._process_streamed_response(_with_all_thoughts(chunks), *args, **kwargs)


async def _with_all_thoughts(chunks: AsyncGenerator[GenerateContentResponse]) -> AsyncIterator[GenerateContentResponse]:
    async with aclosing(chunks):
        async for chunk in chunks:
            if (usage := chunk.usage_metadata) and usage.total_token_count and usage.prompt_token_count:
                others = (usage.prompt_token_count, usage.candidates_token_count, usage.tool_use_prompt_token_count)
                rest = usage.total_token_count - sum(filter(None, others))
                usage.thoughts_token_count = max(usage.thoughts_token_count or 0, rest)
            yield chunk
