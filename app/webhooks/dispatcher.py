"""Sends the deliveries in the outbox. Each is sent under a lease, so a crash only delays it."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from time import monotonic

import httpx2
import standardwebhooks
import structlog
from sqlalchemy import ColumnElement, exists, or_
from sqlalchemy.orm import defer
from sqlmodel import Session, col, select

from app.core.db.columns import Unparsed
from app.core.db.models import SYSTEM
from app.core.db.sizes import first_batch, row_bytes
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import DeputizeError
from app.core.ids import now
from app.core.lease import Lease, is_alive
from app.core.masking import hide_url_keys
from app.core.scheduler import is_any_due, pause_for
from app.core.sealing import Sealer
from app.webhooks import outbox, service
from app.webhooks.models import Delivery, Webhook
from app.webhooks.schemas import DeliveryAttempt

log = structlog.get_logger()

_RETRY_SECONDS = (5, 30, 120, 600, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 24 * 3600, 24 * 3600)
_MAX_RETRY_AFTER_SECONDS = 86_400
_MAX_SENDERS_PER_WEBHOOK = 8
_MAX_EVENTS_PER_MESSAGE = 20
_POLL_SECONDS = 1
_MAX_LOGGED_ATTEMPTS = 30
_MAX_LOGGED_CHARACTERS = 500
# Far more is read than logged, so that a key is never cut in two before it is hidden.
_MAX_READ_BYTES = 16 * 1024

_STORED_EVENT = Unparsed(table_of(Delivery).c.event)
_WITHOUT_EVENT = [defer(Delivery.event)]  # type: ignore[arg-type]


@dataclass
class _DeliveryResult:
    attempt: DeliveryAttempt
    retry_after: int = 0
    jitter: float = field(default_factory=lambda: random.uniform(1, 1.2))
    """Shared by a message's deliveries, so that they are retried together."""


@dataclass(frozen=True)
class Message:
    body: bytes
    delivery_ids: list[str]
    """The deliveries that it tells of."""


WriteMessage = Callable[[Session, Sequence[Delivery]], Message]


@dataclass(frozen=True)
class _Request:
    webhook: Webhook
    deliveries: list[Delivery]
    """Empty if all were skipped."""
    body: bytes
    needs_another_sender: bool = False


