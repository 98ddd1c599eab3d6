"""What the model can do with its session's files."""

import asyncio
import base64
from collections.abc import Iterator
from functools import partial

from pydantic import Field

from app.agent.edits import Edited, edit, name_lines
from app.calls.built_in import BuiltIn, Done, Effect, at_once, done
from app.calls.errand import Errand
from app.calls.models import Call
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Invalid
from app.runs.workspace import reading, store
from app.runs.workspace.arguments import Arguments
from app.runs.workspace.models import File
from app.runs.workspace.text import decode

_IMAGE_STARTS = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}
_MOST_LISTED = 500


class _One(Arguments):
    path: str = Field(description="From the workspace's root, such as `notes/plan.md`.")


class _Some(Arguments):
    path: str = Field(default="", description="A folder, a file, or a glob such as `*.csv`. Default: all files.")


class _Read(_One, reading.Window):
    pass


class _Write(_One):
    content: str


class _Edit(_One):
    old_text: str = Field(description="Quoted from the file without line numbers, and long enough to occur only once.")
    new_text: str
    replace_all: bool = False


class _Search(_Some):
    pattern: str = Field(min_length=1, max_length=1_000)
    regex: bool = Field(default=False, description="Whether the pattern is a regular expression, not plain text.")
    ignore_case: bool = False


async def _read(session_id: str, errand: Errand) -> Done:
    asked = _Read.of(errand.call)
    file = await _load(errand, session_id, asked.path)
    return await asyncio.to_thread(show, file.path, file.content, asked)


def show(path: str, content: bytes, window: reading.Window) -> Done:
    if decoded := decode(content):
        return done(reading.page_of_lines(decoded.text, window))
    for start, media_type in _IMAGE_STARTS.items():
        if content.startswith(start):
            image = {"type": "image", "data": base64.b64encode(content).decode(), "mimeType": media_type}
            return Done({"content": [image]})
    raise Invalid("not_text", f"`{path}` ({len(content):,} bytes) is neither text nor an image, so it cannot be read.")


def _write(session_id: str, tx: Tx, call: Call) -> Done:
    asked = _Write.of(call)
    file = store.put(tx, call.owner, session_id, asked.path, asked.content.encode())
    return done(f"Wrote {file.size:,} bytes to {file.path}.")


async def _edit(session_id: str, errand: Errand) -> Effect:
    """Matching a large file is too slow for a transaction, so it is done again there only if the file has changed."""
    asked, most = _Edit.of(errand.call), errand.rt.config.workspace.max_file_bytes

    def apply(file: File) -> tuple[bytes, Edited]:
        if (decoded := decode(file.content)) is None:
            raise Invalid("not_text", f"`{file.path}` is not text, so it cannot be edited.")
        edited = edit(decoded.text, asked.old_text, asked.new_text, replace_all=asked.replace_all, max_chars=most)
        return decoded.encode(edited.text), edited

    seen = await _load(errand, session_id, asked.path)
    prepared = await asyncio.to_thread(apply, seen)

    def commit(tx: Tx, call: Call) -> Done:
        file = store.get(tx, seen.session_id, seen.path)
        content, edited = prepared if file.sha256 == seen.sha256 else apply(file)
        store.put(tx, call.owner, file.session_id, file.path, content)
        how = "" if edited.exact else " The text matched once whitespace was ignored."
        return done(f"Edited {file.path} at {name_lines(edited.lines)}.{how}")

    return commit


async def _list(session_id: str, errand: Errand) -> Done:
    asked = _Some.of(errand.call)
    files = await errand.rt.db.scan(lambda session: store.listed(session, session_id, asked.path))
    lines = [f"{file.path} ({file.size:,} bytes)" for file in files[:_MOST_LISTED]]
    if len(files) > _MOST_LISTED:
        lines.append(f"[And {len(files) - _MOST_LISTED:,} more. Narrow `path`.]")
    return done("\n".join(lines) or "There are no such files.")


async def _search(session_id: str, errand: Errand) -> Done:
    asked = _Search.of(errand.call)

    def load(session: Session) -> list[tuple[str, bytes]]:
        return store.contents(session, [file.id for file in store.listed(session, session_id, asked.path)])

    def texts() -> Iterator[tuple[str, str]]:
        return ((path, decoded.text) for path, content in files if (decoded := decode(content)))

    if not (files := await errand.rt.db.scan(load)):
        return done("There are no such files.")
    options = {"is_regex": asked.regex, "ignore_case": asked.ignore_case}
    return done(await asyncio.to_thread(reading.search, texts(), asked.pattern, **options))


def _delete(session_id: str, tx: Tx, call: Call) -> Done:
    tx.delete(file := store.get(tx, session_id, _One.of(call).path))
    return done(f"Deleted {file.path}.")


async def _load(errand: Errand, session_id: str, path: str) -> File:
    return await errand.rt.db.scan(lambda session: store.get(session, session_id, path))


def for_session(id: str) -> list[BuiltIn]:
    reads = (
        ("list_files", "Lists the workspace's files.", _Some, _list),
        ("read_file", "Reads a workspace file: numbered lines, or an image.", _Read, _read),
        ("search_files", "Finds matching lines in the workspace's files.", _Search, _search),
    )
    writes = (
        ("write_file", "Makes a workspace file, or replaces all of one.", _Write, at_once(partial(_write, id))),
        ("edit_file", "Replaces a passage of a workspace file.", _Edit, partial(_edit, id)),
        ("delete_file", "Deletes a workspace file.", _One, at_once(partial(_delete, id))),
    )
    return [
        *(
            BuiltIn(name, about, form.input_schema(), partial(run, id), read_only=True)
            for name, about, form, run in reads
        ),
        *(BuiltIn(name, about, form.input_schema(), run) for name, about, form, run in writes),
    ]
