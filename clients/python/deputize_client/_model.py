"""The base of the generated types. It lets them read the replies of a newer service."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, GetPydanticSchema


class Model(BaseModel):
    """A field that this version does not know is kept, and can be read as an attribute."""

    model_config = ConfigDict(extra="allow", defer_build=True, serialize_by_alias=True, protected_namespaces=())


AnyText = GetPydanticSchema(lambda _, handler: handler(str))
"""Marks a `Literal` to which a newer service may add values. Type checkers see the known ones."""


class UnknownEvent(Model):
    """An event of a type that this version does not know."""

    id: str
    type: Annotated[Literal["unknown"], AnyText]
    """The real type. Were it declared as `str`, a type checker could not tell the other events apart by theirs."""
    run_id: str | None = None
    data: Any = None
