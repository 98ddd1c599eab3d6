"""Signing in with OpenID Connect. A flow lives in a sealed cookie, so only the browser that began it can end it."""

import re
import secrets
import time
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from app.accounts import invitations, service
from app.accounts.models import Account, Invitation
from app.accounts.relying_party import Identity, RelyingParty
from app.accounts.schemas import Email, Provider
from app.auth import credentials, users
from app.auth.schemas import UserCreate
from app.core.config.sign_in import OpenIdProvider
from app.core.db.models import SYSTEM
from app.core.db.transaction import Tx
from app.core.errors import BadRequest, Forbidden, NotFound, Unavailable
from app.core.ids import new_id
from app.core.runtime import Runtime

FLOW_SECONDS = 15 * 60

_EMAIL = TypeAdapter(Email)
# Printable ASCII with no backslash, one slash to begin with, and no step up out of our base path.
_OWN_PATH = re.compile(r"(?!//)(?![^?#]*/(\.|%2e){2}([/?#]|$))/[!-\[\]-~]{0,2000}", re.IGNORECASE)


def _random() -> str:
    return secrets.token_urlsafe(32)


class _Flow(BaseModel):
    next: str
    invitation_id: str | None
    state: str = Field(default_factory=_random)
    nonce: str = Field(default_factory=_random)
    verifier: str = Field(default_factory=_random)
    began_at: float = Field(default_factory=time.time)


def providers(rt: Runtime) -> list[Provider]:
    listed = rt.config.sign_in.openid.items()
    return [Provider(name=name, title=provider.title or name, url=_start_url(rt, name)) for name, provider in listed]


async def begin(rt: Runtime, name: str, *, next: str, invitation: str | None) -> tuple[str, str]:
    """Returns the provider's page, and the cookie for the browser that is sent there."""
    party = _party(rt, name)
    invitation_id = (await invitations.inspect(rt, invitation)).id if invitation else None
    flow = _Flow(next=next if _OWN_PATH.fullmatch(next) else "/", invitation_id=invitation_id)
    url = await party.authorization_url(state=flow.state, nonce=flow.nonce, verifier=flow.verifier)
    return url, rt.sealer.seal(flow.model_dump_json(), _place(name))


async def finish(rt: Runtime, name: str, cookie: str, answer: Mapping[str, str]) -> tuple[str, str]:
    """Returns where to go next, and a session's secret."""
    party, flow = _party(rt, name), _open_flow(rt, name, cookie, answer.get("state", ""))
    if "error" in answer or "code" not in answer:
        raise Forbidden("sign_in_refused", "The provider did not sign you in. Try again, or ask its admin for access.")
    identity = await party.identify(
        answer["code"], named_issuer=answer.get("iss"), nonce=flow.nonce, verifier=flow.verifier
    )
    if flow.invitation_id is None:
        secret = await _sign_in(rt, party, identity)
    else:
        invitation = invitations.require_open(await rt.db.get(Invitation, flow.invitation_id))
        secret = await invitations.accept(rt, invitation, subject=(identity.issuer, identity.subject))
    return rt.settings.public_url + flow.next, secret


async def _sign_in(rt: Runtime, party: RelyingParty, identity: Identity) -> str:
    known = await rt.db.read(lambda session: service.of_subject(session, identity.issuer, identity.subject))
    may_admit = known is None and party.provider.admit_domains
    email = _admitted_email(party.provider, await party.profile(identity)) if may_admit else None

    def open_session(tx: Tx) -> str:
        account = service.of_subject(tx, identity.issuer, identity.subject)
        return service.open_session(tx, account or _admit(tx, party.provider, identity, email))

    return await rt.db.write(open_session, lock=[known.user_id, credentials.LOCK] if known else service.locks(None))


def _admitted_email(provider: OpenIdProvider, profile: dict[str, Any]) -> str | None:
    try:
        email = _EMAIL.validate_python(profile.get("email"))
    except ValidationError:
        return None
    verified = profile.get("email_verified", provider.trust_email) in (True, "true")
    return email if verified and {"*", email.partition("@")[2]} & set(provider.admit_domains) else None


def _admit(tx: Tx, provider: OpenIdProvider, identity: Identity, email: str | None) -> Account:
    # An equal email never joins a subject to an account, since whoever runs the provider can claim any.
    if email is None or service.with_email(tx, email) or users.named(tx, service.user_name(email)):
        raise Forbidden("not_invited", "No account here signs in that way. Ask an admin for an invitation.")
    user = users.add(tx, UserCreate(user=service.user_name(email), team=provider.team), SYSTEM)
    account = Account(
        id=new_id("acct"), email=email, issuer=identity.issuer, subject=identity.subject, **user.owner.columns
    )
    tx.add(account)
    service.record(tx, "account.created", account)
    return account


def _open_flow(rt: Runtime, name: str, cookie: str, state: str) -> _Flow:
    try:
        flow = _Flow.model_validate_json(rt.sealer.open(cookie, _place(name)))
    except (ValueError, Unavailable):
        flow = None
    is_ours = flow is not None and secrets.compare_digest(flow.state.encode(), state.encode(errors="replace"))
    if flow is None or not is_ours or time.time() - flow.began_at > FLOW_SECONDS:
        raise BadRequest("flow_expired", "This sign-in has expired, or began in another browser. Start it again.")
    return flow


def _party(rt: Runtime, name: str) -> RelyingParty:
    if name not in rt.config.sign_in.openid:
        raise NotFound("not_found", "There is no such provider. GET /v1/sign-in lists them.")
    return RelyingParty(rt, rt.config.sign_in.openid[name], f"{_start_url(rt, name)}/callback")


def _start_url(rt: Runtime, name: str) -> str:
    return f"{rt.settings.public_url}/openid/{name}"


def _place(name: str) -> bytes:
    return f"openid flow\0{name}".encode()
