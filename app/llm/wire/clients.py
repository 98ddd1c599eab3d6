"""Builds each provider's client on one shared pool, with the SDK's own retries off.

Each SDK is imported only when its provider is first used. Call these functions in a thread.
"""

import re
from collections.abc import Callable
from typing import Any

import httpx2
from pydantic_ai.models import Model

from app.llm.providers import Target
from app.llm.wire.pool import ssl_context

ModelFactory = Callable[[str], Model]

_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-(?!oss)|chatgpt|o\d)")


def connect(target: Target, pool: httpx2.AsyncClient) -> ModelFactory:
    return {"anthropic": _anthropic, "google": _google}.get(target.provider.name, _openai)(target, pool)


def _anthropic(target: Target, pool: httpx2.AsyncClient) -> ModelFactory:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(api_key=target.key, base_url=target.url, http_client=pool, max_retries=0)
    _ = client.beta.messages  # The SDK imports a resource on first use.
    provider = AnthropicProvider(anthropic_client=client)
    return lambda model_id: AnthropicModel(model_id, provider=provider)


def _openai(target: Target, pool: httpx2.AsyncClient) -> ModelFactory:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(api_key=target.key or "none", base_url=target.url, http_client=pool, max_retries=0)
    # Given None for these, the SDK would read the process's environment.
    client.organization = target.headers.get("OpenAI-Organization")
    client.project = target.headers.get("OpenAI-Project")
    _send_as_given(client.responses, "input")
    _send_as_given(client.chat.completions, "messages")
    provider = OpenAIProvider(openai_client=client)

    def chat_model(model_id: str) -> Model:
        profile = OpenAIModelProfile(
            openai_chat_streaming_requires_finish_reason=True, openai_chat_streaming_repeats_usage_totals=True
        )
        if not _OPENAI_MODEL.match(model_id):
            # Other servers know only `max_tokens`, and we cannot tell which of their models think.
            profile.update(OpenAIModelProfile(openai_chat_supports_max_completion_tokens=False, supports_thinking=True))
        return OpenAIChatModel(model_id, provider=provider, profile=profile)

    if target.provider.name == "openai-chat":
        return chat_model
    return lambda model_id: OpenAIResponsesModel(model_id, provider=provider)


def _send_as_given(resource: Any, transcript: str) -> None:
    """The SDK walks each message against its type hints, which costs more than the rest of a long run's turn."""
    create = resource.create

    def quick_create(**request: Any) -> Any:
        lists = {name: request[name] for name in (transcript, "tools") if isinstance(request.get(name), list)}
        extra_body = lists | (request.get("extra_body") or {})
        return create(**request | {name: [] for name in lists} | {"extra_body": extra_body})

    resource.create = quick_create


def _google(target: Target, pool: httpx2.AsyncClient) -> ModelFactory:
    from google.genai import Client
    from google.genai.types import HttpOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    # Without a context, the SDK reads the CA bundle for clients of its own that it never uses.
    tls = {"verify": ssl_context(), "ssl": ssl_context()}
    options = HttpOptions(
        base_url=target.url,
        api_version="v1beta",
        httpx_async_client=pool,
        client_args={"verify": ssl_context()},
        async_client_args=tls,
    )
    provider = GoogleProvider(client=Client(vertexai=False, api_key=target.key, http_options=options))
    return lambda model_id: GoogleModel(model_id, provider=provider)
