"""Authlib's grants and endpoints over our tables. A server lives for one session or transaction."""

import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from authlib.oauth2 import rfc6749, rfc6750, rfc7009, rfc7591
from authlib.oauth2.rfc6749.util import extract_basic_authorization
from sqlmodel import Session

from app.auth.credentials import digest
from app.auth.models import User
from app.core.authlib_bridge import InvalidTargetError, Issuer, S256Required, StarletteAuthorizationServer
from app.core.db.models import SYSTEM, Actor, Owner
from app.core.db.transaction import Transaction
from app.core.errors import NotFound
from app.core.ids import new_id, now
from app.core.settings import Settings
from app.gateway.models import ClientRegistration, GatewayGrant, GatewayToken
from app.gateway.oauth import clients, urls
from app.gateway.oauth.clients import GRANT_TYPES, SCOPE, AuthlibClient
from app.gateway.request import ACCESS_PREFIX, Endpoint

_AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]
_LIFETIMES = {"code": timedelta(minutes=5), "access_token": timedelta(hours=1), "refresh_token": timedelta(days=30)}
_OAuthRequest = rfc6749.OAuth2Request[AuthlibClient, Any]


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
class ConsentChoice:
    owner: Owner
    connection_ids: list[str]
    later_connections: bool
    confined_to: str | None


@dataclass(frozen=True)
class _PresentedToken(rfc6749.AuthorizationCodeMixin, rfc6749.TokenMixin):
    token: GatewayToken
    grant: GatewayGrant
    is_redirect_checked: bool = False

    @property
    def code_challenge(self) -> str | None:
        return self.token.code_challenge

    def get_redirect_uri(self) -> str:
        """Authlib compares this letter by letter, unless it is empty."""
        return "" if self.is_redirect_checked else self.grant.redirect_uri

    def get_scope(self) -> str:
        return SCOPE

    def check_client(self, client: AuthlibClient) -> bool:
        return client.row.id == self.grant.client_id


