"""`serve`, with the sample tracker beside it and the scripted model behind it."""

from pathlib import Path
from socket import socket

from app.api import console
from app.api.routes.console import Demo
from app.auth import logins
from app.cli import local, output, processes
from app.cli.listening import bind, serving, url_of
from app.core.errors import SetupError
from app.core.runtime import Runtime
from app.core.settings import Settings, read_environment
from app.demo import scripted, tracker
from app.main import Service
from app.runs.providers import Providers

_NOT_THE_DEMOS = ("DEPUTIZE_DATABASE_URL", "DEPUTIZE_REDIS_URL", "DEPUTIZE_ENCRYPTION_KEYS")


async def serve(host: str, port: int) -> None:
    environ = {name: value for name, value in read_environment().items() if name not in _NOT_THE_DEMOS}
    usual = Settings.load(environ)
    folder = usual.data_dir / local.DEMO_FOLDER
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"DEPUTIZE_DATA_DIR: cannot make {folder}: {error.strerror}.") from None

    with bind(host, port) as listener, _bind_tracker(folder) as tracker_listener:
        tracker_url = url_of(tracker_listener)
        environ |= {
            "DEPUTIZE_DATA_DIR": str(folder),
            "DEPUTIZE_ALLOW_HOSTS": ",".join([*usual.allow_hosts, tracker_url.removeprefix("http://")]),
        }

        async def welcome(service: Service) -> list[str]:
            demo = service.rt.shared(Demo)
            demo.sample_server_url, demo.scripted_model = f"{tracker_url}/mcp", scripted.MODEL
            return _next_steps(service.rt, demo.sample_server_url, await _login_link(service.rt))

        settings = processes.load_settings(environ, listener)
        async with serving(tracker.create_app(tracker_url, folder), tracker_listener, lifespan="on"):
            await processes.serve_on(listener, settings, welcome, prepare=_add_scripted_model)


def _add_scripted_model(rt: Runtime) -> None:
    rt.shared(Providers).add_fallback(scripted.MODEL, scripted.respond, scripted.PRICE)


def _bind_tracker(folder: Path) -> socket:
    """On the same port as last time if it is free, since grants belong to the tracker's address."""
    saved = folder / "tracker.port"
    try:
        listener = bind("127.0.0.1", int(saved.read_text()))
    except (OSError, ValueError, SetupError):
        listener = bind("127.0.0.1", 0)
    saved.write_text(str(listener.getsockname()[1]))
    return listener


async def _login_link(rt: Runtime) -> str | None:
    """For the terminal's user, so that the console and the commands show the same things."""
    terminal = local.read(rt.settings.data_dir)
    if terminal is None or not console.is_built():
        return None
    return await logins.create_admin_link(rt, terminal.user)


def _next_steps(rt: Runtime, tracker_url: str, link: str | None) -> list[str]:
    command, model = output.command(from_anywhere=True), rt.shared(Providers).default
    if model == scripted.MODEL:
        about_model = "The model is scripted. For a real one, set ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY."
    else:
        about_model = f"The model is {model}."
    to_the_console = ["Open the console. This link signs you in, once:", f"  {link}", ""] if link else []
    return [
        about_model,
        "",
        *to_the_console,
        "Or, in another terminal:" if link else "Next, in another terminal:",
        f"  {command} connect tracker {tracker_url}",
        f'  {command} run "Create an issue about slow search"',
        f"  {command} usage",
    ]