class WebhookDispatcher:
    """Each webhook has its own sender tasks, so an endpoint that hangs delays no other."""

    def __init__(self, services: CoreServices, write_for_slack: WriteMessage) -> None:
        self._services, self._write_for_slack = services, write_for_slack
        self._heartbeat = services.heartbeat
        self._senders: defaultdict[str, set[Lease]] = defaultdict(set)

    async def run(self) -> None:
        async with self._services.bus.inbox(outbox.TOPIC) as inbox:
            while not self._services.tasks.stopping.is_set():
                if await is_any_due(self._services.db, Delivery.due_at):
                    has_work = exists().where(col(Delivery.webhook_id) == Webhook.id, self._is_due_and_free())
                    for id in await self._services.db.all(select(Webhook.id).where(~col(Webhook.disabled), has_work)):
                        self._add_sender(id)
                await inbox.next(pause_for(_POLL_SECONDS))
                while await inbox.next(0) is not None:
                    pass

    def _is_due_and_free(self) -> ColumnElement[bool]:
        return (col(Delivery.due_at) <= now()) & self._is_free()

    def _is_free(self) -> ColumnElement[bool]:
        """`Lease.is_free` in SQL, so that a search skips the deliveries that are being sent."""
        holder, us = col(Delivery.holder), self._heartbeat.id
        held_here = [lease.holder for leases in self._senders.values() for lease in leases]
        free = [holder.is_(None), (holder == us) & col(Delivery.claim).not_in(held_here)]
        if self._heartbeat.may_take_over:
            free.append((holder != us) & ~is_alive(holder).correlate(Delivery))
        return or_(*free)

    def _add_sender(self, webhook_id: str) -> None:
        if len(self._senders[webhook_id]) < _MAX_SENDERS_PER_WEBHOOK and not self._services.tasks.stopping.is_set():
            self._senders[webhook_id].add(lease := Lease(self._heartbeat, "claim"))
            # A shutdown waits for the request in flight, which would otherwise be sent twice.
            self._services.tasks.spawn_shielded(self._send_all_due(webhook_id, lease))

    async def _send_all_due(self, webhook_id: str, lease: Lease) -> None:
        services = self._services
        try:
            with lease.renewing():
                while not services.tasks.stopping.is_set():
                    acquired = await services.db.write(partial(self._acquire_next, webhook_id, lease), lock=webhook_id)
                    if acquired is None:
                        return
                    if acquired.needs_another_sender:
                        self._add_sender(webhook_id)
                    if deliveries := acquired.deliveries:
                        outcome = await _attempt(services, acquired.webhook, deliveries[0], acquired.body)
                        await services.db.write(partial(_store_outcomes, deliveries, lease, outcome), lock=webhook_id)
        except Exception:
            log.exception("webhook delivery delayed", webhook_id=webhook_id)
        finally:
            self._senders[webhook_id].discard(lease)

    def _acquire_next(self, webhook_id: str, lease: Lease, tx: Transaction) -> _Request | None:
        """The request for the webhook's oldest due delivery."""
        webhook = tx.get(Webhook, webhook_id)
        if webhook is None or webhook.disabled:
            return None
        free = select(Delivery.id).where(Delivery.webhook_id == webhook_id, self._is_due_and_free())
        found = tx.exec(free.order_by(col(Delivery.due_at)).limit(2)).all()
        if not found:
            return None
        if webhook.format == "slack":
            return self._acquire_group(webhook, lease, tx)
        delivery = tx.get_one(Delivery, found[0], options=_WITHOUT_EVENT)
        body = bytes(tx.exec(select(_STORED_EVENT).where(Delivery.id == delivery.id)).one())
        self._hold(tx, lease, delivery)
        return _Request(webhook, [delivery], body, needs_another_sender=len(found) > 1)

    def _acquire_group(self, webhook: Webhook, lease: Lease, tx: Transaction) -> _Request:
        """One message for the due deliveries, and for the new ones that wait only to be grouped."""
        due_at = col(Delivery.due_at)
        is_ready = due_at.is_not(None) & ((due_at <= now()) | (col(Delivery.failures) == 0))
        ready = select(Delivery.id).where(Delivery.webhook_id == webhook.id, is_ready, self._is_free())
        ids = first_batch(tx, ready.order_by(due_at).limit(_MAX_EVENTS_PER_MESSAGE), row_bytes(table_of(Delivery)))
        deliveries = [tx.get_one(Delivery, id) for (id,) in ids]
        message = self._write_for_slack(tx, deliveries)
        for delivery in deliveries:
            if delivery.id in message.delivery_ids:
                self._hold(tx, lease, delivery)
            else:
                delivery.status, delivery.due_at, delivery.holder, delivery.claim = "skipped", None, None, None
        return _Request(webhook, [each for each in deliveries if each.id in message.delivery_ids], message.body)

    def _hold(self, tx: Transaction, lease: Lease, delivery: Delivery) -> None:
        lease.acquire(tx, delivery, force=True)  # The query found it free.
        delivery.holder = self._heartbeat.id


def _store_outcomes(deliveries: Sequence[Delivery], lease: Lease, outcome: _DeliveryResult, tx: Transaction) -> None:
    for delivery in deliveries:
        _store_outcome(delivery.id, lease, outcome, tx)


