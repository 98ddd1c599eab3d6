import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from app.connections.models import TEAM_PREFIX
from app.core.config import AuthMethod
from app.core.edits import Edit
from app.core.schemas import Body, Label, Problem, Public

Status = Literal["pending", "connected", "needs_authorization", "disabled", "blocked"]
AuthType = Literal["oauth", "bearer", "basic", "headers", "client_credentials", "none", "variables"]

RESERVED_NAME = "deputize"
"""Rules use it for the built-in tools, so no connection or server may have it."""
_MAX_NAME_LENGTH = 64
_HEADERS_OF_OURS = re.compile(
    r"host|accept(-encoding)?|content-.*|transfer-encoding|connection|keep-alive|upgrade|te|trailer|expect"
    r"|last-event-id|proxy-.*|sec-websocket-.*|mcp-(session-id|protocol-version|method|name|param-.*)"
)


def _name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9_-]*[a-z0-9])?", name) or "__" in name:
        raise ValueError("use a-z, 0-9, - and _, with a letter or digit at each end and no two _ in a row")
    return name


def full_name(name: str, *, shared: bool) -> str:
    """The name as it is stored. A team's may be given with its prefix or without."""
    if not shared and (name == RESERVED_NAME or name.startswith(TEAM_PREFIX)):
        raise ValueError(
            f"the name `deputize` is reserved, and `{TEAM_PREFIX}` is for team connections. Choose another"
        )
    if shared and len(name := TEAM_PREFIX + name.removeprefix(TEAM_PREFIX)) > _MAX_NAME_LENGTH:
        raise ValueError(f"with `{TEAM_PREFIX}` before it, the name is over {_MAX_NAME_LENGTH} characters. Shorten it")
    return name


def check_header_name(name: str) -> str:
    if not re.fullmatch(r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,128}", name):
        raise ValueError("is not a header's name")
    if _HEADERS_OF_OURS.fullmatch(name.lower()):
        raise ValueError("is a header that the transport sets. Leave it out")
    return name


def check_header_value(value: str) -> str:
    if not re.fullmatch(r"[\t -~]+", value):
        raise ValueError("is empty, or holds a line break or a character outside ASCII. Paste it again")
    return value


Name = Annotated[str, StringConstraints(max_length=_MAX_NAME_LENGTH), AfterValidator(_name)]
Url = Annotated[str, StringConstraints(max_length=4096)]
Scopes = Annotated[
    list[Annotated[str, StringConstraints(pattern=r"^[!#-\[\]-~]{1,500}$")]],
    BeforeValidator(lambda value: value.split() if isinstance(value, str) else value),
    Field(max_length=200),
]
_Secret = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=16_384)]
_HeaderValue = Annotated[_Secret, AfterValidator(check_header_value)]
_Variables = Annotated[
    dict[Label, Annotated[str, StringConstraints(max_length=32_768, pattern=r"^[^\x00]*$")]], Field(max_length=100)
]


class NoAuth(Body):
    type: Literal["none"]


class BearerAuth(Body):
    """A token or an API key. A REST API gets it wherever it takes its key."""

    type: Literal["bearer"]
    token: _HeaderValue = Field(repr=False)


class BasicAuth(Body):
    type: Literal["basic"]
    username: Annotated[_Secret, StringConstraints(pattern=r"^[^:\x00-\x1f]*$")] = Field(repr=False)
    password: Annotated[str, StringConstraints(max_length=16_384)] = Field(default="", repr=False)


class HeadersAuth(Body):
    type: Literal["headers"]
    headers: dict[Annotated[str, AfterValidator(check_header_name)], _HeaderValue] = Field(
        min_length=1, max_length=32, repr=False
    )


class OAuthAuth(Body):
    """With no client, the operator's is used, or one is found or registered."""

    type: Literal["oauth", "client_credentials"]
    scopes: Scopes | None = None
    client_id: Annotated[_HeaderValue, StringConstraints(max_length=2048)] | None = None
    client_secret: _Secret | None = Field(default=None, repr=False)
    private_key: _Secret | None = Field(default=None, repr=False, description="In PEM, for private_key_jwt.")
    key_id: Label | None = None
    signing_algorithm: Label | None = None
    token_endpoint_auth_method: AuthMethod | None = None
    issuer: Url | None = Field(default=None, description="The only issuer that may see the client's credentials.")

    @model_validator(mode="after")
    def _client_is_whole(self) -> Self:
        if not self.client_id and self.model_dump(exclude={"type", "scopes"}, exclude_none=True):
            raise ValueError("give the client_id too")
        if self.client_secret and self.private_key:
            raise ValueError("give a client_secret or a private_key, not both")
        return self


