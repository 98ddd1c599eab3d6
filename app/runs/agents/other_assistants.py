"""Reads the front matter of agents that were written for other assistants, such as Claude Code."""

import re
import unicodedata
from typing import Any

from app.core.errors import Invalid

_COSMETIC = ("color", "argument-hint")
# Dropping one of these would give the agent more than its author meant it to have.
_OWN_NAMES = {"tools": "allow_tools", "allowed-tools": "allow_tools", "disallowedTools": "deny_tools"}


def from_other_assistants(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields as we spell them."""
    if theirs := next((name for name in _OWN_NAMES if name in fields), None):
        raise Invalid(
            "invalid_agent",
            f"`{theirs}` names another assistant's tools. Write `{_OWN_NAMES[theirs]}` in its place, with tools as "
            "CONNECTION.TOOL, such as `notes.read_note`. Or remove it, and the agent gets all of its user's tools.",
        )
    fields = {name: value for name, value in fields.items() if name not in _COSMETIC}
    if fields.get("model") == "inherit":
        del fields["model"]
    if isinstance(name := fields.get("name"), str):
        plain = "".join(each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
        fields["name"] = re.sub(r"[\s.]+", "-", plain.strip().lower())
    return fields
