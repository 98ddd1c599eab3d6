"""Finishing an authorization. Consent lands only with the user who began it, so `state` alone completes nothing."""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from sqlmodel import select

from app.auth.principal import Principal
from app.connections import flows, needs, registrations, revocations, states
from app.connections.access import access_of, oauth_options
from app.connections.models import Connection, Flow, Revocation
from app.connections.views import request_of
from app.core.db.transaction import Tx
from app.core.errors import BadRequest, Conflict, DeputizeError, Invalid, NotFound, Unauthenticated
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.upstream.oauth import consent, tokens
from app.upstream.oauth.errors import Refusal, Unusable
from app.upstream.oauth.values import ConsentRequest, Grant
from app.work import leases
from app.work.presence import Presence

TICKET_LIFETIME = timedelta(seconds=60)

_WATCH_SECONDS = 0.05
_CLIENT_FAULTS = ("client_rejected", "invalid_client", "unauthorized_client")


@dataclass(frozen=True)
class Answer:
    """What became of a callback: a ticket, or an error."""

    connection_id: str
    return_url: str | None
    ticket: str | None = None
    error: DeputizeError | None = None


async def receive(rt: Runtime, visitor: Principal | None, issuer_hash: str, params: Mapping[str, str]) -> Answer:
    """Seals the code. It is exchanged now if the browser is the owner's, and otherwise by `complete`."""
    stale = BadRequest(
        "flow_expired", "This consent link has expired, or was already used or replaced. Authorize again."
    )
    found = await rt.db.first(select(Flow).where(Flow.state_digest == flows.digest(params.get("state", ""))))
    if found is None:
        raise stale
    owner = visitor if visitor and visitor.owner and visitor.owner.user_id == found.user_id else None
    # A key or a token in a cookie is not a person who signed in.
    owner = owner if owner and owner.credential_kind == "session" else None
    ticket = secrets.token_urlsafe(32)

    def take(tx: Tx) -> Answer:
        flow = tx.get(Flow, found.id)
        if flow is None or flow.stage != "open" or flow.expires_at <= now():
            raise stale
        try:
            code = consent.read_answer(request_of(rt, flow), issuer_hash, params)
        except BadRequest as error:
            _fail(tx, flow, error)
            return Answer(flow.connection_id, flow.return_url, error=error)
        if owner is None and flow.return_url is None:
            # The code is not kept: it may be that of someone to whom the link was forwarded.
            raise Unauthenticated(
                "sign_in_required",
                "This browser is not signed in as the person who began this connection, so nothing was connected. "
                "If that was you, sign in with a login link and reload this page. If it was not, close the page.",
            )
        rt.sealer.put(flow, "code", code)
        flow.stage, flow.ticket_digest = "answered", flows.digest(ticket)
        flow.ticket_expires_at = now() + TICKET_LIFETIME
        flow.expires_at = now() + flows.LIFETIME
        return Answer(flow.connection_id, flow.return_url, ticket)

    answer = await rt.db.write(take, lock=found.user_id)
    if owner is not None and answer.ticket is not None:
        try:
            await complete(rt, owner, answer.connection_id, ticket)
        except DeputizeError as error:
            return Answer(answer.connection_id, answer.return_url, error=error)
    return answer


async def complete(rt: Runtime, principal: Principal, id: str, ticket: str) -> Connection:
    user_id = principal.acting().user_id
    flow = await rt.db.first(select(Flow).where(Flow.ticket_digest == flows.digest(ticket)))
    if flow is not None and flow.user_id != user_id:
        await rt.db.write(partial(_end_for_stranger, flow.id), lock=flow.user_id)
    await rt.db.read(lambda session: principal.find(session, Connection, id))
    if flow is None or flow.connection_id != id:
        raise _unknown_ticket()
    while True:
        if connection := await rt.to_the_end(_take_turn(rt, principal, flow.id)):
            return connection
        await asyncio.sleep(_WATCH_SECONDS)


def _unknown_ticket() -> Invalid:
    return Invalid("invalid_ticket", "This ticket has expired, or is not this connection's. Authorize again.")


def _end_for_stranger(flow_id: str, tx: Tx) -> None:
    flow = tx.get(Flow, flow_id)
    if flow is not None and flow.stage == "answered":
        detail = "Someone else answered the consent link, so nothing was connected. Authorize again, and keep the link."
        _fail(tx, flow, BadRequest("wrong_user", detail))


