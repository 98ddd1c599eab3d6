"""The terminal's client for a running service."""

import json
import re
import ssl
import time
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx

from app.cli import local
from app.cli.output import Json, one_line, tell
from app.core.errors import SetupError
from app.core.settings import Settings, read_environment

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8700"
OUTAGE_SECONDS = 600

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_REQUEST_TIMEOUT = httpx.Timeout(900, connect=10)  # The service ends a slow tool call sooner.
_STREAM_TIMEOUT = httpx.Timeout(30, connect=10)  # A live stream is never silent for this long.
_TERMINAL_ADVICE = {
    "user_required": "This is done for a user. Name one in DEPUTIZE_USER.",
    "admin_only": "This needs an admin's key in DEPUTIZE_API_KEY.",
}


class ApiError(SetupError):
    """Left uncaught, it is one line on stderr and exit 2. `status` is None when no answer came."""

    def __init__(self, code: str, detail: str, status: int | None = None, extra: Json | None = None) -> None:
        super().__init__(one_line(f"{detail} ({code})"))
        self.code, self.detail, self.status, self.extra = code, detail, status, extra or {}

    @property
    def is_outage(self) -> bool:
        return self.code == "unreachable" or self.status in (502, 503, 504)


def path(*segments: str) -> str:
    """`path("runs", id)`, where an id that someone typed stays one segment."""
    return "/v1/" + "/".join(quote(each.strip(), safe="", errors="replace").replace(".", "%2E") for each in segments)


class Api:
    """`user` may be changed at any time. With None, a service key is an admin."""

    def __init__(self, url: str, key: str, user: str | None = None, *, found_in: Path | None = None) -> None:
        self.url, self.key, self.user = url, key, user
        self.user_is_implied = False
        """Whether `user` is the local service's own, because DEPUTIZE_USER names none."""
        self._found_in = found_in
        address = httpx.URL(url)
        # Plain HTTP needs no certificates, which are slow to load. A proxy must not see a loopback service's key.
        verify = address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._http = httpx.Client(verify=verify, trust_env=address.host not in _LOOPBACK, timeout=_REQUEST_TIMEOUT)
        weakref.finalize(self, self._http.close)

    @classmethod
    def find(cls, *, allow_local_key: bool = True) -> Self:
        environ = read_environment()
        url, key, user = (environ.get(f"DEPUTIZE_{name}", "").strip() for name in ("URL", "API_KEY", "USER"))
        url = url and _checked_url(url)
        if not re.fullmatch("[ -~]*", key):
            raise ApiError("bad_setting", "DEPUTIZE_API_KEY holds a character that no key has. Copy it again.")
        if not user.isprintable():
            raise ApiError("bad_setting", "DEPUTIZE_USER holds a control character. Remove it.")
        data_dir = Settings.load({"DEPUTIZE_DATA_DIR": environ.get("DEPUTIZE_DATA_DIR", "")}).data_dir
        here = [each for each in local.find(data_dir) if not url or _plain(each.url) == _plain(url)]
        if len(here) > 1:
            tell(f"Using the service at {here[0].url}. For the demo, set DEPUTIZE_URL={here[1].url}", "dim")
        if key:
            return cls(url or (here[0].url if here else DEFAULT_URL), key, user or None)
        if not allow_local_key:
            raise ApiError("key_missing", "Set DEPUTIZE_API_KEY to a key made by `deputize keys create`.")
        if here:
            api = cls(here[0].url, here[0].key, user or here[0].user, found_in=data_dir)
            api.user_is_implied = not user
            return api
        if url:
            raise ApiError("key_missing", f"Set DEPUTIZE_API_KEY to a key for {url}, or start the service there.")
        raise ApiError(
            "no_service",
            f"No service is running from {data_dir}. Start one with `deputize serve` or `deputize demo`, "
            "or set DEPUTIZE_URL and DEPUTIZE_API_KEY.",
        )

    @property
    def headers(self) -> dict[str, bytes]:
        acting = {"Deputize-User": self.user.encode()} if self.user else {}
        return {"Authorization": f"Bearer {self.key}".encode(), "User-Agent": b"deputize-cli", **acting}

    def get(self, path: str, **params: Any) -> Any:
        return self.request("GET", path, params=params)

    def post(self, path: str, body: Json | None = None, **params: Any) -> Any:
        return self.request("POST", path, body or {}, params=params)

    def delete(self, path: str) -> Any:
        return self.request("DELETE", path)

    def request(
        self, method: str, path: str, body: Json | None = None, *, params: Mapping[str, Any] | None = None
    ) -> Any:
        """Returns the reply's JSON. Parameters and top-level fields that are None are left out."""
        content = None if body is None else json.dumps(_given(body))
        headers = {} if body is None else {"Content-Type": b"application/json"}
        with self._exchange(method, path, headers, content=content, params=_given(params or {})) as response:
            try:
                return json.loads(response.read()) if response.status_code != 204 else None
            except ValueError:
                raise self._not_ours(response) from None

    def pages(self, path: str, **params: Any) -> Iterator[Json]:
        """Every item of a list."""
        cursor = None
        while True:
            page = self.get(path, **{"limit": 1000, "cursor": cursor} | params)
            yield from page["data"]
            if not (cursor := page.get("next_cursor")):
                return

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Repeats `attempt`, which must be safe to repeat, while the service restarts."""
        outage = _Outage()
        while True:
            try:
                result = attempt()
            except ApiError as error:
                outage.sit_out(error)
            else:
                outage.end()
                return result

    def events(self, path: str, on_break: Callable[[], None] = lambda: None) -> Generator[Json | None]:
        """A stream's events, resumed after every break until the caller stops. None means that it is idle."""
        outage, resume = _Outage(), dict[str, bytes]()
        while True:
            try:
                with self._exchange("GET", path, resume, timeout=_STREAM_TIMEOUT) as response:
                    if not response.headers.get("content-type", "").startswith("text/event-stream"):
                        raise self._not_ours(response)
                    outage.end()
                    for fields in _frames(response):
                        if b"id" in fields:
                            resume = {"Last-Event-ID": fields[b"id"]}
                        yield json.loads(fields[b"data"]) if b"data" in fields else None
                time.sleep(0.2)
            except ApiError as error:
                on_break()
                outage.sit_out(error)

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _exchange(self, method: str, path: str, headers: dict[str, bytes], **options: Any) -> Iterator[httpx.Response]:
        self._follow_local_service()
        sent = [(name.encode(), value) for name, value in (self.headers | headers).items()]
        try:
            with self._http.stream(method, self.url + path, headers=sent, **options) as response:
                if not response.is_success:
                    raise self._problem(response)
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            detail = f"Cannot reach the service at {self.url}: {error}. Start it, or correct DEPUTIZE_URL."
            raise ApiError("unreachable", detail) from None
        except httpx.RequestError:
            doubt = "" if method == "GET" else " The request may have been carried out, so check before you repeat it."
            raise ApiError("unreachable", f"The service at {self.url} stopped answering.{doubt}") from None

    def _follow_local_service(self) -> None:
        """A local key goes only to the live process that left it, which may come back on another port."""
        if self._found_in:
            service = next((each for each in local.find(self._found_in) if each.key == self.key), None)
            if service is None:
                raise ApiError("unreachable", f"The service at {self.url} has stopped. Start it again.")
            self.url = service.url

    def _problem(self, response: httpx.Response) -> ApiError:
        try:
            problem = json.loads(response.read())
            code, detail = str(problem["code"]), str(problem["detail"])
        except (ValueError, KeyError, TypeError):
            return self._not_ours(response)
        detail = re.sub(r"GET /v1/(?:connections/\w+/)?(connections|tools) lists", r"`deputize \1` lists", detail)
        if response.status_code == 401:
            detail += (
                " Restart the service to renew this machine's key." if self._found_in else " Check DEPUTIZE_API_KEY."
            )
        return ApiError(code, _TERMINAL_ADVICE.get(code, detail), response.status_code, problem)

    def _not_ours(self, response: httpx.Response) -> ApiError:
        moved = f", to {response.headers['location']}" if response.has_redirect_location else ""
        detail = f"{self.url} did not answer as Deputize does (HTTP {response.status_code}{moved}). Check DEPUTIZE_URL."
        return ApiError("unexpected_reply", detail, response.status_code)


