"""Queues an event for the webhooks that want it, in the transaction that makes the event."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from sqlalchemy import select

from app.core.db.prepared import Prepared
from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.core.ids import new_id, now
from app.webhooks.models import Delivery, Webhook

EventType = Literal[
    "approval.requested",
    "approval.decided",
    "run.waiting",
    "run.finished",
    "connection.needs_authorization",
    "tool.changed",
    "quota.warning",
    "quota.reached",
]
TYPES = frozenset(get_args(EventType))

WAKE_UP = "webhooks"

_WEBHOOKS = table_of(Webhook).c
_ENABLED = Prepared(select(_WEBHOOKS.id, _WEBHOOKS.types, _WEBHOOKS.team).where(~_WEBHOOKS.disabled))


def post(tx: Tx, events: Sequence[tuple[str | None, dict[str, Any]]]) -> None:
    """Takes envelopes, each after the id of its user."""
    for id, types, team in tx.run(_ENABLED, {}) if events else ():
        for user_id, event in events:
            if (types is None or event["type"] in types) and team in (None, event["team"]):
                add(tx, id, event, user_id=user_id)


def add(tx: Tx, webhook_id: str, event: dict[str, Any], *, user_id: str | None = None) -> Delivery:
    about = {"event_id": event["id"], "type": event["type"], "user": event["user"], "team": event["team"]}
    delivery = Delivery(id=new_id("dlv"), webhook_id=webhook_id, user_id=user_id, event=event, due_at=now(), **about)
    tx.add(delivery)
    wake_couriers(tx)
    return delivery


def wake_couriers(tx: Tx) -> None:
    tx.after_commit(lambda: tx.rt.bus.publish(WAKE_UP))
