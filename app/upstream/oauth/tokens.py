"""Requests to a provider's token and revocation endpoints."""

import secrets
from collections.abc import Mapping
from functools import partial
from typing import Literal
from urllib.parse import urlsplit

from mcp.client import oauth as sdk

from app.core.config.servers import OAuthOptions
from app.core.outbound import Blocked, Outbound
from app.upstream.oauth import assertions
from app.upstream.oauth.challenge import read_scopes
from app.upstream.oauth.clients import sdk_metadata
from app.upstream.oauth.errors import Outage, Refusal, Unusable, quotable
from app.upstream.oauth.http import token_client
from app.upstream.oauth.values import Client, ConsentRequest, Discovered, Grant, Provider, same_issuer

TIMEOUT_SECONDS = 30

_STEPS = sdk.OAuthSteps()
_LONGEST_LIFE = 10 * 365 * 86_400


async def exchange_code(outbound: Outbound, options: OAuthOptions, request: ConsentRequest, code: str) -> Grant:
    params = {"code": code, "code_verifier": request.verifier, "redirect_uri": request.redirect_uri}
    endpoint = _Endpoint(outbound, options, request.provider, request.client, request.resource)
    return await endpoint.ask("authorization_code", request.scopes, params)


async def for_client(outbound: Outbound, options: OAuthOptions, found: Discovered, scopes: tuple[str, ...]) -> Grant:
    client = Client(kind="pre_registered", id=options.client_id or "")
    endpoint = _Endpoint(outbound, options, found.provider, client, found.resource)
    return await endpoint.ask("client_credentials", scopes, {"scope": " ".join(scopes) or None})


async def renew(outbound: Outbound, options: OAuthOptions, grant: Grant) -> Grant:
    """Goes to the endpoint that issued the grant, whatever the server has said since."""
    endpoint = _Endpoint(outbound, options, grant.provider, grant.client, grant.resource)
    if grant.type == "client_credentials":
        scopes = grant.requested_scopes
        return await endpoint.ask("client_credentials", scopes, {"scope": " ".join(scopes) or None})
    renewed = await endpoint.ask("refresh_token", grant.scopes, {"refresh_token": grant.refresh_token})
    kept = {"refresh_token": renewed.refresh_token or grant.refresh_token, "requested_scopes": grant.requested_scopes}
    return renewed.model_copy(update=kept)


async def is_forgotten(outbound: Outbound, options: OAuthOptions, request: ConsentRequest) -> bool:
    """Whether the provider has dropped the client. It checks the client before the code, so any code shows that."""
    try:
        await exchange_code(outbound, options, request, secrets.token_urlsafe(16))
    except (Refusal, Outage, Unusable) as error:
        return error.code == "client_rejected"
    return False


async def revoke(outbound: Outbound, options: OAuthOptions, grant: Grant) -> None:
    await _Endpoint(outbound, options, grant.provider, grant.client, grant.resource).revoke(grant)


