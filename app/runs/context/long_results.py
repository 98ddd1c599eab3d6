"""Lets the model read on in a result that it was shown only the start of."""

import asyncio
import re

from pydantic import Field
from sqlmodel import select

from app.agent.results import full_text
from app.agent.transcript import Text, ToolEntry
from app.calls.built_in import BuiltIn, Done, done
from app.calls.errand import Errand
from app.calls.models import Call
from app.core.errors import Invalid, NotFound
from app.runs.workspace.arguments import Arguments
from app.runs.workspace.reading import PAGE_CHARS

_TRUNCATED = re.compile(r"\[Truncated: showing the first ([\d,]{1,12}) of [\d,]+ characters\.\]")
_BEFORE_A_FIND = 200


class _Read(Arguments):
    call_id: str = Field(pattern=r"^\w{1,64}$", description="From the note at the end of the truncated result.")
    offset: int = Field(default=0, ge=0, description="How many characters to skip.")
    limit: int = Field(default=20_000, ge=1, le=PAGE_CHARS)
    find: str = Field(default="", max_length=1_000, description="Skip on to the next place that has this exact text.")


def with_directions(call: Call, entry: ToolEntry) -> ToolEntry | None:
    """None unless the entry holds only the start of the call's result."""
    shown = [found for part in entry.content if isinstance(part, Text) for found in _TRUNCATED.findall(part.text)]
    if not shown:
        return None
    note = f'[To read the rest, call read_result with call_id "{call.id}" and offset {shown[-1].replace(",", "")}.]'
    return entry.model_copy(update={"content": [*entry.content, Text(text=note)]})


async def _read(errand: Errand) -> Done:
    asked = _Read.of(errand.call)
    stored = select(Call).where(Call.id == asked.call_id, Call.session_id == errand.call.session_id)
    call = await errand.rt.db.scan(lambda session: session.exec(stored).first())
    if call is None:
        raise NotFound("not_found", "This session has no result with that `call_id`. Copy it from the result's note.")
    if (result := call.result) is None:
        raise NotFound("result_gone", "That result is no longer kept. If the tool only reads, call it again.")
    return done(await asyncio.to_thread(lambda: _page(full_text(result), asked)))


def _page(text: str, asked: _Read) -> str:
    if asked.offset >= len(text):
        raise Invalid("past_the_end", f"The result has only {len(text)} characters. Give a smaller offset.")
    if (place := text.find(asked.find, asked.offset)) < 0:
        return f"That text does not occur from offset {asked.offset} on."
    start = max(place - min(_BEFORE_A_FIND, asked.limit // 2), asked.offset)
    end = min(start + asked.limit, len(text))
    onward = f"Read on with offset {end}." if end < len(text) else "That is the end."
    return f"{text[start:end]}\n[Characters {start} to {end} of {len(text)}. {onward}]"


READ_RESULT = BuiltIn(
    "read_result", "Reads more of a tool's result that was truncated.", _Read.input_schema(), _read, read_only=True
)
