"""Reads a request's body and user headers, for both the API and the gateway."""

import asyncio
import io
from contextlib import nullcontext
from typing import Any, Protocol

from starlette.datastructures import Headers
from starlette.types import Receive

from app.core import jsontext
from app.core.errors import BadRequest, Invalid, TooLarge
from app.core.settings import Settings

_BYTES_PER_VALUE = 128
_SMALL_BYTES = 4096


class Share(Protocol):
    """The caller's share of this process."""

    def hold(self, size: int) -> None:
        """Counts more bytes against it, or raises."""

    @property
    def parsing(self) -> asyncio.Lock:
        """Held while a large body is parsed. Several in one turn of the event loop would add up to a stall."""


async def read_body(headers: Headers, receive: Receive, *, limit: int, setting: str, share: Share | None) -> bytes:
    """A declared length is checked and held before anything is read."""
    declared = headers.get("content-length", "")
    body, size, held, more = io.BytesIO(), int(declared) if declared.isdecimal() else 0, 0, True
    while size <= limit:
        if share and size > held:
            share.hold(size - held)
            held = size
        if not more:
            return body.getvalue()
        message = await receive()
        if message["type"] == "http.disconnect":
            raise BadRequest("incomplete_body", "The connection closed before the whole body came.")
        body.write(message.get("body", b""))
        size, more = body.tell(), message.get("more_body", False)
    raise TooLarge("body_too_large", f"The request body is over {limit:,} bytes ({setting}). Send less.")


async def parse_json(settings: Settings, body: bytes, share: Share | None) -> Any:
    """Checks the depth and the number of values before it builds any, and lets other requests run meanwhile."""
    try:
        if len(body) < min(_SMALL_BYTES, settings.max_json_values) and (
            body.count(b"[") + body.count(b"{") <= settings.max_json_depth
        ):
            return jsontext.loads_naming_faults(jsontext.to_utf8(body))
        async with share.parsing if share else nullcontext():
            memory = await _check_size(settings, data := jsontext.to_utf8(body))
            if share:
                share.hold(memory)
            value = jsontext.loads_naming_faults(data)
            await asyncio.sleep(0)
            return value
    except ValueError as error:
        raise Invalid("invalid_json", f"The body is not valid JSON: {error}.") from None


async def _check_size(settings: Settings, data: bytes) -> int:
    """Returns about how much more memory the values will take than their text."""
    memory, max_values, max_depth = 0, settings.max_json_values, settings.max_json_depth
    for size in jsontext.measure(data):
        if size.depth > max_depth:
            detail = f"The JSON nests over {max_depth} deep (DEPUTIZE_MAX_JSON_DEPTH). Flatten it."
            raise Invalid("json_too_deep", detail)
        if size.values > max_values:
            detail = f"The JSON holds over {max_values:,} values (DEPUTIZE_MAX_JSON_VALUES). Send fewer."
            raise TooLarge("too_many_values", detail)
        # One emoji makes Python store its whole string at four bytes a character.
        memory = size.values * _BYTES_PER_VALUE + (0 if size.is_ascii else 3 * len(data))
        await asyncio.sleep(0)
    return memory


def user_and_team(headers: Headers) -> tuple[str | None, str | None]:
    """The user and team that a service key acts for. An empty header stays empty: none at all would mean an admin."""
    return _decode_header(headers.get("deputize-user")), _decode_header(headers.get("deputize-team"))


def _decode_header(header: str | None) -> str | None:
    """Headers arrive as Latin-1, but an id sent in UTF-8 must equal the same id in a body."""
    try:
        return header and header.encode("latin-1").decode()
    except UnicodeDecodeError:
        return header
