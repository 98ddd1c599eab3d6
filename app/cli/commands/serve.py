"""`serve`, `demo`, `worker`, `migrate` and `stdio`."""

import sys
import warnings
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from app.core.garbage_collection import freezing_imports

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]

_UNUSED_EXTRAS = ("rich", "pygments", "watchfiles", "pydantic.v1")
"""Libraries import these if they can, for coloured tracebacks, reloading and old models. They take 11 MB."""


@contextmanager
def _fast_imports() -> Iterator[None]:
    with freezing_imports(), _hidden(*_UNUSED_EXTRAS), _deferring_models():
        yield


@contextmanager
def _hidden(*packages: str) -> Iterator[None]:
    """Importing them fails in the block."""
    hidden = [name for name in packages if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def _deferring_models() -> Iterator[None]:
    """The imports declare hundreds of pydantic models. Each of those in the block is built only on its first use."""
    from pydantic import BaseModel
    from pydantic.warnings import UnsupportedFieldAttributeWarning

    # FastAPI silences this while it declares a route, which is no longer when the body's validator is built.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    BaseModel.model_config["defer_build"] = True
    yield
    del BaseModel.model_config["defer_build"]


def _run(main: Coroutine[Any, Any, None]) -> None:
    import uvloop

    # SQLite's commit thread needs the GIL to start and to end. By default a busy loop keeps it waiting for 5 ms.
    sys.setswitchinterval(0.0002)
    uvloop.run(main)


def serve(
    host: Host = "127.0.0.1",
    port: Port = 8700,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave runs to `deputize worker`.")] = False,
    count: Annotated[
        int, typer.Option("--processes", min=1, max=256, help="How many share the port. Needs PostgreSQL and Redis.")
    ] = 1,
    supervised: Annotated[tuple[int, int] | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run the API and a worker. Migrates first."""
    if count > 1:
        import asyncio

        from app.cli.supervisor import supervise

        raise typer.Exit(asyncio.run(supervise(host, port, count, ["--no-worker"] if no_worker else [])))
    with _fast_imports():
        from app.cli import processes

    if supervised:
        _run(processes.serve_supervised(*supervised, worker=not no_worker))
    else:
        _run(processes.serve(host, port, worker=not no_worker))


def demo(host: Host = "127.0.0.1", port: Port = 8700) -> None:
    """Run the service with a sample MCP server and a scripted model, in a data folder of its own."""
    with _fast_imports():
        from app.cli import demo

    _run(demo.serve(host, port))


def worker(
    host: Host = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Serve /healthz, /readyz and /metrics.")] = None,
) -> None:
    """Run a worker alone."""
    with _fast_imports():
        from app.cli import processes

    _run(processes.run_worker(host, port))


def migrate() -> None:
    """Bring the database up to date, and exit."""
    with _fast_imports():
        from app.cli import processes

    _run(processes.migrate())


def stdio(
    connection: Annotated[str | None, typer.Argument(help="Serve only this connection, under its own names.")] = None,
    search: Annotated[bool, typer.Option("--search", help="Offer a search for tools in place of their list.")] = False,
) -> None:
    """Serve the gateway on stdin and stdout, for MCP clients that only start processes.

    DEPUTIZE_API_KEY must hold a user's key with the `tools` scope.
    """
    from app.cli import stdio_relay

    stdio_relay.run(connection, search=search)
