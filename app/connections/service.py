"""Finding, refreshing and ending connections. `linking` makes and changes them."""

from collections.abc import Sequence

from app.auth.principal import Principal
from app.connections import breaker, renewal, revocations, sessions, states, views
from app.connections.access import access_of
from app.connections.models import Connection, Revocation
from app.connections.schemas import ConnectionPublic
from app.core.db.listing import Listing, equal, page
from app.core.db.models import Actor
from app.core.db.transaction import Tx
from app.core.errors import Conflict, NotFound, UpstreamFailed
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.work import leases


async def named(rt: Runtime, user_id: str, name: str) -> Connection | None:
    if "\0" in name:
        return None
    return (await rt.db.where(Connection, user_id=user_id, name=name)).first()


async def of_user(rt: Runtime, user_id: str) -> Sequence[Connection]:
    """By name, whatever their status."""
    return sorted(await rt.db.where(Connection, user_id=user_id), key=lambda connection: connection.name)


async def get(rt: Runtime, principal: Principal, id: str) -> Connection:
    return await rt.db.read(lambda session: principal.find(session, Connection, id))


async def list_all(rt: Runtime, principal: Principal, listing: Listing, **wanted: str | None) -> Page[ConnectionPublic]:
    found = await page(
        rt.db, Connection, listing, principal.owns(Connection), *equal(Connection, **wanted), show=lambda row: row
    )
    return Page(data=await views.show_all(rt, found.data), next_cursor=found.next_cursor)


def require_enabled(connection: Connection) -> None:
    if connection.status == "disabled":
        raise Conflict("connection_disabled", 'This connection is disabled. PATCH it with {"disabled": false} first.')


async def refresh(rt: Runtime, principal: Principal, id: str) -> Connection:
    """A refusal shows in the connection's status. An outage is an error, and changes nothing."""
    before = await get(rt, principal, id)
    require_enabled(before)
    if not before.refreshable:
        raise Conflict("not_refreshable", "This connection holds no refresh token. Authorize it, or replace `auth`.")
    after = await renewal.renew(rt, before, insist=True)
    if after is None:
        raise NotFound.of("connection")
    if after.serial == before.serial and after.status == "connected" and after.last_error:
        raise UpstreamFailed(after.last_error["code"], f"{after.last_error['detail']} The grant is kept.")
    return after


async def reset_breaker(rt: Runtime, principal: Principal, id: str) -> Connection:
    await breaker.close(rt, await get(rt, principal, id))
    return await get(rt, principal, id)


async def delete(rt: Runtime, principal: Principal, id: str) -> None:
    user_id = (await get(rt, principal, id)).user_id

    async def end_and_revoke() -> None:
        owed = await rt.db.write(lambda tx: end(tx, principal.find(tx, Connection, id), principal.actor), lock=user_id)
        await revocations.settle(rt, owed)

    await rt.to_the_end(end_and_revoke())


def end(tx: Tx, connection: Connection, actor: Actor) -> Revocation | None:
    """Needs the owner's lock. Background care sends the revocation if the caller does not."""
    grant = renewal.grant_of(tx.rt, connection)
    owed = revocations.owe(tx, connection, access_of(tx.rt, connection), grant) if grant else None
    leases.wake(tx, connection.id, and_below=True)
    sessions.end(tx, connection)
    states.record(tx, "ended", connection, actor, revoking=owed is not None)
    tx.flush()
    tx.delete(connection)
    return owed
