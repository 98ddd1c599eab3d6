"""The values that OAuth steps pass to each other. Several are stored, so fields may only be added."""

import re
import time
from dataclasses import dataclass
from typing import Literal, Self

import httpx2
from mcp.client import oauth as sdk
from pydantic import BaseModel, ConfigDict, Field

_SCOPE = re.compile(r"[!#-\[\]-~]{1,500}")
_MAX_SCOPES = 200


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class OAuthProvider(_Value):
    """An authorization server whose identity has been checked."""

    issuer: str
    declared_issuer: str | None = None
    """What its metadata calls it, where the operator accepted a difference."""
    token_endpoint: str
    authorization_endpoint: str | None = None
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    scopes: tuple[str, ...] = ()
    pkce_methods: tuple[str, ...] = ()
    auth_methods: tuple[str, ...] = ()
    grant_types: tuple[str, ...] = ()
    reads_metadata_documents: bool = False
    sends_iss: bool = False


class DiscoveryResult(_Value):
    provider: OAuthProvider
    resource: str
    resource_scopes: tuple[str, ...] = ()


class ProviderClient(_Value):
    kind: Literal["pre_registered", "metadata_document", "dynamic"]
    id: str
    auth_method: str | None = None
    secret: str | None = Field(default=None, repr=False)
    """Only for a dynamic client. A pre-registered client's is read at each use, so that it can be rotated."""
    secret_expires_at: float | None = None
    scopes: tuple[str, ...] | None = None
    """All that a dynamic client may ask for, if its provider said."""
    refused_scopes: tuple[str, ...] = ()
    """Those that its provider neither lists nor would register it with."""
    registration_id: str | None = None


class ConsentRequest(_Value):
    format: Literal[1] = 1
    url: str = Field(repr=False)
    state: str = Field(repr=False)
    verifier: str = Field(repr=False)
    redirect_uri: str
    provider: OAuthProvider
    client: ProviderClient
    resource: str
    scopes: tuple[str, ...]


class UpstreamGrant(_Value):
    """The tokens for one connection, with all that is needed to refresh or revoke them. Stored sealed."""

    format: Literal[1] = 1
    type: Literal["authorization_code", "client_credentials"]
    access_token: str = Field(repr=False)
    refresh_token: str | None = Field(default=None, repr=False)
    issued_at: float
    expires_at: float | None = None
    scopes: tuple[str, ...] = ()
    requested_scopes: tuple[str, ...] = ()
    provider: OAuthProvider
    client: ProviderClient
    resource: str

    @property
    def renewable(self) -> bool:
        return self.type == "client_credentials" or self.refresh_token is not None

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.expires_at is None else self.expires_at - time.time()

    def is_due(self, margin: float) -> bool:
        """A token that lives for less than twice the margin is due at half its life."""
        return self.expires_at is not None and self.seconds_left <= min(margin, (self.expires_at - self.issued_at) / 2)


def same_issuer(one: str, other: str) -> bool:
    """Issuers are compared as strings. Only a bare origin may differ, by its trailing slash."""
    shorter, longer = sorted((one, other), key=len)
    return one == other or (longer == f"{shorter}/" and shorter.count("/") == 2)


@dataclass(frozen=True)
class Challenge:
    """What a server's WWW-Authenticate header asks for."""

    scopes: tuple[str, ...] = ()
    metadata_url: str | None = None
    wants_more_scope: bool = False

    @classmethod
    def read(cls, header: str | None) -> Self:
        response = httpx2.Response(401, headers={b"www-authenticate": (header or "").encode(errors="replace")})
        parsed = sdk.Challenge.from_response(response, "")
        assert parsed is not None
        return cls(read_scopes(parsed.params.get("scope")), parsed.resource_metadata_url, parsed.insufficient_scope)


def read_scopes(value: object) -> tuple[str, ...]:
    """From a list or a string. GitHub and Slack separate them with commas."""
    parts = value if isinstance(value, list | tuple) else [value]
    words = " ".join(part for part in parts if isinstance(part, str)).replace(",", " ").split()
    return tuple(dict.fromkeys(filter(_SCOPE.fullmatch, words)))[:_MAX_SCOPES]
