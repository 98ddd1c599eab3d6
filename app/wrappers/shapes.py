"""The files that say what tools return: a probe of one call, and the shapes that people edit."""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from app.core.errors import Invalid
from app.wrappers.definitions import Json

Scalar = bool | int | str


class Unusable(Invalid):
    """A file's content cannot be used."""

    def __init__(self, detail: str) -> None:
        super().__init__("unusable_file", detail)


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _File(_Strict):
    format: Literal[1] = 1

    @classmethod
    def read(cls, text: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc'])) or 'the file'}: {each['msg']}" for each in error.errors()[:5])
            raise Unusable(f"It is not a {cls.__name__.lower()} file. {'; '.join(faults)}.") from None

    def write(self) -> str:
        fields: dict[str, Any] = {"format": self.format} | self.model_dump(exclude_defaults=True)
        return json.dumps(fields, indent=2, ensure_ascii=False) + "\n"


class Probe(_File):
    server: str
    tool: str
    blocks: int = Field(ge=0)
    """How many values the result held. Structured content counts as one."""
    choices: dict[str, Scalar] = {}
    """The arguments that might decide the shape."""
    by: str | None = None
    json_in_text: list[list[str]] = []
    returns: Json


class Case(_Strict):
    when: Scalar
    returns: Json


class Shape(_Strict):
    """`returns` describes the value after `many_blocks` and `json_in_text` are applied, and before `unwrap` is."""

    many_blocks: bool = False
    json_in_text: list[list[str]] = []
    unwrap: list[str] = []
    returns: Json | None = None
    by: str | None = None
    cases: list[Case] = []


class Shapes(_File):
    tools: dict[str, Shape]
