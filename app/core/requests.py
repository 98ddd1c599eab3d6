"""Reads a request's body and user headers, for both the API and the gateway."""

import asyncio
import io
from collections.abc import Callable
from typing import Any

from starlette.datastructures import Headers
from starlette.types import Receive

from app.core import jsontext
from app.core.errors import BadRequest, Invalid, TooLarge
from app.core.settings import Settings

Hold = Callable[[int], None]
"""Counts more bytes against the caller's share of memory, or raises."""

_BYTES_PER_VALUE = 128
_SMALL_BYTES = 4096


async def read_body(headers: Headers, receive: Receive, *, limit: int, setting: str, hold: Hold | None) -> bytes:
    """A declared length is checked and held before anything is read."""
    declared = headers.get("content-length", "")
    body, size, held, more = io.BytesIO(), int(declared) if declared.isdecimal() else 0, 0, True
    while size <= limit:
        if hold and size > held:
            hold(size - held)
            held = size
        if not more:
            return body.getvalue()
        message = await receive()
        if message["type"] == "http.disconnect":
            raise BadRequest("incomplete_body", "The connection closed before the whole body came.")
        body.write(message.get("body", b""))
        size, more = body.tell(), message.get("more_body", False)
    raise TooLarge("body_too_large", f"The request body is over {limit:,} bytes ({setting}). Send less.")


async def parse_json(settings: Settings, body: bytes, hold: Hold | None) -> Any:
    """Checks the depth and the number of values before it builds any, and lets other requests run meanwhile."""
    try:
        data = jsontext.to_utf8(body)
        is_small = len(data) < min(_SMALL_BYTES, settings.max_json_values)
        if is_small and data.count(b"[") + data.count(b"{") <= settings.max_json_depth:
            return jsontext.loads_naming_faults(data)
        values = await _count_values(settings, data)
        if hold:
            hold(values * _BYTES_PER_VALUE)
        value = jsontext.loads_naming_faults(data)
    except ValueError as error:
        raise Invalid("invalid_json", f"The body is not valid JSON: {error}.") from None
    await asyncio.sleep(0)
    return value


async def _count_values(settings: Settings, data: bytes) -> int:
    values, max_values, max_depth = 0, settings.max_json_values, settings.max_json_depth
    for values, depth in jsontext.measure(data):
        if depth > max_depth:
            detail = f"The JSON nests over {max_depth} deep (DEPUTIZE_MAX_JSON_DEPTH). Flatten it."
            raise Invalid("json_too_deep", detail)
        if values > max_values:
            detail = f"The JSON holds over {max_values:,} values (DEPUTIZE_MAX_JSON_VALUES). Send fewer."
            raise TooLarge("too_many_values", detail)
        await asyncio.sleep(0)
    return values


def user_and_team(headers: Headers) -> tuple[str | None, str | None]:
    """The user and team that a service key acts for. An empty header stays empty: none at all would mean an admin."""
    return _decode_header(headers.get("deputize-user")), _decode_header(headers.get("deputize-team"))


def _decode_header(header: str | None) -> str | None:
    """Headers arrive as Latin-1, but an id sent in UTF-8 must equal the same id in a body."""
    try:
        return header and header.encode("latin-1").decode()
    except UnicodeDecodeError:
        return header
