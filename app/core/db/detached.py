"""Rows that no session tracks, for hot paths. A table's own objects take many times as long to make and save."""

from functools import cache
from typing import Any, Self

from sqlmodel import SQLModel


class Detached(SQLModel):
    """A base class, before the one that declares a table's fields. Only an explicit statement stores a change."""

    __setattr__ = object.__setattr__  # type: ignore[assignment]

    @classmethod
    def of(cls, values: dict[str, Any]) -> Self:
        """The values are not validated. Those left out get defaults that are shared, so change none in place."""
        row = object.__new__(cls)
        row.__setstate__(
            {
                "__dict__": _defaults(cls) | values,
                "__pydantic_fields_set__": set(),
                "__pydantic_extra__": None,
                "__pydantic_private__": None,
            }
        )
        return row

    @property
    def column_values(self) -> dict[str, Any]:
        return vars(self)


@cache
def _defaults(model: type[SQLModel]) -> dict[str, Any]:
    return vars(model.model_construct())
