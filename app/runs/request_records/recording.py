"""Turns a prompt into references, and stages them in the write that opens its attempt."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from itertools import groupby
from typing import Any

from cachetools import LRUCache
from msgspec import Raw

from app.agent.prompt import Prompt, ToolSpec
from app.agent.transcript import Image, ToolCall, TranscriptEntry
from app.calls.access import Access
from app.core import jsontext
from app.core.db.row_writes import RowInsert, RowUpdate
from app.core.db.transaction import Changes
from app.llm.errors import ModelError
from app.runs.journal import RunJournal
from app.runs.request_records.models import GROUP_PREFIX, PLAN, ModelRequest, PromptPart, Reference, StoredPrompt
from app.runs.request_records.schemas import Purpose
from app.runs.toolbox import Toolbox

_ADD_REQUEST, _SET_ERROR = RowInsert(ModelRequest), RowUpdate(ModelRequest, "error")
_ADD_PART = RowInsert(PromptPart, on_conflict=())
_GROUP_SIZE = 8
_TOOLS_IN_PART = 25
"""A list that grows, as under tool search, then stores only its last part again."""
_CACHED_TOOL_PARTS = 12
_BYTES_PER_TOKEN = 4
_BYTES_PER_MESSAGE = 120


@dataclass
class _Unstored:
    rows: dict[str, dict[str, Any]] = field(default_factory=dict)
    shared_tools: dict[Hashable, tuple[list[ToolSpec], str]] = field(default_factory=dict)


class RequestRecorder:
    """Lasts for one execution, and encodes each tool and message at most once in it."""

    def __init__(self, journal: RunJournal, toolbox: Toolbox) -> None:
        self._journal, self._toolbox = journal, toolbox
        self._unstored, self._stored_ids = _Unstored(), set[str]()
        self._instructions: tuple[str, list[Reference]] = "", []
        self._tools: tuple[list[ToolSpec], list[Reference]] = [], []
        self._groups: dict[tuple[Reference, ...], str] = {}
        self._messages: dict[Hashable, list[tuple[TranscriptEntry, int | str]]] = {}
        """By `_key`, the messages that were seen, each with its position or its part's id."""
        self._indexed_until = 0

    def describe(self, id: str, prompt: Prompt, purpose: Purpose, access: Access, *, tokens: int) -> dict[str, Any]:
        """The request's row, for `stage`. `tokens` is the estimate of its input."""
        run, plan, schema = self._journal.run, self._journal.plan, prompt.output_schema
        stored = StoredPrompt(
            instructions=self._refer_to_instructions(prompt.instructions),
            tools=self._refer_to_tools([*prompt.tools], access),
            messages=self._refer_to_messages([*prompt.entries]),
            output_schema=[] if schema is None else [PLAN if schema == plan.output_schema else self._part([schema])],
            settings={name: value for name, value in vars(prompt.settings).items() if value is not None},
        )
        images = sum(len(part.data) for entry in prompt.entries for part in entry.content if type(part) is Image)
        size = tokens * _BYTES_PER_TOKEN + len(prompt.entries) * _BYTES_PER_MESSAGE + images
        size += sum(map(len, plan.variables.values()))
        return {"id": id, "user_id": run.user_id, "run_id": run.id, "purpose": purpose, "size": size, "prompt": stored}

    def stage(self, changes: Changes, request: dict[str, Any]) -> None:
        if self._unstored.rows:
            _ADD_PART.write(changes, *self._unstored.rows.values())
        _ADD_REQUEST.write(changes, request)

    def note_stored(self, access: Access) -> None:
        """Only after the commit may other runs rely on a part being there."""
        stored, self._unstored = self._unstored, _Unstored()
        self._stored_ids.update(stored.rows)
        if stored.shared_tools:
            access.derived.setdefault(PromptPart, LRUCache(_CACHED_TOOL_PARTS)).update(stored.shared_tools)

    def record_error(self, id: str, error: ModelError) -> None:
        row = {"id": id, "user_id": self._journal.run.user_id, "error": {"code": error.code, "detail": error.detail}}
        self._journal.stage(lambda changes: _SET_ERROR.write(changes, row))

    def _part(self, items: Sequence[Any], *, prefix: str = "part_", is_shared: bool = False) -> str:
        run, encoded = self._journal.run, jsontext.encode(items)
        owner = {"user_id": run.user_id, "team_id": run.team_id, "session_id": None if is_shared else run.session_id}
        id = prefix + blake2b(jsontext.encode(owner) + encoded, digest_size=15).hexdigest()
        if id not in self._stored_ids:
            self._unstored.rows[id] = owner | {"id": id, "items": Raw(encoded)}
        return id

    def _grouped(self, references: list[Reference]) -> list[Reference]:
        """Folds a long list into a tree of parts. Lists that begin alike share them, so each adds only a few."""
        rest: list[Reference] = []
        while whole := len(references) // _GROUP_SIZE * _GROUP_SIZE:
            rest[:0] = references[whole:]
            groups = [tuple(references[start : start + _GROUP_SIZE]) for start in range(0, whole, _GROUP_SIZE)]
            for group in groups:
                if group not in self._groups:
                    self._groups[group] = self._part(group, prefix=GROUP_PREFIX)
            references = [self._groups[group] for group in groups]
        return references + rest

    def _refer_to_instructions(self, text: str) -> list[Reference]:
        if text != self._instructions[0]:
            own = self._journal.plan.instructions
            pieces = text.partition(own) if own else (text,)
            self._instructions = text, [PLAN if piece == own else self._part([piece]) for piece in pieces if piece]
        return self._instructions[1]

    def _refer_to_tools(self, tools: list[ToolSpec], access: Access) -> list[Reference]:
        if tools != self._tools[0]:
            of_session, references = self._tools_of_session(tools), list[Reference]()
            for is_shared, alike in groupby(tools, lambda tool: tool.name not in of_session):
                refer, found = partial(self._shared_tools, access) if is_shared else self._part, list(alike)
                references += (refer(found[at : at + _TOOLS_IN_PART]) for at in range(0, len(found), _TOOLS_IN_PART))
            self._tools = tools, references
        return self._tools[1]

    def _tools_of_session(self, tools: Sequence[ToolSpec]) -> set[str]:
        """The names of those whose definitions may hold the session's own text, which must be erased with it."""
        names: set[str] = set()
        if self._journal.plan.host_tools:  # Other built-in tools may quote them.
            names |= {name for name, tool in self._toolbox.by_alias.items() if tool.built_in}
        if self._journal.services.config.context.transforms:
            offered = {spec.name: spec for spec in self._toolbox.specs}
            names |= {tool.name for tool in tools if tool != offered.get(tool.name)}
        return names

    def _shared_tools(self, access: Access, tools: list[ToolSpec]) -> str:
        key = self._journal.run.team_id, tools[0].name, tools[-1].name, len(tools)
        stored: tuple[list[ToolSpec], str] | None = access.derived.get(PromptPart, {}).get(key)
        if stored and stored[0] == tools:
            return stored[1]
        self._unstored.shared_tools[key] = tools, (id := self._part(tools, is_shared=True))
        return id

    def _refer_to_messages(self, sent: list[TranscriptEntry]) -> list[Reference]:
        first, entries = self._journal.first_position, self._journal.entries
        if sent == entries:
            return [(first, first + len(entries))]
        references: list[Reference] = []
        for place in self._places(sent):
            if isinstance(place, str):
                references.append(place)
            elif references and isinstance(last := references[-1], tuple) and last[1] == place:
                references[-1] = last[0], place + 1
            else:
                references.append((place, place + 1))
        return self._grouped(references)

    def _places(self, sent: Sequence[TranscriptEntry]) -> Iterator[int | str]:
        """Each message's position in the transcript, or else the id of its part."""
        first, entries, expected = self._journal.first_position, self._journal.entries, 0
        for entry in sent:
            if 0 <= expected < len(entries) and (entry is entries[expected] or entry == entries[expected]):
                place: int | str = first + expected
            else:
                place = self._find(entry)
            expected = expected if isinstance(place, str) else place - first + 1
            yield place

    def _find(self, entry: TranscriptEntry) -> int | str:
        first, entries = self._journal.first_position, self._journal.entries
        for position in range(max(self._indexed_until, first), first + len(entries)):
            self._messages.setdefault(_key(new := entries[position - first]), []).append((new, position))
        self._indexed_until = first + len(entries)
        alike = self._messages.setdefault(_key(entry), [])
        for seen, place in alike:
            if seen == entry:
                return place
        alike.append((entry, id := self._part([entry.model_dump(exclude_none=True, exclude={"opaque"})])))
        return id


def _key(entry: TranscriptEntry) -> Hashable:
    """Equal for equal messages. It is cheap, since a string keeps its hash and a deep copy keeps its strings."""
    texts = (
        part.id if isinstance(part, ToolCall) else part.data if isinstance(part, Image) else part.text
        for part in entry.content
    )
    return hash((vars(entry).get("tool_call_id"), *texts))
