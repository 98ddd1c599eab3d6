"""What users have let clients do: listing it, ending it, and clearing what has run out."""

from datetime import datetime

from pydantic import Field
from sqlalchemy import delete
from sqlmodel import col

from app.auth import recent
from app.auth.principal import Principal
from app.core.db.listing import Listing, page
from app.core.db.models import Actor
from app.core.db.transaction import Tx
from app.core.errors import NotFound
from app.core.ids import now
from app.core.runtime import Runtime
from app.core.shapes import Page, Public
from app.gateway.models import Client, Grant, Token
from app.ledger import service as ledger

CLIENTS_LOCK = "gateway_clients"


class GatewayClient(Public):
    """An MCP client that a user has let in."""

    client_id: str
    client_name: str = Field(description="What the client calls itself. Nobody has checked it.")
    redirect_uri: str
    resource: str = Field(description="The endpoint that its tokens are for.")
    connection_ids: list[str] = Field(description="The connections that the user chose.")
    later_connections: bool = Field(description="Whether it may also use connections made after the consent.")
    refreshed_at: datetime = Field(description="When it was last given a token. One in use gets one every hour.")
    expires_at: datetime = Field(description="When it must sign in again, unless it refreshes before.")


async def list_all(rt: Runtime, principal: Principal, listing: Listing) -> Page[GatewayClient]:
    principal.require("connections")
    live = col(Grant.refreshed_at).is_not(None), col(Grant.expires_at) > now()
    return await page(rt.db, Grant, listing, principal.owns(Grant), *live, show=GatewayClient.model_validate)


async def revoke(rt: Runtime, principal: Principal, id: str) -> None:
    principal.require("connections")
    try:
        user_id = (await rt.db.read(lambda session: principal.find(session, Grant, id))).user_id
        await rt.db.write(lambda tx: end(tx, principal.find(tx, Grant, id), principal.actor, "by_user"), lock=user_id)
    except NotFound:
        raise NotFound.of("client") from None


def end(tx: Tx, grant: Grant, actor: Actor, why: str) -> None:
    """Its tokens go with it. Needs the owner's lock."""
    record(tx, "client.revoked", grant, actor, why=why)
    tx.delete(grant)
    recent.forget(tx)


def record(tx: Tx, kind: str, grant: Grant, actor: Actor, **facts: object) -> None:
    content = grant.model_dump(include={"client_id", "client_name", "redirect_uri", "resource"})
    ledger.record(tx, kind, actor=actor, owner=grant.owner, facts={"grant_id": grant.id, **facts}, content=content)


async def clear_expired(rt: Runtime) -> None:
    def clear(tx: Tx) -> None:
        tx.exec(delete(Token).where(col(Token.expires_at) < now()))
        tx.exec(delete(Grant).where(col(Grant.expires_at) < now()))
        tx.exec(delete(Client).where(col(Client.forget_at) < now()))

    await rt.db.write(clear, lock=CLIENTS_LOCK)
