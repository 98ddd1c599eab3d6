"""Asks servers for their tools: one listing at a time for a connection, across all processes."""

import asyncio
from dataclasses import dataclass
from functools import partial
from time import monotonic

import structlog

from app.catalog import pins
from app.catalog.definitions import Offer
from app.catalog.models import ToolListing
from app.connections.line import Line, NeedsAuthorization, Sent, open_line
from app.connections.models import Connection
from app.connections.service import require_enabled
from app.core.db.transaction import Tx
from app.core.errors import Conflict, DeputizeError, Invalid, NotFound, UpstreamFailed
from app.core.ids import now
from app.core.runtime import Runtime
from app.upstream.exchange import Lost, NotSent, Refused, Replied
from app.work.presence import Presence

log = structlog.get_logger()

_NO_SUCH_METHOD = -32601
_LONGEST_SECONDS = 60
_POLL_SECONDS = 0.1

Flight = asyncio.Task[DeputizeError | None]


@dataclass
class _Flights:
    last: Flight
    has_begun: bool = False


class Lister:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._flights: dict[str, _Flights] = {}

    def start(self, connection: Connection, *, anew: bool) -> Flight:
        """A task that ends with the failure, if any. With `anew`, a listing that has already begun will not do."""
        flights = self._flights.get(connection.id)
        if flights is None or (anew and flights.has_begun):
            flight = self._rt.spawn(self._fly(connection, flights.last if flights else None, anew=anew))
            flights = self._flights[connection.id] = _Flights(flight)
        return flights.last

    def last(self, connection: Connection) -> Flight | None:
        flights = self._flights.get(connection.id)
        return flights.last if flights else None

    async def _fly(self, connection: Connection, before: Flight | None, *, anew: bool) -> DeputizeError | None:
        flights = self._flights[connection.id]  # Nothing replaces it until it has begun.
        try:
            if before:
                await asyncio.wait([before])
            flights.has_begun = True
            await self._list(connection, anew=anew)
        except DeputizeError as error:
            log.info("listing failed", connection_id=connection.id, code=error.code)
            return error
        finally:
            if self._flights.get(connection.id) is flights:
                del self._flights[connection.id]
        return None

    async def _list(self, connection: Connection, *, anew: bool) -> None:
        write = partial(self._rt.db.write, lock=connection.user_id)
        listing, current = await write(partial(_take_turn, connection.id, None, False))
        wanted = listing.begun + (1 if anew else 0)
        give_up = monotonic() + 2 * _LONGEST_SECONDS
        while current is None:
            if listing.stored >= wanted:
                return  # Another process has done it.
            await asyncio.sleep(_POLL_SECONDS)
            listing, current = await write(partial(_take_turn, connection.id, wanted, monotonic() > give_up))
        offer = None
        try:
            offer = await self._ask(current)
        finally:
            await write(partial(_end_turn, connection.id, listing.begun, offer))

    async def _ask(self, connection: Connection) -> Offer:
        settings = self._rt.settings
        seconds = min(settings.call_timeout_seconds, _LONGEST_SECONDS)
        line = await open_line(self._rt, connection)
        if not isinstance(line, Line):
            raise _failure(connection, line)
        outcome = await line.list_all("tools/list", timeout=seconds, max_items=settings.max_tools)
        if isinstance(outcome, Refused) and outcome.code == _NO_SUCH_METHOD:
            return Offer({}, {}, [])  # It serves only resources or prompts.
        if not isinstance(outcome, Replied):
            raise _failure(connection, outcome)
        return await asyncio.to_thread(Offer.read, outcome.result)


def _take_turn(connection_id: str, wanted: int | None, overdue: bool, tx: Tx) -> tuple[ToolListing, Connection | None]:
    """Gives the connection, as it is now, only if this process is to list it."""
    connection = tx.get(Connection, connection_id)
    if connection is None:
        raise NotFound.of("connection")
    require_enabled(connection)
    presence = tx.rt.shared(Presence)
    listing = tx.get(ToolListing, connection_id) or ToolListing(connection_id=connection_id)
    is_taken = not overdue and listing.holder != presence.id and presence.holds(tx, listing.holder, connection_id)
    if is_taken or (wanted is not None and listing.stored >= wanted):
        return listing, None
    listing.holder, listing.begun = presence.id, listing.begun + 1
    tx.add(listing)
    return listing, connection


def _end_turn(connection_id: str, attempt: int, offer: Offer | None, tx: Tx) -> None:
    connection, listing = tx.get(Connection, connection_id), tx.get(ToolListing, connection_id)
    if connection is None or listing is None:
        return
    if listing.begun == attempt:
        listing.holder = None
    # A process that froze and lost its turn must not replace a later listing.
    if offer is not None and attempt > listing.stored:
        listing.stored, listing.listed_at = attempt, now()
        pins.store(tx, connection, listing, offer)


def _failure(connection: Connection, outcome: Sent) -> DeputizeError:
    cannot = f"The tools of `{connection.name}` cannot be listed."
    match outcome:
        case NeedsAuthorization():
            fix = f"It needs authorization: POST /v1/connections/{connection.id}/authorize gives a link."
            return Conflict("needs_authorization", f"{cannot} {fix}", connection_id=connection.id)
        case Lost(code="reply_too_large"):
            limits = "The limits are DEPUTIZE_MAX_TOOLS and DEPUTIZE_MAX_REPLY_BYTES."
            return Invalid("too_many_tools", f"{cannot} {outcome.reason} {limits}")
        case NotSent() | Lost():
            return UpstreamFailed(outcome.code, f"{cannot} {outcome.reason}")
        case Refused():
            return UpstreamFailed("listing_refused", f"{cannot} The server said: {outcome.message[:500]}")
    return UpstreamFailed("listing_refused", f"{cannot} The server answered with something other than a list.")
