"""The commands' HTTP client for a running service.

Every start imports this file, so httpx and the settings, which are slow to import, load on first use.
"""

import json
import re
import time
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlsplit

from app.cli import local
from app.cli.output import one_line, show_stderr
from app.core.errors import SetupError
from app.core.jsontext import Json

if TYPE_CHECKING:
    from httpx import Response

_DEFAULT_URL = "http://127.0.0.1:8700"
_MAX_OUTAGE_SECONDS = 600

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_CONNECT_TIMEOUT_SECONDS = 10
_REQUEST_TIMEOUT_SECONDS = 900  # The service times out a slow tool call before this.
_STREAM_TIMEOUT_SECONDS = 30  # A live stream is never silent for this long.
_CLI_MESSAGES = {
    "user_required": "This is done for a user. Name one in DEPUTIZE_USER.",
    "admin_only": "This needs an admin's key in DEPUTIZE_API_KEY.",
}


class ApiError(SetupError):
    """A failed request. If uncaught, it prints one line and exits 2. `status` is None if there was no response."""

    def __init__(self, code: str, detail: str, status: int | None = None, extra: Json | None = None) -> None:
        super().__init__(one_line(f"{detail} ({code})"))
        self.code, self.detail, self.status, self.extra = code, detail, status, extra or {}

    @property
    def is_outage(self) -> bool:
        return self.code == "unreachable" or self.status in (502, 503, 504)


def path(*segments: str) -> str:
    """Builds an API path, as in `path("runs", id)`. Segments are escaped, so a typed id cannot change the route."""
    return "/v1/" + "/".join(quote(each.strip(), safe="", errors="replace").replace(".", "%2E") for each in segments)


def proxy_for(url: str) -> str | None:
    """The URL of the egress proxy, chosen as the service chooses its own. It must not see a loopback service's key."""
    if urlsplit(url).hostname in LOOPBACK_HOSTS:
        return None
    from app.core.outbound.guard import Destination
    from app.core.outbound.proxies import Proxies
    from app.core.settings import read_environment

    parts = urlsplit(url)
    secure = parts.scheme in ("https", "wss")
    destination = Destination(parts.hostname or "", parts.port or (443 if secure else 80), secure)
    proxy = Proxies.read(read_environment()).choose(destination)
    return proxy.url if proxy else None


