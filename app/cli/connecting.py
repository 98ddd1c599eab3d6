"""Finds, creates and renews connections, and takes the user through a provider's consent page."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Thread
from urllib.parse import parse_qs, urlsplit

from app.cli.api import Api, ApiError, path
from app.cli.output import shell_command, show_stderr
from app.core.jsontext import Json

_CONSENT_TIMEOUT_SECONDS = 15 * 60
_TIMEOUT_ERROR = {"code": "consent_timeout", "detail": "Nobody answered the consent page in time."}


def _find(api: Api, name: str) -> Json | None:
    """Finds one of the user's connections, or their team's, by name or id. An admin's list has other users' too."""
    if (user := api.user or api.get("/v1/me")["user"]) is None:
        raise ApiError("user_required", "Connections belong to a user. Name one in DEPUTIZE_USER.")
    usable = (each for each in api.pages("/v1/connections") if each["shared"] or each["user"] == user)
    return next((each for each in usable if name in (each["name"], each["id"])), None)


def require(api: Api, name: str) -> Json:
    connection = _find(api, name)
    if connection is None:
        raise ApiError(
            "unknown_connection", f"There is no connection `{name}`. `{shell_command('connections')}` lists them."
        )
    return connection


def create_or_renew(api: Api, name: str, target: str | None, auth: Json | None, variables: Json | None) -> Json:
    """Creates the connection, or renews the one with that name. It has an `authorize_url` if it needs consent."""
    existing, credentials = _find(api, name), {"auth": auth, "variables": variables}
    if existing is None:
        named = {"name": name, "shared": name.startswith("team-")}
        created: Json = api.post("/v1/connections", named | _target_fields(api, target or name) | credentials)
        return created
    if target and not has_target(api, existing, target):
        raise ApiError(
            "name_taken",
            f"`{name}` is a connection to {existing['url'] or existing['server']}. "
            f"Renew it with `{shell_command('connect', name)}`, end it with `{shell_command('disconnect', name)}`, "
            "or choose another name.",
        )
    return _renew(api, existing, credentials)


def _renew(api: Api, connection: Json, credentials: Json) -> Json:
    connection_path, renewed = path("connections", connection["id"]), connection
    if any(credentials.values()):
        renewed = api.request("PATCH", connection_path, credentials)
    elif connection["auth_type"] == "oauth" or (
        connection["auth_type"] == "none" and connection["status"] == "needs_authorization"
    ):
        renewed = api.post(f"{connection_path}/authorize")
    elif connection["auth_type"] == "client_credentials":
        renewed = api.post(f"{connection_path}/refresh")
    elif connection["breaker"]["state"] != "closed":
        renewed = api.post(f"{connection_path}/reset")
    return renewed


def _target_fields(api: Api, target: str) -> Json:
    if any(sign in target for sign in ":/"):
        return {"url": target}
    listed = [server["name"] for server in api.pages("/v1/servers")]
    if target not in listed:
        choice = f", or one of the listed servers: {', '.join(listed)}" if listed else ""
        raise ApiError(
            "unknown_server",
            f"`{target}` is neither a URL nor a listed server. After the name, give a URL such as "
            f"https://example.com/mcp{choice}.",
        )
    return {"server": target}


def has_target(api: Api, connection: Json, target: str) -> bool:
    """Whether the connection is to `target`, a URL or a listed server.

    The API shows only masked URLs. So this tries to create a duplicate, and the refusal says if the URLs match.
    """
    if target == connection["server"] or "://" not in target:
        return bool(target == connection["server"])
    try:
        api.post("/v1/connections", {"name": connection["name"], "url": target})
    except ApiError as error:
        if error.status not in (409, 422):
            raise
        return error.extra.get("same_url") is True
    return True


def login_link(api: Api, connection: Json) -> str | None:
    """A link that signs the browser in as the owner, then goes to the provider. A user's own key gets None."""
    try:
        return str(api.post("/v1/login-links", {"connection_id": connection["id"]})["url"])
    except ApiError as error:
        if error.code == "cannot_make_credentials":
            return None
        raise


def wait_for_consent(
    api: Api, connection: Json, *, browser: bool = True, is_needed: Callable[[], bool] = lambda: True
) -> tuple[Json, Json | None]:
    """Shows the consent link of an open OAuth flow and waits. Returns the connection, and the error if it failed."""
    with ExitStack() as stack:
        tickets: list[str] = []
        link = login_link(api, connection)
        if link is None:
            connection = _restart_flow(api, connection, stack.enter_context(_callback_server(tickets)))
        show_stderr(f"To connect {connection['name']}, open:")
        _show_link(link or connection["authorize_url"], browser=browser)
        show_stderr("Waiting for your consent…", "dim")
        deadline = time.monotonic() + _CONSENT_TIMEOUT_SECONDS
        while time.monotonic() < deadline and is_needed():
            if tickets:
                api.post(path("connections", connection["id"], "complete"), {"ticket": tickets.pop()})
            current = api.retry(api.get, path("connections", connection["id"]))
            if not current["authorize_url"]:
                if current["last_error"] not in (None, connection["last_error"]):
                    return current, current["last_error"]
                if current["status"] == "connected" and current["refreshed_at"] != connection["refreshed_at"]:
                    return current, None
            time.sleep(0.4)
    return connection, _TIMEOUT_ERROR


def _show_link(url: str, *, browser: bool) -> None:
    import webbrowser

    show_stderr(f"  {url}", "bold")
    # With no display, Python would start a text browser over the prompt.
    has_display = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    if browser and (os.environ.get("BROWSER") or (has_display and sys.stderr.isatty())):
        Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _restart_flow(api: Api, connection: Json, return_url: str) -> Json:
    try:
        restarted: Json = api.post(path("connections", connection["id"], "authorize"), {"return_url": return_url})
    except ApiError as error:
        if error.code != "return_url_not_allowed":
            raise
        show_stderr(f"Use a browser that is signed in to {api.url} as {connection['user']}.")
        return connection
    return restarted


@contextmanager
def _callback_server(tickets: list[str]) -> Iterator[str]:
    """Yields a loopback URL for the OAuth flow to return to, and appends the tickets that it receives."""
    from http.server import BaseHTTPRequestHandler, HTTPServer

    class CallbackHandler(BaseHTTPRequestHandler):
        timeout = 2  # Browsers open spare connections and send nothing on them.

        def do_GET(self) -> None:
            tickets.extend(parse_qs(urlsplit(self.path).query).get("ticket", []))
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this page and go back to the terminal.")

        def log_message(self, *_: object) -> None:
            """Logs nothing, because the request line holds the ticket."""

    with HTTPServer(("127.0.0.1", 0), CallbackHandler) as server:
        Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
