"""Managing webhooks and reading their deliveries. The router allows only admins."""

import base64
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, delete, exists
from sqlmodel import Session, col, func, select

from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, equal, per_row
from app.core.db.models import Actor
from app.core.db.transaction import Transaction
from app.core.deployment import purge_replaced_values
from app.core.deps import CoreServices
from app.core.errors import Conflict, Forbidden, Invalid, NotFound
from app.core.ids import new_id, now
from app.core.masking import hide_url_keys, is_masked, mask_url
from app.core.outbound import Outbound
from app.core.schemas import Page
from app.core.sealing import Sealer
from app.ledger import service as ledger
from app.webhooks import outbox
from app.webhooks.models import Delivery, Webhook
from app.webhooks.schemas import DeliveryPublic, WebhookCreate, WebhookPublic, WebhookUpdate, WebhookWithSecret

T = TypeVar("T")

_MAX_WEBHOOKS, _MAX_TEAM_WEBHOOKS = 1000, 20
_EDITABLE = {"url", "description", "format", "types", "team", "disabled"}

_IS_RETRIED = col(Delivery.due_at).is_not(None) & (col(Delivery.failures) > 0)
_IS_ITS_DELIVERY = col(Delivery.webhook_id) == Webhook.id
_LAST_RESULT = (
    select(Delivery.status)
    .where(_IS_ITS_DELIVERY, col(Delivery.status).in_(["delivered", "failed"]))
    .order_by(col(Delivery.id).desc())
    .limit(1)
    .scalar_subquery()
)
_IS_FAILING = col(Webhook.disabled_reason).is_not(None) | (
    ~col(Webhook.disabled)
    & (exists().where(_IS_ITS_DELIVERY, _IS_RETRIED) | (func.coalesce(_LAST_RESULT, "") == "failed"))
)


@dataclass(frozen=True)
class Admin:
    """The operator's admin, or with `team_id` a team's, who sees only the webhooks that the team has made."""

    actor: Actor
    team_id: str | None

    @property
    def manages(self) -> list[ColumnElement[bool]]:
        return equal(Webhook, owner_team_id=self.team_id)


async def create(services: CoreServices, admin: Admin, body: WebhookCreate) -> WebhookWithSecret:
    _check_url(services.outbound, body.url)

    def add(tx: Transaction) -> WebhookWithSecret:
        who, limit = ("A team", _MAX_TEAM_WEBHOOKS) if admin.team_id else ("The operator", _MAX_WEBHOOKS)
        if tx.exec(select(func.count()).where(col(Webhook.owner_team_id) == admin.team_id)).one() >= limit:
            raise Invalid("too_many_webhooks", f"{who} has at most {limit:,} webhooks. Delete one.")
        webhook = Webhook(id=new_id("whk"), owner_team_id=admin.team_id, **body.model_dump())
        _set_url(services.sealer, webhook, body.url)
        public = _with_new_secret(services.sealer, webhook)
        tx.add(webhook)
        outbox.note_subscription_change(tx, webhook)
        record_in_ledger(tx, "webhook.created", webhook, admin.actor)
        return public

    return await services.db.write(add, lock="webhooks")


async def get(db: Database, admin: Admin, id: str) -> WebhookPublic:
    return await db.scan(lambda session: _show(session, [_find(session, admin, id)])[0])


async def list_all(db: Database, admin: Admin, list_query: ListQuery, *, failing: bool | None) -> Page[WebhookPublic]:
    where = [] if failing is None else [_IS_FAILING if failing else ~_IS_FAILING]
    return await View(Webhook, _show).page(db, list_query, *admin.manages, *where)


def _show(session: Session, webhooks: Sequence[Webhook]) -> list[WebhookPublic]:
    theirs = col(Webhook.id).in_([each.id for each in webhooks])
    failing = set(session.exec(select(Webhook.id).where(theirs, _IS_FAILING)))
    return [WebhookPublic.model_validate(each).model_copy(update={"failing": each.id in failing}) for each in webhooks]


