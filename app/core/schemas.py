"""Base models and field types that the whole API shares."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, StringConstraints

T = TypeVar("T")

_PRINTABLE = r"^[^\x00-\x1f\x7f]*$"

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256, pattern=_PRINTABLE)]
Note = Annotated[str, StringConstraints(max_length=4000)]
MetadataKey = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.:/ -]{1,64}$")]
Metadata = Annotated[
    dict[MetadataKey, Annotated[str, StringConstraints(max_length=512, pattern=r"^[^\x00]*$")]], Field(max_length=20)
]
MAY_BE_ABSENT: dict[str, Any] = {"x-may-be-absent": True}
"""The `json_schema_extra` of a field that a reply may leave out. The OpenAPI document requires all others."""
Stored = Annotated[T, SkipValidation]
"""Stored JSON in a reply. A `View` may leave it as `msgspec.Raw`, and the route then needs `json_reply`."""


class Body(BaseModel):
    """A request. An unknown field is refused, since a misspelt one would be a limit that silently does nothing."""

    model_config = ConfigDict(extra="forbid", protected_namespaces=())


class Public(BaseModel):
    """An object in a reply."""

    model_config = ConfigDict(from_attributes=True, protected_namespaces=())

    id: str
    user: str | None
    team: str | None
    created_at: datetime


class Problem(BaseModel):
    """Why a run or a call did not succeed."""

    code: str
    detail: str


class UnknownName(BaseModel):
    """A warning that what was saved names a team or a user that did not exist, and so may be misspelt."""

    code: Literal["unknown_team", "unknown_user"]
    detail: str


class Page(BaseModel, Generic[T]):
    data: list[T]
    next_cursor: str | None = None


Until = Literal["stopped", "finished"]
"""What a long poll waits for. Work that waits for a person has stopped, and has not finished."""

SetBy = Literal["operator", "team"]
"""Whose admin made a rule, a quota or a webhook."""
