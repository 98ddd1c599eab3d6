"""Sends requests to a connection's server, with fresh credentials and behind a circuit breaker.

On a team's connection, a member's request can fail through its own arguments or session, so a failure counts only if
the team's own session confirms it.
"""

import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from app.connections import breaker, reauthorization, renewal, rest_apis
from app.connections.credentials import credentials_of, grant_of, require_allowed, target_of, uses_operator_credentials
from app.connections.deps import ConnectionServices
from app.connections.listed_servers import ServerList
from app.connections.models import Connection
from app.connections.reauthorization import NeedsAuthorization
from app.core.db.transaction import UserTransaction
from app.core.errors import DeputizeError, Forbidden, Invalid, Unavailable, UpstreamFailed
from app.core.ids import new_id
from app.core.settings import Settings
from app.upstream.messages import (
    Challenged,
    InputRequired,
    Lost,
    NotSent,
    Refused,
    Replied,
    RequestOutcome,
    SendAgain,
    ServerInfo,
    TaskState,
    UpstreamRequest,
    UpstreamTarget,
)
from app.upstream.oauth.values import Challenge, UpstreamGrant
from app.upstream.tasks import Send

ClientOutcome = Replied | Refused | InputRequired | TaskState | SendAgain | NotSent | Lost | NeedsAuthorization

_MAX_ATTEMPTS = 4
_EARLY_REFRESH_TIMEOUT = 3
_REFRESHED = SendAgain("The token was refreshed.", refreshed=True)
_OPERATOR_CREDENTIALS_REJECTED = NotSent(
    "blocked", "The server no longer accepts the operator's credentials. Tell the operator."
)
_REQUEST_REJECTED = Refused(
    401, "It accepts the team's credentials, but not for this request. Tell an admin of the team."
)
_TEAM_CREDENTIALS_REJECTED = Refused(401, "It rejected the team's credentials. Tell an admin of the team.")
_TOO_MANY_ATTEMPTS = NotSent("unreachable", "The server keeps turning requests away. Try again later.")
MAY_WANT_TOKEN = ("access_refused", "handshake_refused", "not_mcp")
"""How a handshake fails on a server that has no 401 for a missing token."""


def connect_timeout(settings: Settings, connection: Connection) -> float:
    """Shorter than a call's timeout, so that the breaker counts a silent server. A command may start slowly."""
    return min(settings.call_timeout_seconds * 0.9, 20 if connection.url else 90)


async def open_client(
    services: ConnectionServices, connection: Connection, user_id: str | None = None, *, is_current: bool = False
) -> "UpstreamClient | NeedsAuthorization | NotSent":
    """Reloads the row unless `is_current`, then refreshes the token and opens the session if necessary.

    `user_id` is the user whose requests it will send, which chooses the session on a team's connection.
    """
    row = connection if is_current else await services.db.get(Connection, connection.id)
    probing = False
    if row is not None and row.status == "connected" and row.breaker_until is not None:
        probing = await breaker.claim_probe(services, row)
        if not probing:
            row = await services.db.get(Connection, connection.id)
            if row is not None and row.breaker_until is not None:
                return breaker.refusal(row)
    client = UpstreamClient(services, user_id if connection.shared else None)
    if probing and client._member_id:
        own, probing = UpstreamClient(services), False
        if failure := await own._load_credentials(row) or await own._open_session(probing=True):
            return failure
    return await client._load_credentials(row) or await client._open_session(probing) or client


def if_ready(
    services: ConnectionServices, connection: Connection, user_id: str, servers: ServerList, cache: dict[Hashable, Any]
) -> "UpstreamClient | None":
    """The client, if it can send at once: its session is open, its token is not due, and its breaker is closed.

    It does no I/O. `cache` keeps the unsealed credentials, so it is for one user and these copies of the row and list.
    """
    if connection.status != "connected" or connection.breaker_until is not None:
        return None
    if (unsealed := cache.get(key := (_Unsealed, connection.id))) is None:
        unsealed = cache[key] = _unseal(services, connection, servers, user_id if connection.shared else None)
    if isinstance(unsealed, NotSent):
        return None
    if unsealed.grant and unsealed.grant.is_due(services.settings.refresh_margin_seconds):
        return None
    if (info := services.pool.info_if_open(unsealed.target)) is None or info.dialect != connection.dialect:
        return None
    client = UpstreamClient(services, user_id if connection.shared else None)
    client.connection, client.info = connection, info
    client._target, client._grant, client._has_operator_credentials = unsealed
    return client


