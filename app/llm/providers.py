"""Which providers exist, and where the environment says to reach them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from app.core.errors import Invalid


@dataclass(frozen=True)
class ModelProvider:
    name: str
    key_variables: tuple[str, ...]
    url_variable: str
    default_url: str
    default_model: str | None
    model_pattern: str = r"[!-~]{1,200}"
    header_variables: Mapping[str, str] = field(default_factory=dict)

    def key(self, environ: Mapping[str, str]) -> str:
        return next(filter(None, (environ.get(name, "").strip() for name in self.key_variables)), "")


_OPENAI_URL = "https://api.openai.com/v1"
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
PROVIDERS = {
    provider.name: provider
    for provider in (
        ModelProvider(
            "anthropic", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", "https://api.anthropic.com", "claude-sonnet-5-5"
        ),
        ModelProvider(
            "openai",
            ("OPENAI_API_KEY",),
            "OPENAI_BASE_URL",
            _OPENAI_URL,
            "gpt-6.1-terra",
            header_variables=_OPENAI_HEADERS,
        ),
        ModelProvider(
            "openai-chat", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", _OPENAI_URL, None, header_variables=_OPENAI_HEADERS
        ),
        ModelProvider(
            "google",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
            "GOOGLE_GEMINI_BASE_URL",
            "https://generativelanguage.googleapis.com",
            "gemini-3.8-flash",
            # Gemini takes the model in the URL's path, and users choose the model.
            model_pattern=r"(models/|tunedModels/)?[A-Za-z0-9](?!.*\.\.)[A-Za-z0-9._-]{0,199}",
        ),
    )
}


@dataclass(frozen=True)
class ModelTarget:
    """A model, with all that is needed to reach it."""

    provider: ModelProvider
    model_id: str
    url: str = field(repr=False)
    key: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)

    @property
    def model(self) -> str:
        return f"{self.provider.name}:{self.model_id}"

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]


def resolve(model: str, environ: Mapping[str, str]) -> ModelTarget:
    prefix, _, model_id = model.partition(":")
    provider = PROVIDERS.get(prefix)
    if provider is None or not re.fullmatch(provider.model_pattern, model_id):
        raise Invalid(
            "unknown_model",
            f"{model[:100]!r} is not a model name. Write PROVIDER:ID, such as anthropic:claude-sonnet-5-5. "
            f"The providers are {', '.join(PROVIDERS)}.",
        )
    key, url = provider.key(environ), environ.get(provider.url_variable, "").strip()
    variables = " or ".join(provider.key_variables)
    is_compatible = provider.name == "openai-chat"
    if not key and not (is_compatible and url):
        alternative = f", or {provider.url_variable} for a server that needs none," if is_compatible else ""
        raise Invalid(
            "provider_key_missing",
            f"{model} needs a provider key. Set {variables}{alternative} where the service runs, and restart it.",
        )
    if not re.fullmatch("[ -~]*", key):
        raise Invalid(
            "provider_key_missing",
            f"{variables} holds a character that no key has. Copy the key again, and restart the service.",
        )
    if url and not _is_http_url(url):
        raise Invalid(
            "provider_url_invalid",
            f"{provider.url_variable} is not an http:// or https:// URL. Correct it, and restart the service.",
        )
    headers = {
        header: value for header, name in provider.header_variables.items() if (value := environ.get(name, "").strip())
    }
    return ModelTarget(provider, model_id, url or provider.default_url, key, headers)


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
