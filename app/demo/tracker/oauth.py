"""The tracker's OAuth authorization server: its clients and tokens, and Authlib's grants and endpoints over them."""

import hashlib
import hmac
import json
import secrets
import time
from dataclasses import astuple, dataclass
from typing import Any, Literal

from authlib.common.security import is_secure_transport
from authlib.oauth2 import rfc6749, rfc6750, rfc7009, rfc7591
from authlib.oauth2.rfc6749 import AuthorizationCodeMixin, ClientMixin, TokenMixin

from app.core.authlib_bridge import InvalidTargetError, Issuer, S256Required, StarletteAuthorizationServer
from app.demo.tracker.database import TrackerDatabase

READ_SCOPE = "issues:read"
WRITE_SCOPE = "issues:write"
SCOPES = {READ_SCOPE: "Read issues and their comments", WRITE_SCOPE: "Create, comment on and close issues"}

_CredentialKind = Literal["code", "access_token", "refresh_token"]

ACCOUNT = "demo"
"""The tracker has one account and no sign-in. Anyone who can reach its port can consent."""

_CODE_SECONDS = 5 * 60
_REFRESH_TOKEN_SECONDS = 90 * 24 * 60 * 60
_AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]


def _digest(secret: str) -> str:
    # Every secret here is long and random, so a fast hash is enough.
    return hashlib.sha256(secret.encode()).hexdigest()


@dataclass(frozen=True)
class RegisteredClient(ClientMixin):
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
        requested = (scope or "").split() or SCOPES
        # A write returns the issue, so every grant includes the read scope.
        return " ".join(name for name in SCOPES if name in requested or name == READ_SCOPE)

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return redirect_uri in self.metadata["redirect_uris"]

    def check_client_secret(self, client_secret: str) -> bool:
        return self.secret_digest is not None and hmac.compare_digest(self.secret_digest, _digest(client_secret))

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return bool(method == self.metadata["token_endpoint_auth_method"])

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in (self.metadata.get("grant_types") or ["authorization_code"])


@dataclass(frozen=True)
class IssuedCredential(AuthorizationCodeMixin, TokenMixin):
    """An authorization code, access token or refresh token."""

    digest: str
    kind: _CredentialKind
    grant_id: str
    """The same for the code and all the tokens that result from one consent."""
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

    def check_client(self, client: RegisteredClient) -> bool:
        return client.id == self.client_id


