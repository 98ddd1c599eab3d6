"""Speaks OpenID Connect to one provider, through Authlib."""

import asyncio
from dataclasses import dataclass
from time import monotonic
from typing import Any, get_args

import structlog
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from authlib.oidc.core import CodeIDToken
from pydantic import BaseModel, HttpUrl

from app.auth.key_sets import FETCH_FAULTS, FRESH_SECONDS, TOKEN_FAULTS, KeySets, fetch_object
from app.core.config.sign_in import Algorithm, OpenIdProvider
from app.core.errors import UpstreamFailed
from app.core.runtime import Runtime

log = structlog.get_logger()

_CLOCK_SKEW = 60


class _Metadata(BaseModel):
    issuer: str
    authorization_endpoint: HttpUrl
    token_endpoint: HttpUrl
    jwks_uri: HttpUrl
    userinfo_endpoint: HttpUrl | None = None


class _Discovered(dict[str, tuple[_Metadata, float]]):
    def __init__(self, _: Runtime) -> None:
        super().__init__()


@dataclass(frozen=True)
class Identity:
    issuer: str
    claims: dict[str, Any]
    access_token: str

    @property
    def subject(self) -> str:
        return str(self.claims["sub"])


@dataclass(frozen=True)
class RelyingParty:
    rt: Runtime
    provider: OpenIdProvider
    redirect_uri: str

    async def authorization_url(self, *, state: str, nonce: str, verifier: str) -> str:
        endpoint = str((await self._metadata()).authorization_endpoint)
        async with self._client() as client:
            return client.create_authorization_url(endpoint, state=state, nonce=nonce, code_verifier=verifier)[0]

    async def identify(self, code: str, *, named_issuer: str | None, nonce: str, verifier: str) -> Identity:
        metadata = await self._metadata()
        try:
            if named_issuer not in (None, metadata.issuer):
                raise ValueError("The answer names another issuer.")
            async with asyncio.timeout(20), self._client() as client:
                tokens = await client.fetch_token(
                    str(metadata.token_endpoint), grant_type="authorization_code", code=code, code_verifier=verifier
                )
            keys = self.rt.shared(KeySets)
            signed = await keys.decode(str(metadata.jwks_uri), tokens["id_token"], get_args(Algorithm))
            expected = {"nonce": nonce, "client_id": self.provider.client_id, "access_token": tokens["access_token"]}
            claims = CodeIDToken(signed.claims, signed.header, {"iss": {"values": [metadata.issuer]}}, expected)
            claims.validate(leeway=_CLOCK_SKEW)
            if not (isinstance(claims["sub"], str) and 0 < len(claims["sub"]) < 256 and claims["sub"].isprintable()):
                raise ValueError("The subject is not 1 to 255 printable characters.")
        except (AuthlibBaseError, *FETCH_FAULTS, *TOKEN_FAULTS) as error:
            raise self._failed("did not confirm who you are", error) from None
        return Identity(metadata.issuer, dict(claims), tokens["access_token"])

    async def profile(self, identity: Identity) -> dict[str, Any]:
        """Some providers put the email in the ID token, and others only behind their UserInfo endpoint."""
        endpoint = (await self._metadata()).userinfo_endpoint
        if "email" in identity.claims or endpoint is None:
            return identity.claims
        try:
            profile = await fetch_object(self.rt, str(endpoint), {"Authorization": f"Bearer {identity.access_token}"})
            if profile.get("sub") != identity.subject:
                raise ValueError("UserInfo describes another subject.")
        except FETCH_FAULTS as error:
            raise self._failed("did not give your email", error) from None
        return profile

    async def _metadata(self) -> _Metadata:
        issuer, discovered = self.provider.issuer.rstrip("/"), self.rt.shared(_Discovered)
        if issuer not in discovered or monotonic() - discovered[issuer][1] > FRESH_SECONDS:
            try:
                document = await fetch_object(self.rt, f"{issuer}/.well-known/openid-configuration")
                metadata = _Metadata.model_validate(document)
                if metadata.issuer.rstrip("/") != issuer:
                    raise ValueError(f"Its metadata names the issuer {metadata.issuer}.")
            except FETCH_FAULTS as error:
                raise self._failed("cannot be reached as it is configured", error) from None
            discovered[issuer] = metadata, monotonic()
        return discovered[issuer][0]

    def _client(self) -> AsyncOAuth2Client:
        provider = self.provider
        return AsyncOAuth2Client(
            provider.client_id,
            provider.client_secret,
            token_endpoint_auth_method=provider.token_endpoint_auth_method if provider.client_secret else "none",
            scope=" ".join(provider.scopes),
            redirect_uri=self.redirect_uri,
            code_challenge_method="S256",
            transport=self.rt.outbound.transport,
            trust_env=False,
            timeout=20,
        )

    def _failed(self, what: str, error: Exception) -> UpstreamFailed:
        log.warning("sign-in failed", issuer=self.provider.issuer, cause=f"{type(error).__name__}: {error}"[:500])
        return UpstreamFailed("provider_failed", f"The provider {what}. Try again. The service's log has the cause.")
