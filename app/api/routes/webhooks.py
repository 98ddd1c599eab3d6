from typing import Annotated, Any, ClassVar

from fastapi import APIRouter, Depends, Query, Response

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, ServicesDep, TeamListQueryDep
from app.api.replies import json_reply
from app.auth import names
from app.core.schemas import Page
from app.webhooks import schemas
from app.webhooks import service as webhooks
from app.work.events import EventData, ownerless


async def _admin(caller: Caller) -> webhooks.Admin:
    caller.require_any_admin()
    return webhooks.Admin(caller.actor, caller.managed_team.id if caller.managed_team else None)


AdminDep = Annotated[webhooks.Admin, Depends(_admin)]

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"], route_class=AdmittedRoute)


class WebhookTest(EventData):
    """Sent only to the webhook that is being tested."""

    type: ClassVar[str] = "webhook.test"

    webhook_id: str


@router.post("", status_code=201)
async def create_webhook(
    services: ServicesDep, admin: AdminDep, caller: Caller, idempotent: Idempotent, body: schemas.WebhookCreate
) -> schemas.WebhookCreated:
    body.team = caller.team_named(body.team)

    async def create() -> schemas.WebhookCreated:
        warnings = await names.check(services.db, caller, team_names=[body.team])
        return schemas.WebhookCreated(**dict(await webhooks.create(services, admin, body)), warnings=warnings)

    return await idempotent.once(schemas.WebhookCreated, create)


@router.get("")
async def list_webhooks(
    services: ServicesDep, admin: AdminDep, list_query: TeamListQueryDep, failing: bool | None = None
) -> Page[schemas.WebhookPublic]:
    return await webhooks.list_all(services.db, admin, list_query, failing=failing)


@router.get("/{id}")
async def get_webhook(services: ServicesDep, admin: AdminDep, id: str) -> schemas.WebhookPublic:
    return await webhooks.get(services.db, admin, id)


@router.patch("/{id}")
async def change_webhook(
    services: ServicesDep, admin: AdminDep, caller: Caller, id: str, body: schemas.WebhookUpdate
) -> schemas.WebhookChanged:
    warnings = await names.check(services.db, caller, team_names=[body.team])
    return schemas.WebhookChanged(**dict(await webhooks.update(services, admin, id, body)), warnings=warnings)


@router.delete("/{id}", status_code=204)
async def delete_webhook(services: ServicesDep, admin: AdminDep, id: str) -> None:
    """Also deletes its deliveries, sent or not."""
    await webhooks.remove(services.db, admin, id)


@router.post("/{id}/rotate-secret")
async def rotate_webhook_secret(
    services: ServicesDep, admin: AdminDep, idempotent: Idempotent, id: str, body: schemas.SecretRotation | None = None
) -> schemas.WebhookWithSecret:
    """Until the overlap ends, each request carries a signature under both secrets."""
    overlap = (body or schemas.SecretRotation()).overlap_seconds
    return await idempotent.once(
        schemas.WebhookWithSecret, lambda: webhooks.rotate_secret(services, admin, id, overlap_seconds=overlap)
    )


@router.post("/{id}/test", status_code=202)
async def test_webhook(
    services: ServicesDep, admin: AdminDep, idempotent: Idempotent, id: str
) -> schemas.DeliveryPublic:
    """Queues a `webhook.test` event, whatever the filters."""

    def event_for_team(team: str | None) -> dict[str, Any]:
        return ownerless(WebhookTest(webhook_id=id), team=team)

    return await idempotent.once(
        schemas.DeliveryPublic, lambda: webhooks.send_event(services.db, admin, id, event_for_team)
    )


@router.get("/{id}/deliveries", response_model=Page[schemas.DeliveryPublic])
async def list_webhook_deliveries(
    services: ServicesDep,
    admin: AdminDep,
    list_query: ListQueryDep,
    id: str,
    status: schemas.DeliveryStatus | None = None,
    type: str | None = None,
    failing: Annotated[bool | None, Query(description="Those that have failed, or are being retried.")] = None,
) -> Response:
    found = await webhooks.list_deliveries(
        services.db, admin, id, list_query, status=status, type=type, failing=failing
    )
    return json_reply(found)


@router.get("/{id}/deliveries/{delivery_id}")
async def get_webhook_delivery(
    services: ServicesDep, admin: AdminDep, id: str, delivery_id: str
) -> schemas.DeliveryPublic:
    return await webhooks.get_delivery(services.db, admin, id, delivery_id)


@router.post("/{id}/deliveries/{delivery_id}/resend", status_code=202)
async def resend_webhook_delivery(
    services: ServicesDep, admin: AdminDep, id: str, delivery_id: str
) -> schemas.DeliveryPublic:
    """Sends the same event again now, with a fresh round of retries."""
    return await webhooks.resend(services.db, admin, id, delivery_id)