class CredentialStore:
    """Stores registered clients, and the codes and tokens issued to them. Secrets are stored only as digests."""

    def __init__(self, database: TrackerDatabase) -> None:
        self._database = database
        self.transaction = database.transaction

    def add_client(self, client: RegisteredClient) -> None:
        self._database.execute(
            "INSERT INTO clients VALUES (?, ?, ?)", client.id, client.secret_digest, json.dumps(client.metadata)
        )

    def client(self, client_id: str) -> RegisteredClient | None:
        rows = self._database.execute("SELECT secret_digest, metadata FROM clients WHERE id = ?", client_id)
        return RegisteredClient(client_id, rows[0]["secret_digest"], json.loads(rows[0]["metadata"])) if rows else None

    def add(self, credential: IssuedCredential) -> None:
        self._database.execute("DELETE FROM credentials WHERE expires_at <= ?", time.time())
        self._database.execute("INSERT INTO credentials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *astuple(credential))

    def find(self, kind: str, secret: str) -> IssuedCredential | None:
        """Returns a credential even if it is spent, but not if it has expired or been revoked."""
        rows = self._database.execute(
            "SELECT * FROM credentials WHERE digest = ? AND kind = ? AND expires_at > ?",
            _digest(secret),
            kind,
            time.time(),
        )
        return IssuedCredential(**rows[0]) if rows else None

    def find_unspent(self, kind: _CredentialKind, secret: str) -> IssuedCredential | None:
        """Returns a code or refresh token that has not been used yet.

        One that is presented a second time may have been stolen, so its whole grant is revoked.
        """
        found = self.find(kind, secret)
        if found and found.spent:
            self.revoke_grant(found)
            return None
        return found

    def mark_spent(self, credential: IssuedCredential) -> None:
        self._database.execute("UPDATE credentials SET spent = 1 WHERE digest = ?", credential.digest)

    def revoke_grant(self, credential: IssuedCredential) -> None:
        self._database.execute("DELETE FROM credentials WHERE grant_id = ?", credential.grant_id)


_Request = rfc6749.OAuth2Request[RegisteredClient, str]


class TrackerAuthorizationServer(StarletteAuthorizationServer):
    def __init__(self, issuer: str, credentials: CredentialStore, token_seconds: int) -> None:
        super().__init__(scopes_supported=list(SCOPES))
        self.issuer = issuer
        self.resource = f"{issuer}/mcp"
        self.credentials = credentials
        self._token_seconds = token_seconds
        self.register_token_generator("default", rfc6750.BearerTokenGenerator(_new_token, _new_token, token_seconds))
        self.register_grant(_TrackerCodeGrant, [S256Required()])
        self.register_grant(_TrackerRefreshGrant)
        self.register_endpoint(_TrackerRegistrationEndpoint(credentials, self.metadata))
        self.register_endpoint(_TrackerRevocationEndpoint(credentials))
        self.register_extension(Issuer(issuer))

    @property
    def metadata(self) -> dict[str, Any]:
        return {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "registration_endpoint": f"{self.issuer}/register",
            "revocation_endpoint": f"{self.issuer}/revoke",
            "scopes_supported": list(SCOPES),
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_methods_supported": _AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": _AUTH_METHODS,
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
        }

    def query_client(self, client_id: str) -> RegisteredClient | None:
        return self.credentials.client(client_id)

    def save_token(self, token: dict[str, Any], request: _Request) -> None:
        parent: IssuedCredential = request.authorization_code or request.refresh_token
        # A refresh may narrow its access token's scope, but never the grant's.
        issued: list[tuple[_CredentialKind, str, int]] = [
            ("access_token", token["scope"], self._token_seconds),
            ("refresh_token", parent.scope, _REFRESH_TOKEN_SECONDS),
        ]
        for kind, scope, seconds in issued:
            if kind in token:
                expires_at = time.time() + seconds
                self.credentials.add(
                    IssuedCredential(_digest(token[kind]), kind, parent.grant_id, parent.client_id, scope, expires_at)
                )

    def check_resource(self, request: _Request) -> None:
        """RFC 8707. There is one resource, which is also the default."""
        if any(resource != self.resource for resource in request.payload.datalist.get("resource", [])):
            raise InvalidTargetError(f"This server issues tokens only for {self.resource}.")


def _new_token(**_: object) -> str:
    return secrets.token_urlsafe(32)


class _TrackerCodeGrant(rfc6749.AuthorizationCodeGrant[RegisteredClient, str, IssuedCredential]):
    TOKEN_ENDPOINT_AUTH_METHODS = _AUTH_METHODS
    server: TrackerAuthorizationServer

    def validate_authorization_request_payload(self, redirect_uri: str) -> None:
        super().validate_authorization_request_payload(redirect_uri)
        self.server.check_resource(self.request)

    def validate_token_request(self) -> None:
        super().validate_token_request()
        self.server.check_resource(self.request)

    def save_authorization_code(self, code: str, request: _Request) -> None:
        self.server.credentials.add(
            IssuedCredential(
                _digest(code),
                "code",
                grant_id=secrets.token_hex(16),
                client_id=request.client.id,
                scope=request.client.get_allowed_scope(request.scope),
                expires_at=time.time() + _CODE_SECONDS,
                redirect_uri=request.payload.redirect_uri,
                code_challenge=request.payload.data["code_challenge"],
            )
        )

    def query_authorization_code(self, code: str, client: RegisteredClient) -> IssuedCredential | None:
        found = self.server.credentials.find_unspent("code", code)
        return found if found and found.check_client(client) else None

    def delete_authorization_code(self, authorization_code: IssuedCredential) -> None:
        self.server.credentials.mark_spent(authorization_code)

    def authenticate_user(self, authorization_code: IssuedCredential) -> str:
        return ACCOUNT


class _TrackerRefreshGrant(rfc6749.RefreshTokenGrant[RegisteredClient, str, IssuedCredential]):
    TOKEN_ENDPOINT_AUTH_METHODS = _AUTH_METHODS
    INCLUDE_NEW_REFRESH_TOKEN = True
    server: TrackerAuthorizationServer

    def validate_token_request(self) -> None:
        super().validate_token_request()
        self.server.check_resource(self.request)

    def authenticate_refresh_token(self, refresh_token: str) -> IssuedCredential | None:
        return self.server.credentials.find_unspent("refresh_token", refresh_token)

    def authenticate_user(self, refresh_token: IssuedCredential) -> str:
        return ACCOUNT

    def revoke_old_credential(self, refresh_token: IssuedCredential) -> None:
        self.server.credentials.mark_spent(refresh_token)


class _TrackerRegistrationEndpoint(rfc7591.ClientRegistrationEndpoint[RegisteredClient]):
    def __init__(self, credentials: CredentialStore, server_metadata: dict[str, Any]) -> None:
        super().__init__()
        self._credentials = credentials
        self._server_metadata = server_metadata

    def authenticate_token(self, request: rfc6749.JsonRequest) -> bool:
        """Registration is open, as MCP clients expect."""
        return True

    def get_server_metadata(self) -> dict[str, Any]:
        return self._server_metadata

    def save_client(
        self, client_info: dict[str, Any], client_metadata: dict[str, Any], request: rfc6749.JsonRequest
    ) -> RegisteredClient:
        uris = client_metadata.get("redirect_uris")
        if not uris or not all(is_secure_transport(uri) for uri in uris):
            raise rfc7591.InvalidRedirectURIError("Give redirect_uris that use HTTPS, or HTTP on a loopback address.")
        secret = client_info.get("client_secret")
        client = RegisteredClient(client_info["client_id"], _digest(secret) if secret else None, client_metadata)
        self._credentials.add_client(client)
        return client


class _TrackerRevocationEndpoint(rfc7009.RevocationEndpoint[RegisteredClient, str, IssuedCredential]):
    CLIENT_AUTH_METHODS = _AUTH_METHODS

    def __init__(self, credentials: CredentialStore) -> None:
        super().__init__()
        self._credentials = credentials

    def query_token(self, token_string: str, token_type_hint: str) -> IssuedCredential | None:
        return self._credentials.find(token_type_hint, token_string)

    def revoke_token(self, token: IssuedCredential, request: _Request) -> None:
        self._credentials.revoke_grant(token)
