"""`deputize demo`: the service, with a sample issue tracker and a scripted model."""

from pathlib import Path
from socket import socket

from app.api import console
from app.api.deps import Services
from app.api.server import serving
from app.auth import logins
from app.cli import local, output
from app.cli.listening import bind, url_of
from app.cli.processes import load_settings, serve_on
from app.core.deps import CoreServices
from app.core.errors import SetupError
from app.core.settings import Settings, read_environment
from app.demo import scripted_model
from app.demo.tracker.application import create_tracker_app
from app.demo.tracker.issues import PLANTED_ISSUE
from app.main import ApiProcess
from app.runs.deps import RunServices

_IGNORED_SETTINGS = ("DEPUTIZE_DATABASE_URL", "DEPUTIZE_REDIS_URL", "DEPUTIZE_ENCRYPTION_KEYS")


async def serve(host: str, port: int) -> None:
    environ = {name: value for name, value in read_environment().items() if name not in _IGNORED_SETTINGS}
    configured = Settings.load(environ)
    folder = configured.data_dir / local.DEMO_FOLDER
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"DEPUTIZE_DATA_DIR: cannot make {folder}: {error.strerror}.") from None

    with bind(host, port) as listener, _bind_tracker(folder) as tracker_listener:
        tracker_url = url_of(tracker_listener)
        environ |= {
            "DEPUTIZE_DATA_DIR": str(folder),
            "DEPUTIZE_ALLOW_HOSTS": ",".join([*configured.allow_hosts, tracker_url.removeprefix("http://")]),
        }

        async def welcome(process: ApiProcess) -> list[str]:
            demo = process.services.demo
            demo.sample_server_url, demo.scripted_model = f"{tracker_url}/mcp", scripted_model.MODEL
            return _next_steps(process.services, demo.sample_server_url, await _login_link(process.services))

        settings = load_settings(environ, listener)
        async with serving(create_tracker_app(tracker_url, folder), tracker_listener, settings, lifespan="on"):
            await serve_on(listener, settings, welcome, prepare=_add_scripted_model)


def _add_scripted_model(services: Services) -> None:
    services.providers.add_fallback(scripted_model.MODEL, scripted_model.respond, scripted_model.PRICE)


def _bind_tracker(folder: Path) -> socket:
    """Reuses the last port if it is free, since OAuth grants are tied to the tracker's address."""
    saved = folder / "tracker.port"
    try:
        listener = bind("127.0.0.1", int(saved.read_text()))
    except (OSError, ValueError, SetupError):
        listener = bind("127.0.0.1", 0)
    saved.write_text(str(listener.getsockname()[1]))
    return listener


async def _login_link(services: CoreServices) -> str | None:
    """Signs in as the user that local commands act for, so that the console shows the same data."""
    return await logins.create_admin_link(services, local.USER) if console.is_built() else None


def _next_steps(services: RunServices, tracker_url: str, link: str | None) -> list[str]:
    command, model = output.shell_command(absolute=True), services.providers.default
    if model == scripted_model.MODEL:
        about_model = "The model is scripted. For a real one, set ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY."
    else:
        about_model = f"The model is {model}."
    console_lines = ["Open the console. This link signs you in, once:", f"  {link}", ""] if link else []
    return [
        about_model,
        "",
        *console_lines,
        "Or, in another terminal:" if link else "Next, in another terminal:",
        f"  {command} connect tracker {tracker_url}",
        f'  {command} run "Create an issue about slow search"',
        f"  {command} usage",
        "",
        f'To watch a planted instruction being stopped, ask "Read issue {PLANTED_ISSUE}".',
    ]
