"""A tool, as far as code generation needs to know it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from app.core import jsontext

Json = dict[str, Any]


@dataclass(frozen=True)
class ToolDefinition:
    name: str
    description: str = ""
    input_schema: Json = field(default_factory=dict)
    output_schema: Json | None = None
    annotations: Json = field(default_factory=dict)

    @classmethod
    def of(cls, listed: Mapping[str, Any]) -> Self:
        """From an item of `tools/list` or of our API's list. A malformed field counts as missing."""
        listed = jsontext.clean(dict(listed))
        description = listed.get("description")
        return cls(
            name=listed["name"],
            description=description if isinstance(description, str) else "",
            input_schema=object_or_empty(listed.get("inputSchema", listed.get("input_schema"))),
            output_schema=object_or_empty(listed.get("outputSchema", listed.get("output_schema"))) or None,
            annotations=object_or_empty(listed.get("annotations")),
        )

    @property
    def read_only(self) -> bool:
        return self.annotations.get("readOnlyHint") is True


def object_or_empty(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
