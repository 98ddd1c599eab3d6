"""Takes a person through a provider's consent page, and waits for the outcome."""

import os
import sys
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlsplit

from app.cli.api import Api, ApiError, path
from app.cli.output import Json, tell

_FLOW_SECONDS = 15 * 60
_LAPSED = {"code": "consent_timeout", "detail": "Nobody answered the consent page in time."}


def link_for(api: Api, connection: Json) -> str | None:
    """Signs the browser in as the owner on its way to the provider. A user's own key cannot make one."""
    try:
        return str(api.post("/v1/login-links", {"connection_id": connection["id"]})["url"])
    except ApiError as error:
        if error.code == "cannot_make_credentials":
            return None
        raise


def obtain(
    api: Api, connection: Json, *, browser: bool = True, is_wanted: Callable[[], bool] = lambda: True
) -> tuple[Json, Json | None]:
    """`connection` has an open flow. Returns it as it ends up, with the problem if consent was not given."""
    with ExitStack() as stack:
        tickets: list[str] = []
        link = link_for(api, connection)
        if link is None:
            connection = _returning_to(api, connection, stack.enter_context(_catching(tickets)))
        offer(link or connection["authorize_url"], f"To connect {connection['name']}, open:", browser=browser)
        tell("Waiting for your consent…", "dim")
        deadline = time.monotonic() + _FLOW_SECONDS
        while time.monotonic() < deadline and is_wanted():
            if tickets:
                api.post(path("connections", connection["id"], "complete"), {"ticket": tickets.pop()})
            now = api.patiently(lambda: api.get(path("connections", connection["id"])))
            if not now["authorize_url"]:
                if now["last_error"] not in (None, connection["last_error"]):
                    return now, now["last_error"]
                if now["status"] == "connected" and now["refreshed_at"] != connection["refreshed_at"]:
                    return now, None
            time.sleep(0.4)
    return connection, _LAPSED


def offer(url: str, heading: str, *, browser: bool) -> None:
    tell(heading)
    tell(f"  {url}", "bold")
    # With no display, Python would start a text browser over the prompt.
    has_display = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    if browser and (os.environ.get("BROWSER") or (has_display and sys.stderr.isatty())):
        Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _returning_to(api: Api, connection: Json, return_url: str) -> Json:
    try:
        restarted: Json = api.post(path("connections", connection["id"], "authorize"), {"return_url": return_url})
    except ApiError as error:
        if error.code != "return_url_not_allowed":
            raise
        tell(f"Use a browser that is signed in to {api.url} as {connection['user']}.")
        return connection
    return restarted


@contextmanager
def _catching(tickets: list[str]) -> Iterator[str]:
    """Yields a loopback URL that a flow can return to."""

    class Return(BaseHTTPRequestHandler):
        timeout = 2  # Browsers open spare connections and send nothing on them.

        def do_GET(self) -> None:
            tickets.extend(parse_qs(urlsplit(self.path).query).get("ticket", []))
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this page and go back to the terminal.")

        def log_message(self, *_: object) -> None:
            """The request line holds the ticket."""

    with HTTPServer(("127.0.0.1", 0), Return) as server:
        Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
