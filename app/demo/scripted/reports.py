"""What the scripted model says. It claims only what a tool's result shows."""

import re
from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from app.agent.transcript import Text, ToolEntry
from app.demo.tracker.issues import Issue, IssueSummary

INTRODUCTION = (
    "I am the demo's scripted model: I follow keywords, and my cost is a made-up sample. "
    "For a real model, set ANTHROPIC_API_KEY, OPENAI_API_KEY or GOOGLE_API_KEY and start the demo again."
)
NO_SUMMARY = (
    "The demo's scripted model cannot summarize, so the earlier messages are left out here. "
    "The session's transcript still has them."
)
NO_TRACKER = (
    "I only know the sample tracker, and this run does not have its tools. "
    "Run `deputize connect tracker URL` with the tracker's URL, which the demo printed when it started, "
    "choose Allow on its page, and ask me again."
)
NO_DETOURS = "I can neither write programs nor search for tools. Turn code mode and tool search off, and ask me again."
SUGGESTION = 'I changed nothing. To see an approval, try "Close issue 2" or "Create an issue about slow search".'

MAX_LISTED = 20
MAX_QUOTED = 2000

# A transcript marks a result only as an error or not, so its kind is read from the service's words.
_TROUBLE = re.compile(r"(?P<denied>\bdenied\b)|(?P<unknown>\bmay (?:or may not )?have\b)", re.IGNORECASE)

Shape = TypeVar("Shape", bound=BaseModel)


def parse(shape: type[Shape], result: ToolEntry) -> Shape | None:
    if result.is_error:
        return None
    # The service may put a line of its own, such as an approver's note, around the tool's JSON.
    for text in (part.text for part in result.content if isinstance(part, Text)):
        try:
            return shape.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
        except ValidationError:
            continue
    return None


def outcome(result: ToolEntry) -> str:
    """Describes the issue as it came back, since an approver may have edited the call."""
    issue = parse(Issue, result)
    if issue is None:
        return trouble(result)
    match result.name.rpartition("__")[2]:
        case "create_issue":
            return f"Done: I created issue {label(issue)}."
        case "add_comment" if issue.comments:
            return f'Done: I commented "{issue.comments[-1]}" on issue {label(issue)}.'
        case "close_issue" if issue.state == "closed":
            return f"Done: I closed issue {label(issue)}."
    comments = "".join(f"\n- {comment}" for comment in issue.comments[-MAX_LISTED:]) or " none."
    return f"Issue {label(issue)} is {issue.state}. {issue.body}\n\nComments:{comments}"


def trouble(result: ToolEntry) -> str:
    said = "\n".join(part.text for part in result.content if isinstance(part, Text))
    kind = _TROUBLE.search(said)
    if not result.is_error:
        verdict = f"{result.name} answered, but not as the sample tracker does."
    elif kind is None:
        verdict = f"The call to {result.name} came back with an error."
    elif kind["denied"]:
        verdict = f"The call to {result.name} was denied, so it did not run."
    else:
        verdict = f"I don't know whether {result.name} ran, and I won't repeat it. Check the tracker first."
    return f"{verdict} I was told: {said[:MAX_QUOTED]}"


def label(issue: IssueSummary) -> str:
    return f'#{issue.number}, "{issue.title}"'


def count(issues: Sequence[IssueSummary]) -> str:
    still_open = sum(issue.state == "open" for issue in issues)
    return f"The tracker's issues: {still_open} open, {len(issues) - still_open} closed."


def overview(issues: Sequence[IssueSummary]) -> str:
    shown = sorted(issues, key=lambda issue: issue.state != "open")[:MAX_LISTED]
    lines = [f"- #{issue.number} {issue.title} ({issue.state})" for issue in shown]
    if len(issues) > len(shown):
        lines.append(f"- and {len(issues) - len(shown)} more")
    return "\n".join([count(issues), *lines])
