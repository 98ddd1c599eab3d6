"""The parts of a listed server's settings that only a REST API has. docs/rest-apis.md describes them."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

STORED_PREFIX = "sha256:"
"""With a digest, it stands in a stored server's `openapi` for a document that was given whole."""


class KeyParameter(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    location: Literal["header", "query", "cookie"]


class Declared(BaseModel):
    """What a document said of its API's address and sign-in when the server was listed.

    It is stored, so fields may only be added. A refreshed document never changes it, since credentials go there.
    """

    model_config = ConfigDict(frozen=True)

    url: str | None = None
    issuer: str | None = Field(default=None, description="Of an `openIdConnect` scheme.")
    authorization_endpoint: str | None = None
    token_endpoint: str | None = Field(default=None, description="Of the authorization code flow.")
    client_credentials_endpoint: str | None = None
    bearer: bool = False
    basic: bool = False
    api_keys: tuple[KeyParameter, ...] = Field(default=(), description="API keys that are needed together.")

    @property
    def has_consent(self) -> bool:
        return bool(self.issuer or self.token_endpoint)

    @property
    def has_sign_in(self) -> bool:
        return bool(self.has_consent or self.client_credentials_endpoint or self.bearer or self.basic or self.api_keys)

    @property
    def provider_urls(self) -> tuple[str | None, ...]:
        return self.issuer, self.authorization_endpoint, self.token_endpoint, self.client_credentials_endpoint


def is_url(openapi: object) -> bool:
    return isinstance(openapi, str) and re.match(r"(?i)\s*https?://", openapi) is not None


def is_document(openapi: object) -> bool:
    """Whether this is a document itself. No URL or file name has a line break or starts with a brace."""
    if not isinstance(openapi, str):
        return isinstance(openapi, dict)
    return "\n" in openapi.strip() or openapi.lstrip("\ufeff \t\r\n").startswith("{")


def document_bytes(document: str | dict[str, Any]) -> bytes:
    text = document if isinstance(document, str) else json.dumps(document, default=str)  # TOML has dates.
    return text.encode(errors="replace")


def digest_of(openapi: str | dict[str, Any] | Path) -> str:
    return hashlib.sha256(document_bytes(str(openapi) if isinstance(openapi, Path) else openapi)).hexdigest()
