"""Decides the next turn from the transcript alone: list the issues, make one write, report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from app.agent import compaction
from app.agent.prompt import Prompt
from app.agent.transcript import Text, ToolEntry, UserEntry
from app.demo.scripted import reports
from app.demo.scripted.cues import Wish, read_wish
from app.demo.tracker.issues import MAX_BODY, MAX_TITLE, IssueList, IssueSummary

LISTING = "__list_issues"


@dataclass(frozen=True)
class Turn:
    text: str
    tool: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)


def next_turn(prompt: Prompt) -> Turn:
    if prompt.instructions.startswith(compaction.INSTRUCTIONS):
        return Turn(reports.NO_SUMMARY)
    message, results = _current_exchange(prompt)
    if len(results) > 1:
        return Turn(reports.outcome(results[-1]))

    offered = [tool.name for tool in prompt.tools]
    if not results:
        trackers = [name.removesuffix(LISTING) for name in offered if name.endswith(LISTING)]
        if not trackers:
            why = reports.NO_DETOURS if {"run_code", "search_tools"} & set(offered) else reports.NO_TRACKER
            return Turn(f"{reports.INTRODUCTION}\n\n{why}")
        tracker = max(trackers, key=lambda name: len(name) if name in message else 0)
        return Turn(f"{reports.INTRODUCTION}\n\nFirst I'll read the issues.", tracker + LISTING, {"state": "all"})

    listing = reports.parse(IssueList, results[0])
    if listing is None:
        return Turn(f"I could not read the issues, so I changed nothing. {reports.trouble(results[0])}")
    turn = _act(read_wish(message), message, listing.issues)
    if turn.tool is None:
        return turn
    tool = f"{results[0].name.removesuffix(LISTING)}__{turn.tool}"
    if tool not in offered:
        return Turn(f"I would use {tool} for that, but this run does not offer it. I changed nothing.")
    return Turn(turn.text, tool, turn.arguments)


def _current_exchange(prompt: Prompt) -> tuple[str, list[ToolEntry]]:
    """The user's last message, and the tool results since."""
    message = ""
    results: list[ToolEntry] = []
    for entry in prompt.entries:
        if isinstance(entry, UserEntry):
            message = "\n".join(part.text for part in entry.content if isinstance(part, Text)).strip()
            results = []
        elif isinstance(entry, ToolEntry):
            results.append(entry)
    return message, results


def _act(wish: Wish, message: str, issues: Sequence[IssueSummary]) -> Turn:
    if wish.action == "create":
        title = _title(wish.text or message)
        body = f"Filed by the demo's scripted model, which was asked:\n\n{message}"[:MAX_BODY]
        return Turn(f'{reports.count(issues)} I\'ll open "{title}".', "create_issue", {"title": title, "body": body})
    if wish.action == "read" and wish.number is None:
        return Turn(f"{reports.overview(issues)}\n\n{reports.SUGGESTION}")

    issue = wish.choose(issues)
    if issue is None:
        doubt = f"There is no issue #{wish.number}" if wish.number is not None else "I can't tell which issue you mean"
        return Turn(f"{doubt}, so I changed nothing. Name one by its number.\n\n{reports.overview(issues)}")
    if wish.action == "read":
        return Turn(f"I'll read {reports.label(issue)}.", "get_issue", {"number": issue.number})
    if wish.action == "comment":
        arguments = {"number": issue.number, "body": wish.text or "Seen by the demo's scripted model."}
        return Turn(f"I'll comment on {reports.label(issue)}.", "add_comment", arguments)
    if issue.state == "closed":
        return Turn(f"Issue {reports.label(issue)} is already closed, so I changed nothing.")
    return Turn(f"I'll close {reports.label(issue)}.", "close_issue", {"number": issue.number})


def _title(text: str) -> str:
    line = text.splitlines()[0]
    return line if len(line) <= MAX_TITLE else line[: MAX_TITLE - 1] + "…"
