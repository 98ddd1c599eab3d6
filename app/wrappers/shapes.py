"""The formats of probe files and shapes files, which describe what tools return."""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from app.core.jsontext import Json
from app.wrappers.errors import UnusableFile

Scalar = bool | int | str


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _JsonFile(_StrictModel):
    format: Literal[1] = 1

    @classmethod
    def read(cls, text: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, each['loc'])) or 'the file'}: {each['msg']}" for each in error.errors()[:5]
            )
            raise UnusableFile(f"It is not a {cls.__name__.lower()} file. {'; '.join(problems)}.") from None

    def write(self) -> str:
        fields: dict[str, Any] = {"format": self.format} | self.model_dump(exclude_defaults=True)
        return json.dumps(fields, indent=2, ensure_ascii=False) + "\n"


class Probe(_JsonFile):
    """The structure of one call's result, written by `deputize probe`."""

    server: str
    tool: str
    blocks: int = Field(ge=0)
    """How many values the result held. Structured content counts as one."""
    choices: dict[str, Scalar] = {}
    """The values of the arguments on which the result's structure might depend."""
    by: str | None = None
    json_in_text: list[list[str]] = []
    returns: Json


class ShapeCase(_StrictModel):
    """What a tool returns when the argument named by `Shape.by` has the value `when`."""

    when: Scalar
    returns: Json


class Shape(_StrictModel):
    """What one tool returns, and how its function converts the result.

    `returns` describes the value after `many_blocks` and `json_in_text` are applied, and before `unwrap` is.
    """

    many_blocks: bool = False
    json_in_text: list[list[str]] = []
    unwrap: list[str] = []
    returns: Json | None = None
    by: str | None = None
    cases: list[ShapeCase] = []


class Shapes(_JsonFile):
    """The file that `deputize merge` writes and that people may edit."""

    tools: dict[str, Shape]
