"""The model's tools for listing, reading, searching and changing its session's files."""

import asyncio
import base64
from functools import partial

from pydantic import Field
from sqlmodel import Session

from app.agent.edits import Edited, edit, format_line_numbers, split_lines
from app.calls.built_in import Author, BuiltIn, BuiltInWrite, Done, at_once, done
from app.calls.context import CallContext
from app.calls.models import Call
from app.core.config import Config
from app.core.db.transaction import UserTransaction
from app.core.errors import Invalid
from app.runs.execution import Feature, ToolArguments
from app.runs.features.workspace import service as workspace
from app.runs.features.workspace.search import search_files
from app.runs.files import decode
from app.runs.models import File

PAGE_CHARS = 40_000
"""Under the size at which a result is truncated, so that a page is never itself cut."""

_INSTRUCTIONS = (
    "You have a workspace of files that lasts for this conversation. "
    "The user can upload files to it, and download the ones that you write."
)
_IMAGE_STARTS = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}
_MAX_LISTED = 500


class WorkspaceFeature(Feature):
    async def set_up(self) -> None:
        if self.plan.workspace:
            self.execution.instructions.append(_INSTRUCTIONS)
            # Sub-agents work in the files of the session that the user sees.
            root = self.plan.ancestors[0] if self.plan.ancestors else self.run
            for tool in _tools(self.services.config, root.session_id):
                self.execution.toolbox.add(tool)


class LineRange(ToolArguments):
    line: int = Field(default=1, ge=1, description="The first line to read.")
    limit: int = Field(default=2_000, ge=1, description="How many lines.")
    column: int = Field(default=1, ge=1, description="Where to start in a very long first line.")


def _page_of_lines(text: str, window: LineRange) -> str:
    lines, line, column = split_lines(text), window.line, window.column
    if not lines:
        return "[The file is empty.]"
    if line > len(lines):
        raise Invalid("past_the_end", f"The file has only {len(lines):,} lines. Start at an earlier one.")
    shown: list[str] = []
    room = PAGE_CHARS
    for number in range(line, min(line + window.limit, len(lines) + 1)):
        rest = lines[number - 1][column - 1 if number == line else 0 :]
        if len(rest) > room and shown:
            break
        shown.append(f"{number}\t{rest[:room]}")
        if len(rest) > room:
            return f"{shown[0]}\n[This line goes on. Read the rest with line={line} and column={column + room}.]"
        room -= len(shown[-1]) + 1
    if (following := line + len(shown)) <= len(lines):
        shown.append(f"[Lines {line} to {following - 1} of {len(lines)}. Read on with line={following}.]")
    return "\n".join(shown)


class _FilePath(ToolArguments):
    path: str = Field(description="From the workspace's root, such as `notes/plan.md`.")


class _FilePattern(ToolArguments):
    path: str = Field(default="", description="A folder, a file, or a glob such as `*.csv`. Default: all files.")


class _ReadFile(_FilePath, LineRange):
    pass


class _WriteFile(_FilePath):
    content: str


class _EditFile(_FilePath):
    old_text: str = Field(description="Quoted from the file without line numbers, and long enough to occur only once.")
    new_text: str
    replace_all: bool = False


class _SearchFiles(_FilePattern):
    pattern: str = Field(min_length=1, max_length=1_000)
    regex: bool = Field(default=False, description="Whether the pattern is a regular expression, not plain text.")
    ignore_case: bool = False


async def _read(session_id: str, context: CallContext) -> Done:
    asked = _ReadFile.of(context.call)
    file = await _load(context, session_id, asked.path)
    return await asyncio.to_thread(
        file_result, file.path, file.content, asked, "outside" if file.is_uploaded else "mixed"
    )


def file_result(path: str, content: bytes, window: LineRange, author: Author) -> Done:
    if decoded := decode(content):
        return done(_page_of_lines(decoded.text, window), author=author)
    for start, media_type in _IMAGE_STARTS.items():
        if content.startswith(start):
            image = {"type": "image", "data": base64.b64encode(content).decode(), "mimeType": media_type}
            return Done({"content": [image]}, author)
    raise Invalid("not_text", f"`{path}` ({len(content):,} bytes) is neither text nor an image, so it cannot be read.")


