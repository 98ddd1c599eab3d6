"""The cookies of one MCP session, by which a load balancer keeps it on one replica."""

import math
import time

import httpx2

from app.core.outbound import RawResponse

_MAX_COOKIE_BYTES = 4096
_MAX_TOTAL_BYTES = 8192
_MAX_COOKIES = 30


class SessionCookies:
    """Its transport sends to one origin only, so a cookie reaches no other, whatever its `Domain` says."""

    def __init__(self) -> None:
        self._cookies = httpx2.Cookies()
        # The jar is slow, so the last header is kept until a cookie changes or expires.
        self._url: httpx2.URL | None = None
        self._header = ""
        self._expires = math.inf

    def store(self, url: httpx2.URL, response: RawResponse) -> None:
        lines = [line for line in response.raw_headers if line[0].lower() == b"set-cookie"]
        usable = [line for line in lines if len(line[1]) <= _MAX_COOKIE_BYTES and line[1].isascii()][:_MAX_COOKIES]
        self._cookies.extract_cookies(httpx2.Response(200, headers=usable, request=httpx2.Request("GET", url)))
        jar, size = self._cookies.jar, 0
        for count, cookie in enumerate(list(jar)):
            size += len(cookie.name) + len(cookie.value or "")
            if count >= _MAX_COOKIES or size > _MAX_TOTAL_BYTES:
                jar.clear(cookie.domain, cookie.path, cookie.name)
        self._url = None

    def restore(self, url: httpx2.URL, header: str) -> None:
        """Takes an earlier `header`, as it is stored with a task that began in the session."""
        lines = [("set-cookie", pair) for pair in header.split("; ")]
        self._cookies.extract_cookies(httpx2.Response(200, headers=lines, request=httpx2.Request("GET", url)))

    def header(self, url: httpx2.URL, configured: str) -> str:
        """`configured` is the connection's own Cookie header, which the server cannot replace."""
        if url is not self._url or time.time() >= self._expires:
            self._cookies.set_cookie_header(request := httpx2.Request("GET", url))
            self._url, self._header = url, request.headers.get("cookie", "")
            self._expires = min((cookie.expires or math.inf for cookie in self._cookies.jar), default=math.inf)
        if not configured:
            return self._header
        names = {pair.partition("=")[0].strip() for pair in configured.split(";")}
        added = [pair for pair in self._header.split("; ") if pair and pair.partition("=")[0] not in names]
        return "; ".join([configured, *added])