def _store_outcome(id: str, lease: Lease, outcome: _DeliveryResult, tx: Transaction) -> None:
    delivery, attempt = tx.get(Delivery, id, options=_WITHOUT_EVENT), outcome.attempt
    if delivery is None or not lease.release(delivery):
        return
    delivery.holder = delivery.due_at = None
    delivery.attempts = [*delivery.attempts, attempt.model_dump(mode="json")][-_MAX_LOGGED_ATTEMPTS:]
    if attempt.error is None:
        delivery.status = "delivered"
    elif attempt.status_code == httpx2.codes.GONE:
        delivery.status = "failed"
        _disable(tx, tx.get_one(Webhook, delivery.webhook_id))
    elif delivery.failures >= len(_RETRY_SECONDS):
        delivery.status = "failed"
    else:
        retry_after = min(outcome.retry_after, _MAX_RETRY_AFTER_SECONDS)
        pause = max(_RETRY_SECONDS[delivery.failures] * outcome.jitter, retry_after)
        delivery.due_at = attempt.at + timedelta(milliseconds=attempt.duration_ms, seconds=pause)
        delivery.failures += 1


def _disable(tx: Transaction, webhook: Webhook) -> None:
    if not webhook.disabled:
        webhook.disabled, webhook.disabled_reason = True, "The endpoint answered 410 Gone."
        service.record_in_ledger(
            tx, "webhook.changed", webhook, SYSTEM, changed=["disabled"], previous={"disabled": False}
        )


async def _attempt(services: CoreServices, webhook: Webhook, delivery: Delivery, body: bytes) -> _DeliveryResult:
    """An error in our own code counts as a failed attempt too, so that it cannot block the later deliveries."""
    try:
        return await _send(services, webhook, delivery, body)
    except Exception:
        log.exception("webhook not sent", delivery_id=delivery.id)
        error = f"This is our fault. The log has more, at {delivery.id}."
        return _DeliveryResult(DeliveryAttempt(at=now(), duration_ms=0, error=error))


async def _send(services: CoreServices, webhook: Webhook, delivery: Delivery, body: bytes) -> _DeliveryResult:
    started, timeout = monotonic(), services.settings.webhook_timeout_seconds
    outcome = _DeliveryResult(attempt := DeliveryAttempt(at=now(), duration_ms=0))
    try:
        url = services.sealer.get(webhook, "sealed_url")
        headers = _signed_headers(services.sealer, webhook, delivery.event_id, attempt.at, body)
        async with (
            asyncio.timeout(timeout),
            services.outbound.client() as client,
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            attempt.status_code = response.status_code
            with suppress(ValueError):
                outcome.retry_after = int(response.headers.get("retry-after", ""))
            attempt.response = hide_url_keys(await _read_start_of_body(response), url)[:_MAX_LOGGED_CHARACTERS]
    except TimeoutError:
        attempt.error = f"The endpoint did not answer within {timeout:g} s."
    except DeputizeError as error:
        attempt.error = error.detail
    except (httpx2.HTTPError, OSError) as error:
        attempt.error = f"The endpoint could not be reached: {str(error) or type(error).__name__}"
    if attempt.status_code is not None:  # The status decides, even if the body could not be read.
        attempt.error = _error_for_status(attempt.status_code)
    attempt.duration_ms = round((monotonic() - started) * 1000)
    return outcome


def _signed_headers(sealer: Sealer, webhook: Webhook, event_id: str, at: datetime, body: bytes) -> dict[str, str]:
    is_rotating = webhook.old_secret_expires_at is not None and at < webhook.old_secret_expires_at
    secrets = [sealer.get(webhook, name) for name in (["secret", "old_secret"] if is_rotating else ["secret"])]
    return {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": " ".join(standardwebhooks.Webhook(each).sign(event_id, at, body) for each in secrets),
    }


async def _read_start_of_body(response: httpx2.Response) -> str:
    body = b""
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) >= _MAX_READ_BYTES:
            break
    return body[:_MAX_READ_BYTES].decode(errors="replace")


def _error_for_status(status: int) -> str | None:
    if 300 <= status < 400:
        return f"The endpoint answered {status}, and redirects are not followed. Give the webhook the final URL."
    return None if 200 <= status < 300 else f"The endpoint answered {status}."
