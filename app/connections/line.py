"""The way to a connection's server, with fresh credentials and behind its breaker."""

import time
from contextlib import suppress
from functools import partial

from app.connections import breaker, needs, renewal
from app.connections.access import access_of, is_operators, target_of
from app.connections.models import Connection
from app.connections.needs import NeedsAuthorization, still_needs
from app.connections.sessions import pool
from app.core.db.transaction import Tx
from app.core.errors import Forbidden, Unavailable
from app.core.runtime import Runtime
from app.upstream.exchange import (
    Challenged,
    InputRequired,
    Lost,
    NotSent,
    Outcome,
    Refused,
    Replied,
    Request,
    SendAgain,
    ServerInfo,
    Target,
)
from app.upstream.oauth.challenge import Challenge
from app.upstream.oauth.values import Grant

__all__ = ["Line", "NeedsAuthorization", "Sent", "open_line", "opening_seconds", "still_needs"]

Sent = Replied | Refused | InputRequired | SendAgain | NotSent | Lost | NeedsAuthorization

_ATTEMPTS = 4
_EARLY_REFRESH_PATIENCE = 3
_REFRESHED = SendAgain("The token was refreshed.", refreshed=True)
_OPERATORS_FAULT = NotSent("blocked", "The server no longer accepts the operator's credentials. Tell the operator.")
_UNSETTLED = NotSent("unreachable", "The server keeps turning requests away. Try again later.")


def opening_seconds(rt: Runtime, connection: Connection) -> float:
    """Short of a call's deadline, so that the breaker hears of a silent server. A command may be slow to start."""
    return min(rt.settings.call_timeout_seconds * 0.9, 20 if connection.url else 90)


async def open_line(
    rt: Runtime, connection: Connection, *, is_current: bool = False
) -> "Line | NeedsAuthorization | NotSent":
    """Reads `connection` again, unless that was done just now. Does no more, unless there is something to mend."""
    row = connection if is_current else await rt.db.get(Connection, connection.id)
    probing = False
    if row is not None and row.status == "connected" and row.breaker_until is not None:
        probing = await breaker.claim_probe(rt, row)
        if not probing:
            row = await rt.db.get(Connection, connection.id)
            if row is not None and row.breaker_until is not None:
                return breaker.refusal(row)
    line = Line(rt)
    return await line._adopt(row) or await line._warm(probing) or line


