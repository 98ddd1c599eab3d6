import gc
import importlib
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
    _import_without_building("fastapi", "mcp.client.oauth")
    yield
    gc.freeze()
    gc.set_threshold(10_000)  # A busy process has more than the default 700 young objects at all times.
    gc.enable()


def _import_without_building(*modules: str) -> None:
    """These declare hundreds of models, of which we use a few. Each is then built on its first use."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    for module in modules:
        importlib.import_module(module)
    del BaseModel.model_config["defer_build"]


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
