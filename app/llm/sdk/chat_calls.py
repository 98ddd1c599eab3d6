"""Puts the tool-call deltas of a Chat Completions stream together as their sender meant.

OpenAI gives each call its own `index`, and its id and name once. Other servers leave out, repeat or vary any of these.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

_MAX_PARSES = 50
"""Of one call's arguments while they arrive. Without a limit, a stream could take quadratic time."""


@dataclass(eq=False)
class StreamedCall:
    position: int
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: Any = None
    """Gemini's thought signature."""
    may_repeat: "StreamedCall | None" = None
    """An earlier call that only the arguments can tell this one from."""
    awaits_arguments: bool = True
    """No text has followed its first delta, in which a `{}` may be a placeholder."""
    _parses: int = 0

    def has_all_arguments(self) -> bool:
        if not (self.pieces and self.pieces[-1].rstrip().endswith("}") and self._parses < _MAX_PARSES):
            return False
        self._parses += 1
        return isinstance(_parsed("".join(self.pieces)), dict)

    @property
    def arguments(self) -> str:
        """Pieces that join into an object are always read that way. Text that no rule explains is left as it came."""
        pieces, joined = self.pieces, "".join(self.pieces)
        if isinstance(value := _parsed(joined), dict) or not pieces:
            return joined
        if joined.strip() == "null":
            return "{}"
        readings = [value] if isinstance(value, str) else []  # Encoded twice.
        readings += [joined.removeprefix("{}"), joined.removesuffix("{}")]  # With a placeholder.
        is_cumulative = all(later.startswith(earlier) for earlier, later in pairwise(pieces))
        if is_cumulative or _parsed("".join(pieces[:-1])) == _parsed(pieces[-1]):
            readings.append(pieces[-1])
        return next((text for text in readings if isinstance(_parsed(text), dict)), joined)


class CallAssembler:
    def __init__(self, offered_names: Collection[str]) -> None:
        self._offered_names = offered_names
        self._calls: list[StreamedCall] = []
        self._by_index: dict[int, StreamedCall] = {}
        self._by_id: dict[str, StreamedCall] = {}

    def add(self, delta: dict[str, Any]) -> dict[str, Any]:
        """Returns the delta in OpenAI's form, for showing the call as it arrives. Only `calls` is final."""
        function = delta.get("function") or {}
        index, call_id = delta.get("index"), str(delta.get("id") or "")
        name, text = str(function.get("name") or ""), function.get("arguments")
        text = text if isinstance(text, str) else "" if text is None else json.dumps(text)
        call = self._for_named(index, call_id, name, text) if name else self._for_unnamed(index, call_id, text)
        shown_name = None if call.name else name or None
        if call.name and not name and text.strip():
            call.awaits_arguments = False
        if name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        if text:
            call.pieces.append(text)
        if index is not None:
            self._by_index[index] = call
        if call_id:
            call.id, self._by_id[call_id] = call.id or call_id, call
        call.extra_content = delta.get("extra_content") or call.extra_content
        return {"index": call.position, "function": {"name": shown_name, "arguments": text}}

    def calls(self) -> list[StreamedCall]:
        kept = {call: _parsed(call.arguments) for call in self._calls if call.name or call.pieces}
        for call in list(kept):
            earlier = call.may_repeat
            if earlier is None:
                continue
            if earlier not in kept:  # It was a repeat itself.
                earlier = call.may_repeat = earlier.may_repeat or earlier
            if not call.pieces or kept[call] in ({}, kept.get(earlier, {})):
                del kept[call]
            elif kept.get(earlier) == {}:
                del kept[earlier]
                call.id, call.extra_content = earlier.id, call.extra_content or earlier.extra_content
        return list(kept)

    def _for_named(self, index: int | None, call_id: str, name: str, text: str) -> StreamedCall:
        if (call := self._likeliest(index, call_id)) is None:
            return self._begin()
        has_new_id = bool(call_id and call.id and call_id != call.id)
        has_new_index = index is not None and self._by_index.get(index) is not call
        if has_new_id or has_new_index:
            # Some servers change these on each piece. The first piece of real arguments opens an object.
            goes_on = not _opens_object(text) if call.pieces else not has_new_id and bool(call_id)
            is_same = name == call.name and text and goes_on and not call.has_all_arguments()
            return call if is_same else self._begin()
        if name == call.name:
            return self._begin(may_repeat=call) if call.has_all_arguments() else call
        is_part_of_name = not call.pieces and not (name in self._offered_names and call.name in self._offered_names)
        return call if is_part_of_name or not call.name else self._begin()

    def _for_unnamed(self, index: int | None, call_id: str, text: str) -> StreamedCall:
        if (call := self._likeliest(index, call_id)) is None:
            return self._begin()
        if call_id and call_id == call.id:
            return call
        has_new_index = index is not None and index not in self._by_index
        if call_id and has_new_index and not text:
            return self._begin()  # Its name comes later.
        last = self._calls[-1]
        if (call_id or has_new_index or call is not last) and call.has_all_arguments():
            if call is not last and text.strip() and not last.has_all_arguments():
                return last
            if (call_id and not text) or (_opens_object(text) and call.pieces != ["{}"]):
                return self._begin()
        return call

    def _likeliest(self, index: int | None, call_id: str) -> StreamedCall | None:
        at_index = None if index is None else self._by_index.get(index)
        if at_index and at_index.id == call_id:
            return at_index
        return self._by_id.get(call_id) or at_index or (self._calls[-1] if self._calls else None)

    def _begin(self, may_repeat: StreamedCall | None = None) -> StreamedCall:
        self._calls.append(StreamedCall(len(self._calls), may_repeat=may_repeat))
        return self._calls[-1]


def _opens_object(text: str) -> bool:
    return text.lstrip().startswith("{")


def _parsed(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None
