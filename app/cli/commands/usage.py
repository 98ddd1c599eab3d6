from typing import Annotated

import typer

from app.cli.output import AsJson, Json, show_json, show_table, tell
from app.cli.wording import cost

_COUNTS = {
    "requests": "model_requests",
    "tool calls": "tool_calls",
    "input": "input_tokens",
    "output": "output_tokens",
    "cache read": "cache_read_tokens",
    "cache write": "cache_write_tokens",
}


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
    from app.cli.api import Api

    api = Api.find()
    if everyone:
        api.user = None
    dimensions = list(dict.fromkeys(",".join(by or ()).replace(",", " ").split())) or ["day"]
    report = api.get("/v1/usage", **{"from": start, "to": end}, group_by=dimensions)
    if as_json:
        show_json(report)
    elif report["data"]:
        rows = [[*map(group.get, dimensions), *_amounts(group)] for group in report["data"]]
        total = ["Total", *[""] * (len(dimensions) - 1), *_amounts(report["total"])]
        show_table([*dimensions, *_COUNTS, "cost"], [*rows, total], cut=False)
    else:
        tell("No usage in that time." if start or end else "No usage yet.")


def _amounts(group: Json) -> list[str]:
    return [*(f"{group[field]:,}" for field in _COUNTS.values()), cost(group)]
