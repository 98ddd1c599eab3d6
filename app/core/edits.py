"""Lets a PATCH say what it expects to replace, so that it never undoes an edit which its sender has not seen."""

from typing import Any

from pydantic import BaseModel, Field

from app.core.errors import Conflict, Invalid
from app.core.schemas import Body


class Edit(Body):
    """The body of a PATCH. Its operation calls `require_expected` inside the write."""

    expected: dict[str, Any] | None = Field(
        default=None,
        exclude=True,
        repr=False,
        description="Fields as you last read them. If one has changed since, the reply is 409 `edit_conflict`.",
    )

    def model_post_init(self, context: Any, /) -> None:
        self.model_fields_set.discard("expected")  # It is not one of the fields to change.

    def require_expected(self, shown: BaseModel) -> None:
        """`shown` is the object as a GET would give it to this caller, since the error repeats its values."""
        if not self.expected:
            return
        current = shown.model_dump(mode="json", by_alias=True)
        if unknown := sorted(self.expected.keys() - current.keys()):
            raise Invalid("invalid_request", f"`expected` names `{unknown[0][:100]}`, which is no field of this.")
        # A field that already has the wanted value loses nothing, as when a request is repeated.
        wanted = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        changed = {
            name: current[name]
            for name, old in self.expected.items()
            if current[name] not in (old, wanted.get(name, old))
        }
        if changed:
            names = ", ".join(f"`{name}`" for name in changed)
            detail = f"Someone else has changed {names}, so nothing was saved. Redo your edit on `current`."
            raise Conflict("edit_conflict", detail, current=changed)
