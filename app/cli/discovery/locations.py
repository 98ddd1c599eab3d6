"""Where each application keeps its MCP settings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os.path import isfile, realpath
from pathlib import Path

_VS_CODES = ("Code", "Code - Insiders", "VSCodium")


@dataclass(frozen=True)
class Location:
    application: str
    path: Path


def existing(home: Path, cwd: Path, environ: Mapping[str, str]) -> list[Location]:
    """Every system's paths are tried, since a home folder may be mounted from another."""
    found: dict[str, Location] = {}
    for location in (*_of_projects(cwd), *_of_user(home, environ)):
        if isfile(location.path):  # noqa: PTH113 - Path.is_file raises inside a folder that is closed to us.
            found.setdefault(realpath(location.path), location)
    return list(found.values())


def _of_projects(cwd: Path) -> Iterator[Location]:
    above = [cwd, *cwd.parents]
    root = next((depth for depth, folder in enumerate(above) if (folder / ".git").exists()), 0)
    for folder in above[: root + 1]:
        yield Location("Claude Code", folder / ".mcp.json")
        yield Location("Cursor", folder / ".cursor/mcp.json")
        yield from _of_vs_code(folder / ".vscode")


def _of_user(home: Path, environ: Mapping[str, str]) -> Iterator[Location]:
    def folder(variable: str, usual: str) -> Path:
        return Path(environ.get(variable) or home / usual)

    yield Location("Claude Code", folder("CLAUDE_CONFIG_DIR", ".") / ".claude.json")
    yield Location("Cursor", home / ".cursor/mcp.json")
    for settings in (
        folder("XDG_CONFIG_HOME", ".config"),
        home / "Library/Application Support",
        folder("APPDATA", "AppData/Roaming"),
        *sorted(folder("LOCALAPPDATA", "AppData/Local").glob("Packages/*Claude*/LocalCache/Roaming")),
    ):
        yield Location("Claude Desktop", settings / "Claude/claude_desktop_config.json")
        for edition in _VS_CODES:
            yield from _of_vs_code(settings / edition / "User")
    yield from _of_vs_code(home / ".vscode-server/data/User")


def _of_vs_code(folder: Path) -> Iterator[Location]:
    for profile in (folder, *sorted(folder.glob("profiles/*"))):
        yield Location("VS Code", profile / "mcp.json")
        yield Location("VS Code", profile / "settings.json")