class _Outage:
    def __init__(self) -> None:
        self._since: float | None = None

    def sit_out(self, error: ApiError) -> None:
        if not error.is_outage:
            raise error
        if self._since is None:
            self._since = time.monotonic()
            tell("The service is not answering. Waiting for it to come back…", "warn")
        lasted = time.monotonic() - self._since
        if lasted > OUTAGE_SECONDS:
            raise error
        time.sleep(min(0.2 + lasted / 20, 3))

    def end(self) -> None:
        if self._since is not None:
            self._since = None
            tell("The service is back.", "dim")


def _frames(response: httpx.Response) -> Iterator[dict[bytes, bytes]]:
    """Whole frames only: one that a break cut short comes again."""
    pending = b""
    for chunk in response.iter_bytes():
        *frames, pending = (pending + chunk).split(b"\n\n")
        for frame in frames:
            fields = (line.partition(b":") for line in frame.split(b"\n"))
            yield {name: value.strip() for name, _, value in fields}


def _given(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _plain(url: str) -> str:
    return url.replace("//localhost:", "//127.0.0.1:")


def _checked_url(url: str) -> str:
    try:
        address = httpx.URL(url)
        is_base = not (address.userinfo or address.query or address.fragment) and (address.port or 0) < 65536
        if address.scheme in ("http", "https") and address.host and is_base:
            return url.rstrip("/")
    except (httpx.InvalidURL, ValueError):
        pass
    raise ApiError("bad_setting", f"DEPUTIZE_URL must be the service's base URL, such as {DEFAULT_URL}.")
