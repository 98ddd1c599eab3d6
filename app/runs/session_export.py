"""Writes a session's transcript as JSON or Markdown, a page of messages at a time."""

import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import Literal, cast

from msgspec import Raw

from app.auth.principal import Principal
from app.core import jsontext
from app.core.db.database import Database
from app.core.db.lists import ListQuery
from app.runs import sessions
from app.runs.schemas import MessagePublic, SessionPublic

Format = Literal["json", "markdown"]

_MARKUP = re.compile(r"[\\`*_\[\]<>&#~|$:@]")


async def write(
    db: Database, principal: Principal, session: SessionPublic, format: Format, pages: ListQuery
) -> AsyncIterator[bytes]:
    if format == "json":
        yield f'{{"session":{session.model_dump_json()},"messages":['.encode()
    else:
        title = _inline(session.title or "Untitled session")
        yield f"# {title}\n\n`{session.id}`, begun {session.created_at:%Y-%m-%d %H:%M} UTC\n".encode()
    separator = b"\n"
    while True:
        page = await sessions.messages(db, principal, session.id, pages, oldest_first=True)
        for message in page.data:
            yield separator + (_json(message) if format == "json" else "\n".join(_markdown(message)).encode())
            separator = b",\n" if format == "json" else b"\n"
        if page.next_cursor is None:
            break
        pages = replace(pages, cursor=page.next_cursor)
    if format == "json":
        yield b"\n]}\n"


def _json(message: MessagePublic) -> bytes:
    return jsontext.encode(message.model_dump(mode="json", exclude={"content"}) | {"content": message.content})


def _markdown(message: MessagePublic) -> Iterator[str]:
    if message.role == "tool":
        yield f"## {'Error from' if message.is_error else 'Result of'} {_inline(message.name or '')}\n"
    else:
        detail = message.model or message.origin
        yield f"## {message.role.capitalize()}{f' ({_inline(detail)})' if detail else ''}\n"
    for part in jsontext.loads(cast(Raw, message.content)):
        match part["type"]:
            case "text":
                yield _fenced(part["text"])
            case "thinking":
                yield f"Thinking:\n\n{_fenced(part['text'])}"
            case "tool_call":
                yield f"Calls {_inline(part['name'])}:\n\n{_fenced(jsontext.dumps(part['arguments']), 'json')}"
            case "image":
                yield "An image, which the JSON export has.\n"


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str, language: str = "text") -> str:
    """A viewer then loads no image and follows no link that a model or a tool wrote."""
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}{language}\n{text}\n{fence}\n"
