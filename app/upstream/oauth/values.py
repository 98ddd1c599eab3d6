"""What the steps hand each other. Several are stored, so they are our own types and only ever gain fields."""

import time
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class Provider(_Value):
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
    reads_metadata_documents: bool = False
    sends_iss: bool = False


class Discovered(_Value):
    provider: Provider
    resource: str
    resource_scopes: tuple[str, ...] = ()


class Client(_Value):
    kind: Literal["pre_registered", "metadata_document", "dynamic"]
    id: str
    auth_method: str | None = None
    secret: str | None = Field(default=None, repr=False)
    """Of a dynamic client. A pre-registered one's is looked up at each use, so that it can be rotated."""
    secret_expires_at: float | None = None
    scopes: tuple[str, ...] | None = None
    """All that a dynamic client may ask for, if its provider said."""
    registration_id: str | None = None


class ConsentRequest(_Value):
    format: Literal[1] = 1
    url: str = Field(repr=False)
    state: str = Field(repr=False)
    verifier: str = Field(repr=False)
    redirect_uri: str
    provider: Provider
    client: Client
    resource: str
    scopes: tuple[str, ...]


class Grant(_Value):
    format: Literal[1] = 1
    type: Literal["authorization_code", "client_credentials"]
    access_token: str = Field(repr=False)
    refresh_token: str | None = Field(default=None, repr=False)
    issued_at: float
    expires_at: float | None = None
    scopes: tuple[str, ...] = ()
    requested_scopes: tuple[str, ...] = ()
    provider: Provider
    client: Client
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