class _Endpoint:
    def __init__(
        self, outbound: Outbound, options: OAuthOptions, provider: Provider, client: Client, resource: str
    ) -> None:
        self._options, self._provider, self._client, self._resource = options, provider, client, resource
        self._context = sdk.StepContext(
            server_url=resource,
            settings=sdk.ServerSettings(token_timeout=TIMEOUT_SECONDS),
            http_client_factory=partial(token_client, outbound),
        )
        self._metadata = sdk_metadata(provider)

    async def ask(
        self,
        grant_type: Literal["authorization_code", "refresh_token", "client_credentials"],
        scopes: tuple[str, ...],
        params: Mapping[str, str | None],
    ) -> Grant:
        resource = self._resource if self._options.send_resource else None
        form = {"scope": None, "resource": resource, **self._options.token_params, "grant_type": grant_type, **params}
        discovery = sdk.Discovery(authorization_server=self._metadata, resource=self._resource)
        try:
            tokens = await _STEPS.request_tokens(self._context, discovery, self._credentials(), scopes, **form)
        except (sdk.OAuthError, Blocked) as error:
            raise self._explain(
                error, *(params.get(name) for name in ("code", "code_verifier", "refresh_token"))
            ) from None
        if tokens.token_type.lower() in ("dpop", "pop", "n_a"):
            raise Unusable("unsupported_token_type", "The provider issued a token that is not a bearer token.")
        # The way of authenticating that worked is the only one that is tried from now on.
        method = tokens.client.token_endpoint_auth_method if tokens.client else None
        return Grant(
            type="client_credentials" if grant_type == "client_credentials" else "authorization_code",
            access_token=tokens.access_token,
            refresh_token=None if grant_type == "client_credentials" else tokens.refresh_token,
            issued_at=tokens.issued_at,
            expires_at=tokens.expires_at and min(tokens.expires_at, tokens.issued_at + _LONGEST_LIFE),
            scopes=read_scopes(tokens.scopes),
            requested_scopes=scopes,
            provider=self._provider,
            client=self._client.model_copy(update={"auth_method": method}),
            resource=self._resource,
        )

    async def revoke(self, grant: Grant) -> None:
        tokens = sdk.Tokens(
            access_token=grant.access_token,
            refresh_token=grant.refresh_token,
            authorization_server=self._metadata,
            client=self._credentials(),
        )
        try:
            await _STEPS.revoke(self._context, tokens)
        except (sdk.OAuthError, Blocked) as error:
            raise self._explain(error, grant.access_token, grant.refresh_token) from None

    def _credentials(self) -> sdk.RegisteredClient:
        client, options, issuer = self._client, self._options, self._provider.issuer
        secret, method, signer = client.secret, client.auth_method, None
        if client.kind == "pre_registered":
            self._require_same_client()
            secret = options.client_secret
            method = options.token_endpoint_auth_method or (method if (method or "").startswith("client_") else None)
            if options.private_key:
                assertions.sign(options, issuer)  # The SDK would report a bad key as an outage.
                signer = self._sign
        return sdk.RegisteredClient(
            issuer=issuer,
            client_id=client.id,
            client_secret=secret,
            token_endpoint_auth_method=method if secret else "none",
            assertion_provider=signer,
        )

    async def _sign(self, issuer: str) -> str:
        return assertions.sign(self._options, self._provider.declared_issuer or issuer)

    def _require_same_client(self) -> None:
        options = self._options
        if options.client_id is None:
            detail = (
                "The client that this grant was issued to is gone from the operator's list. Put it back, or reconnect."
            )
            raise Outage(detail, code="client_missing")
        moved = options.issuer is not None and not same_issuer(options.issuer, self._provider.issuer)
        if options.client_id != self._client.id or moved:
            raise Refusal("grant_refused", "The server's OAuth client was replaced after this consent. Reconnect.")

    def _explain(self, error: sdk.OAuthError | Blocked, *sent: str | None) -> Outage | Refusal:
        if isinstance(error, Blocked):
            return Outage(error.detail, code=error.code)
        host = urlsplit(self._provider.token_endpoint).netloc
        # A reply with no token in it is a fault, and no verdict on the grant.
        if error.reason == "invalid_response":
            return Outage(f"The provider at {host} answered with no usable token. Try again later.")
        status = error.response.status_code if error.response is not None else 0
        if isinstance(error, sdk.OAuthUnavailableError) or 300 <= status < 400:
            why = "it did not answer in time" if error.reason == "timeout" else "it gave no usable answer"
            why = "it could not be reached" if error.reason == "network_error" else why
            return Outage(f"The provider at {host} is not available: {why}. Try again later.", error.retry_after)
        known = (*sent, self._client.secret, self._options.client_secret, *self._options.token_params.values())
        said = ": ".join(filter(None, (quotable(text, known) for text in (error.error_code, error.description))))
        said = said or f"HTTP {status}"
        if error.reason in ("client_rejected", "unsupported_auth_method"):
            return Refusal("client_rejected", f"The provider at {host} does not accept our OAuth client ({said}).")
        return Refusal("grant_refused", f"The provider at {host} refused to issue a token ({said}).")