async def update(services: CoreServices, admin: Admin, id: str, body: WebhookUpdate) -> WebhookPublic:
    fields = body.model_dump(exclude={"url"}, exclude_none=True)
    fields |= body.model_dump(include={"types", "team"}, exclude_unset=True)

    def apply(tx: Transaction, webhook: Webhook) -> WebhookPublic:
        body.require_expected(WebhookPublic.model_validate(webhook))
        before = {name: getattr(webhook, name) for name in _EDITABLE}
        if webhook.owner_team_id and fields.get("team", webhook.team) != webhook.team:
            raise Forbidden("other_team", "A team's own webhook gets only that team's events. Leave `team` out.")
        if body.url is not None and body.url != webhook.url:
            _check_url(services.outbound, body.url)
            _set_url(services.sealer, webhook, body.url)
        webhook.sqlmodel_update(fields)
        if not webhook.disabled:
            webhook.disabled_reason = None
            outbox.wake_dispatchers(tx)
        outbox.note_subscription_change(tx, webhook)
        changes = ledger.changes(before, webhook.model_dump(), with_values=("format", "types", "disabled"))
        record_in_ledger(tx, "webhook.changed", webhook, admin.actor, **changes)
        return _show(tx, [webhook])[0]

    return await _write(services.db, admin, id, apply)


async def rotate_secret(services: CoreServices, admin: Admin, id: str, *, overlap_seconds: int) -> WebhookWithSecret:
    def apply(tx: Transaction, webhook: Webhook) -> WebhookWithSecret:
        webhook.old_secret = webhook.old_secret_expires_at = None
        if overlap_seconds:
            services.sealer.put(webhook, "old_secret", services.sealer.get(webhook, "secret"))
            webhook.old_secret_expires_at = now() + timedelta(seconds=overlap_seconds)
        record_in_ledger(tx, "webhook.secret_rotated", webhook, admin.actor)
        return _with_new_secret(services.sealer, webhook)

    return await _write(services.db, admin, id, apply)


async def remove(db: Database, admin: Admin, id: str) -> None:
    def apply(tx: Transaction, webhook: Webhook) -> None:
        outbox.note_subscription_change(tx, webhook)
        record_in_ledger(tx, "webhook.deleted", webhook, admin.actor)
        tx.exec(delete(Delivery).where(col(Delivery.webhook_id) == id))
        tx.delete(webhook)

    await _write(db, admin, id, apply)


async def send_event(
    db: Database, admin: Admin, id: str, event_for_team: Callable[[str | None], dict[str, Any]]
) -> DeliveryPublic:
    """Queues an event for this webhook alone, whatever its filter of types."""

    def apply(tx: Transaction, webhook: Webhook) -> DeliveryPublic:
        _require_enabled(webhook)
        return _to_public(outbox.add_delivery(tx, id, event_for_team(webhook.team)))

    return await _write(db, admin, id, apply)


async def list_deliveries(
    db: Database,
    admin: Admin,
    id: str,
    list_query: ListQuery,
    *,
    status: str | None,
    type: str | None,
    failing: bool | None,
) -> Page[DeliveryPublic]:
    await db.read(lambda session: _find(session, admin, id))
    has_failed = (col(Delivery.status) == "failed") | _IS_RETRIED
    where = [] if failing is None else [has_failed if failing else ~has_failed]
    view = View(Delivery, per_row(_to_public), raw=["event"])
    return await view.page(db, list_query, *equal(Delivery, webhook_id=id, status=status, type=type), *where)


async def get_delivery(db: Database, admin: Admin, id: str, delivery_id: str) -> DeliveryPublic:
    await db.read(lambda session: _find(session, admin, id))
    return _to_public(await db.read(lambda session: _find_delivery(session, id, delivery_id)))


