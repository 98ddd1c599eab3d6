"""`codegen`, `probe`, `merge` and `check`, which make typed Python wrappers for a server's tools."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from app.cli.api import Api, path
from app.cli.connecting import require
from app.cli.following import WaitPrompter
from app.cli.inputs import read_object
from app.cli.output import AsJson, Exit, one_line, pluralize, result_text, show, show_json, show_stderr
from app.core.errors import SetupError
from app.core.jsontext import Json
from app.core.textfiles import read_text
from app.wrappers.errors import UnusableFile

if TYPE_CHECKING:
    from app.cli.direct_server import DirectServer
    from app.wrappers.definitions import ToolDefinition
    from app.wrappers.drift import Drift

_PANEL = "With no service running"

Name = Annotated[str, typer.Argument(help="A connection. With --url or --stdio, the name that it will have.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Default: stdout.")]
Url = Annotated[str | None, typer.Option(help="The server's URL.", rich_help_panel=_PANEL)]
Stdio = Annotated[str | None, typer.Option(metavar="COMMAND", help="Starts the server.", rich_help_panel=_PANEL)]
Bearer = Annotated[
    str | None, typer.Option(metavar="SECRET", help="For --url. Also env:VARIABLE or @FILE.", rich_help_panel=_PANEL)
]
Headers = Annotated[
    list[str] | None, typer.Option(metavar="NAME:SECRET", help="For --url. Repeatable.", rich_help_panel=_PANEL)
]
Variables = Annotated[
    list[str] | None, typer.Option(metavar="NAME=SECRET", help="For --stdio. Repeatable.", rich_help_panel=_PANEL)
]
T = TypeVar("T")


def codegen(
    name: Name,
    out: Out = None,
    shapes: Annotated[Path | None, typer.Option(metavar="FILE", help="Return types, from `merge`.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that codegen did not write.")] = False,
    url: Url = None,
    stdio: Stdio = None,
    bearer: Bearer = None,
    header: Headers = None,
    variable: Variables = None,
) -> None:
    """Write a Python module with a typed function for each of a server's tools."""
    from app.wrappers.codegen import generate
    from app.wrappers.drift import is_generated
    from app.wrappers.shapes import Shapes

    if out and not force and _has_content(out) and not _read_file(out, is_generated):
        raise SetupError(one_line(f"{out} was not written by codegen. Give another --out, or --force to replace it."))
    known = _read_file(shapes, Shapes.read).tools if shapes else {}
    with _open_server(name, url, stdio, bearer, header, variable) as server:
        tools = server.tools()
    for missing in sorted(known.keys() - {tool.name for tool in tools}):
        show_stderr(one_line(f"{shapes} has a shape for `{missing}`, which the server does not offer."), "warn")
    with _file_errors(shapes):
        _write_file(out, generate(server.name, tools, known))
    if out:
        show_stderr(f"Wrote {pluralize(len(tools), 'function')} to {out}.")


def probe(
    name: Name,
    tool: Annotated[str, typer.Argument(help="The tool, as the server names it.")],
    args: Annotated[str, typer.Option(metavar="JSON", help="A JSON object, @FILE, or - for stdin.")] = "{}",
    out: Out = None,
    by: Annotated[
        str | None, typer.Option(metavar="ARGUMENT", help="The argument that decides the shape. Its value is recorded.")
    ] = None,
    allow_write: Annotated[bool, typer.Option("--allow-write", help="Call a tool that is not read-only.")] = False,
    url: Url = None,
    stdio: Stdio = None,
    bearer: Bearer = None,
    header: Headers = None,
    variable: Variables = None,
) -> None:
    """Call a tool, and record the shape of its result, without the values."""
    from app.wrappers import probes
    from app.wrappers.shapes import Probe

    arguments = read_object(args, "--args")
    if out and _has_content(out):
        _read_file(out, Probe.read)  # Only a probe may be replaced.
    with _open_server(name, url, stdio, bearer, header, variable) as server, _file_errors():
        definition = next((each for each in server.tools() if each.name == tool), None)
        if definition is None:
            raise SetupError(one_line(f"`{server.name}` has no tool `{tool}`. Give its name as the server does."))
        if not (definition.read_only or allow_write):
            raise SetupError(
                one_line(f"`{tool}` is not marked read-only, and a probe is a real call. Add --allow-write.")
            )
        probes.recorded_arguments(definition, arguments, by)  # Rejects a bad --by before the call is made.
        result = server.call(definition, arguments)
    if result.get("isError") is True:
        show_stderr(
            one_line(f"The tool reported an error, so nothing was recorded: {result_text(result)}", 2000), "bad"
        )
        raise typer.Exit(Exit.FAILED)
    _write_file(out, probes.probe(server.name, definition, arguments, result, by=by).write())


def merge(
    probes: Annotated[list[Path], typer.Argument(help="Files from `probe`.")],
    out: Out = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace shapes that --out already has.")] = False,
) -> None:
    """Join probes into a shapes file, for `codegen --shapes`."""
    from app.wrappers.probes import merge_probes
    from app.wrappers.shapes import Probe, Shapes

    with _file_errors():
        merged = merge_probes([_read_file(each, Probe.read) for each in probes])
    earlier = _read_file(out, Shapes.read).tools if out and _has_content(out) else {}
    if not replace and (differing := [tool for tool in merged if earlier.get(tool, merged[tool]) != merged[tool]]):
        detail = f"{out} has another shape for {', '.join(differing)}, which may hold your edits."
        raise SetupError(one_line(f"{detail} Add --replace, or leave out --out to compare."))
    _write_file(out, Shapes(tools=dict(sorted((earlier | merged).items()))).write())
    if out:
        show_stderr(f"Wrote {pluralize(len(merged), 'shape')} to {out}.")