class Api:
    """Sends requests on behalf of `user`, which may be changed. With no user, a service key acts as an admin."""

    def __init__(self, url: str, key: str, user: str | None = None, *, data_dir: Path | None = None) -> None:
        import ssl

        import httpx

        self.url, self.key, self.user = url, key, user
        self.user_is_implied = False
        """Whether `user` is the local service's own, because DEPUTIZE_USER names none."""
        self._data_dir = data_dir
        address = httpx.URL(url)
        # Plain HTTP needs no certificates, which are slow to load.
        verify = address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._http = httpx.Client(transport=httpx.HTTPTransport(verify=verify, proxy=proxy_for(url)))
        weakref.finalize(self, self._http.close)

    @classmethod
    def find(cls, *, allow_local_key: bool = True) -> Self:
        """A client for the service that the environment names, or else for the one running on this machine."""
        from app.core.settings import Settings, read_environment

        environ = read_environment()
        url, key, user = (environ.get(f"DEPUTIZE_{name}", "").strip() for name in ("URL", "API_KEY", "USER"))
        url = url and _validate_url(url)
        if not re.fullmatch("[ -~]*", key):
            raise ApiError("bad_setting", "DEPUTIZE_API_KEY holds a character that no key has. Copy it again.")
        if not user.isprintable():
            raise ApiError("bad_setting", "DEPUTIZE_USER holds a control character. Remove it.")
        data_dir = Settings.load({"DEPUTIZE_DATA_DIR": environ.get("DEPUTIZE_DATA_DIR", "")}).data_dir
        running = [
            each
            for each in local.find(data_dir)
            if not url or _normalize_localhost(each.url) == _normalize_localhost(url)
        ]
        if len(running) > 1:
            show_stderr(
                f"Using the service at {running[0].url}. For the demo, set DEPUTIZE_URL={running[1].url}", "dim"
            )
        if key:
            return cls(url or (running[0].url if running else _DEFAULT_URL), key, user or None)
        if not allow_local_key:
            raise ApiError("key_missing", "Set DEPUTIZE_API_KEY to a key made by `deputize keys create`.")
        if running:
            api = cls(running[0].url, running[0].key, user or running[0].user, data_dir=data_dir)
            api.user_is_implied = not user
            return api
        if url:
            raise ApiError("key_missing", f"Set DEPUTIZE_API_KEY to a key for {url}, or start the service there.")
        raise ApiError(
            "no_service",
            f"No service is running from {data_dir}. Start one with `deputize serve` or `deputize demo`, "
            "or set DEPUTIZE_URL and DEPUTIZE_API_KEY.",
        )

    def get(self, path: str, **params: Any) -> Any:
        return self.request("GET", path, params=params)

    def post(self, path: str, body: Json | None = None, **params: Any) -> Any:
        return self.request("POST", path, body or {}, params=params)

    def request(
        self, method: str, path: str, body: Json | None = None, *, params: Mapping[str, Any] | None = None
    ) -> Any:
        """Returns the reply's JSON. Parameters and top-level fields that are None are left out."""
        content = None if body is None else json.dumps(_without_none(body))
        headers = {} if body is None else {"Content-Type": b"application/json"}
        with self._send(
            method, path, headers, _REQUEST_TIMEOUT_SECONDS, content=content, params=_without_none(params or {})
        ) as response:
            try:
                return json.loads(response.read()) if response.status_code != 204 else None
            except ValueError:
                raise self._unexpected_reply(response) from None

    def pages(self, path: str, **params: Any) -> Iterator[Json]:
        """Yields every item of a paginated list."""
        cursor = None
        while True:
            page = self.get(path, **{"limit": 1000, "cursor": cursor} | params)
            yield from page["data"]
            if not (cursor := page.get("next_cursor")):
                return

    def retry(self, send: Callable[..., Any], *args: Any, **params: Any) -> Any:
        """Calls `send` with the arguments, again and again while the service is down. It must be safe to repeat."""
        outage = _OutageRetries()
        while True:
            try:
                result = send(*args, **params)
            except ApiError as error:
                outage.wait_or_raise(error)
            else:
                outage.end()
                return result

    def events(self, path: str, on_disconnect: Callable[[], None]) -> Generator[Json | None]:
        """Yields server-sent events, and reconnects until the caller stops. Yields None for a keep-alive."""
        outage, resume = _OutageRetries(), dict[str, bytes]()
        while True:
            try:
                with self._send("GET", path, resume, _STREAM_TIMEOUT_SECONDS) as response:
                    if not response.headers.get("content-type", "").startswith("text/event-stream"):
                        raise self._unexpected_reply(response)
                    outage.end()
                    for fields in _parse_sse(response):
                        if b"id" in fields:
                            resume = {"Last-Event-ID": fields[b"id"]}
                        yield json.loads(fields[b"data"]) if b"data" in fields else None
                time.sleep(0.2)
            except ApiError as error:
                on_disconnect()
                outage.wait_or_raise(error)

    @contextmanager
    def _send(
        self, method: str, path: str, headers: dict[str, bytes], seconds: int, **options: Any
    ) -> Iterator["Response"]:
        import httpx

        self._refresh_local_url()
        timeout = httpx.Timeout(seconds, connect=_CONNECT_TIMEOUT_SECONDS)
        acting = {"Deputize-User": self.user.encode()} if self.user else {}
        headers = {"Authorization": f"Bearer {self.key}".encode(), "User-Agent": b"deputize-cli", **acting, **headers}
        sent = [(name.encode(), value) for name, value in headers.items()]
        try:
            with self._http.stream(method, self.url + path, headers=sent, timeout=timeout, **options) as response:
                if not response.is_success:
                    raise self._error_from(response)
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            detail = f"Cannot reach the service at {self.url}: {error}. Start it, or correct DEPUTIZE_URL."
            raise ApiError("unreachable", detail) from None
        except httpx.RequestError:
            caution = (
                "" if method == "GET" else " The request may have been carried out, so check before you repeat it."
            )
            raise ApiError("unreachable", f"The service at {self.url} stopped answering.{caution}") from None

    def _refresh_local_url(self) -> None:
        """A local key is sent only to the running service that wrote it, whose port may change at a restart."""
        if self._data_dir:
            service = next((each for each in local.find(self._data_dir) if each.key == self.key), None)
            if service is None:
                raise ApiError("unreachable", f"The service at {self.url} has stopped. Start it again.")
            self.url = service.url

    def _error_from(self, response: "Response") -> ApiError:
        try:
            problem = json.loads(response.read())
            code, detail = str(problem["code"]), str(problem["detail"])
        except (ValueError, KeyError, TypeError):
            return self._unexpected_reply(response)
        detail = re.sub(r"GET /v1/(?:connections/\w+/)?(connections|tools) lists", r"`deputize \1` lists", detail)
        if response.status_code == 401:
            detail += (
                " Restart the service to renew this machine's key." if self._data_dir else " Check DEPUTIZE_API_KEY."
            )
        return ApiError(code, _CLI_MESSAGES.get(code, detail), response.status_code, problem)

    def _unexpected_reply(self, response: "Response") -> ApiError:
        moved = f", to {response.headers['location']}" if response.has_redirect_location else ""
        detail = f"{self.url} did not answer as Deputize does (HTTP {response.status_code}{moved}). Check DEPUTIZE_URL."
        return ApiError("unexpected_reply", detail, response.status_code)


class _OutageRetries:
    """Paces the retries while the service is down, and tells the user when that starts and ends."""

    def __init__(self) -> None:
        self._since: float | None = None

    def wait_or_raise(self, error: ApiError) -> None:
        if not error.is_outage:
            raise error
        if self._since is None:
            self._since = time.monotonic()
            show_stderr("The service is not answering. Waiting for it to come back…", "warn")
        elapsed = time.monotonic() - self._since
        if elapsed > _MAX_OUTAGE_SECONDS:
            raise error
        time.sleep(min(0.2 + elapsed / 20, 3))

    def end(self) -> None:
        if self._since is not None:
            self._since = None
            show_stderr("The service is back.", "dim")


def _parse_sse(response: "Response") -> Iterator[dict[bytes, bytes]]:
    """Yields the fields of each complete event. A partial one is dropped, and is sent again after reconnecting."""
    pending = b""
    for chunk in response.iter_bytes():
        *frames, pending = (pending + chunk).split(b"\n\n")
        for frame in frames:
            fields = (line.partition(b":") for line in frame.split(b"\n"))
            yield {name: value.strip() for name, _, value in fields}


def _without_none(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _normalize_localhost(url: str) -> str:
    return url.replace("//localhost:", "//127.0.0.1:")


def _validate_url(url: str) -> str:
    import httpx

    try:
        address = httpx.URL(url)
        is_base = not (address.userinfo or address.query or address.fragment) and (address.port or 0) < 65536
        if address.scheme in ("http", "https") and address.host and is_base:
            return url.rstrip("/")
    except (httpx.InvalidURL, ValueError):
        pass
    raise ApiError("bad_setting", f"DEPUTIZE_URL must be the service's base URL, such as {_DEFAULT_URL}.")
