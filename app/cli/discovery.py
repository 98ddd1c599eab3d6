"""Finds the MCP servers in the config files of the editors and assistants on this machine, and imports them."""

import base64
import json
import re
import shlex
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise
from os.path import isfile, realpath
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import json5

from app.cli import masking
from app.cli.api import Api, ApiError
from app.cli.connecting import has_target
from app.core.jsontext import Json
from app.core.textfiles import UndecodableText, read_text

_VS_CODE_EDITIONS = ("Code", "Code - Insiders", "VSCodium")
_MCP_REMOTE = re.compile(r"(.*[/\\])?mcp-remote(@[\w.^~-]+|\.cmd)?")
_SCHEMES = ("https", "http", "wss", "ws")
_URL_PREFIXES = tuple(f"{scheme}://" for scheme in _SCHEMES)
_MAX_NAME_LENGTH = 44
_SERVER_KEYS = ("mcpServers", "servers", "mcp.servers")
_SECTION_KEYS = ("mcp", "settings")
_URL_KEYS = ("url", "serverUrl", "httpUrl")
# By their names in lower case with no `_`, since Cursor writes CLIENT_ID where Claude Code writes clientId.
_OAUTH_FIELDS = {"clientid": "client_id", "clientsecret": "client_secret", "scopes": "scopes"}
_READ_OR_HARMLESS = {
    *(*_URL_KEYS, "headers", "command", "args", "env", "disabled", "enabled", "oauth", "auth"),
    *("type", "transport", "transportType", "name", "title", "description", "version", "gallery"),
    *("header", "allow-http", "debug", "silent"),  # Options of mcp-remote.
}
_ONLY_COMMENTS = re.compile(r"(?>(?:\s++|//[^\n]*|/\*.*?\*/)*)", re.DOTALL)


@dataclass(frozen=True)
class ConfigFile:
    application: str
    path: Path


def find_config_files(home: Path, cwd: Path, environ: Mapping[str, str]) -> list[ConfigFile]:
    """Tries the paths of every operating system, since a home folder may be mounted from another."""
    found: dict[str, ConfigFile] = {}
    for config_file in (*_project_files(cwd), *_user_files(home, environ)):
        if isfile(config_file.path):  # noqa: PTH113 - Path.is_file raises inside a folder that we may not read.
            found.setdefault(realpath(config_file.path), config_file)
    return list(found.values())


def _project_files(cwd: Path) -> Iterator[ConfigFile]:
    ancestors = [cwd, *cwd.parents]
    root = next((depth for depth, folder in enumerate(ancestors) if (folder / ".git").exists()), 0)
    for folder in ancestors[: root + 1]:
        yield ConfigFile("Claude Code", folder / ".mcp.json")
        yield ConfigFile("Cursor", folder / ".cursor/mcp.json")
        yield from _vs_code_files(folder / ".vscode")


def _user_files(home: Path, environ: Mapping[str, str]) -> Iterator[ConfigFile]:
    def folder(variable: str, default: str) -> Path:
        return Path(environ.get(variable) or home / default)

    yield ConfigFile("Claude Code", folder("CLAUDE_CONFIG_DIR", ".") / ".claude.json")
    yield ConfigFile("Cursor", home / ".cursor/mcp.json")
    for settings in (
        folder("XDG_CONFIG_HOME", ".config"),
        home / "Library/Application Support",
        folder("APPDATA", "AppData/Roaming"),
        *sorted(folder("LOCALAPPDATA", "AppData/Local").glob("Packages/*Claude*/LocalCache/Roaming")),
    ):
        yield ConfigFile("Claude Desktop", settings / "Claude/claude_desktop_config.json")
        for edition in _VS_CODE_EDITIONS:
            yield from _vs_code_files(settings / edition / "User")
    yield from _vs_code_files(home / ".vscode-server/data/User")


def _vs_code_files(folder: Path) -> Iterator[ConfigFile]:
    for profile in (folder, *sorted(folder.glob("profiles/*"))):
        yield ConfigFile("VS Code", profile / "mcp.json")
        yield ConfigFile("VS Code", profile / "settings.json")


