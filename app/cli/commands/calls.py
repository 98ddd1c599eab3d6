"""`tools`, `call` and `approvals`."""

from typing import Annotated, Literal

import typer

from app.calls.approval_text import describe_approval
from app.cli import connecting
from app.cli.api import Api, ApiError, path
from app.cli.following import WaitPrompter
from app.cli.inputs import read_object
from app.cli.output import (
    AsJson,
    Exit,
    local_time,
    one_line,
    result_text,
    shell_command,
    show,
    show_json,
    show_stderr,
    show_table,
    visible_json,
)
from app.core.errors import SetupError
from app.core.jsontext import Json

approvals_group = typer.Typer(help="List the calls that wait for a decision, and approve or deny them.")

Id = Annotated[str, typer.Argument(help="The approval's id.")]
Note = Annotated[str | None, typer.Option(help="Why. After a denial, the model reads it.")]
Decided = Annotated[bool, typer.Option("--all", help="Include those that were decided.")]


def tools(
    name: Annotated[str | None, typer.Argument(help="A connection, or CONNECTION.TOOL for one in full.")] = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Ask the server again.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the tools of one connection, or of all."""

    api = Api.find()
    connection_name, _, tool_name = (name or "").strip().partition(".")
    if connection_name:
        listed, is_complete = _list_tools(api, connecting.require(api, connection_name), refresh), True
    else:
        listed, is_complete = _list_all_tools(api, refresh)
    if tool_name:
        tool = next((each for each in listed if each["name"] == tool_name), None)
        if tool is None:
            raise ApiError(
                "unknown_tool", f"There is no such tool. `{shell_command('tools', connection_name)}` lists them."
            )
        show_json(tool) if as_json else _show_tool(tool)
    elif as_json:
        show_json({"data": listed})
    elif listed:
        rows = ((each["tool"], _rule(each), one_line(each["description"] or "", 300)) for each in listed)
        show_table(("tool", "rule", "description"), rows)
    elif is_complete:
        show_stderr(f"No tools yet. Connect a server with: {shell_command('connect', 'NAME', 'URL')}")
    raise typer.Exit(Exit.OK if is_complete else Exit.FAILED)


def _list_tools(api: Api, connection: Json, refresh: bool) -> list[Json]:

    name, listing = connection["name"], api.get(path("connections", connection["id"], "tools"), refresh=refresh)
    for unusable in listing["set_aside"]:
        show_stderr(one_line(f"{name}.{unusable['name']} cannot be used: {unusable['reason']}"), "warn")
    return [tool | {"connection": name, "tool": f"{name}.{tool['name']}"} for tool in listing["data"]]


def _list_all_tools(api: Api, refresh: bool) -> tuple[list[Json], bool]:
    """Returns the tools, and whether every server answered. One failing server does not hide the others' tools."""

    listed, is_complete = [], True
    for connection in sorted(api.pages("/v1/connections"), key=lambda each: each["name"]):
        if connection["status"] != "connected":
            show_stderr(f"{connection['name']} is left out: its status is {connection['status']}.", "warn")
            continue
        try:
            listed += _list_tools(api, connection, refresh)
        except ApiError as error:
            if error.status is None:
                raise
            show_stderr(f"{connection['name']}: {error}", "bad")
            is_complete = False
    return listed, is_complete


def _rule(tool: Json) -> str:
    return f"{tool['effect']}{', changed' if tool['changed'] else ''}"


def _show_tool(tool: Json) -> None:
    show(f"{one_line(tool['tool'])} ({_rule(tool)})", "bold")
    show(f"{tool['description'] or ''}\n")
    show(visible_json(tool["input_schema"], indent=2))
    for change in tool["difference"]:
        before, after = visible_json(change["before"]), visible_json(change["after"])
        show(f"Changed at {one_line(change['path'])}: {before} → {after}", "warn")


def call(
    tool: Annotated[str | None, typer.Argument(help="CONNECTION.TOOL")] = None,
    args: Annotated[str, typer.Option(metavar="JSON", help="A JSON object, @FILE, or - for stdin.")] = "{}",
    follow: Annotated[str | None, typer.Option(metavar="CALL_ID", help="Go back to an earlier call.")] = None,
    as_json: AsJson = False,
) -> None:
    """Call one tool, and print its result. Asks first if the rules say so."""

    if bool(tool) == bool(follow):
        raise SetupError("Name a tool as CONNECTION.TOOL, or give --follow CALL_ID, and not both.")
    body = {"tool": (tool or "").strip(), "arguments": read_object(args, "--args"), "wait_for_task": False}
    api = Api.find()
    state = api.get(path("calls", follow)) if follow else api.post("/v1/calls", body)
    prompter, follow_command = (
        WaitPrompter(api, path("calls", state["id"])),
        shell_command("call", "--follow", state["id"]),
    )
    try:
        state = prompter.follow_call(state)
    except KeyboardInterrupt:
        show_stderr(f"\nThe call goes on. To go back to it: {follow_command}")
        raise typer.Exit(Exit.INTERRUPTED) from None
    if as_json:
        show_json(state)
    elif text := result_text(state["result"]):
        show(text)
    if not state["finished_at"]:
        prompter.show_next_steps(state, follow_command)
        raise typer.Exit(Exit.WAITING)
    if state["status"] != "succeeded":
        problem = state["error"] or {"code": state["status"], "detail": "The tool reported an error."}
        show_stderr(one_line(f"{state['status'].capitalize()}: {problem['detail']} ({problem['code']})"), "bad")
        raise typer.Exit(Exit.FAILED)


@approvals_group.callback(invoke_without_command=True)
def approvals(context: typer.Context, decided: Decided = False, as_json: AsJson = False) -> None:
    context.obj = as_json
    if context.invoked_subcommand is None:
        list_approvals(context, decided, as_json)


@approvals_group.command("list")
def list_approvals(context: typer.Context, decided: Decided = False, as_json: AsJson = False) -> None:
    """List the pending ones, each with its whole arguments."""

    listed = list(Api.find().pages("/v1/approvals", status=None if decided else "pending"))
    if as_json or context.obj:
        show_json({"data": listed})
        return
    for each in listed:
        state = f"expires {local_time(each['expires_at'])}" if each["status"] == "pending" else each["status"]
        if each["status"] == "approved" and each["outcome"]:
            state += f" · {each['outcome']}"
        show(f"{each['id']}  {one_line(each['tool'])}", "bold")
        for line in describe_approval(each):
            show(f"  {line}")
        show(f"  {visible_json(each['arguments'])}")
        if each["status"] == "pending" and (hosts := one_line(", ".join(each["new_hosts"]))):
            show(f"  Approving with `--remember host` stops the questions about {hosts}.")
        show(f"  for {one_line(each['user'])} · {each['run_id'] or each['call_id']} · {state}", "dim")
    if any(each["status"] == "pending" for each in listed):
        show_stderr(f"\nDecide with `{shell_command('approvals', 'approve', 'ID')}`, or `deny ID --note WHY`.")
    else:
        show_stderr("Nothing waits for approval.")


@approvals_group.command()
def approve(
    context: typer.Context,
    id: Id,
    note: Note = None,
    args: Annotated[str | None, typer.Option(metavar="JSON", help="Run it with these arguments instead.")] = None,
    remember: Annotated[
        Literal["session", "always", "host"] | None, typer.Option(help="Stop asking about this tool, or its new hosts.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Let the call go ahead."""
    arguments = None if args is None else read_object(args, "--args")
    _decide(id, "approve", {"note": note, "arguments": arguments, "remember": remember}, as_json or context.obj)


@approvals_group.command()
def deny(context: typer.Context, id: Id, note: Note = None, as_json: AsJson = False) -> None:
    """Refuse the call. Its run goes on without it."""
    _decide(id, "deny", {"note": note}, as_json or context.obj)


def _decide(id: str, decision: str, body: Json, as_json: bool) -> None:

    approval = Api.find().post(path("approvals", id, decision), body)
    if as_json:
        show_json(approval)
        return
    show(f"{approval['status'].capitalize()} {one_line(approval['tool'])}.")
    kind = "run" if approval["run_id"] else "call"
    show_stderr(f"To see what comes of it: {shell_command(kind, '--follow', approval[f'{kind}_id'])}", "dim")
