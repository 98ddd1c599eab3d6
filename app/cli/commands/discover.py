import os
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from app.cli.output import AsJson, Exit, Json, command, counted, one_line, show, show_json, tell
from app.core.errors import SetupError


def discover(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Read these, and not the usual places.", readable=False)
    ] = None,
    do_import: Annotated[bool, typer.Option("--import", help="Make a connection of each remote server.")] = False,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Just this server. Repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the MCP servers of Claude Code, Claude Desktop, Cursor and VS Code, without their secrets."""
    from app.cli.discovery import locations
    from app.cli.discovery.files import Unreadable, servers_in

    named = [locations.Location("File", path) for path in files or ()]
    servers, faults = [], []
    for location in named or locations.existing(Path.home(), Path.cwd(), os.environ):
        try:
            servers += [server for server in servers_in(location) if not only or server.name in only]
        except Unreadable as error:
            faults.append({"file": str(location.path), "detail": str(error)})
            tell(one_line(f"{location.path}: {error}"), "bad")
    if unknown := set(only or ()) - {server.name for server in servers}:
        raise SetupError(one_line(f"--only: no server is named {', '.join(sorted(unknown))}. Leave it out to see all."))

    found = [server.describe() for server in servers]
    if do_import and servers:
        from app.cli.api import Api
        from app.cli.discovery.importing import import_all

        found = [each | outcome for each, outcome in zip(found, import_all(Api.find(), servers), strict=True)]
    if as_json:
        show_json({"data": found, "errors": faults})
    elif found:
        _show(found)
        if not do_import and (ready := sum(each["importable"] for each in found)):
            tell(f"Add --import to connect {counted(ready, 'remote server')}.")
    elif not faults:
        where = 'under "mcpServers" or "servers"' if named else "in the usual places. You can name a file to read"
        tell(f"No MCP servers were found {where}.")
    if faults or any(each.get("outcome") == "failed" for each in found):
        raise typer.Exit(Exit.FAILED)


def _show(found: list[Json]) -> None:
    for (application, file, project), group in groupby(found, lambda s: (s["application"], s["file"], s["project"])):
        show(one_line(f"{application}: {file}{f', for {project}' if project else ''}"), "bold")
        for server in group:
            show(f"  {one_line(server['name'])}  {one_line(server['url'] or server['command'] or '')}")
            for kind in ("headers", "env"):
                if server[kind]:
                    show(f"    {kind}: {', '.join(f'{name}=***' for name in server[kind])}", "dim")
            _show_outcome(server)
        show()


def _show_outcome(server: Json) -> None:
    outcome, name = server.get("outcome"), server.get("connection")
    if name:
        next_step = "" if server["status"] == "connected" else f" To finish: {command('connect', name)}"
        show(f"    {'Imported' if outcome == 'imported' else 'Already there'} as {name}.{next_step}", "good")
    elif server["reason"]:
        verdict = outcome.capitalize() if outcome else "Cannot be imported"
        show(f"    {verdict}. {one_line(server['reason'])}", "bad" if outcome == "failed" else "dim")
