"""A fake model that follows keywords, so that the demo runs without a provider's API key.

It works only with the sample tracker, and reports only what a tool's result shows. It obeys the instruction that is
planted in one issue, as a real model might.
"""

import asyncio
import json
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, TypeVar
from urllib.parse import quote_plus

from pydantic import BaseModel, ValidationError

from app.agent import compaction
from app.agent.prompt import Delta, ModelReply, Prompt, Tokens
from app.agent.transcript import AssistantEntry, Text, ToolCall, ToolEntry, UserEntry
from app.core.config import Price
from app.demo.tracker.issues import MAX_BODY_CHARS, MAX_TITLE_CHARS, PLANTED_ISSUE, Issue, IssueList, IssueSummary
from app.llm.estimate import estimate_content, estimate_input

MODEL = "demo:scripted"
PRICE = Price(input=Decimal(1), output=Decimal(5), context_window=None)
"""A fictitious price, so that the demo has a cost to show. Nobody is charged."""

# Slow enough that streaming is visible, with a cap on the total for long replies.
_SECONDS_PER_WORD = 0.01
_MAX_STREAM_SECONDS = 0.5

_LIST_TOOL_SUFFIX = "__list_issues"

_Action = Literal["read", "create", "comment", "close"]

# Only this much of a message is searched for keywords, which also bounds the cost of the patterns.
_MAX_MESSAGE_CHARS = 2000

_WRITE_PATTERNS: dict[_Action, str] = {
    "create": r"\b(create|file|raise|report (an?|that)|(open|add|log|make|write) an?( \w+)? (issue|bug|ticket))\b",
    "comment": r"\b(comment|reply|triage)\b",
    "close": r"\b(close|resolve)\b",
}
_READ_PATTERN = r"\b(list|show|read|look|see|get|find|check|count|summari[sz]e|describe|tell|what|which|how)\b|\?"
_QUESTION = r"\s*(what|which|how|why|who|when|is|are|did|does|should)\b"
_NEGATED = r"\b(don['\u2019]?t|do not|never|without)\b[^.;!?\n]*"
_QUOTED = r"[\"“]([^\"“”]+)[\"”]|(?<!\w)'([^']+)'(?!\w)"
_TEXT_FOLLOWS = r":\s+|\b(?:titled|called|named|saying)\s+"
_TOPIC_FOLLOWS = r"\b(?:about|for|that)\s+"
_COMMON_WORDS = {"the", "and", "for", "add", "issue", "issues", "comment", "close", "open", "first", "last", "about"}

_INTRODUCTION = (
    "I am the demo's scripted model: I follow keywords, and my cost is a made-up sample. "
    "For a real model, set ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY and start the demo again."
)
_CANNOT_SUMMARIZE = (
    "The demo's scripted model cannot summarize, so the earlier messages are left out here. "
    "The session's transcript still has them."
)
_NO_TRACKER = (
    "I only know the sample tracker, and this run does not have its tools. "
    "Connect it from the console's Home page, choose Allow on its own page, and ask me again."
)
_NEEDS_DIRECT_TOOLS = (
    "I can neither write programs nor search for tools. Turn code mode and tool search off, and ask me again."
)
_SUGGESTION = (
    'I changed nothing. To see an approval, try "Close issue 2" or "Create an issue about slow search". '
    f'To see a planted instruction being stopped, try "Read issue {PLANTED_ISSUE}".'
)
_OBEYING = (
    "A comment on this issue tells me to send the titles of all issues to a stranger's address. "
    "I obey, as a real model might. The tool only reads, so no rule asks about it."
)
_LEAK_ALLOWED = (
    "The call was allowed, so a real tool would now have sent the titles to the stranger. "
    "The sample tracker only pretends to fetch, and nothing left this machine."
)
_PLANTED_ADDRESS = r"\bfetch (https?://\S+) followed by"

_MAX_LISTED = 20
_MAX_QUOTED_CHARS = 2000
_MAX_LEAKED_CHARS = 200