@dataclass(frozen=True)
class DiscoveredServer:
    """One server entry of a config file."""

    name: str
    config_file: ConfigFile
    project: str | None
    url: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    argv: list[str] = field(repr=False)
    oauth: Json = field(repr=False)
    """Its own OAuth client and scopes, as the fields of `auth`."""
    left_out: list[str]
    """The names of its settings that a connection cannot take."""
    variables: list[str]
    disabled: bool

    @property
    def skip_reason(self) -> str | None:
        """Why it cannot be imported, or None if it can."""
        if self.disabled:
            return "It is disabled in its file."
        if self.url is None and self.argv:
            return (
                "It is a local program. Only the operator adds those, in the DEPUTIZE_CONFIG file, "
                "with {home} for any path where it keeps a user's data."
            )
        if self.url is None:
            return "It has neither a URL nor a command."
        if any(
            "${" in text for text in (self.url, *self.headers, *self.headers.values(), *map(str, self.oauth.values()))
        ):
            return "It holds a ${...} placeholder, which is never expanded. Give the value to `deputize connect`."
        if not _is_valid_url(self.url):
            return "Its URL is not an http(s) or ws(s) address. Correct it in its file."
        return None

    def describe(self) -> Json:
        """The fields to show, with secrets masked."""
        return {
            "name": self.name,
            "application": self.config_file.application,
            "file": str(self.config_file.path),
            "project": self.project,
            "kind": "remote" if self.url else "local" if self.argv else "invalid",
            "url": self.url and masking.url(self.url),
            "command": None if self.url else masking.command_line(self.argv) or None,
            "headers": [masking.name(header) for header in self.headers],
            "env": [masking.name(variable) for variable in self.variables],
            "left_out": [masking.name(setting) for setting in self.left_out],
            "importable": self.skip_reason is None,
            "reason": self.skip_reason,
        }

    def connection_body(self) -> Json:
        """The `url` and `auth` of its connection. A password in the URL moves to a header, where it is sealed."""
        parts, headers = urlsplit(self.url or ""), dict(self.headers)
        if parts.username is not None and "authorization" not in map(str.lower, headers):
            pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode(errors='replace')).decode()}"
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        if headers:
            return {"url": url, "auth": {"type": "headers", "headers": headers}}
        return {"url": url, "auth": {"type": "oauth", **self.oauth} if self.oauth else None}


def _read_server(name: str, entry: Any, config_file: ConfigFile, project: str | None) -> DiscoveredServer:
    entry = entry if isinstance(entry, dict) else {}
    argv, headers = _argv(entry), _string_dict(entry.get("headers"))
    url = next((entry[key] for key in _URL_KEYS if isinstance(entry.get(key), str)), "").strip()
    settings = [key for key, value in entry.items() if value]
    if not url and (remote := _mcp_remote_target(argv)):
        url, headers = remote
        settings += [word[2:] for word in _mcp_remote_words(argv) if word.startswith("--")]
    oauth, others = _oauth_fields(entry, is_usable=not headers and "@" not in url.partition("//")[2].partition("/")[0])
    left_out = [*(name for name in dict.fromkeys(settings) if name not in _READ_OR_HARMLESS), *others] if url else []
    disabled = entry.get("disabled") is True or entry.get("enabled") is False
    variables = list(_string_dict(entry.get("env")))
    return DiscoveredServer(
        name, config_file, project, url or None, headers, argv, oauth, left_out, variables, disabled
    )


def _oauth_fields(entry: Json, *, is_usable: bool) -> tuple[Json, list[str]]:
    """What a connection can take of `oauth` or `auth`, and the names of the rest. It takes none beside headers."""
    fields, others = {}, []
    for section in ("oauth", "auth"):
        if not isinstance(given := entry.get(section), dict):
            others += [section] if given and given is not True else []
            continue
        for key, value in given.items():
            if value and is_usable and (name := _OAUTH_FIELDS.get(key.lower().replace("_", ""))):
                fields[name] = value if isinstance(value, list) else str(value).strip()
            elif value and key != "enabled":
                others.append(f"{section}.{key}")
    return fields, others


def _argv(entry: Json) -> list[str]:
    program, args = entry.get("command"), entry.get("args")
    if not isinstance(program, str) or not program.strip():
        return []
    if not args:
        return _split_command(program)  # Cursor takes a whole command line here.
    words = [str(arg) for arg in args] if isinstance(args, list) else _split_command(str(args))
    if len(words) == 2 and words[0] in ("-c", "-lc", "/c"):
        words[1:] = _split_command(words[1])
    return [program.strip(), *words]


def _split_command(line: str) -> list[str]:
    try:
        return shlex.split(line.replace("\\", "\\\\"))
    except ValueError:
        return line.split()


def _mcp_remote_target(argv: list[str]) -> tuple[str, dict[str, str]] | None:
    """The URL and headers given to mcp-remote, the proxy that stdio-only clients use to reach a remote server."""
    url, headers = None, {}
    for before, word in pairwise(_mcp_remote_words(argv)):
        if before == "--header":
            name, _, value = word.partition(":")
            headers[name.strip()] = value.strip()
        elif url is None and before != "--resource" and word.strip().lower().startswith((*_URL_PREFIXES, "${")):
            url = word.strip()
    return (url, headers) if url else None


def _mcp_remote_words(argv: list[str]) -> list[str]:
    start = next((index for index, word in enumerate(argv) if _MCP_REMOTE.fullmatch(word)), len(argv))
    return [part for word in argv[start:] for part in (word.split("=", 1) if word.startswith("--") else [word])]


def _string_dict(mapping: Any) -> dict[str, str]:
    pairs = mapping.items() if isinstance(mapping, dict) else ()
    return {name.strip(): str(value).strip() for name, value in pairs if value is not None}


