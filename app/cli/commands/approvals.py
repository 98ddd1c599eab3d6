from typing import Annotated, Literal

import typer

from app.cli.output import AsJson, Json, command, exactly, local_time, one_line, show, show_json, tell
from app.cli.values import read_object

group = typer.Typer(help="List the calls that wait for a decision, and approve or deny them.")

Id = Annotated[str, typer.Argument(help="The approval's id.")]
Note = Annotated[str | None, typer.Option(help="Why. After a denial, the model reads it.")]
Decided = Annotated[bool, typer.Option("--all", help="Include those that were decided.")]


@group.callback(invoke_without_command=True)
def approvals(context: typer.Context, decided: Decided = False, as_json: AsJson = False) -> None:
    context.obj = as_json
    if context.invoked_subcommand is None:
        list_approvals(context, decided, as_json)


@group.command("list")
def list_approvals(context: typer.Context, decided: Decided = False, as_json: AsJson = False) -> None:
    """List the pending ones, each with its whole arguments."""
    from app.cli.api import Api

    listed = list(Api.find().pages("/v1/approvals", status=None if decided else "pending"))
    if as_json or context.obj:
        show_json({"data": listed})
        return
    for each in listed:
        state = f"expires {local_time(each['expires_at'])}" if each["status"] == "pending" else each["status"]
        show(f"{each['id']}  {one_line(each['tool'])}", "bold")
        show(f"  {exactly(each['arguments'])}")
        show(f"  for {one_line(each['user'])} · {each['run_id'] or each['call_id']} · {state}", "dim")
    if any(each["status"] == "pending" for each in listed):
        tell(f"\nDecide with `{command('approvals', 'approve', 'ID')}`, or `deny ID --note WHY`.")
    else:
        tell("Nothing waits for approval.")


@group.command()
def approve(
    context: typer.Context,
    id: Id,
    note: Note = None,
    args: Annotated[str | None, typer.Option(metavar="JSON", help="Run it with these arguments instead.")] = None,
    remember: Annotated[Literal["session", "always"] | None, typer.Option(help="Stop asking about this tool.")] = None,
    as_json: AsJson = False,
) -> None:
    """Let the call go ahead."""
    arguments = None if args is None else read_object(args, "--args")
    _decide(id, "approve", {"note": note, "arguments": arguments, "remember": remember}, as_json or context.obj)


@group.command()
def deny(context: typer.Context, id: Id, note: Note = None, as_json: AsJson = False) -> None:
    """Refuse the call. Its run goes on without it."""
    _decide(id, "deny", {"note": note}, as_json or context.obj)


def _decide(id: str, decision: str, body: Json, as_json: bool) -> None:
    from app.cli.api import Api, path

    approval = Api.find().post(path("approvals", id, decision), body)
    if as_json:
        show_json(approval)
        return
    show(f"{approval['status'].capitalize()} {one_line(approval['tool'])}.")
    kind = "run" if approval["run_id"] else "call"
    tell(f"To see what comes of it: {command(kind, '--follow', approval[f'{kind}_id'])}", "dim")
