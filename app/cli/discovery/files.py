"""Reads the server entries out of a settings file."""

import json
import re
from collections.abc import Iterator
from typing import Any

import json5

from app.cli.discovery.locations import Location
from app.cli.discovery.servers import Server, read_server
from app.core.textfiles import read_text

_LISTS = ("mcpServers", "servers", "mcp.servers")
_SECTIONS = ("mcp", "settings")
_ONLY_COMMENTS = re.compile(r"(?:\s|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)


class Unreadable(Exception):
    """Never quotes the file, which holds secrets."""


def servers_in(location: Location) -> list[Server]:
    try:
        text = read_text(location.path)
    except OSError as error:
        raise Unreadable(f"It cannot be read: {error.strerror}. Check the path.") from None
    if _ONLY_COMMENTS.fullmatch(text) or (location.path.name == "settings.json" and "mcp" not in text):
        return []
    settings = _parse(text)
    if not isinstance(settings, dict):
        raise Unreadable('It is not a JSON object. Servers belong under "mcpServers" or "servers".')
    scopes = {None: settings} | (settings["projects"] if isinstance(settings.get("projects"), dict) else {})
    return [
        read_server(name, entry, location, project)
        for project, scope in scopes.items()
        for name, entry in _entries(scope)
    ]


def _parse(text: str) -> Any:
    if "\0" in text:
        raise Unreadable("It is binary, or UTF-16 with no byte order mark. Save it as UTF-8.")
    try:
        try:
            return json.loads(text)  # Far quicker, and Claude Code's file runs to megabytes.
        except ValueError:
            return json5.loads(text)
    except RecursionError:
        raise Unreadable("It is nested too deeply to be a settings file.") from None
    except ValueError as error:
        place = re.search(r":(\d+) .* column (\d+)", str(error), re.DOTALL)
        where = f" at line {place[1]}, column {place[2]}" if place else ""
        raise Unreadable(f"It is not valid JSON{where}. Correct it there.") from None


def _entries(scope: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(scope, dict):
        return
    for key in _LISTS:
        if isinstance(scope.get(key), dict):
            yield from scope[key].items()
        elif scope.get(key):
            raise Unreadable(f'"{key}" must be an object that maps names to servers.')
    for key in _SECTIONS:
        yield from _entries(scope.get(key))
