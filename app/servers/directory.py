"""The directory of well-known servers, from which users connect and admins list."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, TypeAdapter, ValidationError, computed_field, model_validator

from app.connections.schemas import Name
from app.core.config import ListedServer, RemoteServer
from app.core.errors import Invalid, SetupError
from app.core.masking import mask_url
from app.core.schemas import Body
from app.core.settings import Settings
from app.core.textfiles import read_text
from app.servers import settings as server_settings

SHIPPED = Path(__file__).with_suffix(".toml")

_WebUrl = Annotated[str, StringConstraints(pattern=r"^https?://")]
_SERVER_FIELDS = {"title", "description", "url", "openapi", "auth"}


class _FileEntry(Body):
    title: str
    description: str
    url: str
    openapi: _WebUrl | None = Field(default=None, description="For a REST API: the URL of its OpenAPI document.")
    auth: Literal["auto", "oauth", "bearer", "basic", "none"] = "auto"
    needs_client: bool = Field(default=False, description="Whether an admin must get an OAuth client from the vendor.")
    steps: list[str] = Field(default=[], description="How to get that client.")
    note: str | None = Field(default=None, description="What else to know before connecting.")
    settings: dict[str, Any] = Field(default={}, description="The other fields of a listed server that it needs.")
    docs_url: _WebUrl

    @property
    def server_fields(self) -> dict[str, Any]:
        return self.settings | self.model_dump(include=_SERVER_FIELDS, exclude_none=True)

    @model_validator(mode="after")
    def _check_as_listed_server(self) -> Self:
        if misplaced := sorted(self.settings.keys() & {"teams", *_SERVER_FIELDS}):
            raise ValueError(f"settings cannot hold {', '.join(misplaced)}")
        RemoteServer.model_validate(self.server_fields)
        if secrets := server_settings.secret_names(ListedServer.model_validate(self.server_fields)):
            raise ValueError(f"every user can read the directory, so leave out {', '.join(secrets)}")
        return self


class DirectoryEntry(_FileEntry):
    name: str

    @computed_field(description="Whether its URL is not enough, so that an admin must list it before anyone connects.")  # type: ignore[prop-decorator]
    @property
    def needs_listing(self) -> bool:
        return bool(self.needs_client or self.openapi or self.settings)

    @computed_field(description="`url` as a listed server or a connection shows it, to tell which is this entry's.")  # type: ignore[prop-decorator]
    @property
    def masked_url(self) -> str:
        return mask_url(self.url)


class Directory(BaseModel):
    data: list[DirectoryEntry]


def load(settings: Settings) -> dict[str, DirectoryEntry]:
    return _read(settings.directory or SHIPPED)


def search(settings: Settings, query: str) -> Directory:
    """The entries that have every word. Those with all of them in the name or title come first."""
    words = set(query.casefold().split())

    def has_words(*texts: str) -> bool:
        text = " ".join(texts).casefold()
        return all(word in text for word in words)

    found = [each for each in load(settings).values() if has_words(each.name, each.title, each.description)]
    return Directory(data=sorted(found, key=lambda each: (not has_words(each.name, each.title), each.title.casefold())))


def find(settings: Settings, name: str) -> DirectoryEntry:
    if (entry := load(settings).get(name.lower())) is None:
        raise Invalid("not_in_directory", "The directory has no entry with this name. GET /v1/directory lists them.")
    return entry


@cache
def _read(path: Path) -> dict[str, DirectoryEntry]:
    try:
        entries = TypeAdapter(dict[Name, _FileEntry]).validate_python(tomllib.loads(read_text(path)))
    except OSError as error:
        raise SetupError(f"DEPUTIZE_DIRECTORY names {path}, which cannot be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"DEPUTIZE_DIRECTORY: {path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        place, problem = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
        raise SetupError(f"DEPUTIZE_DIRECTORY: fix {place} in {path}: {problem}.") from None
    return {name: DirectoryEntry(name=name, **dict(entry)) for name, entry in entries.items()}
