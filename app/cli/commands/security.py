import typer

from app.cli import ledger
from app.cli.rotate_keys import rotate_keys


def register(app: typer.Typer) -> None:
    app.add_typer(ledger.app, name="ledger", rich_help_panel="Look after it")
    app.command("rotate-keys", rich_help_panel="Look after it")(rotate_keys)
