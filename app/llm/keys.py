"""Reads the forms that providers' keys come in, and tells whose a key is."""

import re
from typing import Literal, NamedTuple
from urllib.parse import quote

from pydantic import BaseModel, Field, ValidationError

from app.core.errors import Invalid


class ServiceAccount(BaseModel):
    """A Google key file. No other type is taken: an `external_account` names files, commands and URLs to read."""

    type: Literal["service_account"]
    project_id: str = Field(pattern=r"^[a-z][a-z0-9.:-]{0,98}[a-z0-9]$")
    client_email: str = Field(max_length=320)
    private_key: str = Field(repr=False, max_length=4096, pattern=r"^-----BEGIN (RSA )?PRIVATE KEY-----")
    """Checking a longer one would take seconds."""
    private_key_id: str | None = None
    token_uri: str = "https://oauth2.googleapis.com/token"


class AwsKey(NamedTuple):
    access_key_id: str
    secret_access_key: str
    session_token: str | None = None


class Maker(NamedTuple):
    """A company whose keys can be told by how they start."""

    title: str
    key_pattern: str
    apis: tuple[str, ...]
    domain: str


_MAKERS = (
    Maker("an Anthropic", r"sk-ant-", ("anthropic",), "anthropic.com"),
    Maker("an OpenAI", r"sk-(proj|svcacct)-", ("openai",), "openai.com"),
    Maker("an OpenRouter", r"sk-or-", (), "openrouter.ai"),
    Maker("a Google", r"AIza", ("google", "vertex"), "googleapis.com"),
    Maker("an Amazon", r"ABSK|bedrock-api-key-|A[KS]IA[A-Z0-9]{16}", ("bedrock",), "amazonaws.com"),
    Maker("a Google service account's", r"\{", ("vertex",), "googleapis.com"),
)


def maker_of(key: str) -> Maker | None:
    return next((maker for maker in _MAKERS if re.match(maker.key_pattern, key)), None)


def is_json(key: str) -> bool:
    return key.startswith("{")


def service_account(key: str) -> ServiceAccount:
    try:
        return ServiceAccount.model_validate_json(key)
    except ValidationError as error:
        field = "".join(f" (see its `{name}`)" for name in error.errors()[0]["loc"][:1])
        raise Invalid(
            "invalid_model_key", f"This is not a Google service account's key{field}. Give the whole JSON file's text."
        ) from None


def aws_key(key: str) -> AwsKey | None:
    """From `ACCESS_KEY_ID:SECRET[:SESSION_TOKEN]`. None for a Bedrock API key, which has no colon."""
    return AwsKey(*key.split(":", 2)) if ":" in key else None


def secrets_in(key: str) -> list[str]:
    """The texts to hide wherever a provider may have echoed this key. A key file itself is never sent."""
    return [form for part in (key, *key.split(":")) for form in (part, quote(part, safe=""))]
