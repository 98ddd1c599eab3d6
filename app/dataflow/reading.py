"""Runs the searches of `contents.py`: on the event loop for a small value, and in a child process for a large one."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from app.core import jsontext
from app.core.deps import CoreServices
from app.core.errors import Unavailable
from app.core.jsontext import Json
from app.core.process_pool import TooComplex
from app.dataflow import contents
from app.dataflow.addresses import Address
from app.dataflow.contents import MAX_RESULT_CHARS, ArgumentContents, PersonText

T = TypeVar("T")

_MAX_CHARS_ON_LOOP = 16_000
_MAX_MARKS_ON_LOOP = 400
"""Each dot, colon, comma or escape may start an address or a value, which costs far more than a letter."""
_MAX_SCHEMA_BYTES_ON_LOOP = 128_000


async def arguments(services: CoreServices, user_id: str, given: Json, schema: Json) -> ArgumentContents:
    text, schema_text = jsontext.dumps(given), jsontext.encode(schema)
    if _is_quick(text) and len(schema_text) <= _MAX_SCHEMA_BYTES_ON_LOOP:
        return contents.read_arguments(given, schema)
    try:
        return await services.processes.run(user_id, contents.read_encoded_arguments, text, schema_text)
    except TooComplex:
        return ArgumentContents(is_complete=False)


async def result(
    services: CoreServices,
    user_id: str,
    given: Json,
    sent: Json,
    link: Address | None,
    texts: list[str],
    connection_id: str,
) -> dict[str, str]:
    """See `contents.read_result`. If the search fails, nothing is found, and the result is still stored."""
    text = result_text(given)
    if link is None and not contents.may_hold_link(text):
        return {}
    parameters = (text, jsontext.dumps(sent), link, texts, connection_id)
    try:
        return await _run(
            services, user_id, _is_quick(text) and _is_quick(parameters[1]), contents.read_result, *parameters
        )
    except (TooComplex, Unavailable):
        return {}


async def person_text(services: CoreServices, user_id: str, text: str) -> PersonText:
    try:
        return await _run(services, user_id, _is_quick(text), contents.read_person_text, jsontext.clean(text))
    except TooComplex:
        return PersonText("", [])


def result_text(given: Json) -> str:
    """The start of what a model or a program can read in an MCP result."""
    pieces, room = [], MAX_RESULT_CHARS
    for piece in _pieces(given):
        pieces.append(piece[:room])
        if (room := room - len(piece) - 1) <= 0:
            break
    return "\n".join(pieces)


def _pieces(given: Json) -> Iterator[str]:
    blocks = given.get("content")
    for block in [*(blocks if isinstance(blocks, list) else [blocks]), given.get("structuredContent")]:
        match block:
            case str(text) | {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
                yield text
            case None | {"type": "image" | "audio", "data": str()} | {"resource": {"blob": str()}}:
                pass
            case _:
                encoded = block.text if isinstance(block, jsontext.LargeJson) else jsontext.encode(block)
                yield encoded[:MAX_RESULT_CHARS].decode(errors="ignore")


def _is_quick(text: str) -> bool:
    if len(text) > _MAX_CHARS_ON_LOOP:
        return False
    not_ascii = len(text) - len(text.encode("ascii", errors="ignore"))
    # Most of a text in another script is letters.
    return sum(map(text.count, ".:,%&\\\u3002\uff0e")) + not_ascii // 16 <= _MAX_MARKS_ON_LOOP


async def _run(services: CoreServices, user_id: str, is_quick: bool, function: Callable[..., T], *parameters: Any) -> T:
    if is_quick:
        return function(*parameters)
    return await services.processes.run(user_id, function, *parameters)
