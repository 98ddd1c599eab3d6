"""Requests to a provider's token and revocation endpoints, and repairs to their non-standard replies."""

import re
import secrets
import time
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

import httpx2
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from joserfc import jwt
from joserfc.jwk import ECKey, OKPKey, RSAKey
from mcp.client import oauth as sdk

from app.core.config import OAuthOptions
from app.core.outbound import Blocked, Outbound
from app.upstream.oauth import errors
from app.upstream.oauth.clients import sdk_metadata
from app.upstream.oauth.discovery import MAX_DOCUMENT_BYTES, json_object
from app.upstream.oauth.values import (
    ConsentRequest,
    DiscoveryResult,
    OAuthProvider,
    ProviderClient,
    UpstreamGrant,
    read_scopes,
    same_issuer,
)

TIMEOUT_SECONDS = 30

_STEPS = sdk.OAuthSteps()
_MAX_TOKEN_SECONDS = 10 * 365 * 86_400


# Codes for a temporary failure. Slack sends its own with HTTP 200.
_TRANSIENT_ERRORS = {
    "ratelimited",
    "rate_limited",
    "rate_limit_exceeded",
    "slow_down",
    "too_many_requests",
    "request_timeout",
}
_TRANSIENT_ERRORS |= {"internal_error", "internal_server_error", "fatal_error", "service_unavailable", "timeout"}
_REFUSAL_ERRORS = {"invalid_grant", "invalid_client", "unauthorized_client", "invalid_token", "access_denied"}
_CLIENT_ERRORS = {"invalid_client_id", "bad_client_secret", "incorrect_client_credentials", "invalid_client_secret"}

_CAMEL_CASE = {
    "accessToken": "access_token",
    "refreshToken": "refresh_token",
    "expiresIn": "expires_in",
    "tokenType": "token_type",
}

_CURVES = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}
_ASSERTION_SECONDS = 120


async def exchange_code(outbound: Outbound, options: OAuthOptions, request: ConsentRequest, code: str) -> UpstreamGrant:
    params = {"code": code, "code_verifier": request.verifier, "redirect_uri": request.redirect_uri}
    endpoint = _TokenEndpoint(outbound, options, request.provider, request.client, request.resource)
    return await endpoint.request_grant("authorization_code", request.scopes, params)


async def request_client_credentials(
    outbound: Outbound, options: OAuthOptions, found: DiscoveryResult, scopes: tuple[str, ...]
) -> UpstreamGrant:
    client = ProviderClient(kind="pre_registered", id=options.client_id or "")
    endpoint = _TokenEndpoint(outbound, options, found.provider, client, found.resource)
    return await endpoint.request_grant("client_credentials", scopes, {"scope": " ".join(scopes) or None})


async def renew(outbound: Outbound, options: OAuthOptions, grant: UpstreamGrant) -> UpstreamGrant:
    """Uses the endpoint that issued the grant, even if the server's metadata has changed since."""
    endpoint = _TokenEndpoint(outbound, options, grant.provider, grant.client, grant.resource)
    if grant.type == "client_credentials":
        scopes = grant.requested_scopes
        return await endpoint.request_grant("client_credentials", scopes, {"scope": " ".join(scopes) or None})
    renewed = await endpoint.request_grant("refresh_token", grant.scopes, {"refresh_token": grant.refresh_token})
    kept = {"refresh_token": renewed.refresh_token or grant.refresh_token, "requested_scopes": grant.requested_scopes}
    return renewed.model_copy(update=kept)


async def is_client_deleted(outbound: Outbound, options: OAuthOptions, request: ConsentRequest) -> bool:
    """Whether the provider has deleted our client. It checks the client before the code, so a made-up code will do."""
    try:
        await exchange_code(outbound, options, request, secrets.token_urlsafe(16))
    except (errors.ProviderRefusal, errors.ProviderOutage, errors.OAuthSetupError) as error:
        return error.code == "client_rejected"
    return False


async def revoke(outbound: Outbound, options: OAuthOptions, grant: UpstreamGrant) -> None:
    await _TokenEndpoint(outbound, options, grant.provider, grant.client, grant.resource).revoke(grant)


