from dataclasses import asdict
from typing import Annotated

import typer

from app.cli.output import AsJson, Exit, Json, Style, one_line, show, show_json

_STYLES: dict[str, Style] = {"ok": "good", "warning": "warn", "failed": "bad", "skipped": "dim"}


def doctor(
    url: Annotated[str | None, typer.Argument(help="An MCP server's URL, or its name in the operator's list.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the set-up, or the steps of connecting to one server. Changes nothing, and needs no running service."""
    import asyncio

    report = asyncio.run(_check_set_up() if url is None else _inspect(url.strip()))
    if as_json:
        show_json(report)
    else:
        _show(report["checks" if url is None else "steps"])
        if report["ok"] and url:
            scopes = f", with the scopes {' '.join(report['scopes'])}" if report["scopes"] else ""
            show(one_line(f"Nothing stands in the way of connecting. Authentication: {report['auth']}{scopes}."))
    raise typer.Exit(Exit.OK if report["ok"] else Exit.FAILED)


async def _check_set_up() -> Json:
    from app.cli.checkup import check_all

    checks = await check_all()
    return {"ok": all(check.status != "failed" for check in checks), "checks": [asdict(check) for check in checks]}


async def _inspect(target: str) -> Json:
    from contextlib import aclosing

    from app.cli.checkup import outbound_of
    from app.connections import diagnosis
    from app.core.config.file import load_config
    from app.core.runtime import Runtime
    from app.core.settings import Settings

    settings = Settings.load()
    rt = Runtime(settings, load_config(settings.config, settings.environ))
    async with aclosing(outbound_of(settings)) as rt.outbound:
        is_listed = target in rt.config.servers
        report = await (diagnosis.inspect(rt, server=target) if is_listed else diagnosis.inspect(rt, target))
    return report.model_dump(mode="json")


def _show(steps: list[Json]) -> None:
    width = max(len(step["name"]) for step in steps) + 2
    for step in steps:
        first, *more = step["detail"].split("\n")
        if step["status"] != "ok":
            more += [f"Tried {attempt['url']}: {attempt['outcome']}" for attempt in step.get("attempts", ())]
        if step.get("setting"):
            more.append(f"The setting that would help: {step['setting']}")
        show(f"{step['status']:<9}", _STYLES[step["status"]], end="")
        show(f"{step['name'].replace('_', ' '):<{width}}{one_line(first)}")
        for line in more:
            show(" " * (9 + width) + one_line(line))