class _Unsealed(NamedTuple):
    target: UpstreamTarget
    grant: UpstreamGrant | None
    has_operator_credentials: bool


def _unseal(
    services: ConnectionServices, row: Connection, servers: ServerList, member_id: str | None
) -> _Unsealed | NotSent:
    grant, credentials = grant_of(services.sealer, row), credentials_of(services.sealer, row)
    try:
        entry = require_allowed(services.settings, servers, row, credentials.url)
    except Forbidden as error:
        return NotSent("blocked", error.detail)
    if entry is None and row.auth_type == "client_credentials" and not credentials.client:
        return NotSent("blocked", "The client that this connection used is no longer listed for its team.")
    return _Unsealed(
        target_of(services, row, entry, credentials, grant, member_id),
        grant,
        uses_operator_credentials(row, credentials),
    )


class UpstreamClient:
    """Sends requests over one connection. Get one from `open_client` or `if_ready`."""

    connection: Connection
    """The row that its credentials were read from."""
    info: ServerInfo
    _grant: UpstreamGrant | None
    _target: UpstreamTarget
    _has_operator_credentials: bool

    def __init__(self, services: ConnectionServices, member_id: str | None = None) -> None:
        self._services, self._member_id = services, member_id
        self._refreshed = False

    async def send(self, request: UpstreamRequest, *, may_refresh: bool = True) -> ClientOutcome:
        """Sends once. After `SendAgain`, this client or a new one may be used."""
        outcome = await self._services.pool.send(self._target, request)
        if isinstance(outcome, Replied) and not self.connection.breaker_failures:
            return outcome
        return await self._handle_outcome(outcome, may_refresh)

    async def refresh_document(self) -> None:
        """A REST API's listings share one document, which this brings up to date. Raises if it cannot."""
        if self._target.api:
            await self._services.documents.refresh(self._target.api.source)

    async def list_all(self, method: str, *, timeout: float, max_items: int) -> ClientOutcome:
        """Every page as one result. It tries again by itself, so it never returns `SendAgain`."""
        deadline = time.monotonic() + timeout

        async def read() -> RequestOutcome:
            seconds = max(deadline - time.monotonic(), 0)
            return await self._services.pool.list_all(self._target, method, timeout=seconds, max_items=max_items)

        self._refreshed = False
        for _ in range(_MAX_ATTEMPTS):
            listed = await reauthorization.unless_just_refused(self._services, self.connection, method, read)
            if not isinstance(outcome := await self._handle_outcome(listed, not self._refreshed), SendAgain):
                return outcome
        return _TOO_MANY_ATTEMPTS

    async def exchange(self, requests: Callable[[Send], Awaitable[RequestOutcome]]) -> ClientOutcome:
        """Runs a series of requests that is safe to repeat. It never returns `SendAgain`."""
        for _ in range(_MAX_ATTEMPTS):
            last = await requests(partial(self._services.pool.send, self._target))
            if not isinstance(outcome := await self._handle_outcome(last, not self._refreshed), SendAgain):
                return outcome
        return _TOO_MANY_ATTEMPTS

    async def _load_credentials(
        self, row: Connection | None, *, renew: bool = True
    ) -> NeedsAuthorization | NotSent | None:
        """Loads the row's credentials and refreshes them if they are due. Returns why they cannot be used, if so."""
        if row is None or row.status == "disabled":
            return NotSent("blocked", f"The connection was {'deleted' if row is None else 'disabled'}.")
        if row.status != "connected":
            return reauthorization.outcome_for(row)
        try:
            servers = await rest_apis.servers_for(self._services, row.team_id, row.server)
        except (Invalid, UpstreamFailed) as error:
            return NotSent("no_document", error.detail)
        if isinstance(unsealed := _unseal(self._services, row, servers, self._member_id), NotSent):
            return unsealed
        self.connection = row
        self._target, self._grant, self._has_operator_credentials = unsealed
        grant = self._grant
        if grant is None or not renew or not grant.is_due(self._services.settings.refresh_margin_seconds):
            return None
        if not grant.renewable:
            if grant.seconds_left > 0:
                return None
            need = await reauthorization.mark_rejected(self._services, row, None)
            return need if isinstance(need, NeedsAuthorization) else await self._reread()
        # While the old token works, callers wait only briefly for a slow provider.
        if grant.seconds_left > 0:
            timeout = min(_EARLY_REFRESH_TIMEOUT, grant.seconds_left / 2)
            renewed = await renewal.renew(self._services, row, timeout=timeout)
            if grant.seconds_left > 0:
                return await self._load_credentials(renewed, renew=False)
        return await self._renew()

    async def _reread(self) -> NeedsAuthorization | NotSent | None:
        return await self._load_credentials(await self._services.db.get(Connection, self.connection.id))

    async def _renew(self) -> NeedsAuthorization | NotSent | None:
        """Refreshes a token that has expired or was rejected."""
        dead = self.connection
        row = await renewal.renew(self._services, dead)
        if row is not None and row.status == "connected" and row.serial == dead.serial:
            why = row.last_error["detail"] if row.last_error and not self._member_id else "Try again later."
            return NotSent("unreachable", f"The token could not be refreshed, and the grant is kept. {why}")
        return await self._load_credentials(row, renew=False)

    async def _open_session(self, probing: bool) -> NeedsAuthorization | NotSent | None:
        seconds = connect_timeout(self._services.settings, self.connection)
        for _ in range(_MAX_ATTEMPTS):
            handshake = partial(self._services.pool.open, self._target, timeout=seconds)
            opened = await reauthorization.unless_just_refused(self._services, self.connection, "handshake", handshake)
            if isinstance(opened, ServerInfo):
                self.info = opened
                if opened.dialect != self.connection.dialect:
                    await self._services.db.write_for(self.connection.user_id, self._remember_dialect)
                return await self._probe(seconds) if probing else None
            if isinstance(opened, NotSent) and opened.code == "access_refused" and self._may_renew(not self._refreshed):
                opened = self._as_challenge()
            if isinstance(opened, NotSent):
                if breaker.is_server_failure(opened):
                    await self._count_failure(opened, probe=probing)
                return opened
            answer = await self._handle_challenge(opened, not self._refreshed)
            if isinstance(answer, Refused):
                return NotSent("blocked", answer.message)
            if not isinstance(answer, SendAgain):
                return answer
        return _TOO_MANY_ATTEMPTS

    def _remember_dialect(self, tx: UserTransaction) -> None:
        if row := tx.get(Connection, self.connection.id):
            row.dialect = self.info.dialect

    async def _probe(self, seconds: float) -> NotSent | None:
        """Tests the server with `tools/list`. An open session proves nothing, and a user's call may be a write."""
        outcome = await send_probe(self._services, self._target, seconds)
        if isinstance(outcome, NotSent | Lost) and breaker.is_server_failure(outcome):
            await breaker.record_failure(self._services, self.connection, outcome, probe=True)
            # The session may be what hangs, so the next probe starts another.
            self._services.tasks.spawn(self._services.pool.drop(self._target.key))
            return breaker.refusal(await self._services.db.get(Connection, self.connection.id) or self.connection)
        await breaker.close(self._services, self.connection, after_probe=True)
        return None

    async def _count_failure(self, failure: NotSent | Lost, *, probe: bool = False) -> None:
        in_check, key = self._services.oauth.sessions_in_check, self._target.key
        if self._member_id is None:
            await breaker.record_failure(self._services, self.connection, failure, probe=probe)
        elif key not in in_check:
            in_check.add(key)
            self._services.tasks.spawn(self._check_member_session()).add_done_callback(lambda _: in_check.remove(key))

    async def _check_member_session(self) -> None:
        """Ends the member's session if it fails a probe. The breaker counts that only if the team's fails one too."""
        seconds = connect_timeout(self._services.settings, self.connection)
        if not breaker.is_server_failure(await send_probe(self._services, self._target, seconds)):
            return
        await self._services.pool.drop(self._target.key)
        if isinstance(outcome := await self._probe_team_session(), NotSent | Lost) and breaker.is_server_failure(
            outcome
        ):
            with suppress(Unavailable):
                await breaker.record_failure(self._services, self.connection, outcome)

    async def _probe_team_session(self) -> RequestOutcome:
        servers = await self._services.listed_servers.for_team(self.connection.team_id)
        if isinstance(own := _unseal(self._services, self.connection, servers, None), NotSent):
            return own
        return await send_probe(self._services, own.target, connect_timeout(self._services.settings, self.connection))

    async def _handle_outcome(self, outcome: RequestOutcome, may_refresh: bool) -> ClientOutcome:
        if isinstance(outcome, Challenged):
            return await self._handle_challenge(outcome, may_refresh)
        if _is_forbidden(outcome) and self._may_renew(may_refresh) and await self._forbids_everything():
            return await self._handle_challenge(self._as_challenge(), may_refresh)
        # The outcome of a write that was sent must reach its caller, even if the breaker cannot be updated.
        with suppress(Unavailable):
            if isinstance(outcome, NotSent | Lost):
                if breaker.is_server_failure(outcome):
                    await self._count_failure(outcome)
            elif self.connection.breaker_failures and not isinstance(outcome, SendAgain):
                await breaker.close(self._services, self.connection)
        return outcome

    def _may_renew(self, may_refresh: bool) -> bool:
        is_recent = self.connection.id in self._services.oauth.refreshed_for_403
        return may_refresh and self._grant is not None and self._grant.renewable and not is_recent

    def _as_challenge(self) -> Challenged:
        """Takes a bare 403 for the 401 that some gateways never send."""
        self._services.oauth.refreshed_for_403[self.connection.id] = True
        return Challenged(401, None)

    async def _forbids_everything(self) -> bool:
        """If a listing gets a 403 too, no tool gave the call its 403, so the call may be sent again."""
        seconds = connect_timeout(self._services.settings, self.connection)
        return _is_forbidden(await send_probe(self._services, self._target, seconds))

    async def _handle_challenge(
        self, challenged: Challenged, may_refresh: bool
    ) -> SendAgain | NeedsAuthorization | Refused | NotSent:
        grant = self._grant
        answer: SendAgain | NeedsAuthorization | Refused
        wants_scope = challenged.status == 403 or Challenge.read(challenged.www_authenticate).wants_more_scope
        if wants_scope and self.connection.auth_type != "none":
            answer = await reauthorization.step_up(self._services, self.connection, challenged)
        # A token that expired in transit does not mean that the grant is bad.
        elif grant is not None and grant.renewable and (may_refresh or grant.seconds_left <= 0):
            self._refreshed = True
            return await self._renew() or _REFRESHED
        elif self._has_operator_credentials:
            return _OPERATOR_CREDENTIALS_REJECTED
        elif (
            self._member_id
            and self.connection.auth_type != "none"
            and isinstance(await self._probe_team_session(), Replied)
        ):
            return _REQUEST_REJECTED if self._target.can_check_credentials else _TEAM_CREDENTIALS_REJECTED
        else:
            answer = await reauthorization.mark_rejected(self._services, self.connection, challenged)
        return (await self._reread() or answer) if isinstance(answer, SendAgain) else answer