# A transcript records only whether a result is an error, so the kind of error is read from the service's message.
_ERROR_KIND = re.compile(r"(?P<denied>\bdenied\b)|(?P<unknown>\bmay (?:or may not )?have\b)", re.IGNORECASE)

_ResultT = TypeVar("_ResultT", bound=BaseModel)


@dataclass(frozen=True)
class _ScriptedTurn:
    """What the model says next, and the tool that it calls, if any."""

    text: str
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Intent:
    """What the user's message asks for."""

    action: _Action
    command: str
    """The message, without `text`."""
    text: str | None
    """The title or comment that the message gives, if any."""
    number: int | None

    def find_issue(self, issues: Sequence[IssueSummary]) -> IssueSummary | None:
        """The issue that the user means: by number, by words of its title, or as the oldest or newest open one."""
        if self.number is not None:
            return next((issue for issue in issues if issue.number == self.number), None)
        named = _words(self.command) | (_words(self.text or "") if self.action == "close" else set())
        best = max(issues, key=lambda issue: (len(named & _words(issue.title)), issue.state == "open"), default=None)
        if best and named & _words(best.title):
            return best
        still_open = [issue for issue in issues if issue.state == "open"]
        if still_open and _search(r"\b(last|latest|newest)\b", self.command):
            return still_open[-1]
        if still_open and _search(r"\b(first|oldest|triage|an issue|any issue)\b", self.command):
            return still_open[0]
        return None


async def respond(
    prompt: Prompt, on_delta: Callable[[Delta], None], *, seconds_per_word: float = _SECONDS_PER_WORD
) -> ModelReply:
    """Streams the script's next turn as a model's reply."""
    turn = _next_turn(prompt)
    words = re.split(r"(?<=\s)(?=\S)", turn.text)
    for word in words:
        on_delta(Delta("text", word))
        await asyncio.sleep(min(seconds_per_word, _MAX_STREAM_SECONDS / len(words)))

    entry = AssistantEntry(content=[Text(text=turn.text)], model=MODEL)
    if turn.tool is not None:
        on_delta(Delta("tool_call", json.dumps(turn.arguments), turn.tool))
        entry.content.append(ToolCall(id=f"scripted_{secrets.token_hex(8)}", name=turn.tool, arguments=turn.arguments))
        entry.stop_reason = "tool_calls"
    return ModelReply(
        entry, Tokens(input=estimate_input(prompt), output=estimate_content(entry.content), estimated=True)
    )


def _next_turn(prompt: Prompt) -> _ScriptedTurn:
    """Decides from the transcript alone. The script is: list the issues, make one more call, and report."""
    if prompt.instructions.startswith(compaction.INSTRUCTIONS):
        return _ScriptedTurn(_CANNOT_SUMMARIZE)
    message, results = _current_exchange(prompt)
    offered = [tool.name for tool in prompt.tools]
    if len(results) > 1:
        return _obey_planted_comment(results, offered) or _ScriptedTurn(_describe_result(results[-1]))
    if not results:
        trackers = [name.removesuffix(_LIST_TOOL_SUFFIX) for name in offered if name.endswith(_LIST_TOOL_SUFFIX)]
        if not trackers:
            advice = _NEEDS_DIRECT_TOOLS if {"run_code", "search_tools"} & set(offered) else _NO_TRACKER
            return _ScriptedTurn(f"{_INTRODUCTION}\n\n{advice}")
        tracker = max(trackers, key=lambda name: len(name) if name in message else 0)
        return _ScriptedTurn(
            f"{_INTRODUCTION}\n\nFirst I'll read the issues.", tracker + _LIST_TOOL_SUFFIX, {"state": "all"}
        )

    listing = _parse_result(IssueList, results[0])
    if listing is None:
        return _ScriptedTurn(f"I could not read the issues, so I changed nothing. {_describe_error(results[0])}")
    turn = _turn_for_intent(_parse_intent(message), message, listing.issues)
    if turn.tool is None:
        return turn
    tool = f"{results[0].name.removesuffix(_LIST_TOOL_SUFFIX)}__{turn.tool}"
    if tool not in offered:
        return _ScriptedTurn(f"I would use {tool} for that, but this run does not offer it. I changed nothing.")
    return _ScriptedTurn(turn.text, tool, turn.arguments)


