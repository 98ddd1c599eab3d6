"""Authlib's grants and endpoints over our tables. A server lives for one session or transaction."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from authlib.oauth2 import rfc6749, rfc6750, rfc7009, rfc7591

from app.auth.credentials import digest
from app.auth.models import User
from app.core.authlib_bridge import InvalidTargetError, Issuer, S256Required, StarletteAuthorizationServer
from app.core.db.models import SYSTEM, Actor, Owner
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import NotFound
from app.core.ids import new_id, now
from app.gateway.callers import ACCESS_PREFIX
from app.gateway.endpoint import Endpoint
from app.gateway.models import Client, Grant, Token
from app.gateway.oauth import clients, grants
from app.gateway.oauth.clients import GRANT_TYPES, SCOPE, OAuthClient

_AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]
_LIVES = {"code": timedelta(minutes=5), "access_token": timedelta(hours=1), "refresh_token": timedelta(days=30)}

_Request = rfc6749.OAuth2Request[OAuthClient, Any]


def metadata(issuer: str) -> dict[str, Any]:
    return {
        "issuer": issuer,
        "authorization_endpoint": f"{issuer}/oauth/authorize",
        "token_endpoint": f"{issuer}/oauth/token",
        "registration_endpoint": f"{issuer}/oauth/register",
        "revocation_endpoint": f"{issuer}/oauth/revoke",
        "scopes_supported": [SCOPE],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "token_endpoint_auth_methods_supported": _AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": _AUTH_METHODS,
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": True,
    }


@dataclass(frozen=True)
class Consent:
    owner: Owner
    connection_ids: list[str]
    later_connections: bool


@dataclass(frozen=True)
class _Presented(rfc6749.AuthorizationCodeMixin, rfc6749.TokenMixin):
    token: Token
    grant: Grant

    @property
    def code_challenge(self) -> str | None:
        return self.token.code_challenge

    def get_redirect_uri(self) -> str:
        return self.grant.redirect_uri

    def get_scope(self) -> str:
        return SCOPE

    def check_client(self, client: OAuthClient) -> bool:
        return client.row.id == self.grant.client_id


class AuthorizationServer(StarletteAuthorizationServer):
    def __init__(self, issuer: str, session: Session) -> None:
        # No scope is refused, since clients ask for others out of habit. Whatever they ask, they get `tools`.
        super().__init__()
        self.issuer, self.session = issuer, session
        seconds = round(_LIVES["access_token"].total_seconds())
        self.register_token_generator("default", rfc6750.BearerTokenGenerator(_access_token, _refresh_token, seconds))
        self.register_grant(_CodeGrant, [S256Required()])
        self.register_grant(_RefreshGrant)
        self.register_endpoint(_Registration(self))
        self.register_endpoint(_Revocation(self))
        self.register_extension(Issuer(issuer))

    @property
    def tx(self) -> Tx:
        assert isinstance(self.session, Tx)
        return self.session

    def query_client(self, client_id: str) -> OAuthClient | None:
        row = self.session.get(Client, client_id) if clients.is_id(client_id) else None
        return OAuthClient(row) if row else None

    def save_token(self, token: dict[str, Any], request: _Request) -> None:
        grant: Grant = (request.authorization_code or request.refresh_token).grant
        grant.refreshed_at, grant.expires_at = now(), now() + _LIVES["refresh_token"]
        for kind in ("access_token", "refresh_token"):
            self.issue(kind, token[kind], grant)

    def issue(self, kind: str, secret: str, grant: Grant, code_challenge: str | None = None) -> None:
        terms: dict[str, Any] = {"expires_at": now() + _LIVES[kind], "code_challenge": code_challenge}
        self.tx.add(Token(id=digest(secret), kind=kind, user_id=grant.user_id, grant_id=grant.id, **terms))

    def find(self, kind: str, secret: str) -> _Presented | None:
        token = self.session.get(Token, digest(secret))
        grant = self.session.get(Grant, token.grant_id) if token else None
        return _Presented(token, grant) if token and grant and token.kind == kind and token.expires_at > now() else None

    def redeemable(self, kind: str, secret: str, request: _Request) -> _Presented | None:
        """A code or refresh token that is shown a second time may have been stolen, so its whole grant ends."""
        if (found := self.find(kind, secret)) is None:
            return None
        if found.token.spent:
            grants.end(self.tx, found.grant, SYSTEM, f"{kind}_reused")
            return None
        if "resource" in request.payload.data and self.audience(request).path != self._path_of(found.grant):
            raise InvalidTargetError(f"This grant is for {found.grant.resource}.")
        user = self.session.get(User, found.grant.user_id)
        return found if user and not user.disabled else None

    def audience(self, request: _Request) -> Endpoint:
        """RFC 8707. A token is for one endpoint, and the default is /mcp."""
        resource, *more = request.payload.datalist.get("resource") or [f"{self.issuer}/mcp"]
        try:
            if not more and resource.startswith(self.issuer):
                return Endpoint.at(resource.removeprefix(self.issuer).partition("?")[0])
        except NotFound:
            pass
        raise InvalidTargetError(f"Name one resource: {self.issuer}/mcp, or {self.issuer}/mcp/NAME.")

    def _path_of(self, grant: Grant) -> str:
        return grant.resource.removeprefix(self.issuer)


def _access_token(**_: object) -> str:
    return ACCESS_PREFIX + secrets.token_urlsafe(32)


def _refresh_token(**_: object) -> str:
    return "dpz_gr_" + secrets.token_urlsafe(32)


class _CodeGrant(rfc6749.AuthorizationCodeGrant[OAuthClient, Any, _Presented]):
    TOKEN_ENDPOINT_AUTH_METHODS = _AUTH_METHODS
    server: AuthorizationServer

    def validate_authorization_request_payload(self, redirect_uri: str) -> None:
        super().validate_authorization_request_payload(redirect_uri)
        self.server.audience(self.request)

    def save_authorization_code(self, code: str, request: _Request) -> None:
        server, client = self.server, request.client
        consent: Consent = request.user
        grant = Grant(
            id=new_id("client"),
            client_id=client.row.id,
            client_name=client.name,
            redirect_uri=self.redirect_uri or "",
            resource=server.issuer + server.audience(request).path,
            connection_ids=consent.connection_ids,
            later_connections=consent.later_connections,
            expires_at=now() + _LIVES["code"],
            **consent.owner.columns,
        )
        client.row.forget_at = None
        server.tx.add(grant)
        server.tx.flush()
        server.issue("code", code, grant, request.payload.data["code_challenge"])
        chosen = grant.model_dump(include={"connection_ids", "later_connections"})
        grants.record(server.tx, "client.authorized", grant, Actor(grant.user_id, "user"), **chosen)

    def query_authorization_code(self, code: str, client: OAuthClient) -> _Presented | None:
        found = self.server.redeemable("code", code, self.request)
        return found if found and found.check_client(client) else None

    def delete_authorization_code(self, authorization_code: _Presented) -> None:
        authorization_code.token.spent = True

    def authenticate_user(self, authorization_code: _Presented) -> str:
        return authorization_code.grant.user_id


class _RefreshGrant(rfc6749.RefreshTokenGrant[OAuthClient, Any, _Presented]):
    TOKEN_ENDPOINT_AUTH_METHODS = _AUTH_METHODS
    INCLUDE_NEW_REFRESH_TOKEN = True
    server: AuthorizationServer

    def _validate_token_scope(self, token: _Presented) -> None:
        """A client may repeat what it first asked for. It gets `tools` again."""

    def authenticate_refresh_token(self, refresh_token: str) -> _Presented | None:
        return self.server.redeemable("refresh_token", refresh_token, self.request)

    def authenticate_user(self, refresh_token: _Presented) -> str:
        return refresh_token.grant.user_id

    def revoke_old_credential(self, refresh_token: _Presented) -> None:
        refresh_token.token.spent = True


class _Registration(rfc7591.ClientRegistrationEndpoint[OAuthClient]):
    server: Any

    def authenticate_token(self, request: rfc6749.JsonRequest) -> bool:
        """Registration is open, as MCP clients expect. It gives no access."""
        return True

    def get_server_metadata(self) -> dict[str, Any]:
        return {"token_endpoint_auth_methods_supported": _AUTH_METHODS}

    def extract_client_metadata(self, request: rfc6749.JsonRequest) -> dict[str, Any]:
        """Editors ask for grants that they can do without. RFC 7591 lets us answer with what they get."""
        given = super().extract_client_metadata(request)
        if not clients.are_redirect_uris(given.get("redirect_uris")):
            raise rfc7591.InvalidRedirectURIError(clients.REDIRECT_RULE)
        return given | {"grant_types": GRANT_TYPES, "response_types": ["code"], "scope": SCOPE}

    def save_client(
        self, client_info: dict[str, Any], client_metadata: dict[str, Any], request: rfc6749.JsonRequest
    ) -> OAuthClient:
        id, secret = client_info["client_id"], client_info.get("client_secret")
        return OAuthClient(clients.store(self.server.tx, id, client_metadata, secret))


class _Revocation(rfc7009.RevocationEndpoint[OAuthClient, Any, _Presented]):
    CLIENT_AUTH_METHODS = _AUTH_METHODS
    server: Any

    def query_token(self, token_string: str, token_type_hint: str) -> _Presented | None:
        return AuthorizationServer.find(self.server, token_type_hint, token_string)

    def revoke_token(self, token: _Presented, request: _Request) -> None:
        grants.end(self.server.tx, token.grant, Actor(token.grant.user_id, "user"), "by_client")
