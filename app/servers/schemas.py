from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, create_model, model_validator

from app.connections.schemas import RESERVED_NAME, Name, Url
from app.core.api_config import Declared
from app.core.config import ListedServer, Operations, RemoteServer
from app.core.edits import Edit
from app.core.schemas import Body, Label, UnknownName

MAX_TEAMS = 1000

_FILE_ONLY = ListedServer.model_fields.keys() - RemoteServer.model_fields.keys() - {"declared"}
_Teams = Annotated[tuple[Label, ...], Field(max_length=MAX_TEAMS)]


def _not_reserved(name: str) -> str:
    if name == RESERVED_NAME:
        raise ValueError(f"the name `{name}` is reserved for the built-in tools. Choose another")
    return name


class _WithoutCommand(Body):
    @model_validator(mode="before")
    @classmethod
    def _refuse_file_only_fields(cls, given: Any) -> Any:
        if isinstance(given, dict) and (found := sorted(_FILE_ONLY & given.keys())):
            raise ValueError(f"only the operator's file can start a process, so leave out {', '.join(found)}")
        return given


class ServerCreate(_WithoutCommand, RemoteServer):
    """The fields of an entry in the operator's file, but never a `command`. Nothing in it is expanded."""

    name: Annotated[Name, AfterValidator(_not_reserved)] | None = Field(
        default=None, description="Optional with `directory`."
    )
    directory: Label | None = Field(
        default=None, description="A name from GET /v1/directory. Its entry fills in the fields that are left out."
    )
    url: Url | None = Field(default=None, repr=False, description="Optional with `openapi`: the API's base.")
    team: Label | None = Field(default=None, description="Makes it that team's own. A team admin's always is.")
    teams: _Teams | None = Field(default=None, description="The teams that may use it. Null for everyone.")

    @model_validator(mode="after")
    def _require_address(self) -> Self:
        if self.directory is not None:
            return self
        if self.name is None:
            raise ValueError("give the server a `name`, or name an entry of the `directory`")
        if self.url is None and self.openapi is None:
            raise ValueError("give an MCP server's `url`, or a REST API's document in `openapi`")
        return self


class ServerPreview(Body):
    openapi: str | dict[str, Any] | None = Field(default=None, repr=False, description="Its URL, or the document.")
    server: Label | None = Field(default=None, description="In place of `openapi`: a listed server's document.")
    url: Url | None = Field(default=None, repr=False)
    operations: Operations | None = Field(default=None, description="With none, every operation is shown.")

    @model_validator(mode="after")
    def _names_one_document(self) -> Self:
        if (self.openapi is None) == (self.server is None):
            raise ValueError("give `openapi` or a `server`, and not both")
        return self


_ANY_MAY_BE_NULL: dict[str, Any] = {
    name: (field.rebuild_annotation() | None, Field(default=None, repr=field.repr))
    for name, field in RemoteServer.model_fields.items()
}
_OptionalFields = create_model("_OptionalFields", __base__=_WithoutCommand, **_ANY_MAY_BE_NULL)


class ServerUpdate(Edit, _OptionalFields):
    """A field that is left out stays, secret or not, and null clears one."""

    url: Url | None = Field(default=None, repr=False)
    headers: dict[str, str | None] | None = Field(
        default=None, repr=False, description="Changes only the headers that it names. Null removes one."
    )
    teams: _Teams | None = None


class VariablePublic(BaseModel):
    name: str
    description: str | None
    required: bool


class ServerPublic(BaseModel):
    id: str | None = Field(description="Null for an entry of the operator's file.")
    name: str
    source: Literal["file", "api"]
    team: str | None = Field(description="The team whose own server it is. Null for the operator's.")
    title: str | None
    description: str | None
    url: str | None = Field(description="With `***` for whatever may be a key. Null for a stdio server.")
    transport: Literal["http", "websocket", "stdio", "rest"]
    auth: str = Field(
        description="What a user must give: auto, oauth, client_credentials, bearer, basic, headers, variables or none."
    )
    key_names: list[str] = Field(description="The names of the keys that a REST API takes from each user.")
    scopes: list[str] | None
    variables: list[VariablePublic]
    created_at: datetime | None
    editable: bool = Field(description="Whether the caller may change and delete it.")
    shadowed: bool = Field(description="Its name has since been taken by a server of the operator's, or of the file.")
    teams: list[str] | None = Field(
        None, description="Who may use it. Null for everyone, and for all but the operator."
    )
    settings: dict[str, Any] | None = Field(None, description="Its other fields that are no secret, if it is editable.")
    declared: Declared | None = Field(None, description="For an admin: what a REST API's document said of sign-in.")
    secrets: list[str] | None = Field(None, description="Which secret fields are set, a header as `headers.NAME`.")


class ServerSaved(ServerPublic):
    warnings: list[UnknownName]
