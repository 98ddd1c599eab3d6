"""`run` and `usage`."""

from typing import Annotated

import typer

from app.cli import following
from app.cli.api import Api, ApiError, path
from app.cli.inputs import read_stdin
from app.cli.output import AsJson, Exit, format_cost, shell_command, show_json, show_stderr, show_table
from app.core.errors import SetupError
from app.core.jsontext import Json

_USAGE_COLUMNS = {
    "requests": "model_requests",
    "tool calls": "tool_calls",
    "input": "input_tokens",
    "output": "output_tokens",
    "cache read": "cache_read_tokens",
    "cache write": "cache_write_tokens",
}


def run(
    text: Annotated[list[str] | None, typer.Argument(help="What the agent should do, or - for stdin.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="A saved agent.")] = None,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Fills a placeholder. Repeatable.")
    ] = None,
    session: Annotated[str | None, typer.Option(metavar="SESSION_ID", help="Continue this conversation.")] = None,
    model: Annotated[str | None, typer.Option(metavar="PROVIDER:ID", help="Default: the service's.")] = None,
    connection: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Use only this. Repeatable.")] = None,
    server: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A listed server that it needs. Repeatable.")
    ] = None,
    instructions: Annotated[str | None, typer.Option(help="The agent's standing instructions.")] = None,
    max_turns: Annotated[int | None, typer.Option(help="Stop after this many turns.")] = None,
    max_cost: Annotated[str | None, typer.Option(metavar="USD", help="Stop at this cost.")] = None,
    follow: Annotated[str | None, typer.Option(metavar="RUN_ID", help="Show an earlier run, and go on.")] = None,
    cancel: Annotated[str | None, typer.Option(metavar="RUN_ID", help="Cancel an earlier run.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run an agent over your connections' tools, and answer what it asks.

    Ctrl-C cancels the run. With --follow, Ctrl-C only stops watching.
    """

    if sum(map(bool, (text, follow, cancel))) != 1:
        example = shell_command("run", "List my open issues")
        raise SetupError(f"Give one of TEXT, --follow RUN_ID and --cancel RUN_ID. For example: {example}")
    budget = {name: limit for name, limit in (("turns", max_turns), ("cost_usd", max_cost)) if limit is not None}
    fields = {
        "agent": agent,
        "variables": _parse_variables(variable),
        "session_id": session,
        "model": model,
        "connections": connection,
        "servers": server,
        "instructions": instructions,
    }
    if not text and (budget or any(fields.values())):
        raise SetupError("An earlier run keeps its own settings. With --follow or --cancel, give only --json.")
    api = Api.find()
    if cancel:
        following.show_run_summary(_cancel(api, cancel), as_json=as_json)
        return
    if follow:
        started = api.get(path("runs", follow))
    else:
        task = read_stdin() if text == ["-"] else " ".join(text or ())
        if not task.strip():
            raise SetupError("The text is empty. Say what the agent should do.")
        started = api.post("/v1/runs", {"input": task, "budget": budget or None, **fields})
    follow_hint = f"The run is kept. To go back to it: {shell_command('run', '--follow', started['id'])}"
    try:
        try:
            raise typer.Exit(following.follow_run(api, started["id"], as_json=as_json))
        except KeyboardInterrupt:
            if follow:
                raise
            show_stderr("\nCancelling the run…")
            following.show_run_summary(_cancel(api, started["id"]), as_json=as_json)
    except KeyboardInterrupt:
        show_stderr(f"\n{follow_hint}")
    except ApiError:
        show_stderr(follow_hint)
        raise
    raise typer.Exit(Exit.INTERRUPTED)


def _parse_variables(given: list[str] | None) -> dict[str, str]:
    if not all("=" in each for each in given or ()):
        raise SetupError("--variable takes NAME=VALUE, such as customer=Acme.")
    return dict(each.split("=", 1) for each in given or ())


def _cancel(api: Api, id: str) -> Json:

    cancelled: Json = api.post(path("runs", id, "cancel"))
    if not cancelled["finished_at"]:  # Its worker has yet to stop.
        cancelled = api.get(path("runs", id), wait=30)
    return cancelled


def usage(
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="Such as 2027-01-31, in UTC.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Up to, and not including.")] = None,
    by: Annotated[
        list[str] | None,
        typer.Option("--by", "--group-by", help="Any of day, user, team, model, agent, tool. Default: day."),
    ] = None,
    everyone: Annotated[bool, typer.Option("--all-users", help="Needs an admin's or an auditor's key.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show tokens, tool calls and cost."""

    api = Api.find()
    if everyone:
        api.user = None
    dimensions = list(dict.fromkeys(",".join(by or ()).replace(",", " ").split())) or ["day"]
    report = api.get("/v1/usage", **{"from": start, "to": end}, group_by=dimensions)
    if as_json:
        show_json(report)
    elif report["data"]:
        rows = [[*map(group.get, dimensions), *_usage_cells(group)] for group in report["data"]]
        total = ["Total", *[""] * (len(dimensions) - 1), *_usage_cells(report["total"])]
        show_table([*dimensions, *_USAGE_COLUMNS, "cost"], [*rows, total], truncate=False)
    else:
        show_stderr("No usage in that time." if start or end else "No usage yet.")


def _usage_cells(group: Json) -> list[str]:
    return [*(f"{group[field]:,}" for field in _USAGE_COLUMNS.values()), format_cost(group)]
