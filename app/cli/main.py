"""The entry point: registers the commands, and turns a `SetupError` into exit code 2."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from app.cli.commands import admin, calls, connections, keys, ledger, runs, serve, wrappers
from app.core.errors import SetupError

_COMMANDS = {
    "Run the service": (serve.demo, serve.serve, serve.worker, serve.migrate, serve.stdio),
    "Connect": (connections.connect, connections.connections, connections.disconnect, connections.discover),
    "Work": (runs.run, calls.tools, calls.call, runs.usage),
    "Typed wrappers": (wrappers.codegen, wrappers.probe, wrappers.merge, wrappers.check),
    "Look after it": (
        admin.doctor,
        admin.invite,
        admin.backup,
        admin.mark_restored,
        admin.move_database,
        admin.rotate_keys,
    ),
}


def build() -> typer.Typer:
    app = typer.Typer(
        help="Let agents act for your users: MCP connections, durable runs, approvals, metering and a signed ledger.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # They would show local variables, which may hold secrets.
    )
    for panel, commands in _COMMANDS.items():
        for command in commands:
            app.command(rich_help_panel=panel)(command)
    app.add_typer(calls.approvals_group, name="approvals", rich_help_panel="Work")
    app.add_typer(keys.group, name="keys", rich_help_panel="Look after it")
    app.add_typer(ledger.group, name="ledger", rich_help_panel="Look after it")
    return app


def main() -> None:
    try:
        build()()
    except SetupError as error:
        print(f"deputize: {error}", file=sys.stderr)
        sys.exit(2)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"deputize {version('deputize')}")
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version and exit.")] = False,
) -> None:
    pass