class Line:
    """Get one from `open_line`."""

    connection: Connection
    """As it stood when its credentials were read."""
    info: ServerInfo
    _grant: Grant | None
    _target: Target
    _borrowed: bool

    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._refreshed = False

    async def send(self, request: Request, *, may_refresh: bool = True) -> Sent:
        """Sends once. After `SendAgain`, this line or a new one may be used."""
        return await self._settle(await pool(self._rt).send(self._target, request), may_refresh)

    async def list_all(self, method: str, *, timeout: float, max_items: int) -> Sent:
        """Every page as one result. It tries again by itself, so it never returns `SendAgain`."""
        deadline = time.monotonic() + timeout

        async def read() -> Outcome:
            seconds = max(deadline - time.monotonic(), 0)
            return await pool(self._rt).list_all(self._target, method, timeout=seconds, max_items=max_items)

        self._refreshed = False
        for _ in range(_ATTEMPTS):
            listed = await needs.unless_just_refused(self._rt, self.connection, method, read)
            if not isinstance(outcome := await self._settle(listed, not self._refreshed), SendAgain):
                return outcome
        return _UNSETTLED

    async def _adopt(self, row: Connection | None, *, renew: bool = True) -> NeedsAuthorization | NotSent | None:
        """Takes on the row's credentials, refreshed if they are due, or says why they cannot be used."""
        if row is None or row.status == "disabled":
            return NotSent("blocked", f"The connection was {'deleted' if row is None else 'disabled'}.")
        if row.status != "connected":
            return needs.of(row)
        grant, access = renewal.grant_of(self._rt, row), access_of(self._rt, row)
        try:
            self._target = target_of(self._rt, row, access, grant.access_token if grant else None)
        except Forbidden as error:
            return NotSent("blocked", error.detail)
        self.connection, self._grant = row, grant
        self._borrowed = is_operators(row, access)
        if grant is None or not renew or not grant.is_due(self._rt.settings.refresh_margin_seconds):
            return None
        if not grant.renewable:
            if grant.seconds_left > 0:
                return None
            need = await needs.rejected(self._rt, row, None)
            return need if isinstance(need, NeedsAuthorization) else await self._reread()
        # While the old token works, a slow or absent provider holds nobody up.
        if grant.seconds_left > 0:
            patience = min(_EARLY_REFRESH_PATIENCE, grant.seconds_left / 2)
            renewed = await renewal.renew(self._rt, row, patience=patience)
            if grant.seconds_left > 0:
                return await self._adopt(renewed, renew=False)
        return await self._renew()

    async def _reread(self) -> NeedsAuthorization | NotSent | None:
        return await self._adopt(await self._rt.db.get(Connection, self.connection.id))

    async def _renew(self) -> NeedsAuthorization | NotSent | None:
        """For a token that is known to be dead."""
        dead = self.connection
        row = await renewal.renew(self._rt, dead)
        if row is not None and row.status == "connected" and row.serial == dead.serial:
            why = row.last_error["detail"] if row.last_error else "Try again later."
            return NotSent("unreachable", f"The token could not be refreshed, and the grant is kept. {why}")
        return await self._adopt(row, renew=False)

    async def _warm(self, probing: bool) -> NeedsAuthorization | NotSent | None:
        seconds = opening_seconds(self._rt, self.connection)
        for _ in range(_ATTEMPTS):
            shake_hands = partial(pool(self._rt).open, self._target, timeout=seconds)
            opened = await needs.unless_just_refused(self._rt, self.connection, "handshake", shake_hands)
            if isinstance(opened, ServerInfo):
                self.info = opened
                if opened.dialect != self.connection.dialect:
                    await self._rt.db.write(self._remember_dialect, lock=self.connection.user_id)
                return await self._probe(seconds) if probing else None
            if isinstance(opened, NotSent):
                if breaker.is_failure(opened):
                    await breaker.note_failure(self._rt, self.connection, opened, probe=probing)
                return opened
            answer = await self._answer(opened, not self._refreshed)
            if isinstance(answer, Refused):
                return NotSent("blocked", answer.message)
            if not isinstance(answer, SendAgain):
                return answer
        return _UNSETTLED

    def _remember_dialect(self, tx: Tx) -> None:
        if row := tx.get(Connection, self.connection.id):
            row.dialect = self.info.dialect

    async def _probe(self, seconds: float) -> NotSent | None:
        """An open session proves nothing, and a user's write is no thing to test a server with."""
        probe = Request("tools/list", {}, seconds)
        outcome = await pool(self._rt).send(self._target, probe)
        if isinstance(outcome, SendAgain):
            outcome = await pool(self._rt).send(self._target, probe)
        if isinstance(outcome, NotSent | Lost) and breaker.is_failure(outcome):
            await breaker.note_failure(self._rt, self.connection, outcome, probe=True)
            # The session may be what hangs, so the next probe starts another.
            self._rt.spawn(pool(self._rt).drop(self._target.key))
            return breaker.refusal(await self._rt.db.get(Connection, self.connection.id) or self.connection)
        await breaker.close(self._rt, self.connection, on_trial=True)
        return None

    async def _settle(self, outcome: Outcome, may_refresh: bool) -> Sent:
        if isinstance(outcome, Challenged):
            return await self._answer(outcome, may_refresh)
        # The outcome of a write that was sent must reach its caller, whatever becomes of this bookkeeping.
        with suppress(Unavailable):
            if isinstance(outcome, NotSent | Lost):
                if breaker.is_failure(outcome):
                    await breaker.note_failure(self._rt, self.connection, outcome)
            elif self.connection.breaker_failures and not isinstance(outcome, SendAgain):
                await breaker.close(self._rt, self.connection)
        return outcome

    async def _answer(
        self, challenged: Challenged, may_refresh: bool
    ) -> SendAgain | NeedsAuthorization | Refused | NotSent:
        grant = self._grant
        answer: SendAgain | NeedsAuthorization | Refused
        wants_scope = challenged.status == 403 or Challenge.read(challenged.www_authenticate).wants_more_scope
        if wants_scope and self.connection.auth_type != "none":
            answer = await needs.step_up(self._rt, self.connection, challenged)
        # A token that ran out on the way says nothing against the grant.
        elif grant is not None and grant.renewable and (may_refresh or grant.seconds_left <= 0):
            self._refreshed = True
            return await self._renew() or _REFRESHED
        elif self._borrowed:
            return _OPERATORS_FAULT
        else:
            answer = await needs.rejected(self._rt, self.connection, challenged)
        return (await self._reread() or answer) if isinstance(answer, SendAgain) else answer
