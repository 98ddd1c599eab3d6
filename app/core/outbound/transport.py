"""The httpx2 transport that every guarded client shares."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import cast

import httpcore2
import httpx2

from app.core.outbound.connections import Connection, Connections
from app.core.outbound.policy import Destination

USER_AGENT = "Deputize"

_ERRORS: dict[type[Exception], type[httpx2.TransportError]] = {
    httpcore2.ConnectTimeout: httpx2.ConnectTimeout,
    httpcore2.ConnectError: httpx2.ConnectError,
    httpcore2.ReadTimeout: httpx2.ReadTimeout,
    httpcore2.ReadError: httpx2.ReadError,
    httpcore2.WriteTimeout: httpx2.WriteTimeout,
    httpcore2.WriteError: httpx2.WriteError,
    httpcore2.RemoteProtocolError: httpx2.RemoteProtocolError,
}


class ReplyTooLarge(httpx2.TransportError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The reply is larger than the limit of {limit:,} bytes.")


class GuardedTransport(httpx2.AsyncBaseTransport):
    """Closing it does nothing, since it outlives its clients. It reads two request extensions of our own:

    - `on_send` is called once a connection is ready, just before the first byte is written.
    - `max_reply_bytes` replaces the cap. `None` lifts it, for a reader that caps each event of a stream.
    """

    def __init__(self, connections: Connections, max_reply_bytes: int) -> None:
        self._connections = connections
        self._max_reply_bytes = max_reply_bytes

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        destination = Destination.of(request.url)
        if request.headers.get("user-agent", "python-httpx").startswith("python-httpx"):
            request.headers["user-agent"] = USER_AGENT
        outgoing = httpcore2.Request(
            request.method,
            httpcore2.URL(
                scheme=b"https" if destination.secure else b"http",
                host=request.url.raw_host,
                port=destination.port,
                target=request.url.raw_path,
            ),
            headers=request.headers.raw,
            content=request.stream,
            extensions=request.extensions,
        )
        with _as_httpx_errors():
            timeout = request.extensions.get("timeout", {}).get("connect")
            connection = await self._connections.take(destination, outgoing.url.origin, timeout)
            try:
                if on_send := request.extensions.get("on_send"):
                    on_send()
                reply = await connection.http.handle_async_request(outgoing)
            except BaseException:
                self._connections.give_back(connection)
                raise
        body = _Body(reply, connection, self._connections.give_back)
        response = httpx2.Response(reply.status, headers=reply.headers, stream=body, request=request)
        return _capped(response, request.extensions.get("max_reply_bytes", self._max_reply_bytes))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: httpcore2.Response, connection: Connection, release: Callable[[Connection], None]):
        self._reply = reply
        self._connection: Connection | None = connection
        self._release = release

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            async with _closing(cast(AsyncIterable[bytes], self._reply.stream)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            try:
                await self._reply.aclose()
            finally:
                self._release(connection)


class _CappedBody(httpx2.AsyncByteStream):
    def __init__(self, encoded: httpx2.Response, limit: int) -> None:
        self._encoded = encoded
        self._limit = limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(self._encoded.aiter_bytes()) as chunks:
            async for chunk in chunks:
                size += len(chunk)
                if size > self._limit:
                    raise ReplyTooLarge(self._limit)
                yield chunk

    async def aclose(self) -> None:
        await self._encoded.aclose()


def _capped(response: httpx2.Response, limit: int | None) -> httpx2.Response:
    """Decompresses here, in bounded steps, because a small body can unpack to any size."""
    if limit is None:
        return response
    headers = response.headers.copy()
    if headers.pop("content-encoding", None):
        headers.pop("content-length", None)
    body = _CappedBody(response, limit)
    return httpx2.Response(response.status_code, headers=headers, stream=body, request=response.request)


def _closing(stream: AsyncIterable[bytes]) -> aclosing[AsyncGenerator[bytes, None]]:
    return aclosing(cast(AsyncGenerator[bytes, None], aiter(stream)))


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except httpcore2.LocalProtocolError:
        # The original quotes the header, which may be a credential.
        raise httpx2.LocalProtocolError("a header holds a character that HTTP forbids") from None
    except tuple(_ERRORS) as error:
        raise _ERRORS[type(error)](str(error)) from error