def _write(config: Config, session_id: str, tx: UserTransaction, call: Call) -> Done:
    asked = _WriteFile.of(call)
    file = workspace.put_file(config, tx, call.owner, session_id, asked.path, asked.content.encode())
    return done(f"Wrote {file.size:,} bytes to {file.path}.")


async def _edit(session_id: str, context: CallContext) -> BuiltInWrite:
    """Matching a large file is too slow for a transaction, so it is done again there only if the file has changed."""
    asked, max_chars = _EditFile.of(context.call), context.services.config.workspace.max_file_bytes

    def apply(file: File) -> tuple[bytes, Edited]:
        if (decoded := decode(file.content)) is None:
            raise Invalid("not_text", f"`{file.path}` is not text, so it cannot be edited.")
        edited = edit(decoded.text, asked.old_text, asked.new_text, replace_all=asked.replace_all, max_chars=max_chars)
        return decoded.encode(edited.text), edited

    seen = await _load(context, session_id, asked.path)
    prepared = await asyncio.to_thread(apply, seen)

    def commit(tx: UserTransaction, call: Call) -> Done:
        file = workspace.get_file(tx, seen.session_id, seen.path)
        content, edited = prepared if file.sha256 == seen.sha256 else apply(file)
        workspace.put_file(context.services.config, tx, call.owner, file.session_id, file.path, content)
        how = "" if edited.exact else " The text matched once whitespace was ignored."
        return done(f"Edited {file.path} at {format_line_numbers(edited.lines)}.{how}")

    return commit


async def _list(session_id: str, context: CallContext) -> Done:
    asked = _FilePattern.of(context.call)
    files = await context.services.db.scan(
        lambda session: workspace.list_files(session, session_id, asked.path), for_call_of=context.call.user_id
    )
    lines = [f"{file.path} ({file.size:,} bytes)" for file in files[:_MAX_LISTED]]
    if len(files) > _MAX_LISTED:
        lines.append(f"[And {len(files) - _MAX_LISTED:,} more. Narrow `path`.]")
    return done("\n".join(lines) or "There are no such files.", author="mixed" if lines else "model")


async def _search(session_id: str, context: CallContext) -> Done:
    asked = _SearchFiles.of(context.call)

    def load(session: Session) -> list[tuple[str, bytes, bool]]:
        return workspace.read_contents(
            session, [file.id for file in workspace.list_files(session, session_id, asked.path)]
        )

    if not (files := await context.services.db.scan(load, for_call_of=context.call.user_id)):
        return done("There are no such files.")
    options = (asked.pattern, asked.regex, asked.ignore_case)
    found = await context.services.processes.run(
        context.call.user_id, search_files, [file[:2] for file in files], *options
    )
    return done(found, author="outside" if all(is_uploaded for _, _, is_uploaded in files) else "mixed")


def _delete(session_id: str, tx: UserTransaction, call: Call) -> Done:
    tx.delete(file := workspace.get_file(tx, session_id, _FilePath.of(call).path))
    return done(f"Deleted {file.path}.")


async def _load(context: CallContext, session_id: str, path: str) -> File:
    return await context.services.db.scan(
        lambda session: workspace.get_file(session, session_id, path), for_call_of=context.call.user_id
    )


def _tools(config: Config, id: str) -> list[BuiltIn]:
    reads = (
        ("list_files", "Lists the workspace's files.", _FilePattern, _list),
        ("read_file", "Reads a workspace file: numbered lines, or an image.", _ReadFile, _read),
        ("search_files", "Finds matching lines in the workspace's files.", _SearchFiles, _search),
    )
    writes = (
        (
            "write_file",
            "Makes a workspace file, or replaces all of one.",
            _WriteFile,
            at_once(partial(_write, config, id)),
        ),
        ("edit_file", "Replaces a passage of a workspace file.", _EditFile, partial(_edit, id)),
        ("delete_file", "Deletes a workspace file.", _FilePath, at_once(partial(_delete, id))),
    )
    return [
        *(
            BuiltIn(name, about, form.input_schema(), partial(run, id), read_only=True)
            for name, about, form, run in reads
        ),
        *(BuiltIn(name, about, form.input_schema(), run) for name, about, form, run in writes),
    ]
