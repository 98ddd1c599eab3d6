"""OAuth clients, and the grants that users have given them.

A client either registers itself, or uses the URL of its metadata document as its id.
"""

import asyncio
import hmac
import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.security import is_secure_transport
from authlib.oauth2.rfc6749 import ClientMixin
from pydantic import Field
from sqlalchemy import delete
from sqlmodel import Session, col, select

from app.auth import credentials
from app.auth.credentials import digest
from app.auth.principal import Principal, invalidate_principals
from app.core import jsontext
from app.core.db.database import Database
from app.core.db.lists import ListQuery, page
from app.core.db.models import Actor
from app.core.db.transaction import Transaction, UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Invalid, NotFound
from app.core.ids import now
from app.core.outbound import Blocked, Outbound
from app.core.schemas import Page, Public
from app.gateway.models import ClientRegistration, GatewayGrant, GatewayToken
from app.gateway.oauth import urls
from app.ledger import service as ledger
from app.runs import withdrawals

SCOPE = "tools"
GRANT_TYPES = ["authorization_code", "refresh_token"]
MAX_DOCUMENT_BYTES = 16 * 1024
CLIENTS_LOCK = "gateway_clients"

_UNUSED_RETENTION = timedelta(days=7)
_MAX_UNUSED = 10_000
_DOCUMENT_MAX_AGE = timedelta(minutes=5)
_FETCH_SECONDS = 10
_ID = re.compile(r"[!-~]{1,1024}")


@dataclass(frozen=True)
class AuthlibClient(ClientMixin):
    row: ClientRegistration

    @property
    def name(self) -> str:
        given = self.row.document.get("client_name")
        shown = "".join(filter(str.isprintable, given)).strip() if isinstance(given, str) else ""
        return shown[:100] or "An unnamed client"

    @property
    def publisher(self) -> str | None:
        """The host that serves its metadata, which is the only verified fact about a client."""
        return urlsplit(self.row.id).hostname if is_document_url(self.row.id) else None

    def get_client_id(self) -> str:
        return self.row.id

    def get_default_redirect_uri(self) -> str | None:
        uris: list[str] = self.row.document["redirect_uris"]
        return uris[0] if len(uris) == 1 else None

    def get_allowed_scope(self, scope: str | None) -> str:
        return SCOPE

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        """A native client picks the port of a loopback address anew each time (RFC 8252)."""
        listed = self.row.document["redirect_uris"]
        return any(urls.is_same_redirect(uri, redirect_uri, any_loopback_port=True) for uri in listed)

    def check_client_secret(self, client_secret: str) -> bool:
        return hmac.compare_digest(self.row.secret_digest or "", digest(client_secret))

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return (method == "none") == (self.row.secret_digest is None)

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in GRANT_TYPES


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def is_document_url(client_id: str) -> bool:
    return client_id.startswith(("https://", "http://"))


def store(tx: Transaction, id: str, document: dict[str, Any], secret: str | None = None) -> ClientRegistration:
    """Anyone may register, so clients that no user has authorized are limited in number and in age."""
    unused = (
        select(ClientRegistration.forget_at)
        .where(col(ClientRegistration.forget_at).is_not(None))
        .order_by(col(ClientRegistration.forget_at).desc())
    )
    if oldest_excess := tx.exec(unused.offset(_MAX_UNUSED)).first():
        tx.exec(delete(ClientRegistration).where(col(ClientRegistration.forget_at) <= oldest_excess))
    client = tx.get(ClientRegistration, id) or ClientRegistration(
        id=id, document=document, forget_at=now() + _UNUSED_RETENTION
    )
    client.document, client.secret_digest, client.created_at = document, secret and digest(secret), now()
    tx.add(client)
    return client


async def look_up_document(services: CoreServices, url: str) -> None:
    """Stores a copy, which also serves the token endpoint, so that only a signed-in user causes a fetch."""
    if not is_id(url) or not is_secure_transport(url) or not _has_plain_path(url):
        raise Invalid("invalid_client", "A client id that is a URL must use HTTPS, and have a path and no fragment.")
    if (known := await services.db.get(ClientRegistration, url)) and now() - known.created_at < _DOCUMENT_MAX_AGE:
        return
    document = await _fetch(services.outbound, url)
    if not isinstance(document, dict) or document.get("client_id") != url:
        raise Invalid("invalid_client", "The client's metadata document does not give its own URL as `client_id`.")
    if not (redirect_uris := urls.usable_redirect_uris(document.get("redirect_uris"))):
        raise Invalid("invalid_client", f"The client's metadata document cannot be used. {urls.REDIRECT_RULE}")
    others = document.get("token_endpoint_auth_methods_supported")
    if "none" not in [
        document.get("token_endpoint_auth_method", "none"),
        *(others if isinstance(others, list) else ()),
    ]:
        raise Invalid("invalid_client", "A client with a metadata document must offer the auth method `none`.")
    kept = {"client_name": document.get("client_name"), "redirect_uris": redirect_uris}
    await services.db.write(lambda tx: store(tx, url, jsontext.clean(kept)), lock=CLIENTS_LOCK)


