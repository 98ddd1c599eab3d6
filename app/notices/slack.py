"""Writes events as one message for a Slack incoming webhook."""

from collections.abc import Sequence
from html import escape
from typing import Any

from sqlmodel import Session

from app.core import jsontext
from app.core.settings import Settings
from app.notices import subjects
from app.notices.text import Paragraph, inert
from app.webhooks.dispatcher import Message
from app.webhooks.models import Delivery
from app.webhooks.outbox import needs_a_server, questions_in

_MAX_BLOCKS, _MAX_BLOCK_CHARACTERS = 50, 3000
"""Slack's limits."""


def write(settings: Settings, session: Session, deliveries: Sequence[Delivery]) -> Message:
    """Leaves out what no longer waits."""
    told = {each.id: found for each in deliveries if (found := _describe(session, settings, each.event))}
    paragraphs = [paragraph for found in told.values() for paragraph in found]
    blocks = [block for paragraph in paragraphs for block in _blocks(paragraph)]
    if len(blocks) > _MAX_BLOCKS:
        blocks[_MAX_BLOCKS - 1 :] = _blocks(Paragraph("More are waiting than fit in one message."))
    summary = paragraphs[0].title if len(paragraphs) == 1 else f"{len(paragraphs)} updates from {settings.app_name}"
    # `text` is what a notification shows.
    options = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return Message(jsontext.encode({"text": _escaped(summary), "blocks": blocks, **options}), list(told))


def _blocks(paragraph: Paragraph) -> list[dict[str, Any]]:
    """Users' text is only ever `plain_text`, in which Slack reads no markup."""
    text = _escaped("\n".join([paragraph.title, *paragraph.lines]))[:_MAX_BLOCK_CHARACTERS]
    texts: list[dict[str, Any]] = [{"type": "plain_text", "text": text, "emoji": False}]
    if link := paragraph.link:
        texts.append({"type": "mrkdwn", "text": f"<{_escaped(link.url)}|{link.label}>", "verbatim": True})
    return [{"type": "section", "text": each} for each in texts]


def _escaped(text: str) -> str:
    return escape(text, quote=False)


def _describe(session: Session, settings: Settings, event: dict[str, Any]) -> list[Paragraph]:
    match event["type"]:
        case "approval.requested":
            ids = [event["data"]["approval_id"]]
        case "connection.needs_authorization":
            ids = [event["data"]["connection_id"]]
        case "run.waiting":
            ids = [event["run_id"]] if needs_a_server(event) else questions_in(event)
        case _:
            whose = event["user"] or event["team"]
            return [Paragraph(_title(settings, event) + (f", for {inert(whose)}" if whose else ""))]
    return [subject.paragraph for id in ids if (subject := subjects.load(session, settings, id))]


def _title(settings: Settings, event: dict[str, Any]) -> str:
    data = event["data"]
    match event["type"]:
        case "approval.decided":
            by = f" by {inert(data['decided_by'])}" if data["decided_by"] else ""
            return f"{data['status'].capitalize()}{by}: {inert(data['tool'])}"
        case "call.finished":
            return f"A call to {inert(data['tool'])} ended as {data['status']}"
        case "run.finished":
            return f"The run {event['run_id']} ended as {data['status']}"
        case "session.erased":
            return f"The session {event['session_id']} was erased"
        case "tool.changed":
            return f"Tools of {inert(data['connection'])} have changed: {inert(', '.join(data['tools']), 300)}"
        case "quota.warning":
            return f"A quota on {data['metric']} is nearly used up"
        case "quota.reached":
            return f"A quota on {data['metric']} is used up"
        case _:
            return f"A test message from {settings.app_name}"