class _TokenEndpoint:
    def __init__(
        self, outbound: Outbound, options: OAuthOptions, provider: OAuthProvider, client: ProviderClient, resource: str
    ) -> None:
        self._options, self._provider, self._client, self._resource = options, provider, client, resource
        self._issued: dict[str, Any] = {}
        self._context = sdk.StepContext(
            server_url=resource,
            settings=sdk.ServerSettings(token_timeout=TIMEOUT_SECONDS),
            http_client_factory=partial(_token_http_client, outbound, self._issued),
        )
        self._metadata = sdk_metadata(provider)

    async def request_grant(
        self,
        grant_type: Literal["authorization_code", "refresh_token", "client_credentials"],
        scopes: tuple[str, ...],
        params: Mapping[str, str | None],
    ) -> UpstreamGrant:
        resource = self._resource if self._options.send_resource else None
        form = {"scope": None, "resource": resource, **self._options.token_params, "grant_type": grant_type, **params}
        discovery = sdk.Discovery(authorization_server=self._metadata, resource=self._resource)
        try:
            tokens = await self._request_tokens(discovery, scopes, form)
        except (sdk.OAuthError, Blocked) as error:
            if self._issued.get("access_token") or self._issued.get("refresh_token"):
                raise self._unusable("unusable_token", "The provider's reply held no usable access token.") from None
            raise self._to_error(
                error, *(params.get(name) for name in ("code", "code_verifier", "refresh_token"))
            ) from None
        if tokens.token_type.lower() in ("dpop", "pop", "n_a"):
            raise self._unusable("unsupported_token_type", "The provider issued a token that is not a bearer token.")
        # The way of authenticating that worked is the only one that is tried from now on.
        method = tokens.client.token_endpoint_auth_method if tokens.client else None
        return UpstreamGrant(
            type="client_credentials" if grant_type == "client_credentials" else "authorization_code",
            access_token=tokens.access_token,
            refresh_token=None if grant_type == "client_credentials" else tokens.refresh_token,
            issued_at=tokens.issued_at,
            expires_at=tokens.expires_at and min(tokens.expires_at, tokens.issued_at + _MAX_TOKEN_SECONDS),
            scopes=read_scopes(tokens.scopes),
            requested_scopes=scopes,
            provider=self._provider,
            client=self._client.model_copy(update={"auth_method": method}),
            resource=self._resource,
        )

    async def _request_tokens(
        self, discovery: sdk.Discovery, scopes: tuple[str, ...], form: dict[str, str | None]
    ) -> sdk.Tokens:
        """Asks once more after a refusal of the request's form, which leaves the code or the refresh token unspent."""
        client, grant_type = self._credentials(), form["grant_type"]
        try:
            return await _STEPS.request_tokens(self._context, discovery, client, scopes, **form)
        except sdk.OAuthError as error:
            is_new_client = self._client.kind == "dynamic" and grant_type == "authorization_code"
            if form["resource"] and grant_type != "client_credentials" and _refuses_resource(error):
                form = form | {"resource": None}  # The consent named it, so the token is still for this server.
            elif error.reason == "client_rejected" and is_new_client and client.client_secret:
                # Some providers register one way of authenticating, and expect another.
                client = client.model_copy(update={"token_endpoint_auth_method": None})
            else:
                raise
        return await _STEPS.request_tokens(self._context, discovery, client, scopes, **form)

    def _unusable(self, code: str, detail: str) -> errors.UnusableToken:
        issued = UpstreamGrant(
            type="authorization_code",
            access_token=self._issued.get("access_token", ""),
            refresh_token=self._issued.get("refresh_token"),
            issued_at=time.time(),
            provider=self._provider,
            client=self._client,
            resource=self._resource,
        )
        return errors.UnusableToken(code, detail, issued)

    async def revoke(self, grant: UpstreamGrant) -> None:
        # Not validated, since an access token that no header could carry can still be revoked.
        tokens = sdk.Tokens.model_construct(
            access_token=grant.access_token,
            refresh_token=grant.refresh_token,
            authorization_server=self._metadata,
            client=self._credentials(),
        )
        try:
            await _STEPS.revoke(self._context, tokens)
        except (sdk.OAuthError, Blocked) as error:
            raise self._to_error(error, grant.access_token, grant.refresh_token) from None

    def _credentials(self) -> sdk.RegisteredClient:
        client, options, issuer = self._client, self._options, self._provider.issuer
        secret, method, signer = client.secret, client.auth_method, None
        if client.kind == "pre_registered":
            self._require_same_client()
            secret = options.client_secret
            method = options.token_endpoint_auth_method or (method if (method or "").startswith("client_") else None)
            if options.private_key:
                sign_assertion(options, issuer)  # The SDK would report a bad key as an outage.
                signer = self._sign
        return sdk.RegisteredClient(
            issuer=issuer,
            client_id=client.id,
            client_secret=secret,
            token_endpoint_auth_method=method if secret else "none",
            assertion_provider=signer,
        )

    async def _sign(self, issuer: str) -> str:
        return sign_assertion(self._options, self._provider.declared_issuer or issuer)

    def _require_same_client(self) -> None:
        options = self._options
        if options.client_id is None:
            detail = (
                "The client that this grant was issued to is gone from the operator's list. Put it back, or reconnect."
            )
            raise errors.ProviderOutage(detail, code="client_missing")
        moved = options.issuer is not None and not same_issuer(options.issuer, self._provider.issuer)
        if options.client_id != self._client.id or moved:
            raise errors.ProviderRefusal(
                "grant_refused", "The server's OAuth client was replaced after this consent. Reconnect."
            )

    def _to_error(
        self, error: sdk.OAuthError | Blocked, *sent: str | None
    ) -> errors.ProviderOutage | errors.ProviderRefusal:
        if isinstance(error, Blocked):
            return errors.ProviderOutage(error.detail, code=error.code)
        host = urlsplit(self._provider.token_endpoint).netloc
        # A reply with no token in it is a fault, and does not mean that the grant was refused.
        if error.reason == "invalid_response":
            return errors.ProviderOutage(f"The provider at {host} answered with no usable token. Try again later.")
        status = error.response.status_code if error.response is not None else 0
        if isinstance(error, sdk.OAuthUnavailableError) or 300 <= status < 400:
            why = "it did not answer in time" if error.reason == "timeout" else "it gave no usable answer"
            why = "it could not be reached" if error.reason == "network_error" else why
            why = str(error.__cause__) if isinstance(error.__cause__, httpx2.ConnectError) else why
            return errors.ProviderOutage(
                f"The provider at {host} is not available: {why}. Try again later.", error.retry_after
            )
        known = (*sent, self._client.secret, self._options.client_secret, *self._options.token_params.values())
        reason = ": ".join(
            filter(None, (errors.sanitize_message(text, known) for text in (error.error_code, error.description)))
        )
        reason = reason or f"HTTP {status}"
        if error.reason in ("client_rejected", "unsupported_auth_method"):
            return errors.ProviderRefusal(
                "client_rejected", f"The provider at {host} does not accept our OAuth client ({reason})."
            )
        kind = errors.UnexplainedRefusal if error.error_code in (None, "unauthorized") else errors.ProviderRefusal
        return kind("grant_refused", f"The provider at {host} refused to issue a token ({reason}).")


