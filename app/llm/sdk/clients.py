"""Builds each provider's SDK client on a shared HTTP client, with the SDK's own retries off.

Each SDK is imported only when its provider is first used. Call these functions in a thread.
"""

import re
import ssl
from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

import httpx2
from cachetools import LRUCache
from pydantic_ai.models import Model

from app.core.outbound import Outbound
from app.core.outbound.dialer import Dialer, SystemResolver
from app.core.outbound.guard import Destination
from app.core.outbound.http1 import HttpConnectionPool
from app.core.outbound.proxies import Proxies
from app.core.outbound.transport import GuardedTransport
from app.llm.providers import Endpoint, ModelTarget
from app.llm.sdk.tools import TakesPreparedTools
from app.llm.sdk.transport import Route, endpoint_client, sdk_client

_ModelFactory = Callable[[ModelTarget], Model]

_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-(?!oss)|chatgpt|o\d)")
_MAKERS_OWN = ("anthropic", "openai", "openai-chat", "google")
_SET_BY_SDK = {"OpenAI-Organization", "OpenAI-Project"}
_NO_KEY = "none"
"""An SDK that is given no key looks for one in the environment."""

_CONNECT_SECONDS = 15
_KEEP_ALIVE_SECONDS = 30
_MAX_CACHED_CLIENTS = 256


class SdkClients:
    """The operator's endpoints share one HTTP client. Teams' endpoints share another, behind the address guard."""

    def __init__(self, stall_seconds: float, proxies: Proxies, outbound: Outbound | None) -> None:
        transport, timeout = _UnrestrictedTransport(proxies), httpx2.Timeout(stall_seconds, connect=_CONNECT_SECONDS)
        self._http = httpx2.AsyncClient(transport=transport, timeout=timeout)
        self._direct = sdk_client(transport, timeout)
        self._guarded = outbound.client(timeout=self._http.timeout) if outbound else None
        self._route = Route(transport, timeout, None)
        self._guarded_route = Route(outbound.transport, timeout, outbound.max_reply_bytes) if outbound else None
        self._factories: LRUCache[tuple[Endpoint, str], _ModelFactory] = LRUCache(_MAX_CACHED_CLIENTS)

    def model(self, target: ModelTarget) -> Model:
        endpoint, format = target.endpoint, target.format
        if (endpoint, format) not in self._factories:
            connect = {"anthropic": _anthropic, "google": _google, "bedrock": _bedrock}.get(format, _responses)
            if format == "openai-chat":
                connect = partial(_chat, route=self._guarded_route if endpoint.is_teams else self._route)
            self._factories[endpoint, format] = connect(endpoint, *self._http_and_key(endpoint))
        return self._factories[endpoint, format](target)

    async def aclose(self) -> None:
        await self._http.aclose()

    def _http_and_key(self, endpoint: Endpoint) -> tuple[httpx2.AsyncClient, str]:
        if endpoint.is_teams:
            assert self._guarded is not None
            return endpoint_client(endpoint, self._guarded), _NO_KEY
        if _takes_sdk_variables(endpoint):
            return self._direct, endpoint.key or _NO_KEY
        return endpoint_client(endpoint, self._http), _NO_KEY


def _takes_sdk_variables(endpoint: Endpoint) -> bool:
    """The SDK's own variables, such as ANTHROPIC_CUSTOM_HEADERS, are meant for the maker's provider alone."""
    return not endpoint.is_teams and endpoint.provider in _MAKERS_OWN and dict(endpoint.headers).keys() <= _SET_BY_SDK


def _anthropic(endpoint: Endpoint, http: httpx2.AsyncClient, key: str) -> _ModelFactory:
    from anthropic import AsyncAnthropic, AsyncAnthropicVertex
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    class ClaudeModel(TakesPreparedTools, AnthropicModel):
        pass

    client: AsyncAnthropic | AsyncAnthropicVertex
    if endpoint.api == "vertex":
        client = AsyncAnthropicVertex(
            project_id=endpoint.project,
            region=endpoint.region or "global",
            access_token=key,
            base_url=f"{endpoint.url}/v1",
            http_client=http,
            max_retries=0,
        )
    else:
        client = AsyncAnthropic(api_key=key, base_url=endpoint.url, http_client=http, max_retries=0)
    _ = client.beta.messages  # The SDK imports a resource on first use.
    provider = AnthropicProvider(anthropic_client=client)
    return lambda target: ClaudeModel(target.model_id, provider=provider, profile=_base_profile(provider, target))


