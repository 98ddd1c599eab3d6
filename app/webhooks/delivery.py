"""Empties the outbox. A delivery is claimed on its process's lease, so a crash only puts it off."""

import asyncio
import random
from collections import defaultdict
from datetime import timedelta
from functools import partial

import structlog
from sqlalchemy import ColumnElement, delete, exists, or_, update
from sqlmodel import col, select

from app.core.db.models import SYSTEM
from app.core.db.transaction import Tx
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.webhooks import outbox, sending, service
from app.webhooks.models import Delivery, Webhook
from app.webhooks.schemas import DeliveryAttempt
from app.webhooks.sending import Outcome
from app.work.presence import Presence, is_alive

log = structlog.get_logger()

BACKOFF_SECONDS: tuple[float, ...] = (5, 30, 120, 600, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 24 * 3600, 24 * 3600)
SENDERS_FOR_EACH_WEBHOOK = 8
KEPT = timedelta(days=30)

_LOOK_AGAIN_SECONDS = 1
_LONGEST_RETRY_AFTER = 86_400
_LOGGED_ATTEMPTS = 30
_GONE = 410


def start(rt: Runtime) -> asyncio.Task[None]:
    """Sends webhooks from this process until it stops."""
    return rt.every(_LOOK_AGAIN_SECONDS, _Courier(rt).watch)


class _Courier:
    """Each webhook has senders of its own, so one that hangs delays no other."""

    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._holder = rt.shared(Presence).id
        self._senders: defaultdict[str, set[str]] = defaultdict(set)

    async def watch(self) -> None:
        async with self._rt.bus.inbox(outbox.WAKE_UP) as inbox:
            while not self._rt.stopping.is_set():
                waiting = exists().where(col(Delivery.webhook_id) == Webhook.id, self._is_free_and_due())
                for id in await self._rt.db.all(select(Webhook.id).where(~col(Webhook.disabled), waiting)):
                    self._add_sender(id)
                await inbox.next(_LOOK_AGAIN_SECONDS)
                while await inbox.next(0) is not None:
                    pass

    def _is_free_and_due(self) -> ColumnElement[bool]:
        holder, claims = col(Delivery.holder), [claim for senders in self._senders.values() for claim in senders]
        dropped = (holder == self._holder) & col(Delivery.claim).not_in(claims)
        orphaned = (holder != self._holder) & ~is_alive(holder).correlate(Delivery)
        return (col(Delivery.due_at) <= now()) & or_(holder.is_(None), dropped, orphaned)

    def _add_sender(self, webhook_id: str) -> None:
        if len(self._senders[webhook_id]) < SENDERS_FOR_EACH_WEBHOOK and not self._rt.stopping.is_set():
            self._senders[webhook_id].add(claim := new_id("claim"))
            # A shutdown waits for the request in flight, which would otherwise be sent twice.
            self._rt.see_through(self._send_until_dry(webhook_id, claim))

    async def _send_until_dry(self, webhook_id: str, claim: str) -> None:
        rt = self._rt
        try:
            while not rt.stopping.is_set():
                claimed = await rt.db.write(partial(self._claim, webhook_id, claim), lock=webhook_id)
                if claimed is None:
                    return
                webhook, delivery, has_more = claimed
                if has_more:
                    self._add_sender(webhook_id)
                outcome = await _attempt(rt, webhook, delivery)
                await rt.db.write(partial(_settle, delivery.id, claim, outcome), lock=webhook_id)
        except Exception:
            log.exception("webhook delivery put off", webhook_id=webhook_id)
        finally:
            self._senders[webhook_id].discard(claim)

    def _claim(self, webhook_id: str, claim: str, tx: Tx) -> tuple[Webhook, Delivery, bool] | None:
        webhook = tx.get(Webhook, webhook_id)
        if webhook is None or webhook.disabled:
            return None
        free = select(Delivery).where(Delivery.webhook_id == webhook_id, self._is_free_and_due())
        found = tx.exec(free.order_by(col(Delivery.due_at)).limit(2)).all()
        if not found:
            return None
        found[0].holder, found[0].claim = self._holder, claim
        return webhook, found[0], len(found) > 1


async def _attempt(rt: Runtime, webhook: Webhook, delivery: Delivery) -> Outcome:
    """Even a fault of ours counts as an attempt, so that it is backed off from and holds up nothing behind it."""
    try:
        return await sending.send(rt, webhook, delivery)
    except Exception:
        log.exception("webhook not sent", delivery_id=delivery.id)
        error = f"This is our fault. The log has more, at {delivery.id}."
        return Outcome(DeliveryAttempt(at=now(), duration_ms=0, error=error))


def _settle(id: str, claim: str, outcome: Outcome, tx: Tx) -> None:
    delivery, attempt = tx.get(Delivery, id), outcome.attempt
    if delivery is None or delivery.claim != claim:
        return
    delivery.holder = delivery.claim = delivery.due_at = None
    delivery.attempts = [*delivery.attempts, attempt.model_dump(mode="json")][-_LOGGED_ATTEMPTS:]
    if attempt.error is None:
        delivery.status = "delivered"
    elif attempt.status_code == _GONE:
        delivery.status = "failed"
        _disable(tx, tx.get_one(Webhook, delivery.webhook_id))
    elif delivery.failures >= len(BACKOFF_SECONDS):
        delivery.status = "failed"
    else:
        pause = BACKOFF_SECONDS[delivery.failures] * random.uniform(1, 1.2)
        delivery.due_at = now() + timedelta(seconds=max(pause, min(outcome.retry_after, _LONGEST_RETRY_AFTER)))
        delivery.failures += 1


def _disable(tx: Tx, webhook: Webhook) -> None:
    if not webhook.disabled:
        webhook.disabled, webhook.disabled_reason = True, "The endpoint answered 410 Gone."
        service.record(tx, "webhook.changed", webhook, SYSTEM)


async def clear_old(rt: Runtime) -> None:
    """Forgets old deliveries, and the secrets that rotations have retired."""
    long_ago, due_at = now() - KEPT, col(Delivery.due_at)
    old = select(Delivery.id).where(Delivery.created_at < long_ago, due_at.is_(None) | (due_at < long_ago))
    retired = update(Webhook).where(col(Webhook.old_secret_expires_at) < now())

    def clear(tx: Tx) -> int:
        tx.execute(retired.values(old_secret=None, old_secret_expires_at=None))
        return tx.execute(delete(Delivery).where(col(Delivery.id).in_(old.limit(1000)))).rowcount

    while await rt.db.write(clear, lock="webhooks"):
        pass
