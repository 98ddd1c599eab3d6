"""Registered clients, and the codes and tokens issued to them. Secrets are stored only as digests."""

import hashlib
import hmac
import json
import time
from dataclasses import astuple, dataclass
from typing import Any, Literal

from authlib.oauth2.rfc6749 import AuthorizationCodeMixin, ClientMixin, TokenMixin

from app.demo.tracker.database import Database

READ = "issues:read"
WRITE = "issues:write"
SCOPES = {READ: "Read issues and their comments", WRITE: "Create, comment on and close issues"}

Kind = Literal["code", "access_token", "refresh_token"]


def digest(secret: str) -> str:
    # Every secret here is long and random, so a fast hash is enough.
    return hashlib.sha256(secret.encode()).hexdigest()


@dataclass(frozen=True)
class Client(ClientMixin):
    id: str
    secret_digest: str | None
    metadata: dict[str, Any]

    @property
    def name(self) -> str:
        return self.metadata.get("client_name") or "An unnamed application"

    def get_client_id(self) -> str:
        return self.id

    def get_default_redirect_uri(self) -> str | None:
        uris: list[str] = self.metadata["redirect_uris"]
        return uris[0] if len(uris) == 1 else None

    def get_allowed_scope(self, scope: str | None) -> str:
        asked = (scope or "").split() or SCOPES
        # A write answers with the issue, so every grant includes reading.
        return " ".join(name for name in SCOPES if name in asked or name == READ)

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return redirect_uri in self.metadata["redirect_uris"]

    def check_client_secret(self, client_secret: str) -> bool:
        return self.secret_digest is not None and hmac.compare_digest(self.secret_digest, digest(client_secret))

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return bool(method == self.metadata["token_endpoint_auth_method"])

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in (self.metadata.get("grant_types") or ["authorization_code"])


@dataclass(frozen=True)
class Credential(AuthorizationCodeMixin, TokenMixin):
    digest: str
    kind: Kind
    grant_id: str
    """Shared by everything that descends from one consent."""
    client_id: str
    scope: str
    expires_at: float
    spent: bool = False
    """A used code or refresh token is kept until it expires, so that a replay can be recognised."""
    redirect_uri: str | None = None
    code_challenge: str | None = None

    def get_redirect_uri(self) -> str | None:
        return self.redirect_uri

    def get_scope(self) -> str:
        return self.scope

    def check_client(self, client: Client) -> bool:
        return client.id == self.client_id


class Credentials:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.transaction = database.transaction

    def add_client(self, client: Client) -> None:
        self._database.execute(
            "INSERT INTO clients VALUES (?, ?, ?)", client.id, client.secret_digest, json.dumps(client.metadata)
        )

    def client(self, client_id: str) -> Client | None:
        rows = self._database.execute("SELECT secret_digest, metadata FROM clients WHERE id = ?", client_id)
        return Client(client_id, rows[0]["secret_digest"], json.loads(rows[0]["metadata"])) if rows else None

    def add(self, credential: Credential) -> None:
        self._database.execute("DELETE FROM credentials WHERE expires_at <= ?", time.time())
        self._database.execute("INSERT INTO credentials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *astuple(credential))

    def find(self, kind: str, secret: str) -> Credential | None:
        """Finds a spent credential too, but never an expired or revoked one."""
        rows = self._database.execute(
            "SELECT * FROM credentials WHERE digest = ? AND kind = ? AND expires_at > ?",
            digest(secret),
            kind,
            time.time(),
        )
        return Credential(**rows[0]) if rows else None

    def redeemable(self, kind: Kind, secret: str) -> Credential | None:
        """A code or refresh token that is shown a second time may have been stolen, so its whole grant ends."""
        found = self.find(kind, secret)
        if found and found.spent:
            self.revoke_grant(found)
            return None
        return found

    def spend(self, credential: Credential) -> None:
        self._database.execute("UPDATE credentials SET spent = 1 WHERE digest = ?", credential.digest)

    def revoke_grant(self, credential: Credential) -> None:
        self._database.execute("DELETE FROM credentials WHERE grant_id = ?", credential.grant_id)
