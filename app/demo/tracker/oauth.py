"""The tracker's authorization server: Authlib's grants and endpoints over the tracker's credentials."""

import secrets
import time
from typing import Any

from authlib.common.security import is_secure_transport
from authlib.oauth2 import rfc6749, rfc6750, rfc7009, rfc7591

from app.core.authlib_bridge import InvalidTargetError, Issuer, S256Required, StarletteAuthorizationServer
from app.demo.tracker.credentials import SCOPES, Client, Credential, Credentials, Kind, digest

ACCOUNT = "demo"
"""The tracker has one account and no sign-in. Whoever reaches its port may consent."""

CODE_SECONDS = 5 * 60
REFRESH_SECONDS = 90 * 24 * 60 * 60
AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]

Request = rfc6749.OAuth2Request[Client, str]


class AuthorizationServer(StarletteAuthorizationServer):
    def __init__(self, issuer: str, credentials: Credentials, token_seconds: int) -> None:
        super().__init__(scopes_supported=list(SCOPES))
        self.issuer = issuer
        self.resource = f"{issuer}/mcp"
        self.credentials = credentials
        self._token_seconds = token_seconds
        self.register_token_generator("default", rfc6750.BearerTokenGenerator(_new_token, _new_token, token_seconds))
        self.register_grant(_CodeGrant, [S256Required()])
        self.register_grant(_RefreshGrant)
        self.register_endpoint(_Registration(credentials, self.metadata))
        self.register_endpoint(_Revocation(credentials))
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
            "token_endpoint_auth_methods_supported": AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
        }

    def query_client(self, client_id: str) -> Client | None:
        return self.credentials.client(client_id)

    def save_token(self, token: dict[str, Any], request: Request) -> None:
        parent: Credential = request.authorization_code or request.refresh_token
        # A refresh may narrow its access token's scope, but never the grant's.
        issued: list[tuple[Kind, str, int]] = [
            ("access_token", token["scope"], self._token_seconds),
            ("refresh_token", parent.scope, REFRESH_SECONDS),
        ]
        for kind, scope, seconds in issued:
            if kind in token:
                expires_at = time.time() + seconds
                self.credentials.add(
                    Credential(digest(token[kind]), kind, parent.grant_id, parent.client_id, scope, expires_at)
                )

    def check_resource(self, request: Request) -> None:
        """RFC 8707. There is one resource, which is also the default."""
        if any(resource != self.resource for resource in request.payload.datalist.get("resource", [])):
            raise InvalidTargetError(f"This server issues tokens only for {self.resource}.")


def _new_token(**_: object) -> str:
    return secrets.token_urlsafe(32)


class _CodeGrant(rfc6749.AuthorizationCodeGrant[Client, str, Credential]):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    server: AuthorizationServer

    def validate_authorization_request_payload(self, redirect_uri: str) -> None:
        super().validate_authorization_request_payload(redirect_uri)
        self.server.check_resource(self.request)

    def validate_token_request(self) -> None:
        super().validate_token_request()
        self.server.check_resource(self.request)

    def save_authorization_code(self, code: str, request: Request) -> None:
        self.server.credentials.add(
            Credential(
                digest(code),
                "code",
                grant_id=secrets.token_hex(16),
                client_id=request.client.id,
                scope=request.client.get_allowed_scope(request.scope),
                expires_at=time.time() + CODE_SECONDS,
                redirect_uri=request.payload.redirect_uri,
                code_challenge=request.payload.data["code_challenge"],
            )
        )

    def query_authorization_code(self, code: str, client: Client) -> Credential | None:
        found = self.server.credentials.redeemable("code", code)
        return found if found and found.check_client(client) else None

    def delete_authorization_code(self, authorization_code: Credential) -> None:
        self.server.credentials.spend(authorization_code)

    def authenticate_user(self, authorization_code: Credential) -> str:
        return ACCOUNT


class _RefreshGrant(rfc6749.RefreshTokenGrant[Client, str, Credential]):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    INCLUDE_NEW_REFRESH_TOKEN = True
    server: AuthorizationServer

    def validate_token_request(self) -> None:
        super().validate_token_request()
        self.server.check_resource(self.request)

    def authenticate_refresh_token(self, refresh_token: str) -> Credential | None:
        return self.server.credentials.redeemable("refresh_token", refresh_token)

    def authenticate_user(self, refresh_token: Credential) -> str:
        return ACCOUNT

    def revoke_old_credential(self, refresh_token: Credential) -> None:
        self.server.credentials.spend(refresh_token)


class _Registration(rfc7591.ClientRegistrationEndpoint[Client]):
    def __init__(self, credentials: Credentials, server_metadata: dict[str, Any]) -> None:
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
    ) -> Client:
        uris = client_metadata.get("redirect_uris")
        if not uris or not all(is_secure_transport(uri) for uri in uris):
            raise rfc7591.InvalidRedirectURIError("Give redirect_uris that use HTTPS, or HTTP on a loopback address.")
        secret = client_info.get("client_secret")
        client = Client(client_info["client_id"], digest(secret) if secret else None, client_metadata)
        self._credentials.add_client(client)
        return client


class _Revocation(rfc7009.RevocationEndpoint[Client, str, Credential]):
    CLIENT_AUTH_METHODS = AUTH_METHODS

    def __init__(self, credentials: Credentials) -> None:
        super().__init__()
        self._credentials = credentials

    def query_token(self, token_string: str, token_type_hint: str) -> Credential | None:
        return self._credentials.find(token_type_hint, token_string)

    def revoke_token(self, token: Credential, request: Request) -> None:
        self._credentials.revoke_grant(token)
