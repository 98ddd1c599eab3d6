"""Reads a request's body and user headers, for both the API and the gateway."""

from starlette.datastructures import Headers
from starlette.types import Receive

from app.core.errors import BadRequest, TooLarge


async def read_body(headers: Headers, receive: Receive, *, limit: int, setting: str) -> bytes:
    declared = headers.get("content-length", "")
    body, size, more = bytearray(), int(declared) if declared.isdecimal() else 0, True
    while more and size <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise BadRequest("incomplete_body", "The connection closed before the whole body came.")
        body += message.get("body", b"")
        size, more = len(body), message.get("more_body", False)
    if size > limit:
        raise TooLarge("body_too_large", f"The request body is over {limit:,} bytes ({setting}). Send less.")
    return bytes(body)


def user_and_team(headers: Headers) -> tuple[str | None, str | None]:
    """The user and team that a service key acts for. An empty header stays empty: none at all would mean an admin."""
    return _decode_header(headers.get("deputize-user")), _decode_header(headers.get("deputize-team"))


def _decode_header(header: str | None) -> str | None:
    """Headers arrive as Latin-1, but an id sent in UTF-8 must equal the same id in a body."""
    try:
        return header and header.encode("latin-1").decode()
    except UnicodeDecodeError:
        return header
