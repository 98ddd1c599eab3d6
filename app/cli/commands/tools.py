from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.output import AsJson, Exit, Json, command, exactly, one_line, show, show_json, show_table, tell
from app.cli.values import read_object
from app.cli.wording import result_text
from app.core.errors import SetupError

if TYPE_CHECKING:
    from app.cli.api import Api


def tools(
    name: Annotated[str | None, typer.Argument(help="A connection, or CONNECTION.TOOL for one in full.")] = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Ask the server again.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the tools of one connection, or of all."""
    from app.cli import connecting
    from app.cli.api import Api, ApiError

    api = Api.find()
    connection_name, _, tool_name = (name or "").strip().partition(".")
    if connection_name:
        listed, is_whole = _tools_of(api, connecting.require(api, connection_name), refresh), True
    else:
        listed, is_whole = _tools_of_all(api, refresh)
    if tool_name:
        tool = next((each for each in listed if each["name"] == tool_name), None)
        if tool is None:
            raise ApiError("unknown_tool", f"There is no such tool. `{command('tools', connection_name)}` lists them.")
        show_json(tool) if as_json else _show_in_full(tool)
    elif as_json:
        show_json({"data": listed})
    elif listed:
        rows = ((each["tool"], _rule(each), one_line(each["description"] or "", 300)) for each in listed)
        show_table(("tool", "rule", "description"), rows)
    elif is_whole:
        tell(f"No tools yet. Connect a server with: {command('connect', 'NAME', 'URL')}")
    raise typer.Exit(Exit.OK if is_whole else Exit.FAILED)


def _tools_of(api: "Api", connection: Json, refresh: bool) -> list[Json]:
    from app.cli.api import path

    name, listing = connection["name"], api.get(path("connections", connection["id"], "tools"), refresh=refresh)
    for unusable in listing["set_aside"]:
        tell(one_line(f"{name}.{unusable['name']} cannot be used: {unusable['reason']}"), "warn")
    return [tool | {"connection": name, "tool": f"{name}.{tool['name']}"} for tool in listing["data"]]


def _tools_of_all(api: "Api", refresh: bool) -> tuple[list[Json], bool]:
    """One failing server does not hide the others' tools."""
    from app.cli.api import ApiError

    listed, is_whole = [], True
    for connection in sorted(api.pages("/v1/connections"), key=lambda each: each["name"]):
        if connection["status"] != "connected":
            tell(f"{connection['name']} is left out: its status is {connection['status']}.", "warn")
            continue
        try:
            listed += _tools_of(api, connection, refresh)
        except ApiError as error:
            if error.status is None:
                raise
            tell(f"{connection['name']}: {error}", "bad")
            is_whole = False
    return listed, is_whole


def _rule(tool: Json) -> str:
    return f"{tool['effect']}{', changed' if tool['changed'] else ''}"


def _show_in_full(tool: Json) -> None:
    show(f"{one_line(tool['tool'])} ({_rule(tool)})", "bold")
    show(f"{tool['description'] or ''}\n")
    show(exactly(tool["input_schema"], indent=2))
    for change in tool["difference"]:
        show(f"Changed at {one_line(change['path'])}: {exactly(change['before'])} → {exactly(change['after'])}", "warn")


def call(
    tool: Annotated[str | None, typer.Argument(help="CONNECTION.TOOL")] = None,
    args: Annotated[str, typer.Option(metavar="JSON", help="A JSON object, @FILE, or - for stdin.")] = "{}",
    follow: Annotated[str | None, typer.Option(metavar="CALL_ID", help="Go back to an earlier call.")] = None,
    as_json: AsJson = False,
) -> None:
    """Call one tool, and print its result. Asks first if the rules say so."""
    from app.cli.api import Api, path
    from app.cli.attending import Attendant

    if bool(tool) == bool(follow):
        raise SetupError("Name a tool as CONNECTION.TOOL, or give --follow CALL_ID, and not both.")
    body = {"tool": (tool or "").strip(), "arguments": read_object(args, "--args")}
    api = Api.find()
    made = api.get(path("calls", follow)) if follow else api.post("/v1/calls", body)
    attendant, again = Attendant(api, path("calls", made["id"])), command("call", "--follow", made["id"])
    try:
        while not made["finished_at"] and attendant.attend(made["waiting_on"]):
            made = attendant.read(wait=30)
    except KeyboardInterrupt:
        tell(f"\nThe call goes on. To go back to it: {again}")
        raise typer.Exit(Exit.INTERRUPTED) from None
    if as_json:
        show_json(made)
    elif text := result_text(made["result"]):
        show(text)
    if not made["finished_at"]:
        attendant.advise(made, again)
        raise typer.Exit(Exit.WAITING)
    if made["status"] != "succeeded":
        problem = made["error"] or {"code": made["status"], "detail": "The tool reported an error."}
        tell(one_line(f"{made['status'].capitalize()}: {problem['detail']} ({problem['code']})"), "bad")
        raise typer.Exit(Exit.FAILED)