class AuthorizationServer(StarletteAuthorizationServer):
    def __init__(self, settings: Settings, session: Session) -> None:
        # No scope is refused, since clients ask for others out of habit. Whatever they ask, they get `tools`.
        super().__init__()
        self.issuer, self.session, self._settings = settings.public_url, session, settings
        seconds = round(_LIFETIMES["access_token"].total_seconds())
        self.register_token_generator("default", rfc6750.BearerTokenGenerator(_access_token, _refresh_token, seconds))
        self.register_grant(_CodeGrant, [S256Required()])
        self.register_grant(_RefreshGrant)
        self.register_endpoint(_RegistrationEndpoint(self))
        self.register_endpoint(_RevocationEndpoint(self))
        self.register_extension(Issuer(self.issuer))

    @property
    def tx(self) -> Transaction:
        assert isinstance(self.session, Transaction)
        return self.session

    def query_client(self, client_id: str) -> AuthlibClient | None:
        row = self.session.get(ClientRegistration, client_id) if clients.is_id(client_id) else None
        return AuthlibClient(row) if row else None

    def authenticate_client(
        self, request: _OAuthRequest, methods: Collection[str], endpoint: str = "token"
    ) -> AuthlibClient:
        """Takes the id and the secret from the header or the form, since clients mix the two."""
        header_id, header_secret = extract_basic_authorization(request.headers)
        ids = {header_id, request.form.get("client_id")} - {None, ""}
        if not ids and (found := self.find("refresh_token", request.form.get("refresh_token", ""))):
            ids = {found.grant.client_id}  # An id is no secret, so leaving it out proves no less.
        secret = header_secret or request.form.get("client_secret")
        if len(ids) != 1:
            why = "Send one `client_id`."
        elif (client := self.query_client(ids.pop() or "")) is None:
            why = "That client is not registered. One that no user authorizes is deleted after a week. Register again."
        elif client.row.secret_digest is None or (secret and client.check_client_secret(secret)):
            return client
        elif secret:
            why = "That is not this client's secret."
        else:
            why = "This client was given a `client_secret`. Send it, or register with the auth method `none`."
        raise rfc6749.InvalidClientError(description=why, status_code=401)

    def save_token(self, token: dict[str, Any], request: _OAuthRequest) -> None:
        grant: GatewayGrant = (request.authorization_code or request.refresh_token).grant
        grant.refreshed_at, grant.expires_at = now(), now() + _LIFETIMES["refresh_token"]
        predecessor_id = request.refresh_token.token.id if request.refresh_token else None
        self.issue("access_token", token["access_token"], grant)
        self.issue("refresh_token", token["refresh_token"], grant, predecessor_id=predecessor_id)

    def issue(self, kind: str, secret: str, grant: GatewayGrant, **columns: Any) -> None:
        columns["expires_at"] = now() + _LIFETIMES[kind]
        self.tx.add(GatewayToken(id=digest(secret), kind=kind, user_id=grant.user_id, grant_id=grant.id, **columns))

    def find(self, kind: str, secret: str) -> _PresentedToken | None:
        token = self.session.get(GatewayToken, digest(secret))
        grant = self.session.get(GatewayGrant, token.grant_id) if token else None
        if token and grant and token.kind == kind and token.expires_at > now():
            return _PresentedToken(token, grant)
        return None

    def redeemable(self, kind: str, secret: str, request: _OAuthRequest) -> _PresentedToken | None:
        """A replayed code or refresh token may have been stolen, so its whole grant ends."""
        if (found := self.find(kind, secret)) is None:
            return None
        if self._is_replay(found.token):
            clients.end_grant(self.tx.lock_user(found.grant.user_id), found.grant, SYSTEM, f"{kind}_reused")
            return None
        if (named := self._named_endpoint(request)) and self._path_of(found.grant) not in ("/mcp", named.path):
            raise InvalidTargetError(f"This grant is for {found.grant.resource}.")
        user = self.session.get(User, found.grant.user_id)
        if user and user.team_status == "suspended":
            # Not `invalid_grant`, on which a client drops the token that will work again.
            raise rfc6749.AccessDeniedError("This team is suspended. Try again when an admin has undone that.")
        return found if user and not user.disabled else None

    def audience(self, request: _OAuthRequest) -> Endpoint:
        """RFC 8707. A token is for one endpoint, and the default is /mcp."""
        return self._named_endpoint(request) or Endpoint()

    def _named_endpoint(self, request: _OAuthRequest) -> Endpoint | None:
        """None if the request has no `resource`, or names only the service."""
        given = request.payload.datalist.get("resource", [])
        paths = {urls.path_under(self.issuer, url) for url in given if url} - {""}
        if not paths:
            return None
        with suppress(NotFound):
            if len(paths) == 1 and (path := paths.pop()):
                return Endpoint.at(path)
        raise InvalidTargetError(
            f"Name one resource: {self.issuer}/mcp, or {self.issuer}/mcp/NAME. "
            "If this service has another address, set DEPUTIZE_PUBLIC_URL to it."
        )

    def _is_replay(self, token: GatewayToken) -> bool:
        """Processes of one client share a refresh token, and a reply can be lost, so only a late reuse counts."""
        if token.kind == "code":
            return token.spent
        allowed = timedelta(seconds=self._settings.refresh_reuse_seconds)
        return token.superseded_at is not None and token.superseded_at + allowed < now()

    def _path_of(self, grant: GatewayGrant) -> str:
        return grant.resource.removeprefix(self.issuer)


def _access_token(**_: object) -> str:
    return ACCESS_PREFIX + secrets.token_urlsafe(32)


def _refresh_token(**_: object) -> str:
    return "dpz_gr_" + secrets.token_urlsafe(32)


class _CodeGrant(rfc6749.AuthorizationCodeGrant[AuthlibClient, Any, _PresentedToken]):
    TOKEN_ENDPOINT_AUTH_METHODS = _AUTH_METHODS
    server: AuthorizationServer

    def validate_authorization_request_payload(self, redirect_uri: str) -> None:
        super().validate_authorization_request_payload(redirect_uri)
        self.server.audience(self.request)

    def save_authorization_code(self, code: str, request: _OAuthRequest) -> None:
        server, client = self.server, request.client
        consent: ConsentChoice = request.user
        grant = GatewayGrant(
            id=new_id("client"),
            client_id=client.row.id,
            client_name=client.name,
            redirect_uri=self.redirect_uri or "",
            resource=server.issuer + server.audience(request).path,
            connection_ids=consent.connection_ids,
            later_connections=consent.later_connections,
            confined_to=consent.confined_to,
            expires_at=now() + _LIFETIMES["code"],
            **consent.owner.columns,
        )
        client.row.forget_at = None
        server.tx.add(grant)
        server.tx.flush()
        server.issue("code", code, grant, code_challenge=request.payload.data["code_challenge"])
        chosen = grant.model_dump(include={"connection_ids", "later_connections"})
        clients.record_grant(server.tx, "client.authorized", grant, Actor(grant.user_id, "user"), **chosen)

    def query_authorization_code(self, code: str, client: AuthlibClient) -> _PresentedToken | None:
        found = self.server.redeemable("code", code, self.request)
        if found is None or not found.check_client(client):
            return None
        # OAuth 2.1 lets a client leave it out here, since PKCE binds the code.
        given = self.request.payload.redirect_uri
        return replace(found, is_redirect_checked=not given or urls.is_same_redirect(given, found.grant.redirect_uri))

    def delete_authorization_code(self, authorization_code: _PresentedToken) -> None:
        authorization_code.token.spent = True

    def authenticate_user(self, authorization_code: _PresentedToken) -> str:
        return authorization_code.grant.user_id


