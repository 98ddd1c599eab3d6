"""An approval's server, client and tool description as lines of text, for a terminal or a client's dialog."""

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
        "Server": approval["server"],
        "Asked by": client and _describe_client(client["kind"], client["name"]),
        "The tool says": description and _quoted(description),
    }
    return [f"{label}: {fact}" for label, fact in facts.items() if fact]


def _describe_client(kind: str, name: str | None) -> str:
    if name is None:
        return _CLIENT_KINDS[kind]
    made_by = " of key" if kind in ("token", "session") else ""
    return f"{_CLIENT_KINDS[kind]}{made_by} {_quoted(name)}"


def _quoted(text: str) -> str:
    """On one line and in quotes, so that a stranger's text cannot pass for our own."""
    return json.dumps("".join(filter(str.isprintable, " ".join(text.split()))), ensure_ascii=False)
