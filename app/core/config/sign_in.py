"""Ways in, beside keys. docs/sign-in.md describes each field."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from app.core.config.servers import _Text, _WebUrl, _Words
from app.core.shapes import Label

# Only signatures that a public key checks: with a shared secret, whoever can check a token can also make one.
Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "Ed25519"]

_Scope = Literal["tools", "runs", "runs:read", "connections", "usage", "approvals"]
_Slug = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")]
_Domain = Annotated[str, StringConstraints(to_lower=True, pattern=r"^(\*|[^@*\s]+)$")]


class OpenIdProvider(BaseModel):
    """Where people sign in to the console."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    title: str | None = None
    issuer: _WebUrl
    client_id: _Text
    client_secret: _Text | None = Field(default=None, repr=False)
    token_endpoint_auth_method: Literal["client_secret_basic", "client_secret_post"] = "client_secret_basic"
    scopes: _Words = ("openid", "email")
    admit_domains: tuple[_Domain, ...] = ()
    trust_email: bool = False
    team: Label | None = None

    @model_validator(mode="after")
    def _asks_for_an_id_token(self) -> Self:
        if "openid" not in self.scopes:
            raise ValueError("scopes must include openid")
        return self


class JwtIssuer(BaseModel):
    """The host application's own issuer, whose tokens stand for its users."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    issuer: Annotated[_Text, Field(min_length=1)]
    audience: Annotated[_Text, Field(min_length=1)]
    jwks_url: _WebUrl
    algorithms: tuple[Algorithm, ...] = Field(default=("RS256", "ES256"), min_length=1)
    user_claim: str = "sub"
    team_claim: str | None = None
    scopes_claim: str | None = None
    scopes: tuple[_Scope, ...] = ("tools", "runs", "connections", "usage")


class SignInConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    passwords: bool = True
    openid: dict[_Slug, OpenIdProvider] = {}
    jwt: tuple[JwtIssuer, ...] = ()

    @model_validator(mode="after")
    def _issuers_differ(self) -> Self:
        if len({entry.issuer for entry in self.jwt}) < len(self.jwt):
            raise ValueError("two jwt entries name one issuer. Keep one")
        return self
