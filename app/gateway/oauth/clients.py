"""OAuth clients: those that register themselves, and those whose id is the URL of their metadata."""

import asyncio
import hmac
import json
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.security import is_secure_transport
from authlib.oauth2.rfc6749 import ClientMixin
from sqlalchemy import delete
from sqlmodel import col, select

from app.auth.credentials import digest
from app.core import jsontext
from app.core.db.transaction import Tx
from app.core.errors import Invalid
from app.core.ids import now
from app.core.outbound import Blocked
from app.core.runtime import Runtime
from app.gateway.models import Client
from app.gateway.oauth.grants import CLIENTS_LOCK

SCOPE = "tools"
GRANT_TYPES = ["authorization_code", "refresh_token"]
LARGEST_DOCUMENT = 16 * 1024
REDIRECT_RULE = "Give `redirect_uris` that use HTTPS, HTTP on a loopback address, or an application's own scheme."

_UNUSED_KEPT = timedelta(days=7)
_MOST_UNUSED = 10_000
_DOCUMENT_FRESH = timedelta(minutes=5)
_FETCH_SECONDS = 10
_ID = re.compile(r"[!-~]{1,1024}")
_URI = re.compile(r"([a-z][a-z0-9+.-]*):[!-\"$-\[\]-~]{1,2000}", re.IGNORECASE)
_LOOPBACK_PORT = re.compile(r"^(http://(?:localhost|127\.0\.0\.1|\[::1\])):[0-9]{1,5}(?=/|\?|$)")
_NOT_AN_APPLICATION = {"about", "blob", "data", "file", "filesystem", "ftp", "javascript", "vbscript", "ws", "wss"}


@dataclass(frozen=True)
class OAuthClient(ClientMixin):
    row: Client

    @property
    def name(self) -> str:
        given = self.row.document.get("client_name")
        shown = "".join(filter(str.isprintable, given)).strip() if isinstance(given, str) else ""
        return shown[:100] or "An unnamed client"

    @property
    def publisher(self) -> str | None:
        """The one thing known for certain of a client: the host that serves its metadata."""
        return urlsplit(self.row.id).hostname if is_document_url(self.row.id) else None

    def get_client_id(self) -> str:
        return self.row.id

    def get_default_redirect_uri(self) -> str | None:
        uris: list[str] = self.row.document["redirect_uris"]
        return uris[0] if len(uris) == 1 else None

    def get_allowed_scope(self, scope: str | None) -> str:
        return SCOPE

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        """Exact, but for the port of a loopback address, which a native client picks anew each time (RFC 8252)."""
        listed = {_LOOPBACK_PORT.sub(r"\1", uri) for uri in self.row.document["redirect_uris"]}
        return _LOOPBACK_PORT.sub(r"\1", redirect_uri) in listed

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


def are_redirect_uris(uris: Any) -> bool:
    return isinstance(uris, list) and bool(uris) and all(map(_is_redirect_uri, uris))


def store(tx: Tx, id: str, document: dict[str, Any], secret: str | None = None) -> Client:
    """Anyone may register, so clients that no user has let in are bounded in number and in age."""
    unused = select(Client.forget_at).where(col(Client.forget_at).is_not(None)).order_by(col(Client.forget_at).desc())
    if crowded_out := tx.exec(unused.offset(_MOST_UNUSED)).first():
        tx.exec(delete(Client).where(col(Client.forget_at) <= crowded_out))
    client = tx.get(Client, id) or Client(id=id, document=document, forget_at=now() + _UNUSED_KEPT)
    client.document, client.secret_digest, client.created_at = document, secret and digest(secret), now()
    tx.add(client)
    return client


async def look_up_document(rt: Runtime, url: str) -> None:
    """Stores a copy, which also serves the token endpoint, so that only a signed-in user causes a fetch."""
    if not is_id(url) or not is_secure_transport(url) or not _has_plain_path(url):
        raise Invalid("invalid_client", "A client id that is a URL must use HTTPS, and have a path and no fragment.")
    if (known := await rt.db.get(Client, url)) and now() - known.created_at < _DOCUMENT_FRESH:
        return
    document = await _fetch(rt, url)
    if not isinstance(document, dict) or document.get("client_id") != url:
        raise Invalid("invalid_client", "The client's metadata document does not give its own URL as `client_id`.")
    if not are_redirect_uris(document.get("redirect_uris")):
        raise Invalid("invalid_client", f"The client's metadata document cannot be used. {REDIRECT_RULE}")
    others = document.get("token_endpoint_auth_methods_supported")
    if "none" not in [
        document.get("token_endpoint_auth_method", "none"),
        *(others if isinstance(others, list) else ()),
    ]:
        raise Invalid("invalid_client", "A client with a metadata document must offer the auth method `none`.")
    kept = {key: document.get(key) for key in ("client_name", "redirect_uris")}
    await rt.db.write(lambda tx: store(tx, url, jsontext.clean(kept)), lock=CLIENTS_LOCK)


async def _fetch(rt: Runtime, url: str) -> Any:
    body = b""
    try:
        async with (
            asyncio.timeout(_FETCH_SECONDS),
            rt.outbound.client() as http,
            http.stream("GET", url, headers={"Accept": "application/json"}) as response,
        ):
            async for chunk in response.raise_for_status().aiter_bytes():
                if len(body := body + chunk) > LARGEST_DOCUMENT:
                    raise Invalid("invalid_client", f"The client's metadata is over {LARGEST_DOCUMENT:,} bytes.")
        return json.loads(body)
    except (Blocked, httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ValueError, RecursionError):
        raise Invalid("invalid_client", f"The client's metadata document cannot be read from {url}.") from None


def _has_plain_path(url: str) -> bool:
    parts = urlsplit(url)
    is_plain = "#" not in url and "@" not in parts.netloc and not {".", ".."} & set(parts.path.split("/"))
    return is_plain and parts.path not in ("", "/")


def _is_redirect_uri(uri: Any) -> bool:
    if not isinstance(uri, str) or (match := _URI.fullmatch(uri)) is None:
        return False
    try:
        has_user = "@" in urlsplit(uri).netloc
    except ValueError:
        return False
    scheme = match[1].lower()
    return not has_user and (
        is_secure_transport(uri) if scheme in ("http", "https") else scheme not in _NOT_AN_APPLICATION
    )
