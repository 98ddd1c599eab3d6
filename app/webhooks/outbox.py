"""Queues an event for the webhooks that subscribe to it, in the transaction that emits the event."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal, get_args

from sqlalchemy import bindparam, select
from sqlmodel import Session

from app.core.db.statements import table_of
from app.core.db.transaction import TableChange, Transaction
from app.core.ids import new_id, now
from app.core.queue.wake_ups import for_one_listener
from app.webhooks.models import Delivery, Webhook

EventType = Literal[
    "approval.requested",
    "approval.decided",
    "call.finished",
    "run.waiting",
    "run.finished",
    "session.erased",
    "connection.needs_authorization",
    "tool.changed",
    "quota.warning",
    "quota.reached",
]
TYPES = frozenset(get_args(EventType))

_DEFAULT_SLACK_TYPES = TYPES - {"approval.decided", "call.finished", "run.finished", "session.erased"}
_SLACK_GROUPING = timedelta(seconds=1)
"""How long a message waits for more events. Slack takes about one message a second."""

TOPIC = for_one_listener("webhooks")
SUBSCRIPTIONS = "webhook_subscriptions"
"""Stands for a table in a `TableChange`, so that only a change to who gets which events outdates `Access`."""

_WEBHOOKS = table_of(Webhook).c
_ENABLED = select(_WEBHOOKS.id, _WEBHOOKS.format, _WEBHOOKS.types, _WEBHOOKS.team).where(
    ~_WEBHOOKS.disabled, _WEBHOOKS.team.is_(None) | _WEBHOOKS.team.in_(bindparam("teams", expanding=True))
)


def post(tx: Transaction, events: Sequence[tuple[str | None, dict[str, Any]]]) -> None:
    """Takes pairs of a user's id and an event's envelope, and adds a delivery for each webhook whose filters match."""
    teams = list({event["team"] for _, event in events} - {None})
    for id, format, types, team in tx.execute(_ENABLED, {"teams": teams}).all() if events else ():
        for user_id, event in events:
            if not (_subscribes(format, types, event["type"]) and team in (None, event["team"])):
                continue
            if format != "slack":
                add_delivery(tx, id, event, user_id=user_id)
            # A run's other waits have events of their own.
            elif event["type"] != "run.waiting" or questions_in(event) or needs_a_server(event):
                add_delivery(tx, id, event, user_id=user_id).due_at = now() + _SLACK_GROUPING


def _subscribes(format: str, types: list[str] | None, type: str) -> bool:
    return type in (types or (_DEFAULT_SLACK_TYPES if format == "slack" else TYPES))


def subscribed_types(session: Session, team: str | None) -> frozenset[str]:
    enabled = session.execute(_ENABLED, {"teams": [team] if team else []}).all()
    return frozenset(type for _, format, types, _ in enabled for type in TYPES if _subscribes(format, types, type))


def note_subscription_change(tx: Transaction, webhook: Webhook) -> None:
    tx.stage(TableChange(SUBSCRIPTIONS, webhook.owner_team_id))


def questions_in(run_waiting: dict[str, Any]) -> list[str]:
    """The ids of the run's own calls that have a question for a person."""
    asked = (each for each in run_waiting["data"]["waiting_on"] if each["type"] == "input" and not each.get("by_host"))
    return list(dict.fromkeys(each["call_id"] for each in asked if each.get("run_id") in (None, run_waiting["run_id"])))


def needs_a_server(run_waiting: dict[str, Any]) -> bool:
    """Whether the run itself waits for one of its `servers` to be connected."""
    waits = (each for each in run_waiting["data"]["waiting_on"] if each.get("run_id") == run_waiting["run_id"])
    return any(each["type"] == "authorization" and each.get("server") for each in waits)


def add_delivery(tx: Transaction, webhook_id: str, event: dict[str, Any], *, user_id: str | None = None) -> Delivery:
    columns = {"event_id": event["id"], "type": event["type"], "user": event["user"], "team": event["team"]}
    if event["type"] != "session.erased":
        columns["subject_id"] = event["session_id"] or event["data"].get("call_id")
    delivery = Delivery(id=new_id("dlv"), webhook_id=webhook_id, user_id=user_id, event=event, due_at=now(), **columns)
    tx.add(delivery)
    wake_dispatchers(tx)
    return delivery


def wake_dispatchers(tx: Transaction) -> None:
    tx.publish(TOPIC)
