from asyncio import sleep
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field

import httpx2

from deputize_client._request import Request
from deputize_client._response import M, Retries, from_exception, from_response, is_expected, parse
from deputize_client.errors import DeputizeError, UnexpectedResponse


@dataclass(frozen=True)
class AsyncTransport:
    """Sends requests as one caller. Many share one pool of connections."""

    http: httpx2.AsyncClient
    url: str
    headers: Mapping[str, bytes] = field(repr=False)
    timeout: float
    max_retries: int
    reconnect_seconds: float

    async def send(
        self, request: Request, *, stream: bool = False, retry_seconds: float = 0, timeout: float | None = None
    ) -> httpx2.Response:
        """Returns a successful reply. With `stream`, the caller reads its body and closes it."""
        built = request.build(self.http, self.url, self.headers, timeout or self.timeout)
        retries = Retries(request, self.max_retries, retry_seconds)
        error: DeputizeError
        while True:
            response = None
            try:
                response = await self.http.send(built, stream=stream, follow_redirects=False)
                if is_expected(request, response):
                    return response
                await response.aread()
                error = from_response(self.url, response)
            except httpx2.RequestError as cause:
                error = from_exception(self.url, cause)
            if response is not None:
                await response.aclose()
            await sleep(retries.delay_after(error, response))

    async def fetch(self, request: Request, shape: type[M], *, retry_seconds: float = 0) -> M:
        response = await self.send(request, retry_seconds=retry_seconds)
        try:
            return parse(shape, response.content)
        except UnexpectedResponse as error:
            error.status, error.may_have_run = response.status_code, request.method != "GET"
            error.idempotency_key = request.idempotency_key
            raise

    async def download(self, request: Request) -> AsyncIterator[bytes]:
        response = await self.send(request, stream=True)
        try:
            async for piece in response.aiter_bytes():
                yield piece
        except httpx2.RequestError as cause:
            raise from_exception(self.url, cause) from cause
        finally:
            await response.aclose()


class AsyncResource:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