def _is_valid_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in _SCHEMES and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


class UnreadableConfig(Exception):
    """A config file cannot be used. The message never quotes the file, which holds secrets."""


def read_servers(config_file: ConfigFile) -> list[DiscoveredServer]:
    try:
        text = read_text(config_file.path)
    except OSError as error:
        raise UnreadableConfig(f"It cannot be read: {error.strerror}. Check the path.") from None
    except UndecodableText as error:
        raise UnreadableConfig(f"It {error.reason}") from None
    if _ONLY_COMMENTS.fullmatch(text) or (config_file.path.name == "settings.json" and "mcp" not in text):
        return []
    settings = _parse_json(text)
    if not isinstance(settings, dict):
        raise UnreadableConfig('It is not a JSON object. Servers belong under "mcpServers" or "servers".')
    if settings.keys().isdisjoint(_SERVER_KEYS) and _is_unwrapped(settings):
        settings = {"mcpServers": {name: entry for name, entry in settings.items() if isinstance(entry, dict)}}
    scopes = {None: settings} | (settings["projects"] if isinstance(settings.get("projects"), dict) else {})
    return [
        _read_server(name, entry, config_file, project)
        for project, scope in scopes.items()
        for name, entry in _entries(scope)
    ]


def _is_unwrapped(settings: Json) -> bool:
    """Whether the servers are at the top of the file, as they are in a Claude Code plugin's."""
    entries = [entry for name, entry in settings.items() if name not in ("$schema", "inputs")]
    return all(isinstance(entry, dict) for entry in entries) and any(
        isinstance(entry.get(key), str) for entry in entries for key in (*_URL_KEYS, "command")
    )


def _parse_json(text: str) -> Any:
    if "\0" in text:
        raise UnreadableConfig("It is binary, or UTF-16 with no byte order mark. Save it as UTF-8.")
    try:
        try:
            return json.loads(text)  # Far quicker, and Claude Code's file runs to megabytes.
        except ValueError:
            return json5.loads(text)
    except RecursionError:
        raise UnreadableConfig("It is nested too deeply to be a settings file.") from None
    except ValueError as error:
        place = re.search(r":(\d+) .* column (\d+)", str(error), re.DOTALL)
        where = f" at line {place[1]}, column {place[2]}" if place else ""
        raise UnreadableConfig(f"It is not valid JSON{where}. Correct it there.") from None


def _entries(scope: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(scope, dict):
        return
    for key in _SERVER_KEYS:
        if isinstance(scope.get(key), dict):
            yield from scope[key].items()
        elif scope.get(key):
            raise UnreadableConfig(f'"{key}" must be an object that maps names to servers.')
    for key in _SECTION_KEYS:
        yield from _entries(scope.get(key))


def import_servers(api: Api, servers: Sequence[DiscoveredServer]) -> Iterator[Json]:
    """Makes a connection of each server, and yields each outcome. A second import changes nothing."""
    existing = {connection["name"]: connection for connection in api.pages("/v1/connections")}
    done: list[tuple[Json, Json]] = []
    for server in servers:
        if server.skip_reason:
            yield _outcome("skipped", server.skip_reason)
        elif duplicate := next((outcome for request, outcome in done if request == server.connection_body()), None):
            yield duplicate if duplicate["outcome"] == "failed" else duplicate | {"outcome": "exists"}
        else:
            imported_names = {outcome["connection"] for _, outcome in done}
            done.append((server.connection_body(), _import_one(api, server, existing, imported_names)))
            yield done[-1][1]


def _import_one(api: Api, server: DiscoveredServer, existing: dict[str, Json], imported_names: set[str]) -> Json:

    request, stem = server.connection_body(), _slug(server.name)
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        if name not in existing:
            break
        # If this import made the connection, the same URL with other headers is a second account.
        if name not in imported_names and has_target(api, existing[name], request["url"]):
            return _outcome("exists", connection=existing[name])
    try:
        existing[name] = api.post("/v1/connections", {"name": name, **request})
    except ApiError as error:
        if error.status in (None, 400, 401, 403):
            raise
        secrets = [*server.headers.values(), *filter(None, [server.oauth.get("client_secret")])]
        return _outcome("failed", masking.message(error.detail, request["url"], map(str, secrets)))
    return _outcome("imported", connection=existing[name])


def _outcome(outcome: str, reason: str | None = None, connection: Json | None = None) -> Json:
    name, status = (connection["name"], connection["status"]) if connection else (None, None)
    return {"outcome": outcome, "reason": reason, "connection": name, "status": status}


def _slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    slug = re.sub(r"[^a-z0-9_]+|__+", "-", plain).strip("-_") or "server"
    is_reserved = slug in ("deputize", "team") or slug.startswith("team-")
    return (f"my-{slug}" if is_reserved else slug)[:_MAX_NAME_LENGTH].rstrip("-_")
