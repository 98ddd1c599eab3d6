from functools import cache
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from app.calls.models import Call
from app.core.errors import Invalid


class Arguments(BaseModel):
    """A built-in tool's arguments, declared once for its schema and its code."""

    model_config = ConfigDict(extra="forbid")

    @classmethod
    @cache
    def input_schema(cls) -> dict[str, Any]:
        schema = cls.model_json_schema()
        # Titles repeat the names, and every prompt would pay for them.
        for part in (schema, *schema["properties"].values()):
            del part["title"]
        return schema

    @classmethod
    def of(cls, call: Call) -> Self:
        try:
            return cls.model_validate(call.arguments)
        except ValidationError as error:
            fault = error.errors()[0]
            raise Invalid("invalid_arguments", f"Correct `{fault['loc'][0]}`: {fault['msg']}.") from None
