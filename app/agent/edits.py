"""Replaces a passage of a file, the way a model asks for it: by quoting the passage."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from itertools import accumulate

from app.core.errors import Invalid

_BREAK = re.compile(r"\r\n|\r|\n")
_MAX_MATCHES = 10_000
_MAX_LINES_LISTED = 20
_LINES_SHOWN = 30
_LINE_WIDTH = 200
_CANDIDATE_LINES = 200


@dataclass(frozen=True)
class Edited:
    text: str
    lines: list[int]
    """Where each replaced passage began, counted from one."""
    exact: bool


@dataclass(frozen=True)
class _Change:
    start: int
    end: int
    new: str


def split_lines(text: str) -> list[str]:
    """As editors count them. `str.splitlines` also breaks at form feeds and other separators."""
    lines = _BREAK.split(text)
    return lines if lines[-1] else lines[:-1]


def edit(text: str, old: str, new: str, *, replace_all: bool = False, max_chars: int | None = None) -> Edited:
    """Matches `old` exactly, or else without the whitespace around it and its lines. Line endings never matter."""
    flat, old, new = (_BREAK.sub("\n", each) for each in (text, old, new))
    if not old:
        raise Invalid("empty_edit", "`old_text` is empty. Quote the text to replace.")
    if old == new:
        raise Invalid("empty_edit", "`old_text` and `new_text` are the same, so there is nothing to change.")
    lines = flat.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines[:-1])]
    exact = changes = _exact_changes(flat, old, new, overlapping=not replace_all)
    if not changes and old.strip():
        changes = _loose_changes(lines, starts, old, new, overlapping=not replace_all)
        changes = changes or _trimmed_changes(flat, old, new, overlapping=not replace_all)
    if not changes:
        raise Invalid("no_match", f"`old_text` was not found. {_describe_nearest(lines, old)}")
    if len(changes) > _MAX_MATCHES:
        raise Invalid("ambiguous_match", f"`old_text` matches over {_MAX_MATCHES:,} places. Quote more of the text.")
    numbers = [bisect_right(starts, change.start) for change in changes]
    if len(changes) > 1 and not replace_all:
        raise Invalid(
            "ambiguous_match",
            f"`old_text` matches {len(changes)} places, at {format_line_numbers(numbers)}. "
            "Quote more of the text around the one that you mean, or set `replace_all`.",
        )
    if max_chars is not None and sum(len(change.new) for change in changes) > max_chars:
        raise Invalid("file_too_large", f"The edit would make the file longer than {max_chars:,} characters.")
    return Edited(_apply(text, starts, changes), numbers, exact=bool(exact))


def format_line_numbers(numbers: list[int]) -> str:
    distinct = list(dict.fromkeys(numbers))
    more = f" and {len(distinct) - _MAX_LINES_LISTED:,} more" if len(distinct) > _MAX_LINES_LISTED else ""
    return f"line{'s' * (len(distinct) > 1)} {', '.join(map(str, distinct[:_MAX_LINES_LISTED]))}{more}"


def _find_matches(text: str, wanted: str, *, overlapping: bool, shared: int = 0) -> list[int]:
    """`shared` characters at the end of one match may begin the next."""
    places: list[int] = []
    at = text.find(wanted)
    while at >= 0 and len(places) <= _MAX_MATCHES:
        overlaps = bool(places) and at < places[-1] + len(wanted) - shared
        places.append(at)
        # One overlap proves the match ambiguous. Finding them all in a repetitive file is quadratic.
        overlapping &= not overlaps
        at = text.find(wanted, at + (1 if overlapping else len(wanted) - shared))
    return places


def _exact_changes(text: str, old: str, new: str, *, overlapping: bool) -> list[_Change]:
    return [_Change(at, at + len(old), new) for at in _find_matches(text, old, overlapping=overlapping)]


def _trimmed_changes(text: str, old: str, new: str, *, overlapping: bool) -> list[_Change]:
    """Whitespace at an end of the quotation may differ, but it marks an edge: ` cat ` is not in `catalog`."""
    return [
        change
        for change in _exact_changes(text, old.strip(), new.strip(), overlapping=overlapping)
        if not (old[0].isspace() and text[change.start - 1 : change.start].strip())
        and not (old[-1].isspace() and text[change.end : change.end + 1].strip())
    ]


def _loose_changes(lines: list[str], starts: list[int], old: str, new: str, *, overlapping: bool) -> list[_Change]:
    wanted = _without_blank_ends(old.split("\n"))
    stripped = [line.strip() for line in lines]
    offsets = [0, *accumulate(len(line) + 1 for line in stripped)]
    needle = "\n".join(["", *(line.strip() for line in wanted), ""])
    new_lines = _without_blank_ends(new.split("\n"))
    changes = []
    for at in _find_matches("\n".join(["", *stripped, ""]), needle, overlapping=overlapping, shared=1):
        first = bisect_right(offsets, at) - 1
        last = first + len(wanted) - 1
        end = starts[last] + len(lines[last])
        if not new_lines and last + 1 < len(lines):
            end += 1  # Deleting lines leaves no blank one behind.
        changes.append(_Change(starts[first], end, _reindent(new_lines, wanted, lines[first : last + 1])))
    return changes


def _without_blank_ends(lines: list[str]) -> list[str]:
    filled = [index for index, line in enumerate(lines) if line.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _reindent(new: list[str], quoted: list[str], found: list[str]) -> str:
    """Gives the new lines the file's indentation wherever the quotation had it wrong."""
    real: dict[str, str] = {}
    for said, line in zip(quoted, found, strict=True):
        if said.strip():
            real.setdefault(_indent(said), _indent(line))
    if {_indent(line) for line in new if line.strip()} <= set(real.values()) - set(real):
        return "\n".join(new)  # Only the quotation was wrong.
    known = sorted(real, key=len, reverse=True)

    def moved(line: str) -> str:
        said = next((indent for indent in known if line.startswith(indent)), None)
        return line if said is None or not line.strip() else real[said] + line[len(said) :]

    return "\n".join(map(moved, new))