def _responses(endpoint: Endpoint, http: httpx2.AsyncClient, key: str) -> _ModelFactory:
    from pydantic_ai.providers.azure import AzureProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    from app.llm.sdk.openai_models import ResponsesClient, ResponsesModel

    client = ResponsesClient(api_key=key, base_url=endpoint.url, http_client=http, max_retries=0)
    _set_account(client, endpoint)
    # Azure's v1 API takes OpenAI's plain client.
    provider = (AzureProvider if endpoint.api == "azure" else OpenAIProvider)(openai_client=cast(Any, client))
    return lambda target: ResponsesModel(target.model_id, provider=provider, profile=_base_profile(provider, target))


def _chat(endpoint: Endpoint, http: httpx2.AsyncClient, key: str, route: Route | None) -> _ModelFactory:
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    from app.llm.sdk.chat_http import ChatCompletions
    from app.llm.sdk.openai_models import ChatClient, ChatModel

    assert route is not None
    client = ChatClient(api_key=key, base_url=endpoint.url, http_client=http, max_retries=0)
    _set_account(client, endpoint)
    bearer = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    headers = dict(endpoint.headers) | bearer
    if _takes_sdk_variables(endpoint):
        about_sdk = client.platform_headers().items() | {("User-Agent", client.user_agent)}
        headers |= {
            name: value
            for name, value in client.default_headers.items()
            if isinstance(value, str) and (name, value) not in about_sdk
        }
    sent = {name.lower(): value for name, value in headers.items()}
    client.chat_completions = ChatCompletions(endpoint.url, sent, route)
    provider = OpenAIProvider(openai_client=client)

    def chat_model(target: ModelTarget) -> Model:
        profile = OpenAIModelProfile(openai_chat_streaming_repeats_usage_totals=True)  # So it counts none itself.
        if not _OPENAI_MODEL.match(target.base_model):
            # Other servers know only `max_tokens`, and we cannot tell which of their models think.
            profile.update(OpenAIModelProfile(openai_chat_supports_max_completion_tokens=False, supports_thinking=True))
        return ChatModel(target.model_id, provider=provider, profile=_base_profile(provider, target) | profile)

    return chat_model


def _set_account(client: Any, endpoint: Endpoint) -> None:
    """Given None for these, OpenAI's client would read the process's environment."""
    client.organization = dict(endpoint.headers).get("OpenAI-Organization")
    client.project = dict(endpoint.headers).get("OpenAI-Project")


def _google(endpoint: Endpoint, http: httpx2.AsyncClient, key: str) -> _ModelFactory:
    from google.genai import Client
    from google.genai.types import HttpOptions
    from google.oauth2.credentials import Credentials
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    from app.llm.sdk.google_model import GeminiModel

    is_vertex = endpoint.api == "vertex"
    # Without a context, the SDK reads the CA bundle for clients of its own that it never uses.
    tls = {"verify": _ssl_context(), "ssl": _ssl_context()}
    options = HttpOptions(
        base_url=endpoint.url,
        api_version="v1beta1" if is_vertex else "v1beta",
        httpx_async_client=http,
        client_args={"verify": _ssl_context()},
        async_client_args=tls,
    )
    access: dict[str, Any] = {"api_key": key}
    if endpoint.project:
        credentials = cast(Any, Credentials)(key)
        access = {"project": endpoint.project, "location": endpoint.region or "global", "credentials": credentials}
    client = Client(vertexai=is_vertex, http_options=options, **access)
    provider = GoogleCloudProvider(client=client) if is_vertex else GoogleProvider(client=client)
    return lambda target: GeminiModel(target.model_id, provider=provider, profile=_base_profile(provider, target))


def _bedrock(endpoint: Endpoint, http: httpx2.AsyncClient, key: str) -> _ModelFactory:
    from app.llm.sdk.bedrock_model import ConverseModel

    return partial(ConverseModel, http=http)


def _base_profile(provider: Any, target: ModelTarget) -> Any:
    """What pydantic-ai knows of the model that a deployment name stands for."""
    return (target.base_model != target.model_id and provider.model_profile(target.base_model)) or {}


@cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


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