class _RefreshGrant(rfc6749.RefreshTokenGrant[AuthlibClient, Any, _PresentedToken]):
    TOKEN_ENDPOINT_AUTH_METHODS = _AUTH_METHODS
    INCLUDE_NEW_REFRESH_TOKEN = True
    server: AuthorizationServer

    def _validate_token_scope(self, token: _PresentedToken) -> None:
        """A client may repeat what it first asked for. It gets `tools` again."""

    def authenticate_refresh_token(self, refresh_token: str) -> _PresentedToken:
        found = self.server.redeemable("refresh_token", refresh_token, self.request)
        if found is None or not found.check_client(self.request.client):
            raise rfc6749.InvalidGrantError("That token is expired, revoked or another client's. Sign in again.")
        return found

    def authenticate_user(self, refresh_token: _PresentedToken) -> str:
        return refresh_token.grant.user_id

    def revoke_old_credential(self, refresh_token: _PresentedToken) -> None:
        token = refresh_token.token
        token.spent = True
        if token.predecessor_id and (predecessor := self.server.tx.get(GatewayToken, token.predecessor_id)):
            predecessor.superseded_at = predecessor.superseded_at or now()


class _RegistrationEndpoint(rfc7591.ClientRegistrationEndpoint[AuthlibClient]):
    server: Any

    def authenticate_token(self, request: rfc6749.JsonRequest) -> bool:
        """Registration is open, as MCP clients expect. It gives no access."""
        return True

    def extract_client_metadata(self, request: rfc6749.JsonRequest) -> dict[str, Any]:
        """Keeps only what we use, so that no fault elsewhere refuses a client. RFC 7591 lets us say what it gets."""
        given = request.payload.data
        if not isinstance(given, dict):
            raise rfc7591.InvalidClientMetadataError("Send a JSON object.")
        if not (redirect_uris := urls.usable_redirect_uris(given.get("redirect_uris"))):
            raise rfc7591.InvalidRedirectURIError(urls.REDIRECT_RULE)
        if (method := given.get("token_endpoint_auth_method") or "client_secret_basic") not in _AUTH_METHODS:
            raise rfc7591.InvalidClientMetadataError(
                f"`token_endpoint_auth_method` must be one of {', '.join(_AUTH_METHODS)}."
            )
        name = given.get("client_name")
        return ({"client_name": name} if isinstance(name, str) else {}) | {
            "redirect_uris": redirect_uris,
            "token_endpoint_auth_method": method,
            "grant_types": GRANT_TYPES,
            "response_types": ["code"],
            "scope": SCOPE,
        }

    def save_client(
        self, client_info: dict[str, Any], client_metadata: dict[str, Any], request: rfc6749.JsonRequest
    ) -> AuthlibClient:
        id, secret = client_info["client_id"], client_info.get("client_secret")
        return AuthlibClient(clients.store(self.server.tx, id, client_metadata, secret))


class _RevocationEndpoint(rfc7009.RevocationEndpoint[AuthlibClient, Any, _PresentedToken]):
    CLIENT_AUTH_METHODS = _AUTH_METHODS
    server: Any

    def query_token(self, token_string: str, token_type_hint: str) -> _PresentedToken | None:
        return AuthorizationServer.find(self.server, token_type_hint, token_string)

    def revoke_token(self, token: _PresentedToken, request: _OAuthRequest) -> None:
        clients.end_grant(
            self.server.tx.lock_user(token.grant.user_id), token.grant, Actor(token.grant.user_id, "user"), "by_client"
        )
