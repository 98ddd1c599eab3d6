"""What is kept of an OpenAPI document. All of it can be pickled, and stored as JSON."""

import hashlib
from typing import Literal, Self

import msgspec

from app.core import jsontext
from app.core.jsontext import Json

Location = Literal["path", "query", "header", "cookie"]
Style = Literal["simple", "label", "matrix", "form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject"]
BodyKind = Literal["json", "form", "multipart", "raw"]
SchemeKind = Literal["oauth2", "openid", "api_key", "basic", "bearer", "unsupported"]

BODY = "body"
"""The name of the argument that holds the request body."""


class _Model(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Encoding(_Model, frozen=True):
    """How a parameter or a form's field is written: in a style, or else as a media type."""

    style: Style | None = None
    explode: bool = False
    allow_reserved: bool = False
    media_type: str | None = None
    is_file: bool = False


class Parameter(_Model, frozen=True):
    argument: str
    """The same as `name`, unless another parameter or the body has that name."""
    name: str
    location: Location
    encoding: Encoding


class Body(_Model, frozen=True):
    kind: BodyKind
    media_type: str
    fields: dict[str, Encoding] = {}
    """Of a form's fields, those that are not written the default way."""


class Operation(_Model, frozen=True):
    name: str
    method: str
    path: str
    """A template, such as `/issues/{id}`. It may end in a fixed query."""
    input_schema: Json
    summary: str = ""
    description: str = ""
    tags: list[str] = []
    deprecated: bool = False
    parameters: list[Parameter] = []
    body: Body | None = None
    accept: str | None = None
    security: list[dict[str, list[str]]] = []
    """Any one of these will do. Each maps the names of the schemes that it needs to their scopes."""
    base_urls: list[str] = []
    """Empty unless the operation has servers of its own."""
    credential_names: list[str] = []
    """The query parameters and cookies that carry credentials, in lower case."""
    other_routes: list[str] = []
    """Other operations' paths that an argument could spell, as `paths.Routes` gives them."""

    @property
    def is_read(self) -> bool:
        return self.method in ("GET", "HEAD")

    def tool(self) -> Json:
        """The MCP tool. Its pin covers annotations, so one of them is a digest of how the request is written."""
        sent = [self.method, self.path, self.base_urls, self.parameters, self.body]
        digest = hashlib.sha256(msgspec.json.encode(sent, order="sorted")).hexdigest()[:16]
        summary = "" if self.description.startswith(self.summary) else self.summary
        paragraphs = ["Deprecated." * self.deprecated, summary, self.description, f"{self.method} {self.path}"]
        return {
            "name": self.name,
            **({"title": self.summary} if self.summary else {}),
            "description": "\n\n".join(filter(None, paragraphs)),
            "inputSchema": self.input_schema,
            "annotations": {"readOnlyHint": self.is_read, "deputize/request": digest},
        }


class SetAside(_Model, frozen=True):
    """An operation that cannot be offered."""

    name: str
    method: str
    path: str
    reason: str


class OAuthFlow(_Model, frozen=True):
    authorization_url: str | None = None
    token_url: str | None = None
    refresh_url: str | None = None
    scopes: list[str] = []


class SecurityScheme(_Model, frozen=True):
    kind: SchemeKind
    location: Location | None = None
    """Where an API key goes."""
    name: str | None = None
    """Of an API key's header, query parameter or cookie."""
    flows: dict[str, OAuthFlow] = {}
    """By OpenAPI 3's names, such as `authorizationCode` and `clientCredentials`."""
    openid_url: str | None = None


class Api(_Model, frozen=True):
    title: str
    version: str = ""
    description: str = ""
    base_urls: list[str] = []
    """Absolute, with no slash at the end. Empty if the document names none that can be resolved."""
    security_schemes: dict[str, SecurityScheme] = {}
    operations: list[Operation] = []
    set_aside: list[SetAside] = []
    unmatched_patterns: list[str] = []
    """The patterns that chose no operation."""

    def to_json(self) -> bytes:
        return jsontext.encode(self)

    @classmethod
    def from_json(cls, text: bytes | str) -> Self:
        return msgspec.json.decode(text, type=cls)


class ApiRequest(_Model, frozen=True):
    """A request without credentials. `path` and `query` are percent-encoded already."""

    method: str
    path: str
    query: str
    headers: dict[str, str]
    body: bytes | None

    def url(self, base_url: str) -> str:
        base, _, base_query = base_url.partition("?")
        query = "&".join(filter(None, (base_query, self.query)))
        return base.rstrip("/") + self.path + (f"?{query}" if query else "")