def _apply(text: str, starts: list[int], changes: list[_Change]) -> str:
    """Works on the text as it was saved, so that every line outside a change keeps its own ending."""
    breaks = list(_BREAK.finditer(text))
    real_starts = [0, *(found.end() for found in breaks)]
    parts, done = [], 0
    for change in changes:
        first, last = (bisect_right(starts, at) - 1 for at in (change.start, change.end))
        ending = breaks[min(first, len(breaks) - 1)].group() if breaks else "\n"
        parts += [text[done : real_starts[first] + change.start - starts[first]], change.new.replace("\n", ending)]
        done = real_starts[last] + change.end - starts[last]
    return "".join([*parts, text[done:]])


def _describe_nearest(lines: list[str], old: str) -> str:
    wanted = [line.strip() for line in _without_blank_ends(old.split("\n"))][:_LINES_SHOWN]
    first = _best_start([line.strip() for line in lines], wanted) if wanted else None
    if first is None:
        return "Nothing in it comes close. Read it again."
    shown = range(max(first - 1, 0), min(first + len(wanted) + 1, len(lines) - (not lines[-1])))
    return "The nearest text is:\n" + "\n".join(f"{index + 1}\t{lines[index][:_LINE_WIDTH]}" for index in shown)


def _best_start(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that the file shares with the quotation votes, by its length, for where the quotation begins."""
    offsets = {line: offset for offset, line in enumerate(wanted) if line}
    votes: Counter[int] = Counter()
    for index, line in enumerate(lines):
        if line in offsets:
            votes[max(index - offsets[line], 0)] += len(line)
    if votes and (best := votes.most_common(1)[0])[1] * 4 >= sum(map(len, wanted)):
        return best[0]
    longest = max(wanted, key=len)
    alike = _most_similar_line(lines, longest[:_LINE_WIDTH])
    if alike is not None:
        return max(alike - offsets[longest], 0)
    return votes.most_common(1)[0][0] if votes else None


def _most_similar_line(lines: list[str], wanted: str) -> int | None:
    words = set(re.findall(r"\w+", wanted.lower()))
    short = [line[:_LINE_WIDTH] for line in lines]
    # Comparing characters is slow, so shared words choose the lines that are worth it.
    shared = Counter({line: len(words.intersection(re.findall(r"\w+", line.lower()))) for line in dict.fromkeys(short)})
    candidates = [line for line, _ in shared.most_common(_CANDIDATE_LINES)]
    best = max(candidates[:50], key=lambda line: SequenceMatcher(None, line, wanted).ratio())
    if shared[best]:
        return short.index(best)
    close = get_close_matches(wanted, candidates, n=1, cutoff=0.5)
    return short.index(close[0]) if close else None
