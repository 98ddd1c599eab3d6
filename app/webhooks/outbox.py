"""Queues an event for the webhooks that subscribe to it, in the transaction that emits the event."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from sqlalchemy import bindparam, select

from app.core.db.statements import table_of
from app.core.db.transaction import Transaction
from app.core.ids import new_id, now
from app.webhooks.models import Delivery, Webhook

EventType = Literal[
    "approval.requested",
    "approval.decided",
    "call.finished",
    "run.waiting",
    "run.finished",
    "connection.needs_authorization",
    "tool.changed",
    "quota.warning",
    "quota.reached",
]
TYPES = frozenset(get_args(EventType))

TOPIC = "webhooks"

_WEBHOOKS = table_of(Webhook).c
_ENABLED = select(_WEBHOOKS.id, _WEBHOOKS.types, _WEBHOOKS.team).where(
    ~_WEBHOOKS.disabled, _WEBHOOKS.team.is_(None) | _WEBHOOKS.team.in_(bindparam("teams", expanding=True))
)


def post(tx: Transaction, events: Sequence[tuple[str | None, dict[str, Any]]]) -> None:
    """Takes pairs of a user's id and an event's envelope, and adds a delivery for each webhook whose filters match."""
    teams = list({event["team"] for _, event in events} - {None})
    for id, types, team in tx.execute(_ENABLED, {"teams": teams}).all() if events else ():
        for user_id, event in events:
            if (types is None or event["type"] in types) and team in (None, event["team"]):
                add_delivery(tx, id, event, user_id=user_id)


def add_delivery(tx: Transaction, webhook_id: str, event: dict[str, Any], *, user_id: str | None = None) -> Delivery:
    columns = {"event_id": event["id"], "type": event["type"], "user": event["user"], "team": event["team"]}
    delivery = Delivery(id=new_id("dlv"), webhook_id=webhook_id, user_id=user_id, event=event, due_at=now(), **columns)
    tx.add(delivery)
    wake_dispatchers(tx)
    return delivery


def wake_dispatchers(tx: Transaction) -> None:
    tx.publish(TOPIC)