def _refuses_resource(error: sdk.OAuthError) -> bool:
    names_it = error.error_code == "invalid_request" and "resource" in (error.description or "").lower()
    return names_it or error.error_code == "invalid_target"


def _token_http_client(outbound: Outbound, issued: dict[str, Any]) -> httpx2.AsyncClient:
    """`issued` receives the fields of a successful reply, which the SDK drops if it cannot use all of them."""
    return httpx2.AsyncClient(transport=_NormalizingTransport(outbound, issued), trust_env=False)


class _NormalizingTransport(httpx2.AsyncBaseTransport):
    """Rewrites a token endpoint's reply in the form of RFC 6749, the only one that the SDK reads."""

    def __init__(self, outbound: Outbound, issued: dict[str, Any]) -> None:
        self._transport = outbound.transport
        self._issued = issued

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        request.extensions["max_reply_bytes"] = MAX_DOCUMENT_BYTES
        reply = await self._transport.handle_async_request(request)
        try:
            body = await reply.aread()
        finally:
            await reply.aclose()
        status, fields = normalize_token_reply(reply.status_code, body)
        if status < 300:
            self._issued.update(fields)
        kept = {name: reply.headers[name] for name in ("retry-after", "location") if name in reply.headers}
        return httpx2.Response(status, headers=[(k.encode(), v.encode()) for k, v in kept.items()], json=fields)


