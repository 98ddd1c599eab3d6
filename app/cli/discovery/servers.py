"""One entry of a settings file, and whether it can become a connection."""

import base64
import re
import shlex
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, urlsplit

from app.cli import masking
from app.cli.discovery.locations import Location
from app.cli.output import Json

_WRAPPER = re.compile(r"(.*[/\\])?mcp-remote(@[\w.^~-]+|\.cmd)?")
_SCHEMES = ("https", "http", "wss", "ws")
_ENDPOINTS = tuple(f"{scheme}://" for scheme in _SCHEMES)


@dataclass(frozen=True)
class Server:
    name: str
    location: Location
    project: str | None
    url: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    argv: list[str] = field(repr=False)
    variables: list[str]
    disabled: bool

    @property
    def obstacle(self) -> str | None:
        """Why it cannot be imported."""
        if self.disabled:
            return "It is disabled in its file."
        if self.url is None and self.argv:
            return "It is a local program. Only the operator adds those, in the DEPUTIZE_CONFIG file."
        if self.url is None:
            return "It has neither a URL nor a command."
        if any("${" in text for text in (self.url, *self.headers, *self.headers.values())):
            return "It holds a ${...} placeholder, which is never expanded. Give the value to `deputize connect`."
        if not _is_endpoint(self.url):
            return "Its URL is not an http(s) or ws(s) address. Correct it in its file."
        return None

    def describe(self) -> Json:
        """All that may be shown."""
        return {
            "name": self.name,
            "application": self.location.application,
            "file": str(self.location.path),
            "project": self.project,
            "kind": "remote" if self.url else "local" if self.argv else "invalid",
            "url": self.url and masking.url(self.url),
            "command": None if self.url else masking.command_line(self.argv) or None,
            "headers": [masking.name(header) for header in self.headers],
            "env": [masking.name(variable) for variable in self.variables],
            "importable": self.obstacle is None,
            "reason": self.obstacle,
        }

    def request(self) -> Json:
        """The `url` and `auth` of its connection. A password in the URL moves to a header, where it is sealed."""
        parts, headers = urlsplit(self.url or ""), dict(self.headers)
        if parts.username is not None and "authorization" not in map(str.lower, headers):
            pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode(errors='replace')).decode()}"
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        return {"url": url, "auth": {"type": "headers", "headers": headers} if headers else None}


def read_server(name: str, entry: Any, location: Location, project: str | None) -> Server:
    entry = entry if isinstance(entry, dict) else {}
    argv, headers = _argv(entry), _strings(entry.get("headers"))
    url = next((entry[key] for key in ("url", "serverUrl", "httpUrl") if isinstance(entry.get(key), str)), "").strip()
    if not url and (wrapped := _wrapped(argv)):
        url, headers = wrapped
    disabled = entry.get("disabled") is True or entry.get("enabled") is False
    return Server(name, location, project, url or None, headers, argv, list(_strings(entry.get("env"))), disabled)


def _argv(entry: Json) -> list[str]:
    program, args = entry.get("command"), entry.get("args")
    if not isinstance(program, str) or not program.strip():
        return []
    if not args:
        return _words(program)  # Cursor takes a whole command line here.
    words = [str(arg) for arg in args] if isinstance(args, list) else _words(str(args))
    if len(words) == 2 and words[0] in ("-c", "-lc", "/c"):
        words[1:] = _words(words[1])
    return [program.strip(), *words]


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line.replace("\\", "\\\\"))
    except ValueError:
        return line.split()


def _wrapped(argv: list[str]) -> tuple[str, dict[str, str]] | None:
    """The server behind mcp-remote, which stdio-only clients use to reach a remote one."""
    start = next((index for index, word in enumerate(argv) if _WRAPPER.fullmatch(word)), len(argv))
    words = [part for word in argv[start:] for part in (word.split("=", 1) if word.startswith("--") else [word])]
    url, headers = None, {}
    for before, word in pairwise(words):
        if before == "--header":
            name, _, value = word.partition(":")
            headers[name.strip()] = value.strip()
        elif url is None and before != "--resource" and word.strip().lower().startswith((*_ENDPOINTS, "${")):
            url = word.strip()
    return (url, headers) if url else None


def _strings(mapping: Any) -> dict[str, str]:
    pairs = mapping.items() if isinstance(mapping, dict) else ()
    return {name.strip(): str(value).strip() for name, value in pairs if value is not None}


def _is_endpoint(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in _SCHEMES and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