def _is_forbidden(outcome: object) -> bool:
    return isinstance(outcome, Refused) and outcome.code == 403


async def send_probe(services: ConnectionServices, target: UpstreamTarget, seconds: float) -> RequestOutcome:
    """A REST API lists its tools without being asked, so its probe is its `check_operation`, if it has one."""
    request = UpstreamRequest("ping" if target.api else "tools/list", {}, seconds)
    outcome = await services.pool.send(target, request)
    return await services.pool.send(target, request) if isinstance(outcome, SendAgain) else outcome


async def auth_probe(
    services: ConnectionServices, target: UpstreamTarget, seconds: float, *, must_answer: bool = False
) -> Challenge | None:
    """Asks for the tools with no token, and returns any challenge. Some servers allow an anonymous handshake."""
    target = replace(target, key=new_id("probe"))
    try:
        outcome = await services.pool.send(target, UpstreamRequest("tools/list", {}, seconds))
    finally:
        await services.pool.drop(target.key)
    if must_answer and isinstance(outcome, NotSent) and outcome.code not in MAY_WANT_TOKEN:
        raise connect_error(outcome)
    return Challenge.read(outcome.www_authenticate) if isinstance(outcome, Challenged) else None


def connect_error(outcome: NotSent) -> DeputizeError:
    match outcome.code:
        case "blocked":
            return Invalid("address_not_allowed", outcome.reason)
        case "not_mcp":
            return Invalid("not_an_mcp_server", outcome.reason)
        case "no_document":
            return UpstreamFailed("openapi_unavailable", outcome.reason)
        case "access_refused" | "handshake_refused":
            return Invalid(outcome.code, outcome.reason)
        case "redirected":
            return Invalid("server_redirects", outcome.reason)
        case "process_failed":
            return UpstreamFailed("server_did_not_start", outcome.reason)
    return UpstreamFailed("server_unreachable", outcome.reason)
