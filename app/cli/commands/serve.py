import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]


@contextmanager
def _loading() -> Iterator[None]:
    """What is imported lives for ever, so the collector need not look at it, now or later."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def serve(
    host: Host = "127.0.0.1",
    port: Port = 8700,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave runs to `deputize worker`.")] = False,
) -> None:
    """Run the API and a worker. Migrates first."""
    with _loading():
        from app.cli import processes

    processes.run(processes.serve(host, port, worker=not no_worker))


def demo(host: Host = "127.0.0.1", port: Port = 8700) -> None:
    """Run the service with a sample MCP server and a scripted model, in a data folder of its own."""
    with _loading():
        from app.cli import demo, processes

    processes.run(demo.serve(host, port))


def worker(
    host: Host = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Serve /healthz, /readyz and /metrics.")] = None,
) -> None:
    """Run a worker alone."""
    with _loading():
        from app.cli import processes

    processes.run(processes.work(host, port))


def migrate() -> None:
    """Bring the database up to date, and exit."""
    with _loading():
        from app.cli import processes

    processes.run(processes.migrate())
