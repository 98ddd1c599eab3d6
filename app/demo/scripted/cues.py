"""Reads what the user wants from a few keywords."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from app.demo.tracker.issues import IssueSummary

Action = Literal["read", "create", "comment", "close"]

# Cues are looked for only this far in, which also bounds the cost of the patterns.
MAX_CHARACTERS = 2000

_WRITES: dict[Action, str] = {
    "create": r"\b(create|file|raise|report (an?|that)|(open|add|log|make|write) an?( \w+)? (issue|bug|ticket))\b",
    "comment": r"\b(comment|reply|triage)\b",
    "close": r"\b(close|resolve)\b",
}
_READ = r"\b(list|show|read|look|see|get|find|check|count|summari[sz]e|describe|tell|what|which|how)\b|\?"
_QUESTION = r"\s*(what|which|how|why|who|when|is|are|did|does|should)\b"
_NEGATED = r"\b(don['\u2019]?t|do not|never|without)\b[^.;!?\n]*"
_QUOTED = r"[\"“]([^\"“”]+)[\"”]|(?<!\w)'([^']+)'(?!\w)"
_TEXT_FOLLOWS = r":\s+|\b(?:titled|called|named|saying)\s+"
_TOPIC_FOLLOWS = r"\b(?:about|for|that)\s+"
_COMMON_WORDS = {"the", "and", "for", "add", "issue", "issues", "comment", "close", "open", "first", "last", "about"}


@dataclass(frozen=True)
class Wish:
    action: Action
    command: str
    """The message, less the text that it dictates."""
    text: str | None
    """The title or comment that it dictates."""
    number: int | None

    def choose(self, issues: Sequence[IssueSummary]) -> IssueSummary | None:
        """The issue that is meant: by number, by words of its title, or by age among the open ones."""
        if self.number is not None:
            return next((issue for issue in issues if issue.number == self.number), None)
        named = _words(self.command) | (_words(self.text or "") if self.action == "close" else set())
        best = max(issues, key=lambda issue: (len(named & _words(issue.title)), issue.state == "open"), default=None)
        if best and named & _words(best.title):
            return best
        still_open = [issue for issue in issues if issue.state == "open"]
        if still_open and _find(r"\b(last|latest|newest)\b", self.command):
            return still_open[-1]
        if still_open and _find(r"\b(first|oldest|triage|an issue|any issue)\b", self.command):
            return still_open[0]
        return None


def read_wish(message: str) -> Wish:
    """A message with no cue at all is taken as a report of a new issue."""
    message = message.strip()[:MAX_CHARACTERS]
    command, text = _split_dictation(message)
    wanted = re.sub(_NEGATED, "", command, flags=re.IGNORECASE)
    cues = sorted((found.start(), action) for action, cue in _WRITES.items() if (found := _find(cue, wanted)))
    number = _find(r"(?:#|\b(?:issue|number|close|on)\s+)(\d{1,9})\b", wanted)

    action: Action
    if cues and not re.match(_QUESTION, wanted, re.IGNORECASE):
        position, action = cues[0]
        if text is None and action == "create" and (topic := _find(_TOPIC_FOLLOWS, wanted[position:])):
            text = wanted[position + topic.end() :].strip(" .?") or None
    elif cues or number or not message or wanted != command or _find(_READ, wanted):
        action = "read"
    else:
        action, text = "create", None
    return Wish(action, wanted, text, int(number[1]) if number else None)


def _split_dictation(message: str) -> tuple[str, str | None]:
    quoted, lead = _find(_QUOTED, message), _find(_TEXT_FOLLOWS, message)
    if quoted and not (lead and lead.end() < quoted.start()):
        return message[: quoted.start()] + message[quoted.end() :], (quoted[1] or quoted[2]).strip() or None
    if lead:
        return message[: lead.start()], message[lead.end() :].strip() or None
    return message, None


def _find(pattern: str, text: str) -> re.Match[str] | None:
    return re.search(pattern, text, re.IGNORECASE)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower())) - _COMMON_WORDS
