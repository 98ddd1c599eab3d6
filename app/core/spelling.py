"""Finds the name that a misspelt one was meant to be."""

import difflib
import heapq
from collections.abc import Iterable

_MAX_CHARS = 128
_MAX_COMPARED = 10


def closest(word: str, names: Iterable[str]) -> str | None:
    """difflib may take milliseconds for each name, so it gets only those that share the most pairs of letters."""
    if len(word) > _MAX_CHARS:
        return None
    pairs = {word[at : at + 2] for at in range(len(word) - 1)}
    likely = heapq.nlargest(
        _MAX_COMPARED,
        (name for name in names if len(name) <= _MAX_CHARS),
        key=lambda name: sum(map(name.__contains__, pairs)) / (len(name) + len(word) or 1),
    )
    return next(iter(difflib.get_close_matches(word, likely, n=1)), None)