async def resend(db: Database, admin: Admin, id: str, delivery_id: str) -> DeliveryPublic:
    def apply(tx: Transaction, webhook: Webhook) -> DeliveryPublic:
        delivery = _find_delivery(tx, id, delivery_id)
        _require_enabled(webhook)
        delivery.status, delivery.due_at, delivery.failures = "pending", now(), 0
        outbox.wake_dispatchers(tx)
        return _to_public(delivery)

    return await _write(db, admin, id, apply)


async def seal_clear_urls(services: CoreServices) -> None:
    """Seals the URLs that version 1 stored. A migration cannot, since it runs without the keys."""

    def seal(id: str, tx: Transaction) -> None:
        webhook = tx.get(Webhook, id)
        if webhook is None or webhook.sealed_url is not None:
            return
        if mask_url(webhook.url) != webhook.url:
            _hide_keys_in_deliveries(tx, webhook.id, webhook.url)
        _set_url(services.sealer, webhook, webhook.url)

    ids = await services.db.all(select(Webhook.id).where(col(Webhook.sealed_url).is_(None)))
    for id in ids:
        await services.db.write(partial(seal, id), lock=id)
    if ids:
        await purge_replaced_values(services.db.backend)


def _hide_keys_in_deliveries(tx: Transaction, webhook_id: str, url: str) -> None:
    for id, attempts in tx.exec(select(Delivery.id, Delivery.attempts).where(Delivery.webhook_id == webhook_id)).all():
        hidden = [each | {"response": each["response"] and hide_url_keys(each["response"], url)} for each in attempts]
        if hidden != attempts:
            tx.get_one(Delivery, id).attempts = hidden


def record_in_ledger(tx: Transaction, kind: str, webhook: Webhook, actor: Actor, **changes: Any) -> None:
    facts = {"webhook_id": webhook.id, "format": webhook.format, "types": webhook.types, "disabled": webhook.disabled}
    team = (webhook.owner_team_id, webhook.team) if webhook.owner_team_id and webhook.team else None
    content = {"url": webhook.url, "team": webhook.team}
    ledger.record(tx, kind, actor=actor, team=team, facts=facts | changes, content=content)


async def _write(db: Database, admin: Admin, id: str, apply: Callable[[Transaction, Webhook], T]) -> T:
    return await db.write(lambda tx: apply(tx, _find(tx, admin, id)), lock=id)


def _find(session: Session, admin: Admin, id: str) -> Webhook:
    if webhook := session.exec(select(Webhook).where(Webhook.id == id, *admin.manages)).first():
        return webhook
    raise NotFound.of("webhook")


def _find_delivery(session: Session, id: str, delivery_id: str) -> Delivery:
    delivery = session.get(Delivery, delivery_id)
    if delivery is None or delivery.webhook_id != id:
        raise NotFound.of("delivery")
    return delivery


def _check_url(outbound: Outbound, url: str) -> None:
    if not url.lower().startswith(("https://", "http://")):
        raise Invalid("address_not_allowed", "A webhook's URL must start with https://.")
    if is_masked(url):
        raise Invalid("invalid_url", "This URL is masked with ***. Give the real one in full.")
    outbound.check_url(url)


def _set_url(sealer: Sealer, webhook: Webhook, url: str) -> None:
    webhook.url = mask_url(url)
    sealer.put(webhook, "sealed_url", url)


def _require_enabled(webhook: Webhook) -> None:
    if webhook.disabled:
        raise Conflict("webhook_disabled", 'This webhook is disabled. PATCH it with {"disabled": false} first.')


def _with_new_secret(sealer: Sealer, webhook: Webhook) -> WebhookWithSecret:
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    sealer.put(webhook, "secret", secret)
    return WebhookWithSecret(**webhook.model_dump(exclude={"secret"}), set_by=webhook.set_by, secret=secret)


def _to_public(delivery: Delivery) -> DeliveryPublic:
    return DeliveryPublic(next_attempt_at=delivery.due_at, **vars(delivery))
