"""Signing in with OpenID Connect. A flow lives in a sealed cookie, so only the browser that began it can end it."""

import asyncio
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, get_args

import structlog
from authlib.common.errors import AuthlibBaseError
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from app.accounts import invitations, service
from app.accounts.deps import AccountServices
from app.accounts.models import Account
from app.accounts.schemas import Email, OpenIdMetadata, Provider
from app.auth import credentials, users
from app.auth.jwts import CLOCK_SKEW_SECONDS, FETCH_ERRORS, FRESH_SECONDS, TOKEN_ERRORS, fetch_object
from app.auth.redirects import is_own_path
from app.auth.schemas import UserCreate
from app.core.config import Algorithm, OpenIdProvider
from app.core.db.database import Database
from app.core.db.models import SYSTEM
from app.core.db.transaction import Transaction
from app.core.deps import BaseServices
from app.core.errors import BadRequest, Forbidden, NotFound, Unavailable, UpstreamFailed
from app.core.ids import new_id
from app.core.sealing import Sealer
from app.core.settings import Settings

if TYPE_CHECKING:  # Authlib's client is imported on first use, since many deployments have no such provider.
    from authlib.integrations.httpx_client import AsyncOAuth2Client

log = structlog.get_logger()

FLOW_SECONDS = 15 * 60

_EMAIL = TypeAdapter(Email)
_MAX_NEXT_LENGTH = 2000  # It must fit in a cookie.


@dataclass(frozen=True)
class _Identity:
    issuer: str
    claims: dict[str, Any]
    access_token: str

    @property
    def subject(self) -> str:
        return str(self.claims["sub"])


@dataclass(frozen=True)
class _RelyingParty:
    services: AccountServices
    provider: OpenIdProvider
    redirect_uri: str

    async def authorization_url(self, *, state: str, nonce: str, verifier: str) -> str:
        endpoint = str((await self._metadata()).authorization_endpoint)
        async with self._client() as client:
            return client.create_authorization_url(endpoint, state=state, nonce=nonce, code_verifier=verifier)[0]

    async def identify(self, code: str, *, named_issuer: str | None, nonce: str, verifier: str) -> _Identity:
        from authlib.oidc.core import CodeIDToken

        metadata = await self._metadata()
        try:
            if named_issuer not in (None, metadata.issuer):
                raise ValueError("The answer names another issuer.")
            async with asyncio.timeout(20), self._client() as client:
                tokens = await client.fetch_token(
                    str(metadata.token_endpoint), grant_type="authorization_code", code=code, code_verifier=verifier
                )
            keys = self.services.key_sets
            signed = await keys.decode(str(metadata.jwks_uri), tokens["id_token"], get_args(Algorithm))
            expected = {"nonce": nonce, "client_id": self.provider.client_id, "access_token": tokens["access_token"]}
            claims = CodeIDToken(signed.claims, signed.header, {"iss": {"values": [metadata.issuer]}}, expected)
            claims.validate(leeway=CLOCK_SKEW_SECONDS)
            if not (isinstance(claims["sub"], str) and 0 < len(claims["sub"]) < 256 and claims["sub"].isprintable()):
                raise ValueError("The subject is not 1 to 255 printable characters.")
        except (AuthlibBaseError, *FETCH_ERRORS, *TOKEN_ERRORS) as error:
            raise self._failed("did not confirm who you are", error) from None
        return _Identity(metadata.issuer, dict(claims), tokens["access_token"])

    async def profile(self, identity: _Identity) -> dict[str, Any]:
        """Some providers put the email in the ID token, and others only behind their UserInfo endpoint."""
        endpoint = (await self._metadata()).userinfo_endpoint
        if "email" in identity.claims or endpoint is None:
            return identity.claims
        try:
            profile = await fetch_object(
                self.services.outbound, str(endpoint), {"Authorization": f"Bearer {identity.access_token}"}
            )
            if profile.get("sub") != identity.subject:
                raise ValueError("UserInfo describes another subject.")
        except FETCH_ERRORS as error:
            raise self._failed("did not give your email", error) from None
        return profile

    async def _metadata(self) -> OpenIdMetadata:
        issuer, discovered = self.provider.issuer.rstrip("/"), self.services.openid_metadata
        if issuer not in discovered or monotonic() - discovered[issuer][1] > FRESH_SECONDS:
            try:
                document = await fetch_object(self.services.outbound, f"{issuer}/.well-known/openid-configuration")
                metadata = OpenIdMetadata.model_validate(document)
                if metadata.issuer.rstrip("/") != issuer:
                    raise ValueError(f"Its metadata names the issuer {metadata.issuer}.")
            except FETCH_ERRORS as error:
                raise self._failed("cannot be reached as it is configured", error) from None
            discovered[issuer] = metadata, monotonic()
        return discovered[issuer][0]

    def _client(self) -> "AsyncOAuth2Client":
        from authlib.integrations.httpx_client import AsyncOAuth2Client

        provider = self.provider
        return AsyncOAuth2Client(
            provider.client_id,
            provider.client_secret,
            token_endpoint_auth_method=provider.token_endpoint_auth_method if provider.client_secret else "none",
            scope=" ".join(provider.scopes),
            redirect_uri=self.redirect_uri,
            code_challenge_method="S256",
            transport=self.services.outbound.transport,
            trust_env=False,
            timeout=20,
        )

    def _failed(self, what: str, error: Exception) -> UpstreamFailed:
        log.warning("sign-in failed", issuer=self.provider.issuer, cause=f"{type(error).__name__}: {error}"[:500])
        return UpstreamFailed("provider_failed", f"The provider {what}. Try again. The service's log has the cause.")