def check(
    name: Name,
    against: Annotated[Path, typer.Option(metavar="FILE", help="A module from `codegen`. It is not run.")],
    as_json: AsJson = False,
    url: Url = None,
    stdio: Stdio = None,
    bearer: Bearer = None,
    header: Headers = None,
    variable: Variables = None,
) -> None:
    """Compare a server's tools with a generated module. Exits 0 if clean, 1 on drift, 2 if it cannot run."""
    from app.wrappers.drift import compare, read_fingerprints

    generated = _read_file(against, read_fingerprints)
    with _open_server(name, url, stdio, bearer, header, variable) as server:
        drift = compare(generated, server.tools())
    show_json({"clean": drift.is_clean} | asdict(drift)) if as_json else _show_drift(drift, against)
    raise typer.Exit(Exit.OK if drift.is_clean else Exit.FAILED)


def _show_drift(drift: "Drift", file: Path) -> None:
    for tool in drift.added:
        show(f"added     {one_line(tool)}")
    for tool in drift.removed:
        show(f"removed   {one_line(tool)}")
    for tool, changes in drift.changed.items():
        show("changed   " + one_line(f"{tool}: {'; '.join(changes)}"))
    for tool in drift.reworded:
        show(f"advisory  {one_line(tool)}: only a description changed", "dim")
    if drift.is_clean:
        show(f"{file} matches the server.", "good")
    else:
        show(f"{file} is out of date. Run codegen again, and review the difference.", "bad")


def _open_server(
    name: str,
    url: str | None,
    stdio: str | None,
    bearer: str | None,
    headers: list[str] | None,
    variables: list[str] | None,
) -> AbstractContextManager["_ConnectedServer | DirectServer"]:
    if not re.fullmatch(r"[a-z0-9_-]{1,64}", name):
        raise SetupError("NAME is a connection's name, of a-z, 0-9, - and _. A server's address goes in --url.")
    if url is not None and stdio is not None:
        raise SetupError("Give --url or --stdio, and not both.")
    if (url is None and (bearer is not None or headers)) or (stdio is None and variables):
        raise SetupError("--bearer and --header go with --url, and --variable goes with --stdio.")
    if url is None and stdio is None:
        return nullcontext(_ConnectedServer(Api.find(), name))
    from app.cli.direct_server import over_stdio, over_url

    if url is not None:
        return over_url(name, url.strip(), bearer, headers or ())
    return over_stdio(name, stdio or "", variables or ())


class _ConnectedServer:
    """A server that the user has connected, reached through the running service."""

    def __init__(self, api: Api, name: str) -> None:
        connection = require(api, name)
        self._api, self._id = api, connection["id"]
        self.name: str = connection["name"]

    def tools(self) -> list["ToolDefinition"]:
        from app.wrappers.definitions import ToolDefinition

        listing = self._api.get(path("connections", self._id, "tools"), refresh=True)
        for unusable in listing["set_aside"]:
            show_stderr(one_line(f"{unusable['name']} cannot be used: {unusable['reason']}"), "warn")
        return [ToolDefinition.of(each) for each in listing["data"] if not each.get("app_only")]

    def call(self, tool: "ToolDefinition", arguments: Json) -> Json:
        """Cancels a call that is left waiting, since no probe would record its result."""

        call = self._api.post("/v1/calls", {"tool": f"{self.name}.{tool.name}", "arguments": arguments})
        try:
            call = WaitPrompter(self._api, path("calls", call["id"])).follow_call(call)
        finally:
            if not call["finished_at"]:
                call = self._api.post(path("calls", call["id"], "cancel"))
        if call["status"] == "cancelled":
            raise SetupError("The call needed a person, and was cancelled. Probe at a terminal, or allow the tool.")
        if call["result"] is None:
            raise SetupError(one_line(f"{call['error']['detail']} ({call['error']['code']})"))
        result: Json = call["result"]
        return result


@contextmanager
def _file_errors(file: Path | None = None) -> Iterator[None]:
    """Turns `UnusableFile` into a `SetupError` that names the file."""
    try:
        yield
    except UnusableFile as error:
        raise SetupError(one_line(f"{file}: {error.detail}" if file else error.detail)) from None


def _read_file(file: Path, parse: Callable[[str], T]) -> T:
    try:
        text = read_text(file)
    except OSError as error:
        raise SetupError(one_line(f"Cannot read {file}: {error.strerror}. Check its path.")) from None
    with _file_errors(file):
        return parse(text)


def _has_content(file: Path) -> bool:
    try:
        return file.is_file() and file.stat().st_size > 0
    except OSError:
        return False  # The later write reports the error.


def _write_file(file: Path | None, text: str) -> None:
    """Replaces the file atomically, or writes to stdout if there is none."""
    if file is None:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
        return
    try:
        if file.exists() and not file.is_file():
            file.write_bytes(text.encode())  # A pipe or a device must not be replaced.
        else:
            _replace_file(file.resolve(), text.encode())
    except OSError as error:
        raise SetupError(one_line(f"Cannot write {file}: {error.strerror}. Give another --out.")) from None


def _replace_file(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = file.with_name(f".{file.name}.{os.getpid()}.tmp")
    try:
        temporary.write_bytes(content)
        with suppress(FileNotFoundError):
            shutil.copymode(file, temporary)
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)