def normalize_token_reply(status: int, body: bytes) -> tuple[int, dict[str, Any]]:
    text = body.decode(errors="replace").strip()
    is_page = text.startswith("<")
    fields = json_object(body)
    if fields is None:
        fields = {} if is_page else dict(parse_qsl(text))
    if 200 <= status < 300 and fields.get("ok") is not False and not fields.get("error"):
        return status, _token_fields(fields)
    error = _error_code(fields, "" if is_page else text)
    if error in _TRANSIENT_ERRORS or (error is None and is_page and status in (400, 401)):
        return 503, {}
    if error not in _REFUSAL_ERRORS and status not in (200, 400, 401):
        # A firewall, a redirect or a broken deployment has not refused the grant.
        return status if 300 <= status < 400 else 503, {}
    reply = {"error": "invalid_client" if error in _CLIENT_ERRORS else error}
    reply["error_description"] = fields.get("error_description") or fields.get("message")
    return 400 if status < 300 else status, {name: value for name, value in reply.items() if value}


def _error_code(fields: dict[str, Any], text: str) -> str | None:
    named = fields.get("error")
    if isinstance(named, str) and errors.ERROR_CODE.fullmatch(named):
        return named.lower()
    found = re.search("invalid_grant|invalid_client", text)
    return found[0] if found else None


def _token_fields(reply: dict[str, Any]) -> dict[str, Any]:
    places = [reply, *(reply.get(name) for name in ("authed_user", "data", "result", "token"))]
    renamed = [{_CAMEL_CASE.get(k, k): v for k, v in each.items()} for each in places if isinstance(each, dict)]
    fields = next((each for each in renamed if each.get("access_token")), renamed[0])
    if isinstance(token := fields.get("access_token"), str):
        fields["access_token"] = token.removeprefix("Bearer ")
    if "expires_in" not in fields and isinstance(at := fields.get("expires_at"), int) and 0 < at < 10**11:
        fields["expires_in"] = at - time.time()
    kinds = {"access_token": str, "refresh_token": str, "token_type": str, "scope": str | list}
    kept = {name: fields[name] for name, kind in kinds.items() if isinstance(fields.get(name), kind)}
    if isinstance(kept.get("scope"), list):
        kept["scope"] = " ".join(map(str, kept["scope"]))
    return kept | ({"expires_in": str(fields["expires_in"])} if "expires_in" in fields else {})


def sign_assertion(options: OAuthOptions, audience: str) -> str:
    """A signed JWT that takes the place of a client secret (RFC 7523)."""
    # A key that passed through an environment variable often has its line breaks escaped.
    pem = (options.private_key or "").replace("\\n", "\n").strip().encode()
    key, algorithms = _load_private_key(pem)
    algorithm = options.signing_algorithm or algorithms[0]
    if algorithm not in algorithms:
        detail = f"This private_key cannot sign with that signing_algorithm. Use {' or '.join(algorithms)}."
        raise errors.OAuthSetupError("invalid_private_key", detail, setting="signing_algorithm")
    issued = int(time.time())
    header = {"alg": algorithm} | ({"kid": options.key_id} if options.key_id else {})
    claims = {"iss": options.client_id, "sub": options.client_id, "aud": audience, "jti": secrets.token_urlsafe(16)}
    with warnings.catch_warnings(action="ignore"):  # EdDSA has a newer name, which few providers know.
        return jwt.encode(
            header, claims | {"iat": issued, "exp": issued + _ASSERTION_SECONDS}, key, algorithms=[algorithm]
        )


def _load_private_key(pem: bytes) -> tuple[RSAKey | ECKey | OKPKey, tuple[str, ...]]:
    try:
        key = load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048:
        return RSAKey(key, pem), ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES:
        return ECKey(key, pem), (_CURVES[key.curve.name],)
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return OKPKey(key, pem), ("EdDSA", "Ed25519")
    raise errors.OAuthSetupError(
        "invalid_private_key",
        "The private_key cannot be used. Give an unencrypted key in PEM: RSA of 2,048 bits or more, EC or Ed25519.",
        setting="private_key",
    )