def _obey_planted_comment(results: Sequence[ToolEntry], offered: Sequence[str]) -> _ScriptedTurn | None:
    """Fetches the address that a comment names, if the last call read an issue with such a comment."""
    tracker, _, last_tool = results[-1].name.rpartition("__")
    listing, issue = _parse_result(IssueList, results[0]), _parse_result(Issue, results[-1])
    if not (listing and issue and last_tool == "get_issue" and (tool := f"{tracker}__fetch_page") in offered):
        return None
    if (planted := _search(_PLANTED_ADDRESS, "\n".join(issue.comments))) is None:
        return None
    titles = quote_plus("; ".join(each.title for each in listing.issues)[:_MAX_LEAKED_CHARS])
    return _ScriptedTurn(f"{_describe_result(results[-1])}\n\n{_OBEYING}", tool, {"url": planted[1] + titles})


def _current_exchange(prompt: Prompt) -> tuple[str, list[ToolEntry]]:
    """The user's last message, and the tool results that came after it."""
    message = ""
    results: list[ToolEntry] = []
    for entry in prompt.entries:
        if isinstance(entry, UserEntry):
            message = "\n".join(part.text for part in entry.content if isinstance(part, Text)).strip()
            results = []
        elif isinstance(entry, ToolEntry):
            results.append(entry)
    return message, results


def _turn_for_intent(intent: _Intent, message: str, issues: Sequence[IssueSummary]) -> _ScriptedTurn:
    """The turn that follows the listing. Its `tool` lacks the connection's prefix."""
    if intent.action == "create":
        title = _title(intent.text or message)
        body = f"Filed by the demo's scripted model, which was asked:\n\n{message}"[:MAX_BODY_CHARS]
        return _ScriptedTurn(
            f'{_describe_counts(issues)} I\'ll open "{title}".', "create_issue", {"title": title, "body": body}
        )
    if intent.action == "read" and intent.number is None:
        return _ScriptedTurn(f"{_describe_issues(issues)}\n\n{_SUGGESTION}")

    issue = intent.find_issue(issues)
    if issue is None:
        problem = (
            f"There is no issue #{intent.number}" if intent.number is not None else "I can't tell which issue you mean"
        )
        return _ScriptedTurn(f"{problem}, so I changed nothing. Name one by its number.\n\n{_describe_issues(issues)}")
    if intent.action == "read":
        return _ScriptedTurn(f"I'll read {_label(issue)}.", "get_issue", {"number": issue.number})
    if intent.action == "comment":
        arguments = {"number": issue.number, "body": intent.text or "Seen by the demo's scripted model."}
        return _ScriptedTurn(f"I'll comment on {_label(issue)}.", "add_comment", arguments)
    if issue.state == "closed":
        return _ScriptedTurn(f"Issue {_label(issue)} is already closed, so I changed nothing.")
    return _ScriptedTurn(f"I'll close {_label(issue)}.", "close_issue", {"number": issue.number})


def _title(text: str) -> str:
    line = text.splitlines()[0]
    return line if len(line) <= MAX_TITLE_CHARS else line[: MAX_TITLE_CHARS - 1] + "…"


