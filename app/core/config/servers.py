"""The operator's list of servers. docs/connecting.md describes each field."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
_FLOW_PARAMS = {"response_type", "client_id", "redirect_uri", "scope", "state", "resource"}
_SECRET_PARAMS = {"grant_type", "code", "code_challenge", "code_challenge_method", "code_verifier", "refresh_token"}


def _expand(text: str, info: ValidationInfo) -> str:
    """`${NAME}` keeps secrets out of the file. Only the operator's text is ever expanded."""
    environ = (info.context or {}).get("environ", {})

    def value(reference: re.Match[str]) -> str:
        if reference[1]:
            return reference[0][1:]
        if not environ.get(reference[2]):
            raise ValueError(f"the variable {reference[2]} is not set. Set it in the environment or in .env")
        return str(environ[reference[2]])

    return _REFERENCE.sub(value, text)


def _url_with(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        parts = urlsplit(url.strip())
        if parts.scheme not in schemes or not parts.hostname or parts.port == 0 or "@" in parts.netloc:
            raise ValueError(f"must be a URL that starts with {schemes[0]}:// and holds no user name or password")
        return url.strip()

    return AfterValidator(check)


def _not_ours(params: dict[str, str]) -> dict[str, str]:
    if taken := sorted(params.keys() & (_FLOW_PARAMS | _SECRET_PARAMS)):
        raise ValueError(f"cannot hold {', '.join(taken)}. Scopes, the client and the resource have their own fields")
    return params


_Text = Annotated[str, AfterValidator(_expand)]
_WebUrl = Annotated[_Text, _url_with("https", "http")]
_Params = Annotated[dict[str, _Text], AfterValidator(_not_ours)]
_VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Words = Annotated[tuple[str, ...], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)]

AuthKind = Literal["auto", "oauth", "client_credentials", "bearer", "headers", "none"]
AuthMethod = Literal["client_secret_basic", "client_secret_post", "private_key_jwt", "none"]


class Variable(BaseModel):
    """A part of a stdio server's environment that each user fills."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    description: str | None = None
    required: bool = True


class OAuthOptions(BaseModel):
    """How we deal with one server's provider. The defaults are the strict reading of the specifications."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    client_id: _Text | None = None
    client_secret: _Text | None = Field(default=None, repr=False)
    private_key: _Text | None = Field(default=None, repr=False)
    key_id: str | None = None
    signing_algorithm: str | None = None
    token_endpoint_auth_method: AuthMethod | None = None
    registration: Literal["auto", "metadata_document", "dynamic"] = "auto"
    registration_params: dict[str, Any] = Field(default={}, repr=False)

    scopes: _Words | None = None
    authorization_params: _Params = {}
    token_params: _Params = Field(default={}, repr=False)

    issuer: _WebUrl | None = None
    authorization_endpoint: _WebUrl | None = None
    token_endpoint: _WebUrl | None = None
    revocation_endpoint: _WebUrl | None = None
    resource: _Text | None = None
    send_resource: bool = True
    assume_pkce: bool = False
    accept_issuer: _Text | None = None

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if (self.client_secret or self.private_key) and not self.client_id:
            raise ValueError("a client_secret or a private_key needs a client_id")
        if self.client_secret and self.private_key:
            raise ValueError("give a client_secret or a private_key, not both")
        if self.token_endpoint and not (self.issuer and self.client_id):
            raise ValueError("a token_endpoint needs an issuer and a client_id")
        if (self.authorization_endpoint or self.revocation_endpoint) and not self.token_endpoint:
            raise ValueError("endpoints replace the provider's metadata, so give the token_endpoint too")
        return self


class ListedServer(OAuthOptions):
    title: str | None = None
    description: str | None = None

    url: Annotated[_Text, _url_with("https", "http", "wss", "ws")] | None = Field(default=None, repr=False)
    auth: AuthKind = "auto"
    headers: dict[str, _Text] = Field(default={}, repr=False)

    command: Annotated[tuple[_Text, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)] = ()
    args: tuple[_Text, ...] = ()
    cwd: _Text | None = None
    env: dict[_VariableName, _Text] = Field(default={}, repr=False)
    variables: Annotated[
        dict[_VariableName, Variable],
        BeforeValidator(lambda names: {str(name): {} for name in names} if isinstance(names, list) else names),
    ] = {}

    @model_validator(mode="after")
    def _is_remote_or_local(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give a url or a command, and not both")
        remote = {"auth", "headers", *OAuthOptions.model_fields}
        if stray := sorted(self.model_fields_set & ({"args", "cwd", "env", "variables"} if self.url else remote)):
            raise ValueError(f"a server with a {'url' if self.url else 'command'} cannot have {', '.join(stray)}")
        if both := sorted(self.env.keys() & self.variables.keys()):
            raise ValueError(f"{', '.join(both)} is in both env and variables. Keep one")
        if self.auth == "client_credentials" and not (self.client_secret or self.private_key):
            raise ValueError("client_credentials needs a client_id, and a client_secret or a private_key")
        return self
