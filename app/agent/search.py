"""Ranks tools for a query: exact names first, then BM25F over names, descriptions and parameters."""

import heapq
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

_WEIGHTS = (4.0, 1.0, 0.5)
"""The weights of a word in the name, the description and a parameter's name."""
_SATURATION = 1.2
_LENGTH_PENALTY = 0.6
_PREFIX_WEIGHT = 0.4
_MIN_PREFIX_LENGTH = 3
_MAX_TEXT_LENGTH = 2_000
_MAX_QUERY_WORDS = 32

_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\x00-\x7f]+")
_NAME = re.compile(r"[\w.-]+")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_STOP_WORDS = frozenset({"a", "an", "and", "for", "from", "i", "in", "is", "it", "my", "of", "on", "or", "the", "to"})
_SUFFIXES = (("ies", "i"), ("ing", ""), ("ion", ""), ("ions", ""), ("ed", ""), ("es", ""), ("ss", "ss"), ("s", ""))


@dataclass(frozen=True)
class SearchEntry:
    name: str
    description: str = ""
    parameters: Sequence[str] = ()


class SearchIndex:
    def __init__(self, entries: Iterable[SearchEntry]) -> None:
        self.entries = list(entries)
        self._whole_names: dict[str, list[int]] = defaultdict(list)
        self._own_names: dict[str, list[int]] = defaultdict(list)
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        for position, entry in enumerate(self.entries):
            name = _normalize_name(entry.name)
            self._whole_names[name].append(position)
            self._own_names[name.partition("__")[2] or name].append(position)
        fields = [(entry.name, entry.description, " ".join(entry.parameters)) for entry in self.entries]
        for field, weight in enumerate(_WEIGHTS):
            self._add([_terms(texts[field]) for texts in fields], weight)

    def search(self, query: str, limit: int = 5) -> list[SearchEntry]:
        """The best first. An entry that shares no word with the query is left out."""
        scores: dict[int, float] = defaultdict(float)
        for term in list(dict.fromkeys(_terms(query)))[:_MAX_QUERY_WORDS]:
            for position, score in self._scores(term).items():
                scores[position] += score
        exactness = self._named_in(query)
        best = heapq.nsmallest(limit, {*scores, *exactness}, key=lambda at: (-exactness.get(at, 0), -scores[at], at))
        return [self.entries[position] for position in best]

    def _add(self, documents: list[list[str]], weight: float) -> None:
        mean_length = sum(map(len, documents)) / max(len(documents), 1) or 1
        for position, terms in enumerate(documents):
            each = weight / (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * len(terms) / mean_length)
            for term, count in Counter(terms).items():
                found = self._postings[term]
                found[position] = found.get(position, 0) + count * each

    def _scores(self, term: str) -> dict[int, float]:
        """A word also matches, more weakly, the words that it begins, as `repo` does `repository`."""
        frequencies = dict(self._postings.get(term, {}))
        if len(term) >= _MIN_PREFIX_LENGTH:
            for longer in [each for each in self._postings if each.startswith(term) and each != term]:
                for position, frequency in self._postings[longer].items():
                    frequencies[position] = max(frequencies.get(position, 0), frequency * _PREFIX_WEIGHT)
        rarity = math.log(1 + (len(self.entries) - len(frequencies) + 0.5) / (len(frequencies) + 0.5))
        return {position: rarity * found / (found + _SATURATION) for position, found in frequencies.items()}

    def _named_in(self, query: str) -> dict[int, int]:
        """2 for a whole name, and 1 for a name without its connection. A plain word counts only when alone."""
        words = [_normalize_name(word.strip(".")) for word in _NAME.findall(query[:_MAX_TEXT_LENGTH])]
        names = ["_".join(words), *(word for word in words if "_" in word)]
        own = {position: 1 for name in names for position in self._own_names.get(name, ())}
        return own | {position: 2 for name in names for position in self._whole_names.get(name, ())}


def best_names(entries: bytes, query: str, limit: int) -> list[str]:
    """For a child process. `entries` is a JSON list."""
    return [entry.name for entry in _index(entries).search(query, limit)]


@lru_cache(maxsize=4)
def _index(entries: bytes) -> SearchIndex:
    return SearchIndex(SearchEntry(**entry) for entry in json.loads(entries))


def _normalize_name(name: str) -> str:
    return name.casefold().replace("-", "_").replace(".", "__", 1)


def _terms(text: str) -> list[str]:
    return [term for word in _WORD.findall(text[:_MAX_TEXT_LENGTH]) for term in _stems(word)]


@lru_cache(maxsize=50_000)
def _stems(word: str) -> tuple[str, ...]:
    """Crude, but the same for a query as for a tool: `creates`, `creating` and `creation` all give `creat`."""
    word = word.casefold()
    if _UNSPACED.match(word):
        return tuple(word[at : at + 2] for at in range(max(len(word) - 1, 1)))
    if word in _STOP_WORDS:
        return ()
    for ending, replacement in _SUFFIXES:
        if word.endswith(ending) and len(word) - len(ending) >= (2 if ending == "s" else 3):
            word = word.removesuffix(ending) + replacement
            break
    if len(word) > 3:
        word = re.sub(r"e$|(?<=([a-z]))\1$", "", word)
    return (f"{word[:-1]}i" if word.endswith("y") and len(word) > 3 else word,)
