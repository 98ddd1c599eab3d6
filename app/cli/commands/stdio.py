from typing import Annotated

import typer


def stdio(
    connection: Annotated[str | None, typer.Argument(help="Serve only this connection, under its own names.")] = None,
    search: Annotated[bool, typer.Option("--search", help="Offer a search for tools in place of their list.")] = False,
) -> None:
    """Serve the gateway on stdin and stdout, for MCP clients that only start processes.

    DEPUTIZE_API_KEY must hold a user's key with the `tools` scope.
    """
    from app.cli import stdio_relay

    stdio_relay.run(connection, search=search)
