"""Builds each provider's SDK client on one shared HTTP client, with the SDK's own retries off.

Each SDK is imported only when its provider is first used. Call these functions in a thread.
"""

import re
import ssl
from collections.abc import Callable
from functools import cache
from typing import Any

import httpx2
from pydantic_ai.models import Model

from app.core.outbound.dialer import Dialer, SystemResolver
from app.core.outbound.guard import Destination
from app.core.outbound.http1 import HttpConnectionPool
from app.core.outbound.proxies import Proxies
from app.core.outbound.transport import GuardedTransport
from app.llm.providers import ModelTarget

ModelFactory = Callable[[str], Model]

_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-(?!oss)|chatgpt|o\d)")

_CONNECT_SECONDS = 15
_KEEP_ALIVE_SECONDS = 30


def connect(target: ModelTarget, pool: httpx2.AsyncClient) -> ModelFactory:
    return {"anthropic": _anthropic, "google": _google}.get(target.provider.name, _openai)(target, pool)


def _anthropic(target: ModelTarget, pool: httpx2.AsyncClient) -> ModelFactory:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(api_key=target.key, base_url=target.url, http_client=pool, max_retries=0)
    _ = client.beta.messages  # The SDK imports a resource on first use.
    provider = AnthropicProvider(anthropic_client=client)
    return lambda model_id: AnthropicModel(model_id, provider=provider)


def _openai(target: ModelTarget, pool: httpx2.AsyncClient) -> ModelFactory:
    from openai import AsyncOpenAI
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    from app.llm.sdk.openai_models import ChatModel, ResponsesModel

    client = AsyncOpenAI(api_key=target.key or "none", base_url=target.url, http_client=pool, max_retries=0)
    # Given None for these, the SDK would read the process's environment.
    client.organization = target.headers.get("OpenAI-Organization")
    client.project = target.headers.get("OpenAI-Project")
    _skip_request_transform(client.responses, "input")
    _skip_request_transform(client.chat.completions, "messages")
    provider = OpenAIProvider(openai_client=client)

    def chat_model(model_id: str) -> Model:
        profile = OpenAIModelProfile(
            openai_chat_streaming_requires_finish_reason=True, openai_chat_streaming_repeats_usage_totals=True
        )
        if not _OPENAI_MODEL.match(model_id):
            # Other servers know only `max_tokens`, and we cannot tell which of their models think.
            profile.update(OpenAIModelProfile(openai_chat_supports_max_completion_tokens=False, supports_thinking=True))
        return ChatModel(model_id, provider=provider, profile=profile)

    if target.provider.name == "openai-chat":
        return chat_model
    return lambda model_id: ResponsesModel(model_id, provider=provider)


def _skip_request_transform(resource: Any, transcript: str) -> None:
    """The SDK walks each message against its type hints, which costs more than the rest of a long run's turn."""
    create = resource.create

    def quick_create(**request: Any) -> Any:
        lists = {name: request[name] for name in (transcript, "tools") if isinstance(request.get(name), list)}
        extra_body = lists | (request.get("extra_body") or {})
        return create(**request | {name: [] for name in lists} | {"extra_body": extra_body})

    resource.create = quick_create


def _google(target: ModelTarget, pool: httpx2.AsyncClient) -> ModelFactory:
    from google.genai import Client
    from google.genai.types import HttpOptions
    from pydantic_ai.providers.google import GoogleProvider

    from app.llm.sdk.google_model import GeminiModel

    # Without a context, the SDK reads the CA bundle for clients of its own that it never uses.
    tls = {"verify": _ssl_context(), "ssl": _ssl_context()}
    options = HttpOptions(
        base_url=target.url,
        api_version="v1beta",
        httpx_async_client=pool,
        client_args={"verify": _ssl_context()},
        async_client_args=tls,
    )
    provider = GoogleProvider(client=Client(vertexai=False, api_key=target.key, http_options=options))
    return lambda model_id: GeminiModel(model_id, provider=provider)


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def create_http_client(stall_seconds: float, proxies: Proxies) -> httpx2.AsyncClient:
    timeout = httpx2.Timeout(stall_seconds + _CONNECT_SECONDS, connect=_CONNECT_SECONDS)
    return httpx2.AsyncClient(transport=_UnrestrictedTransport(proxies), timeout=timeout)


class _UnrestrictedTransport(GuardedTransport):
    """The operator chose the providers' addresses, so none is refused."""

    def __init__(self, proxies: Proxies) -> None:
        dialer = Dialer(None, SystemResolver(), proxies)
        super().__init__(HttpConnectionPool(dialer, keep_alive_seconds=_KEEP_ALIVE_SECONDS), max_reply_bytes=None)

    def destination_of(self, url: httpx2.URL) -> Destination:
        secure = url.scheme == "https"
        return Destination(url.raw_host.decode(), url.port or (443 if secure else 80), secure)

    async def aclose(self) -> None:
        await self._connections.aclose()
