from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.output import AsJson, Exit, Json, command, tell
from app.cli.values import read_stdin
from app.core.errors import SetupError

if TYPE_CHECKING:
    from app.cli.api import Api


def run(
    text: Annotated[list[str] | None, typer.Argument(help="What the agent should do, or - for stdin.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="A saved agent.")] = None,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Fills a placeholder. Repeatable.")
    ] = None,
    session: Annotated[str | None, typer.Option(metavar="SESSION_ID", help="Continue this conversation.")] = None,
    model: Annotated[str | None, typer.Option(metavar="PROVIDER:ID", help="Default: the service's.")] = None,
    connection: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Use only this. Repeatable.")] = None,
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
    from app.cli import following
    from app.cli.api import Api, ApiError, path

    if sum(map(bool, (text, follow, cancel))) != 1:
        example = command("run", "List my open issues")
        raise SetupError(f"Give one of TEXT, --follow RUN_ID and --cancel RUN_ID. For example: {example}")
    budget = {name: limit for name, limit in (("turns", max_turns), ("cost_usd", max_cost)) if limit is not None}
    fields = {
        "agent": agent,
        "variables": _variables(variable),
        "session_id": session,
        "model": model,
        "connections": connection,
        "instructions": instructions,
    }
    if not text and (budget or any(fields.values())):
        raise SetupError("An earlier run keeps its own settings. With --follow or --cancel, give only --json.")
    api = Api.find()
    if cancel:
        following.report(_cancel(api, cancel), as_json=as_json)
        return
    if follow:
        started = api.get(path("runs", follow))
    else:
        task = read_stdin() if text == ["-"] else " ".join(text or ())
        if not task.strip():
            raise SetupError("The text is empty. Say what the agent should do.")
        started = api.post("/v1/runs", {"input": task, "budget": budget or None, **fields})
    still_there = f"The run is kept. To go back to it: {command('run', '--follow', started['id'])}"
    try:
        try:
            raise typer.Exit(following.follow(api, started["id"], as_json=as_json))
        except KeyboardInterrupt:
            if follow:
                raise
            tell("\nCancelling the run…")
            following.report(_cancel(api, started["id"]), as_json=as_json)
    except KeyboardInterrupt:
        tell(f"\n{still_there}")
    except ApiError:
        tell(still_there)
        raise
    raise typer.Exit(Exit.INTERRUPTED)


def _variables(given: list[str] | None) -> dict[str, str]:
    if not all("=" in each for each in given or ()):
        raise SetupError("--variable takes NAME=VALUE, such as customer=Acme.")
    return dict(each.split("=", 1) for each in given or ())


def _cancel(api: "Api", id: str) -> Json:
    from app.cli.api import path

    cancelled: Json = api.post(path("runs", id, "cancel"))
    if not cancelled["finished_at"]:  # Its worker has yet to stop.
        cancelled = api.get(path("runs", id), wait=30)
    return cancelled