async def _take_turn(rt: Runtime, principal: Principal, flow_id: str) -> Connection | None:
    """A code works once, so of several requests one exchanges it. The others get None until it is done."""
    presence, turn, user_id = rt.shared(Presence), new_id("turn"), principal.acting().user_id
    holder = f"{presence.id}/{turn}"

    def claim(tx: Tx) -> tuple[Flow, Connection]:
        flow = tx.get(Flow, flow_id)
        if flow is None:
            raise _unknown_ticket()
        connection = tx.get_one(Connection, flow.connection_id)
        if flow.stage == "failed":
            why = connection.last_error or {"code": "authorization_failed", "detail": "Authorize again."}
            raise Invalid(why["code"], why["detail"])
        process, _, its_turn = (flow.holder or "").partition("/")
        if flow.stage == "answered" and not presence.holds(tx, process or None, its_turn):
            if flow.ticket_expires_at is None or flow.ticket_expires_at <= now():
                raise _unknown_ticket()
            flow.holder = holder
        return flow, connection

    with presence.working_on(turn):
        flow, connection = await rt.db.write(claim, lock=user_id)
        if flow.stage == "done":
            return connection
        return await _exchange(rt, principal, flow, connection) if flow.holder == holder else None


async def _exchange(rt: Runtime, principal: Principal, claimed: Flow, before: Connection) -> Connection:
    request, access = request_of(rt, claimed), access_of(rt, before)

    def give_up(error: DeputizeError, tx: Tx) -> None:
        if (flow := tx.get(Flow, claimed.id)) is None or flow.holder != claimed.holder:
            return
        flow.holder = None
        # After an outage the ticket may be tried again.
        if isinstance(error, Refusal | Unusable):
            _fail(tx, flow, error)
        else:
            tx.get_one(Connection, before.id).last_error = states.error(error.code, error.detail)

    def land(tx: Tx) -> tuple[Connection | None, Revocation | None]:
        flow, connection = tx.get(Flow, claimed.id), tx.get(Connection, before.id)
        if connection is None or flow is None or flow.stage != "answered":
            # Revoking could also end a grant that the connection still holds.
            return None, None if connection and connection.grant else revocations.owe(tx, before, access, grant)
        flow.stage, flow.code, flow.request = "done", None, None
        _connect(tx, connection, request, grant, principal)
        return connection, None

    try:
        options = oauth_options(rt, before.server, access)
        grant = await tokens.exchange_code(rt.outbound, options, request, rt.sealer.get(claimed, "code"))
    except DeputizeError as error:
        if isinstance(error, Refusal):
            error.detail += (
                " Authorize again." if request.client.kind == "dynamic" else " Check the client, and authorize again."
            )
        await rt.db.write(partial(give_up, error), lock=before.user_id)
        raise
    connection, owed = await rt.db.write(land, lock=before.user_id)
    await revocations.settle(rt, owed)
    if connection is None:
        if await rt.db.get(Connection, before.id) is None:
            raise NotFound.of("connection")
        raise Conflict(
            "flow_ended", "This authorization was ended or replaced while it was finishing. Authorize again."
        )
    return connection


def _connect(tx: Tx, connection: Connection, request: ConsentRequest, grant: Grant, principal: Principal) -> None:
    wanted = connection.wanted_scopes
    if wanted is None:
        connection.step_ups = {}
    else:
        asked = [scope for scope in wanted if scope in request.scopes] if wanted else [needs.UNNAMED_SCOPE]
        connection.step_ups = connection.step_ups | {scope: connection.step_ups.get(scope, 0) + 1 for scope in asked}
    # A call that wants more than this consent covered wakes, and says so again.
    connection.auth_type, connection.wanted_scopes = "oauth", None
    states.take_credentials(tx, connection, new_id("idn"), grant, principal.actor)


def _fail(tx: Tx, flow: Flow, error: DeputizeError) -> None:
    connection, request = tx.get_one(Connection, flow.connection_id), request_of(tx.rt, flow)
    flow.stage, flow.code, flow.request = "failed", None, None
    connection.last_error = states.error(error.code, error.detail)
    if error.code in _CLIENT_FAULTS:
        registrations.retire(tx, request.client)
    if error.code == "invalid_scope" and connection.wanted_scopes:
        # No consent can give what the waiting calls want, so let them fail.
        connection.step_ups = connection.step_ups | dict.fromkeys(connection.wanted_scopes, needs.MOST_STEP_UPS)
        connection.wanted_scopes = None
        connection.version += 1
        leases.wake(tx, connection.id)
