"""Repairs the framing of a server's event stream, so that httpx2's parser finds the messages that it meant to send."""

import codecs
from collections.abc import AsyncIterator
from contextlib import aclosing

import httpx2

from app.core.jsontext import LARGE_BYTES
from app.upstream.jsonrpc import decode

_HEADERS = {"content-type": "text/event-stream; charset=utf-8"}
_BLANK_LINES = (b"\n\n", b"\n\r\n", b"\r\r")
_MAX_PARSES = 8
"""How often one unfinished event is parsed to see whether it is whole."""


def repaired(response: httpx2.Response) -> httpx2.Response:
    """It is read as UTF-8, as the standard says, whatever charset a framework has put in its header."""
    return httpx2.Response(200, headers=_HEADERS, stream=_RepairedStream(response), request=response.request)


class _RepairedStream(httpx2.AsyncByteStream):
    """Ends an event that holds a whole message and lacks its blank line, and turns a body of bare JSON into one."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response = response
        self._unfinished = bytearray()
        self._parses = 0

    async def __aiter__(self) -> AsyncIterator[bytes]:
        is_bare: bool | None = None
        async with aclosing(self._response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                data = chunk
                if is_bare is None:
                    if not (data := chunk.removeprefix(codecs.BOM_UTF8).lstrip()):
                        continue
                    if is_bare := data.startswith((b"{", b"[")):
                        yield b"data: "
                if is_bare:
                    yield data.replace(b"\r", b"").replace(b"\n", b"\ndata: ")
                else:
                    yield data + b"\n\n" if self._completes_message(data) else data
        # An event that was cut short is left out, or its id would make a resumed stream skip it.
        if is_bare or self._is_whole() or (len(self._unfinished) > LARGE_BYTES and self._may_be_whole()):
            yield b"\n\n"

    async def aclose(self) -> None:
        await self._response.aclose()

    def _completes_message(self, data: bytes) -> bool:
        start = max(len(self._unfinished) - 2, 0)
        self._unfinished += data
        if (blank := max(self._unfinished.rfind(each, start) for each in _BLANK_LINES)) >= 0:
            del self._unfinished[: blank + 2]
            self._parses = 0
        del self._unfinished[: -2 * LARGE_BYTES]
        if not self._may_be_whole() or self._parses >= _MAX_PARSES:
            return False
        self._parses += 1
        if is_whole := self._is_whole():
            self._unfinished, self._parses = bytearray(), 0
        return is_whole

    def _may_be_whole(self) -> bool:
        return self._unfinished[-8:].rstrip().endswith(b"}")

    def _is_whole(self) -> bool:
        if not self._may_be_whole() or len(self._unfinished) > LARGE_BYTES:
            return False
        lines = [line[5:] for line in self._unfinished.splitlines() if line.startswith(b"data:")]
        return bool(decode(b"\n".join(lines)))