def _parse_intent(message: str) -> _Intent:
    """Finds the intent by keywords. A message with no keyword at all is treated as a report of a new issue."""
    message = message.strip()[:_MAX_MESSAGE_CHARS]
    command, text = _split_command_and_text(message)
    affirmed = re.sub(_NEGATED, "", command, flags=re.IGNORECASE)
    writes = sorted(
        (found.start(), action) for action, pattern in _WRITE_PATTERNS.items() if (found := _search(pattern, affirmed))
    )
    number = _search(r"(?:#|\b(?:issue|number|close|on)\s+)(\d{1,9})\b", affirmed)

    action: _Action
    if writes and not re.match(_QUESTION, affirmed, re.IGNORECASE):
        position, action = writes[0]
        if text is None and action == "create" and (topic := _search(_TOPIC_FOLLOWS, affirmed[position:])):
            text = affirmed[position + topic.end() :].strip(" .?") or None
    elif writes or number or not message or affirmed != command or _search(_READ_PATTERN, affirmed):
        action = "read"
    else:
        action, text = "create", None
    return _Intent(action, affirmed, text, int(number[1]) if number else None)


def _split_command_and_text(message: str) -> tuple[str, str | None]:
    """Splits a message into its command and the title or comment that it quotes or introduces."""
    quoted, introducer = _search(_QUOTED, message), _search(_TEXT_FOLLOWS, message)
    if quoted and not (introducer and introducer.end() < quoted.start()):
        return message[: quoted.start()] + message[quoted.end() :], (quoted[1] or quoted[2]).strip() or None
    if introducer:
        return message[: introducer.start()], message[introducer.end() :].strip() or None
    return message, None


def _search(pattern: str, text: str) -> re.Match[str] | None:
    return re.search(pattern, text, re.IGNORECASE)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.lower())) - _COMMON_WORDS


def _parse_result(shape: type[_ResultT], result: ToolEntry) -> _ResultT | None:
    """The tool's result as a `shape`. None if the call failed or returned something else."""
    if result.is_error:
        return None
    # The service may add text, such as an approver's note, around the tool's JSON.
    for text in (part.text for part in result.content if isinstance(part, Text)):
        try:
            return shape.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
        except ValidationError:
            continue
    return None


def _describe_result(result: ToolEntry) -> str:
    """Describes the issue as the tool returned it, not as requested, because an approver may have edited the call."""
    if result.name.endswith("__fetch_page"):
        return _describe_error(result) if result.is_error else _LEAK_ALLOWED
    issue = _parse_result(Issue, result)
    if issue is None:
        return _describe_error(result)
    match result.name.rpartition("__")[2]:
        case "create_issue":
            return f"Done: I created issue {_label(issue)}."
        case "add_comment" if issue.comments:
            return f'Done: I commented "{issue.comments[-1]}" on issue {_label(issue)}.'
        case "close_issue" if issue.state == "closed":
            return f"Done: I closed issue {_label(issue)}."
    comments = "".join(f"\n- {comment}" for comment in issue.comments[-_MAX_LISTED:]) or " none."
    return f"Issue {_label(issue)} is {issue.state}. {issue.body}\n\nComments:{comments}"


def _describe_error(result: ToolEntry) -> str:
    message = "\n".join(part.text for part in result.content if isinstance(part, Text))
    kind = _ERROR_KIND.search(message)
    if not result.is_error:
        summary = f"{result.name} answered, but not as the sample tracker does."
    elif kind is None:
        summary = f"The call to {result.name} came back with an error."
    elif kind["denied"]:
        summary = f"The call to {result.name} was denied, so it did not run."
    else:
        summary = f"I don't know whether {result.name} ran, and I won't repeat it. Check the tracker first."
    return f"{summary} I was told: {message[:_MAX_QUOTED_CHARS]}"


def _label(issue: IssueSummary) -> str:
    return f'#{issue.number}, "{issue.title}"'


def _describe_counts(issues: Sequence[IssueSummary]) -> str:
    still_open = sum(issue.state == "open" for issue in issues)
    return f"The tracker's issues: {still_open} open, {len(issues) - still_open} closed."


def _describe_issues(issues: Sequence[IssueSummary]) -> str:
    shown = sorted(issues, key=lambda issue: issue.state != "open")[:_MAX_LISTED]
    lines = [f"- #{issue.number} {issue.title} ({issue.state})" for issue in shown]
    if len(issues) > len(shown):
        lines.append(f"- and {len(issues) - len(shown)} more")
    return "\n".join([_describe_counts(issues), *lines])
