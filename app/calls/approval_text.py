"""An approval's reason, server, client and addresses as lines of text, for a terminal or a client's dialog."""

import json
from collections.abc import Mapping
from typing import Any

_CLIENT_KINDS = {
    "gateway": "MCP client",
    "key": "key",
    "token": "a token",
    "session": "a console session",
    "jwt": "the application's token",
}


def describe_approval(approval: Mapping[str, Any]) -> list[str]:
    """Takes an approval or a wait, as the API shows it."""
    description, client = approval["tool_description"], approval["client"]
    facts = {
        "Why": approval["reason"] and _printable(approval["reason"]),
        "Server": approval["server"],
        "Asked by": client and _describe_client(client["kind"], client["name"]),
        "The tool says": description and _quoted(description),
    }
    lines = [f"{label}: {fact}" for label, fact in facts.items() if fact]
    return [*lines, *map(_describe_origin, approval.get("origins", ()))]


def _describe_origin(address: Mapping[str, Any]) -> str:
    origins = {
        "user": "named by a person",
        "result": f"from the result of {address['call_id'] or 'an earlier call'}",
        "new": "made up by the model",
    }
    return f"Address {origins[address['origin']]}: {_quoted(address['value'])}"


def _describe_client(kind: str, name: str | None) -> str:
    if name is None:
        return _CLIENT_KINDS[kind]
    made_by = " of key" if kind in ("token", "session") else ""
    return f"{_CLIENT_KINDS[kind]}{made_by} {_quoted(name)}"


def _quoted(text: str) -> str:
    """On one line and in quotes, so that a stranger's text cannot pass for our own."""
    return json.dumps(_printable(text), ensure_ascii=False)


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))
