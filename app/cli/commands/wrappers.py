import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.output import AsJson, Exit, counted, one_line, show, show_json, tell
from app.cli.values import read_object
from app.cli.wording import result_text
from app.core.errors import SetupError

if TYPE_CHECKING:
    from app.cli.wrappers_connected import Connected
    from app.cli.wrappers_direct import Direct
    from app.wrappers.drift import Drift

_DIRECT = "With no service running"

Name = Annotated[str, typer.Argument(help="A connection. With --url or --stdio, the name that it will have.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Default: stdout.")]
Url = Annotated[str | None, typer.Option(help="The server's URL.", rich_help_panel=_DIRECT)]
Stdio = Annotated[str | None, typer.Option(metavar="COMMAND", help="Starts the server.", rich_help_panel=_DIRECT)]
Bearer = Annotated[
    str | None, typer.Option(metavar="SECRET", help="For --url. Also env:VARIABLE or @FILE.", rich_help_panel=_DIRECT)
]
Headers = Annotated[
    list[str] | None, typer.Option(metavar="NAME:SECRET", help="For --url. Repeatable.", rich_help_panel=_DIRECT)
]
Variables = Annotated[
    list[str] | None, typer.Option(metavar="NAME=SECRET", help="For --stdio. Repeatable.", rich_help_panel=_DIRECT)
]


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
    from app.cli import wrappers_files as files
    from app.wrappers.fingerprints import is_generated
    from app.wrappers.module import generate
    from app.wrappers.shapes import Shapes

    if out and not force and files.holds_text(out) and not files.read(out, is_generated):
        raise SetupError(one_line(f"{out} was not written by codegen. Give another --out, or --force to replace it."))
    known = files.read(shapes, Shapes.read).tools if shapes else {}
    with _server(name, url, stdio, bearer, header, variable) as server:
        tools = server.tools()
    for gone in sorted(known.keys() - {tool.name for tool in tools}):
        tell(one_line(f"{shapes} has a shape for `{gone}`, which the server does not offer."), "warn")
    with files.blaming(shapes):
        files.write(out, generate(server.name, tools, known))
    if out:
        tell(f"Wrote {counted(len(tools), 'function')} to {out}.")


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
    from app.cli import wrappers_files as files
    from app.wrappers import observing
    from app.wrappers.shapes import Probe

    arguments = read_object(args, "--args")
    if out and files.holds_text(out):
        files.read(out, Probe.read)  # Only a probe may be replaced.
    with _server(name, url, stdio, bearer, header, variable) as server, files.blaming():
        definition = next((each for each in server.tools() if each.name == tool), None)
        if definition is None:
            raise SetupError(one_line(f"`{server.name}` has no tool `{tool}`. Give its name as the server does."))
        if not (definition.read_only or allow_write):
            raise SetupError(
                one_line(f"`{tool}` is not marked read-only, and a probe is a real call. Add --allow-write.")
            )
        observing.choices(definition, arguments, by)  # A bad --by must not cost a call.
        result = server.call(definition, arguments)
    if result.get("isError") is True:
        tell(one_line(f"The tool reported an error, so nothing was recorded: {result_text(result)}", 2000), "bad")
        raise typer.Exit(Exit.FAILED)
    files.write(out, observing.probe(server.name, definition, arguments, result, by=by).write())


def merge(
    probes: Annotated[list[Path], typer.Argument(help="Files from `probe`.")],
    out: Out = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace shapes that --out already has.")] = False,
) -> None:
    """Join probes into a shapes file, for `codegen --shapes`."""
    from app.cli import wrappers_files as files
    from app.wrappers import merging
    from app.wrappers.shapes import Probe, Shapes

    with files.blaming():
        merged = merging.merge([files.read(each, Probe.read) for each in probes])
    earlier = files.read(out, Shapes.read).tools if out and files.holds_text(out) else {}
    if not replace and (differing := [tool for tool in merged if earlier.get(tool, merged[tool]) != merged[tool]]):
        detail = f"{out} has another shape for {', '.join(differing)}, which may hold your edits."
        raise SetupError(one_line(f"{detail} Add --replace, or leave out --out to compare."))
    files.write(out, Shapes(tools=dict(sorted((earlier | merged).items()))).write())
    if out:
        tell(f"Wrote {counted(len(merged), 'shape')} to {out}.")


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
    from app.cli import wrappers_files as files
    from app.wrappers import fingerprints
    from app.wrappers.drift import compare

    generated = files.read(against, fingerprints.read)
    with _server(name, url, stdio, bearer, header, variable) as server:
        drift = compare(generated, server.tools())
    show_json({"clean": drift.is_clean} | asdict(drift)) if as_json else _report(drift, against)
    raise typer.Exit(Exit.OK if drift.is_clean else Exit.FAILED)


def _report(drift: "Drift", file: Path) -> None:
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


@contextmanager
def _server(
    name: str,
    url: str | None,
    stdio: str | None,
    bearer: str | None,
    headers: list[str] | None,
    variables: list[str] | None,
) -> Iterator["Connected | Direct"]:
    if not re.fullmatch(r"[a-z0-9_-]{1,64}", name):
        raise SetupError("NAME is a connection's name, of a-z, 0-9, - and _. A server's address goes in --url.")
    if url is not None and stdio is not None:
        raise SetupError("Give --url or --stdio, and not both.")
    if (url is None and (bearer is not None or headers)) or (stdio is None and variables):
        raise SetupError("--bearer and --header go with --url, and --variable goes with --stdio.")
    if url is not None:
        from app.cli.wrappers_direct import over_url

        with over_url(name, url.strip(), bearer, headers or ()) as server:
            yield server
    elif stdio is not None:
        from app.cli.wrappers_direct import over_stdio

        with over_stdio(name, stdio, variables or ()) as server:
            yield server
    else:
        from app.cli.api import Api
        from app.cli.wrappers_connected import Connected

        with closing(Api.find()) as api:
            yield Connected(api, name)
