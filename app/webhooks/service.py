"""Managing webhooks and reading their deliveries. All of it is for admins, whom the router checks for."""

import base64
import secrets
from collections.abc import Callable
from datetime import timedelta
from typing import ClassVar, TypeVar

from sqlalchemy import delete
from sqlmodel import col, func, select

from app.core.db.listing import Listing, equal, page
from app.core.db.models import Actor
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Invalid, NotFound
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.ledger import service as ledger
from app.webhooks import outbox
from app.webhooks.models import Delivery, Webhook
from app.webhooks.schemas import DeliveryPublic, WebhookCreate, WebhookPublic, WebhookUpdate, WebhookWithSecret
from app.work import events
from app.work.events import EventData

T = TypeVar("T")

MOST_WEBHOOKS = 1000


class WebhookTest(EventData):
    """Sent only to the webhook that is being tested."""

    type: ClassVar[str] = "webhook.test"

    webhook_id: str


async def create(rt: Runtime, actor: Actor, body: WebhookCreate) -> WebhookWithSecret:
    _check_url(rt, body.url)

    def add(tx: Tx) -> WebhookWithSecret:
        if tx.exec(select(func.count()).select_from(Webhook)).one() >= MOST_WEBHOOKS:
            raise Invalid("too_many_webhooks", f"A deployment has at most {MOST_WEBHOOKS:,} webhooks. Delete one.")
        webhook = Webhook(id=new_id("whk"), **body.model_dump())
        shown = _with_new_secret(rt, webhook)
        tx.add(webhook)
        record(tx, "webhook.created", webhook, actor)
        return shown

    return await rt.db.write(add, lock="webhooks")


async def get(rt: Runtime, id: str) -> WebhookPublic:
    return WebhookPublic.model_validate(await rt.db.read(lambda session: _find(session, id)))


async def list_all(rt: Runtime, listing: Listing) -> Page[WebhookPublic]:
    if listing.user is not None:
        raise Invalid("invalid_filter", "Webhooks belong to no user. Leave the user filter out.")
    return await page(rt.db, Webhook, listing, show=WebhookPublic.model_validate)


async def change(rt: Runtime, actor: Actor, id: str, body: WebhookUpdate) -> WebhookPublic:
    if body.url is not None:
        _check_url(rt, body.url)
    fields = body.model_dump(exclude_none=True) | body.model_dump(include={"types", "team"}, exclude_unset=True)

    def apply(tx: Tx, webhook: Webhook) -> WebhookPublic:
        webhook.sqlmodel_update(fields)
        if not webhook.disabled:
            webhook.disabled_reason = None
            outbox.wake_couriers(tx)
        record(tx, "webhook.changed", webhook, actor)
        return WebhookPublic.model_validate(webhook)

    return await _write(rt, id, apply)


async def rotate_secret(rt: Runtime, actor: Actor, id: str, *, overlap_seconds: int) -> WebhookWithSecret:
    def apply(tx: Tx, webhook: Webhook) -> WebhookWithSecret:
        webhook.old_secret = webhook.old_secret_expires_at = None
        if overlap_seconds:
            rt.sealer.put(webhook, "old_secret", rt.sealer.get(webhook, "secret"))
            webhook.old_secret_expires_at = now() + timedelta(seconds=overlap_seconds)
        record(tx, "webhook.secret_rotated", webhook, actor)
        return _with_new_secret(rt, webhook)

    return await _write(rt, id, apply)


async def remove(rt: Runtime, actor: Actor, id: str) -> None:
    def apply(tx: Tx, webhook: Webhook) -> None:
        record(tx, "webhook.deleted", webhook, actor)
        tx.exec(delete(Delivery).where(col(Delivery.webhook_id) == id))
        tx.delete(webhook)

    await _write(rt, id, apply)


async def send_test(rt: Runtime, id: str) -> DeliveryPublic:
    def apply(tx: Tx, webhook: Webhook) -> DeliveryPublic:
        _require_enabled(webhook)
        return _show(outbox.add(tx, id, events.ownerless(WebhookTest(webhook_id=id), team=webhook.team)))

    return await _write(rt, id, apply)


async def list_deliveries(
    rt: Runtime, id: str, listing: Listing, *, status: str | None, type: str | None
) -> Page[DeliveryPublic]:
    await get(rt, id)
    return await page(rt.db, Delivery, listing, *equal(Delivery, webhook_id=id, status=status, type=type), show=_show)


async def get_delivery(rt: Runtime, id: str, delivery_id: str) -> DeliveryPublic:
    return _show(await rt.db.read(lambda session: _find_delivery(session, id, delivery_id)))


async def resend(rt: Runtime, id: str, delivery_id: str) -> DeliveryPublic:
    def apply(tx: Tx, webhook: Webhook) -> DeliveryPublic:
        delivery = _find_delivery(tx, id, delivery_id)
        _require_enabled(webhook)
        delivery.status, delivery.due_at, delivery.failures = "pending", now(), 0
        outbox.wake_couriers(tx)
        return _show(delivery)

    return await _write(rt, id, apply)


def record(tx: Tx, kind: str, webhook: Webhook, actor: Actor) -> None:
    facts = {"webhook_id": webhook.id, "types": webhook.types, "disabled": webhook.disabled}
    ledger.record(tx, kind, actor=actor, facts=facts, content={"url": webhook.url, "team": webhook.team})


async def _write(rt: Runtime, id: str, apply: Callable[[Tx, Webhook], T]) -> T:
    return await rt.db.write(lambda tx: apply(tx, _find(tx, id)), lock=id)


def _find(session: Session, id: str) -> Webhook:
    if webhook := session.get(Webhook, id):
        return webhook
    raise NotFound.of("webhook")


def _find_delivery(session: Session, id: str, delivery_id: str) -> Delivery:
    delivery = session.get(Delivery, delivery_id)
    if delivery is None or delivery.webhook_id != id:
        raise NotFound.of("delivery")
    return delivery


def _check_url(rt: Runtime, url: str) -> None:
    if not url.lower().startswith(("https://", "http://")):
        raise Invalid("address_not_allowed", "A webhook's URL must start with https://.")
    rt.outbound.check_url(url)


def _require_enabled(webhook: Webhook) -> None:
    if webhook.disabled:
        raise Conflict("webhook_disabled", 'This webhook is disabled. PATCH it with {"disabled": false} first.')


def _with_new_secret(rt: Runtime, webhook: Webhook) -> WebhookWithSecret:
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    rt.sealer.put(webhook, "secret", secret)
    return WebhookWithSecret(**webhook.model_dump(exclude={"secret"}), secret=secret)


def _show(delivery: Delivery) -> DeliveryPublic:
    return DeliveryPublic(next_attempt_at=delivery.due_at, **delivery.model_dump())
