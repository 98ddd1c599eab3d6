"""Finishes an authorization. Only the user who began it can, so `state` alone completes nothing."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from sqlmodel import select

from app.auth.principal import Principal
from app.connections import flows, reauthorization, registrations, revocations, states, teams
from app.connections.credentials import credentials_of, current_oauth_options, grant_of
from app.connections.deps import ConnectionServices
from app.connections.flows import request_of
from app.connections.models import Connection, Flow, Revocation
from app.connections.token_lease import TokenLease
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import BadRequest, Conflict, DeputizeError, Invalid, NotFound, Unauthenticated
from app.core.ids import new_id, now
from app.core.sealing import Sealer
from app.upstream.oauth import consent, tokens
from app.upstream.oauth.errors import OAuthSetupError, ProviderRefusal, UnusableToken
from app.upstream.oauth.values import ConsentRequest, UpstreamGrant

TICKET_LIFETIME = timedelta(seconds=60)

_CLIENT_ERRORS = ("client_rejected", "invalid_client", "unauthorized_client")


@dataclass(frozen=True)
class CallbackResult:
    """The result of a provider's callback: a ticket or an error."""

    connection_id: str
    return_url: str | None
    ticket: str | None = None
    error: DeputizeError | None = None


async def receive(
    services: ConnectionServices, visitor: Principal | None, issuer_hash: str, params: Mapping[str, str]
) -> CallbackResult:
    """Seals the code. It is exchanged now if the browser is the owner's, and otherwise by `complete`."""
    stale = BadRequest(
        "flow_expired", "This consent link has expired, or was already used or replaced. Authorize again."
    )
    found = await services.db.first(select(Flow).where(Flow.state_digest == flows.digest(params.get("state", ""))))
    if found is None:
        raise stale
    owner = visitor if visitor and found.is_for(visitor.owner) else None
    # A key or a token in a cookie is not a person who signed in.
    owner = owner if owner and owner.credential_kind == "session" else None
    ticket = secrets.token_urlsafe(32)

    def take(tx: UserTransaction) -> CallbackResult:
        flow = tx.get(Flow, found.id)
        if flow is None or flow.stage != "open" or flow.expires_at <= now():
            raise stale
        try:
            code = consent.read_callback(request_of(services.sealer, flow), issuer_hash, params)
        except BadRequest as error:
            _fail(services.sealer, tx, flow, error)
            return CallbackResult(flow.connection_id, flow.return_url, error=error)
        if owner is None and flow.return_url is None:
            # The code is not kept: it may be that of someone to whom the link was forwarded.
            raise Unauthenticated(
                "sign_in_required",
                "This browser is not signed in as the person who began this connection, so nothing was connected. "
                "If that was you, sign in and connect again. If it was not, close the page.",
            )
        services.sealer.put(flow, "code", code)
        flow.stage, flow.ticket_digest = "answered", flows.digest(ticket)
        flow.ticket_expires_at = now() + TICKET_LIFETIME
        flow.expires_at = now() + flows.LIFETIME
        return CallbackResult(flow.connection_id, flow.return_url, ticket)

    answer = await services.db.write_for(found.user_id, take)
    if owner is not None and answer.ticket is not None:
        try:
            await complete(services, owner, answer.connection_id, ticket)
        except DeputizeError as error:
            return CallbackResult(answer.connection_id, answer.return_url, error=error)
    return answer


async def complete(services: ConnectionServices, principal: Principal, id: str, ticket: str) -> Connection:
    person = principal.acting()
    flow = await services.db.first(select(Flow).where(Flow.ticket_digest == flows.digest(ticket)))
    if flow is not None and not flow.is_for(person):
        await services.db.write_for(flow.user_id, partial(_fail_for_wrong_user, services.sealer, flow.id))
    await services.db.read(lambda session: teams.find_managed(session, principal, id))
    if flow is None or flow.connection_id != id:
        raise _unknown_ticket()
    return await _exchange_once(services, principal, flow.user_id, flow.id)


def _unknown_ticket() -> Invalid:
    return Invalid("invalid_ticket", "This ticket has expired, or is not this connection's. Authorize again.")


def _fail_for_wrong_user(sealer: Sealer, flow_id: str, tx: UserTransaction) -> None:
    flow = tx.get(Flow, flow_id)
    if flow is not None and flow.stage == "answered":
        detail = "Someone else answered the consent link, so nothing was connected. Authorize again, and keep the link."
        _fail(sealer, tx, flow, BadRequest("wrong_user", detail))


