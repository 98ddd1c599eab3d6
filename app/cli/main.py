import importlib
import pkgutil
import sys

import typer

from app.cli import commands
from app.core.errors import SetupError


def build() -> typer.Typer:
    app = typer.Typer(
        help="Let agents act for your users: MCP connections, durable runs, approvals, metering and a signed ledger.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # They show local variables, which may hold secrets.
    )
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    try:
        build()()
    except SetupError as error:
        print(f"deputize: {error}", file=sys.stderr)
        sys.exit(2)