def _random() -> str:
    return secrets.token_urlsafe(32)


class _SignInFlow(BaseModel):
    next: str
    invitation_id: str | None
    state: str = Field(default_factory=_random)
    nonce: str = Field(default_factory=_random)
    verifier: str = Field(default_factory=_random)
    began_at: float = Field(default_factory=time.time)


def providers(services: BaseServices) -> list[Provider]:
    listed = services.config.sign_in.openid.items()
    return [
        Provider(name=name, title=provider.title or name, url=_start_url(services.settings, name))
        for name, provider in listed
    ]


async def begin(services: AccountServices, name: str, *, next: str, invitation: str | None) -> tuple[str, str]:
    """Returns the provider's page, and the cookie for the browser that is sent there."""
    party = _relying_party(services, name)
    invitation_id = (await invitations.find_open(services.db, invitation)).id if invitation else None
    flow = _SignInFlow(
        next=next if is_own_path(next) and len(next) <= _MAX_NEXT_LENGTH else "/", invitation_id=invitation_id
    )
    url = await party.authorization_url(state=flow.state, nonce=flow.nonce, verifier=flow.verifier)
    return url, services.sealer.seal(flow.model_dump_json(), _seal_context(name))


async def finish(services: AccountServices, name: str, cookie: str, answer: Mapping[str, str]) -> tuple[str, str]:
    """Returns where to go next, and a session's secret."""
    party, flow = _relying_party(services, name), _open_flow(services.sealer, name, cookie, answer.get("state", ""))
    if "error" in answer or "code" not in answer:
        raise Forbidden("sign_in_refused", "The provider did not sign you in. Try again, or ask its admin for access.")
    identity = await party.identify(
        answer["code"], named_issuer=answer.get("iss"), nonce=flow.nonce, verifier=flow.verifier
    )
    if flow.invitation_id is None:
        secret = await _sign_in(services.db, party, identity)
    else:
        invitation = await services.db.read(partial(invitations.require_open, id=flow.invitation_id))
        secret = await invitations.accept(services, invitation, subject=(identity.issuer, identity.subject))
    return services.settings.public_url + flow.next, secret


async def _sign_in(db: Database, party: _RelyingParty, identity: _Identity) -> str:
    known = await db.read(lambda session: service.of_subject(session, identity.issuer, identity.subject))
    may_admit = known is None and party.provider.admit_domains
    email = _admitted_email(party.provider, await party.profile(identity)) if may_admit else None

    def open_session(tx: Transaction) -> str:
        account = service.of_subject(tx, identity.issuer, identity.subject)
        return service.open_session(tx, account or _admit(tx, party.provider, identity, email))

    return await db.write(open_session, lock=[known.user_id, credentials.LOCK] if known else service.locks(None))


def _admitted_email(provider: OpenIdProvider, profile: dict[str, Any]) -> str | None:
    try:
        email = _EMAIL.validate_python(profile.get("email"))
    except ValidationError:
        return None
    verified = profile.get("email_verified", provider.trust_email) in (True, "true")
    return email if verified and {"*", email.partition("@")[2]} & set(provider.admit_domains) else None


def _admit(tx: Transaction, provider: OpenIdProvider, identity: _Identity, email: str | None) -> Account:
    # An equal email never joins a subject to an account, since whoever runs the provider can claim any.
    if email is None or service.with_email(tx, email) or users.find_by_name(tx, service.user_name(email)):
        raise Forbidden("not_invited", "No account here signs in that way. Ask an admin for an invitation.")
    if provider.team is None:
        users.require_not_erased(tx, service.user_name(email))
    user = users.add(tx, UserCreate(user=service.user_name(email), team=provider.team), SYSTEM)
    user.email = email
    account = Account(
        id=new_id("acct"), email=email, issuer=identity.issuer, subject=identity.subject, **user.owner.columns
    )
    tx.add(account)
    service.record(tx, "account.created", account)
    return account


def _open_flow(sealer: Sealer, name: str, cookie: str, state: str) -> _SignInFlow:
    try:
        flow = _SignInFlow.model_validate_json(sealer.open(cookie, _seal_context(name)))
    except (ValueError, Unavailable):
        flow = None
    is_ours = flow is not None and secrets.compare_digest(flow.state.encode(), state.encode(errors="replace"))
    if flow is None or not is_ours or time.time() - flow.began_at > FLOW_SECONDS:
        raise BadRequest("flow_expired", "This sign-in has expired, or began in another browser. Start it again.")
    return flow


def _relying_party(services: AccountServices, name: str) -> _RelyingParty:
    if name not in services.config.sign_in.openid:
        raise NotFound("not_found", "There is no such provider. GET /v1/sign-in lists them.")
    return _RelyingParty(
        services, services.config.sign_in.openid[name], f"{_start_url(services.settings, name)}/callback"
    )


def _start_url(settings: Settings, name: str) -> str:
    return f"{settings.public_url}/openid/{name}"


def _seal_context(name: str) -> bytes:
    return f"openid flow\0{name}".encode()