async def _exchange_once(services: ConnectionServices, principal: Principal, owner_id: str, flow_id: str) -> Connection:
    """A code works once, so of several requests one exchanges it, and the others wait for that."""
    lease = TokenLease(services, owner_id, Flow, flow_id)

    def claim(tx: UserTransaction) -> tuple[Flow, Connection]:
        flow = tx.get(Flow, flow_id)
        if flow is None:
            raise _unknown_ticket()
        connection = tx.get_one(Connection, flow.connection_id)
        if flow.stage == "failed":
            why = connection.last_error or {"code": "authorization_failed", "detail": "Authorize again."}
            raise Invalid(why["code"], why["detail"])
        is_expired = flow.ticket_expires_at is None or flow.ticket_expires_at <= now()
        if flow.stage == "answered" and lease.acquire(tx, flow) and is_expired:
            raise _unknown_ticket()
        return flow, connection

    async def exchange_if_claimed(found: tuple[Flow, Connection]) -> tuple[Flow, Connection | None]:
        flow, connection = found
        if flow.stage == "done":
            return found
        return flow, await _exchange(services, lease, principal, flow, connection) if lease.fence(flow) else None

    while True:
        flow, connection = await lease.run(claim, exchange_if_claimed)
        if connection is not None:
            return connection
        await lease.wait_for(flow.holder)


async def _exchange(
    services: ConnectionServices, lease: TokenLease, principal: Principal, claimed: Flow, before: Connection
) -> Connection:
    request, credentials = request_of(services.sealer, claimed), credentials_of(services.sealer, before)
    options = await current_oauth_options(services, before, credentials)

    def give_up(error: DeputizeError, tx: UserTransaction) -> None:
        if (flow := tx.get(Flow, claimed.id)) is None or not lease.release(flow):
            return
        # After an outage the ticket may be tried again.
        if isinstance(error, ProviderRefusal | OAuthSetupError):
            _fail(services.sealer, tx, flow, error)
        else:
            tx.get_one(Connection, before.id).last_error = states.error(error.code, error.detail)

    def store_tokens(tx: UserTransaction) -> tuple[Connection | None, Revocation | None]:
        flow, connection = tx.get(Flow, claimed.id), tx.get(Connection, before.id)
        if flow is not None and flow.stage == "done" and lease.fence(flow):
            return connection, None  # An earlier attempt committed after all.
        if connection is None or flow is None or flow.stage != "answered":
            in_use = grant_of(services.sealer, connection) if connection else None
            return None, revocations.schedule_unless_shared(services.sealer, tx, before, credentials, grant, in_use)
        flow.stage, flow.code, flow.request = "done", None, None
        _connect(services, tx, connection, request, grant, principal)
        return connection, None

    async def revoke(unstored: UpstreamGrant) -> None:
        if not revocations.is_shared(unstored, grant_of(services.sealer, before)):
            await revocations.revoke_unstored(services, before.server, options, unstored)

    try:
        grant = await tokens.exchange_code(services.outbound, options, request, services.sealer.get(claimed, "code"))
    except DeputizeError as error:
        if isinstance(error, UnusableToken):
            await revoke(error.grant)
        if isinstance(error, ProviderRefusal):
            error.detail += (
                " Authorize again." if request.client.kind == "dynamic" else " Check the client, and authorize again."
            )
        await services.db.write_for(before.user_id, partial(give_up, error))
        raise
    try:
        connection, revocation = await lease.store(store_tokens, what=f"the new grant of {before.id}")
    except Exception:
        await revoke(grant)
        raise
    await revocations.send(services, revocation)
    if connection is None:
        if await services.db.get(Connection, before.id) is None:
            raise NotFound.of("connection")
        raise Conflict(
            "flow_ended", "This authorization was ended or replaced while it was finishing. Authorize again."
        )
    return connection


def _connect(
    services: CoreServices,
    tx: UserTransaction,
    connection: Connection,
    request: ConsentRequest,
    grant: UpstreamGrant,
    principal: Principal,
) -> None:
    wanted = connection.wanted_scopes
    if wanted is None:
        connection.step_ups = {}
    else:
        asked = [scope for scope in wanted if scope in request.scopes] if wanted else [reauthorization.UNNAMED_SCOPE]
        connection.step_ups = connection.step_ups | {scope: connection.step_ups.get(scope, 0) + 1 for scope in asked}
    # A call that needs more than this consent covers is woken, and asks for it again.
    connection.auth_type, connection.wanted_scopes = "oauth", None
    states.set_credentials(services, tx, connection, new_id("idn"), grant, principal.actor)


def _fail(sealer: Sealer, tx: UserTransaction, flow: Flow, error: DeputizeError) -> None:
    connection, request = tx.get_one(Connection, flow.connection_id), request_of(sealer, flow)
    flow.stage, flow.code, flow.request = "failed", None, None
    connection.last_error = states.error(error.code, error.detail)
    if error.code in _CLIENT_ERRORS:
        registrations.retire(tx, request.client)
    if error.code == "invalid_scope" and connection.wanted_scopes:
        # No consent can give what the waiting calls want, so let them fail.
        connection.step_ups = connection.step_ups | dict.fromkeys(
            connection.wanted_scopes, reauthorization.MAX_STEP_UPS
        )
        connection.wanted_scopes = None
        connection.version += 1
        teams.wake(tx, connection)