Auth = Annotated[NoAuth | BearerAuth | BasicAuth | HeadersAuth | OAuthAuth, Field(discriminator="type")]


class ConnectionCreate(Body):
    shared: bool = Field(default=False, description="By a team admin: the team's connection, named `team-NAME`.")
    team: Label | None = Field(default=None, description="The team whose connection it is. It implies `shared`.")
    name: Name
    url: Url | None = Field(default=None, repr=False)
    server: Label | None = Field(default=None, description="A name from GET /v1/servers.")
    return_url: Url | None = None
    auth: Auth | None = None
    variables: _Variables | None = Field(default=None, repr=False, description="Those that a stdio server declares.")

    @field_validator("name")
    @classmethod
    def _with_prefix(cls, name: str, info: ValidationInfo) -> str:
        return full_name(name, shared=bool(info.data.get("shared") or info.data.get("team")))

    @model_validator(mode="after")
    def _names_one_server(self) -> Self:
        if (self.url is None) == (self.server is None):
            raise ValueError("give a `url` or a `server`, and not both")
        if self.team and not self.shared and "shared" in self.model_fields_set:
            raise ValueError("`team` makes it that team's, so leave out `shared: false` or `team`")
        self.shared = self.shared or self.team is not None
        return self


class ConnectionUpdate(Edit):
    """The URL cannot change. New credentials are tried before they replace the old."""

    name: Name | None = None
    disabled: bool | None = None
    status: Literal["disabled", "connected"] | None = Field(default=None, description="Another way to say `disabled`.")
    auth: Auth | None = None
    variables: _Variables | None = Field(default=None, repr=False)
    return_url: Url | None = None

    @model_validator(mode="before")
    @classmethod
    def _keeps_its_server(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.keys() & {"url", "server"}:
            raise ValueError("a connection's `url` and `server` cannot change. Leave them out, or make a new one")
        return given

    @model_validator(mode="after")
    def _read_status(self) -> Self:
        if self.status is not None:
            if self.disabled is not None:
                raise ValueError("give `status` or `disabled`, and not both")
            self.disabled = self.status == "disabled"
        return self


class Authorize(Body):
    return_url: Url | None = None
    scopes: Scopes | None = Field(default=None, description="Asked for besides those that the connection has.")


class Complete(Body):
    ticket: Annotated[str, StringConstraints(min_length=1, max_length=256)] = Field(repr=False)


class Failure(Problem):
    at: datetime


Health = Literal["ok", "inactive", "needs_authorization", "needs_scopes", "server_failing", "refresh_failing"]


class Breaker(BaseModel):
    state: Literal["closed", "open", "half_open"]
    failures: int
    retry_at: datetime | None
    last_failure: Failure | None


class ConnectionPublic(Public):
    name: str
    shared: bool = Field(description="Whether it is a team's. Its `user` is then null.")
    can_manage: bool = Field(description="False for a team's connection unless the caller is an admin of the team.")
    url: str | None = Field(
        description="With `***` for whatever may be a key. Null for a stdio server, and without `can_manage`."
    )
    server: str
    status: Status
    health: Health = Field(description="`inactive` while it is pending, disabled or blocked.")
    auth_type: AuthType
    authorize_url: str | None = Field(description="The provider's consent page, while a flow waits for it.")
    scopes: list[str]
    wanted_scopes: list[str] | None = Field(description="Set while a call waits for more scopes.")
    expires_at: datetime | None = Field(description="Of the access token. Null when unknown.")
    refreshed_at: datetime | None
    last_error: Failure | None
    warnings: list[Problem]
    breaker: Breaker


class Inspect(Body):
    url: Url | None = Field(default=None, repr=False)
    server: Label | None = None
    connection_id: Label | None = Field(default=None, description="Inspects that connection's server.")
    directory: Label | None = Field(default=None, description="For an admin: that entry, as if it were listed.")

    @model_validator(mode="after")
    def _names_one_server(self) -> Self:
        if [self.url, self.server, self.connection_id, self.directory].count(None) != 3:
            raise ValueError("give a `url`, a `server`, a `connection_id` or a `directory`, and only one")
        return self
