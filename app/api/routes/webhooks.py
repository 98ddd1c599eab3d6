from fastapi import APIRouter, Depends

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.core.shapes import Page
from app.webhooks import service as webhooks
from app.webhooks.schemas import (
    DeliveryPublic,
    DeliveryStatus,
    SecretRotation,
    WebhookCreate,
    WebhookPublic,
    WebhookUpdate,
    WebhookWithSecret,
)


async def _admins_only(caller: Caller) -> None:
    caller.require_admin()


router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"], dependencies=[Depends(_admins_only)])


@router.post("", status_code=201)
async def create_webhook(rt: Rt, caller: Caller, idempotent: Idempotent, body: WebhookCreate) -> WebhookWithSecret:
    return await idempotent.once(WebhookWithSecret, lambda: webhooks.create(rt, caller.actor, body))


@router.get("")
async def list_webhooks(rt: Rt, paging: Paging) -> Page[WebhookPublic]:
    return await webhooks.list_all(rt, paging)


@router.get("/{id}")
async def get_webhook(rt: Rt, id: str) -> WebhookPublic:
    return await webhooks.get(rt, id)


@router.patch("/{id}")
async def change_webhook(rt: Rt, caller: Caller, id: str, body: WebhookUpdate) -> WebhookPublic:
    return await webhooks.change(rt, caller.actor, id, body)


@router.delete("/{id}", status_code=204)
async def delete_webhook(rt: Rt, caller: Caller, id: str) -> None:
    """Also deletes its deliveries, sent or not."""
    await webhooks.remove(rt, caller.actor, id)


@router.post("/{id}/rotate-secret")
async def rotate_webhook_secret(
    rt: Rt, caller: Caller, idempotent: Idempotent, id: str, body: SecretRotation | None = None
) -> WebhookWithSecret:
    """Until the overlap ends, each request carries a signature under both secrets."""
    overlap = (body or SecretRotation()).overlap_seconds
    return await idempotent.once(
        WebhookWithSecret, lambda: webhooks.rotate_secret(rt, caller.actor, id, overlap_seconds=overlap)
    )


@router.post("/{id}/test", status_code=202)
async def test_webhook(rt: Rt, idempotent: Idempotent, id: str) -> DeliveryPublic:
    """Queues a `webhook.test` event, whatever the filters."""
    return await idempotent.once(DeliveryPublic, lambda: webhooks.send_test(rt, id))


@router.get("/{id}/deliveries")
async def list_webhook_deliveries(
    rt: Rt, paging: Paging, id: str, status: DeliveryStatus | None = None, type: str | None = None
) -> Page[DeliveryPublic]:
    return await webhooks.list_deliveries(rt, id, paging, status=status, type=type)


@router.get("/{id}/deliveries/{delivery_id}")
async def get_webhook_delivery(rt: Rt, id: str, delivery_id: str) -> DeliveryPublic:
    return await webhooks.get_delivery(rt, id, delivery_id)


@router.post("/{id}/deliveries/{delivery_id}/resend", status_code=202)
async def resend_webhook_delivery(rt: Rt, id: str, delivery_id: str) -> DeliveryPublic:
    """Sends the same event again now, with a fresh round of retries."""
    return await webhooks.resend(rt, id, delivery_id)