async def _fetch(outbound: Outbound, url: str) -> Any:
    body = b""
    try:
        async with (
            asyncio.timeout(_FETCH_SECONDS),
            outbound.client() as http,
            http.stream("GET", url, headers={"Accept": "application/json"}) as response,
        ):
            async for chunk in response.raise_for_status().aiter_bytes():
                if len(body := body + chunk) > MAX_DOCUMENT_BYTES:
                    raise Invalid("invalid_client", f"The client's metadata is over {MAX_DOCUMENT_BYTES:,} bytes.")
        return json.loads(body)
    except (Blocked, httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ValueError, RecursionError):
        raise Invalid("invalid_client", f"The client's metadata document cannot be read from {url}.") from None


def _has_plain_path(url: str) -> bool:
    parts = urlsplit(url)
    is_plain = "#" not in url and "@" not in parts.netloc and not {".", ".."} & set(parts.path.split("/"))
    return is_plain and parts.path not in ("", "/")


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


async def list_grants(db: Database, principal: Principal, list_query: ListQuery) -> Page[GatewayClient]:
    principal.require("connections")
    live = col(GatewayGrant.refreshed_at).is_not(None), col(GatewayGrant.expires_at) > now()
    return await page(
        db, GatewayGrant, list_query, principal.owns(GatewayGrant), *live, show=GatewayClient.model_validate
    )


def earlier_grants(
    session: Session, user_id: str, client: AuthlibClient, redirect_uri: str, resource: str
) -> list[GatewayGrant]:
    """The client's grants for that endpoint. Many register at each sign-in, so a name and address count too."""
    live = col(GatewayGrant.refreshed_at).is_not(None), col(GatewayGrant.expires_at) > now()
    alike = (col(GatewayGrant.client_id) == client.row.id) | (col(GatewayGrant.client_name) == client.name)
    return [
        grant
        for grant in session.exec(
            select(GatewayGrant).filter_by(user_id=user_id, resource=resource).where(*live, alike)
        )
        if grant.client_id == client.row.id
        or urls.is_same_redirect(grant.redirect_uri, redirect_uri, any_loopback_port=True)
    ]


async def revoke_grant(db: Database, principal: Principal, id: str) -> None:
    principal.require("connections")
    try:
        user_id = (await db.read(lambda session: principal.find(session, GatewayGrant, id))).user_id
        await db.write_for(
            user_id, lambda tx: end_grant(tx, principal.find(tx, GatewayGrant, id), principal.actor, "by_user")
        )
    except NotFound:
        raise NotFound.of("client") from None


def end_grant(tx: UserTransaction, grant: GatewayGrant, actor: Actor, why: str) -> None:
    """Deletes the grant and its tokens, and withdraws its waiting calls."""
    record_grant(tx, "client.revoked", grant, actor, why=why)
    withdrawal = credentials.withdraw_work(tx, grant.id, actor)
    while withdrawals.cancel_some(withdrawal, grant.user_id, tx):
        pass
    tx.delete(grant)
    invalidate_principals(tx)


def record_grant(tx: Transaction, kind: str, grant: GatewayGrant, actor: Actor, **facts: object) -> None:
    content = grant.model_dump(include={"client_id", "client_name", "redirect_uri", "resource"})
    ledger.record(tx, kind, actor=actor, owner=grant.owner, facts={"grant_id": grant.id, **facts}, content=content)


async def delete_expired(db: Database) -> None:
    def clear(tx: Transaction) -> None:
        tx.exec(delete(GatewayToken).where(col(GatewayToken.expires_at) < now()))
        tx.exec(delete(GatewayGrant).where(col(GatewayGrant.expires_at) < now()))
        tx.exec(delete(ClientRegistration).where(col(ClientRegistration.forget_at) < now()))

    await db.write(clear, lock=CLIENTS_LOCK)
