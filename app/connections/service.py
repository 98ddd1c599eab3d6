"""Creates, finds, changes, shows and deletes connections."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from sqlalchemy import bindparam, func
from sqlmodel import Session, col, select

from app.auth.principal import Principal
from app.connections import (
    addresses,
    breaker,
    flows,
    probe,
    renewal,
    rest_apis,
    revocations,
    states,
    stdio_folders,
    teams,
)
from app.connections.blocked import may_be_blocked
from app.connections.credentials import (
    ServerCredentials,
    choose_server,
    credentials_of,
    grant_of,
    session_key,
    why_blocked,
)
from app.connections.deps import ConnectionServices
from app.connections.flows import request_of
from app.connections.models import TEAM_PREFIX, Connection, Flow, Revocation
from app.connections.names import record_change
from app.connections.pool import close_session
from app.connections.schemas import ConnectionCreate, ConnectionPublic, ConnectionUpdate, Health, full_name
from app.core.db.database import Database
from app.core.db.lists import ListQuery, equal, page
from app.core.db.models import Actor
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Forbidden, Invalid, NotFound, UpstreamFailed
from app.core.ids import is_team_id, new_id, now
from app.core.masking import mask_url
from app.core.schemas import Page
from app.core.sealing import Sealer

_USABLE = select(Connection).where(col(Connection.user_id).in_(teams.ids_of(bindparam("user_id"))))
_IS_FAILING = (col(Connection.status) == "needs_authorization") | (
    (col(Connection.status) == "connected")
    & (
        col(Connection.wanted_scopes).is_not(None)
        | (col(Connection.breaker_failures) > 0)
        | (col(Connection.refresh_failures) > 0)
    )
)
_NO_REFRESH_TOKEN = {
    "code": "no_refresh_token",
    "detail": "The provider gave no refresh token, so the user must reconnect when this token expires. It may need "
    'the scope offline_access, or `authorization_params` such as access_type = "offline" in the operator\'s list.',
}


async def named(db: Database, user_id: str, name: str) -> Connection | None:
    if "\0" in name:
        return None
    return await db.first(select(Connection).where(teams.usable_by(user_id), Connection.name == name))


def all_of(session: Session, user_id: str) -> list[Connection]:
    """The user's own and their team's, by name, whatever their status."""
    return sorted(session.exec(_USABLE, params={"user_id": user_id}), key=lambda connection: connection.name)


async def of_user(db: Database, user_id: str) -> Sequence[Connection]:
    return await db.read(lambda session: all_of(session, user_id))


async def get(db: Database, principal: Principal, id: str) -> Connection:
    """A connection that the caller may change."""
    return await db.read(lambda session: teams.find_managed(session, principal, id))


async def get_visible(db: Database, principal: Principal, id: str) -> Connection:
    return await db.read(lambda session: teams.find_visible(session, principal, id))


async def list_all(
    services: ConnectionServices,
    principal: Principal,
    list_query: ListQuery,
    *,
    shared: bool | None,
    status: str | None,
    failing: bool | None = None,
    **wanted: str | None,
) -> Page[ConnectionPublic]:
    """`blocked` is not stored, so a page that is filtered by `status` or `failing` may be short, yet not the last."""
    is_shared = col(Connection.name).startswith(TEAM_PREFIX)
    where = [teams.visible_to(principal)]
    if status == "blocked":
        where.append(may_be_blocked(services.settings, (await services.listed_servers.for_operator()).operator))
    found = await page(
        services.db,
        Connection,
        list_query,
        *where,
        *([] if shared is None else [is_shared if shared else ~is_shared]),
        *([] if failing is None else [_IS_FAILING if failing else ~_IS_FAILING]),
        *equal(Connection, status=None if status == "blocked" else status, **wanted),
        show=lambda row: row,
    )
    shown = await show_all(services, principal, found.data)
    shown = [each for each in shown if status in (None, each.status) and not (failing and each.health == "inactive")]
    return Page(data=shown, next_cursor=found.next_cursor)


async def refresh(services: ConnectionServices, principal: Principal, id: str) -> Connection:
    """A refusal shows in the connection's status. An outage is an error, and changes nothing."""
    before = await get(services.db, principal, id)
    states.require_enabled(before)
    if not before.refreshable:
        raise Conflict("not_refreshable", "This connection holds no refresh token. Authorize it, or replace `auth`.")
    after = await renewal.renew(services, before, force=True)
    if after is None:
        raise NotFound.of("connection")
    if after.serial == before.serial and after.status == "connected" and after.last_error:
        raise UpstreamFailed(after.last_error["code"], f"{after.last_error['detail']} The grant is kept.")
    return after


async def reset_breaker(services: CoreServices, principal: Principal, id: str) -> Connection:
    await breaker.close(services, await get(services.db, principal, id))
    return await get(services.db, principal, id)


async def delete(
    services: ConnectionServices,
    principal: Principal,
    id: str,
    *,
    before: Callable[[UserTransaction, Connection], None],
) -> None:
    """`before` runs in the same transaction, while the connection's rows still exist."""
    found = await get(services.db, principal, id)

    def remove(tx: UserTransaction) -> Revocation | None:
        before(tx, connection := teams.find_managed(tx, principal, id))
        return end(services, tx, connection, principal.actor)

    async def end_and_revoke() -> None:
        revocation = await services.db.write_for(found.user_id, remove)
        await revocations.send(services, revocation)
        if found.url is None:
            await close_session(services, session_key(found), with_members=found.shared)

    await services.tasks.shield(end_and_revoke())


def end(services: CoreServices, tx: UserTransaction, connection: Connection, actor: Actor) -> Revocation | None:
    """Deletes the connection. Maintenance sends the returned revocation if the caller does not."""
    grant = grant_of(services.sealer, connection)
    revocation = None
    if grant is not None:
        credentials = credentials_of(services.sealer, connection)
        revocation = revocations.schedule(services.sealer, tx, connection, credentials, grant)
    teams.wake(tx, connection, with_subkeys=True)
    states.end_session(tx, connection)
    record_change(services, tx, connection, None)
    states.record(tx, "ended", connection, actor, revoking=revocation is not None)
    tx.flush()
    tx.delete(connection)
    return revocation


async def create(services: ConnectionServices, principal: Principal, body: ConnectionCreate) -> Connection:
    """Probes the server first and then commits once, so a failure stores nothing."""
    owner = (
        await services.db.read(partial(teams.owner_for, principal, body.team)) if body.shared else principal.acting()
    )
    return_url = flows.check_return_url(services.settings, body.return_url)
    servers = await rest_apis.servers_for(services, owner.team_id, body.server)
    chosen = choose_server(services, servers, body.url, body.server)
    credentials = ServerCredentials(url=chosen.url)
    fields: dict[str, Any] = owner.columns | {"id": new_id("conn"), "name": body.name, "server": chosen.server}
    fields |= {"server_id": chosen.server_id, "status": "pending", "url": credentials.url and mask_url(credentials.url)}
    draft = Connection(**fields, identity=new_id("idn"))

    def check_name_and_limit(session: Session) -> None:
        _require_free_name(services.sealer, session, owner.user_id, body.name, credentials.url)
        held = session.exec(select(func.count()).where(col(Connection.user_id) == owner.user_id)).one()
        if held >= services.settings.max_connections:
            limit = f"{services.settings.max_connections:,} connections (DEPUTIZE_MAX_CONNECTIONS)"
            raise Invalid(
                "too_many_connections", f"A {'team' if body.shared else 'user'} may have {limit}. Delete one first."
            )

    def add(probed: probe.ProbeResult, tx: UserTransaction) -> Connection:
        check_name_and_limit(tx)
        connection = Connection(**fields, auth_type=probed.auth_type)
        services.sealer.put(connection, "access", credentials.model_dump_json())
        tx.add(connection)
        tx.flush()
        record_change(services, tx, connection, connection.name)
        states.record(tx, "created", connection, principal.actor)
        _store_probe_result(services, tx, connection, draft.identity, probed, return_url, principal)
        return connection

    await services.db.read(check_name_and_limit)
    probed: probe.ProbeResult | None = None
    async with nullcontext() if credentials.url else stdio_folders.reserved(services, draft.id):
        try:
            probed = await probe.run(services, draft, credentials.url, body.auth, body.variables)
            return await services.db.write_for(owner.user_id, partial(add, probed))
        except Exception:
            await services.pool.drop(session_key(draft))
            await probe.discard(services, draft, probed)
            raise


async def update(services: ConnectionServices, principal: Principal, id: str, body: ConnectionUpdate) -> Connection:
    before = await get(services.db, principal, id)
    if body.model_dump(exclude_none=True) != {"disabled": True}:
        principal.require_may_act_for(before)
    return_url = flows.check_return_url(services.settings, body.return_url)
    name = body.name and _new_name(before, body.name)
    if name not in (None, before.name):
        # Callers find connections by name, and a new name can bring rules with it.
        principal.require("approvals")
    kept = before.model_dump(include={"id", "url", "server", "server_id", "dialect"})
    draft = Connection(**kept, **before.owner.columns, identity=new_id("idn"))
    probed = None

    def apply(tx: UserTransaction) -> tuple[Connection, Revocation | None]:
        connection, revocation = teams.find_managed(tx, principal, id), None
        if body.expected:
            blocked = why_blocked(services, services.listed_servers.read(connection.team_id, tx), connection)
            body.require_expected(_public(connection, None, blocked, can_manage=True))
        if name is not None and name != connection.name:
            _require_free_name(services.sealer, tx, connection.user_id, name)
            connection.name = name
            connection.version += 1
            record_change(services, tx, connection, connection.name)
            states.record(tx, "renamed", connection, principal.actor)
        if body.disabled is False and connection.status == "disabled":
            states.enable(tx, connection, principal.actor)
        if probed is not None:
            states.require_enabled(connection)
            revocation = _replace_credentials(services, tx, connection, draft.identity, probed, return_url, principal)
        if body.disabled and connection.status != "disabled":
            flows.end(tx, connection)
            states.disable(tx, connection, principal.actor)
        return connection, revocation

    try:
        if body.auth is not None or body.variables is not None:
            if body.disabled is not False:
                states.require_enabled(before)
            probed = await probe.run(
                services, draft, credentials_of(services.sealer, before).url, body.auth, body.variables
            )
        connection, revocation = await services.db.write_for(before.user_id, apply)
    except Exception:
        await services.pool.drop(session_key(draft))
        await probe.discard(services, draft, probed)
        raise
    await revocations.send(services, revocation)
    return connection


def _new_name(connection: Connection, given: str) -> str:
    try:
        return full_name(given, shared=connection.shared)
    except ValueError as error:
        raise Invalid("invalid_request", f"name: {error}.") from None


def _replace_credentials(
    services: CoreServices,
    tx: UserTransaction,
    connection: Connection,
    identity: str,
    probed: probe.ProbeResult,
    return_url: str | None,
    principal: Principal,
) -> Revocation | None:
    grant, credentials = grant_of(services.sealer, connection), credentials_of(services.sealer, connection)
    client = probed.consent.client if probed.consent else probed.grant.client if probed.grant else None
    same_client = grant is not None and client is not None and grant.client.id == client.id
    # With a new secret or other scopes for the same client, the grant stays valid until the new consent.
    if probed.consent is not None and not (same_client and connection.auth_type == "oauth"):
        states.drop_credentials(services, tx, connection)
    _store_probe_result(services, tx, connection, identity, probed, return_url, principal)
    # Many providers keep one grant for an account and a client, so revoking the old could end the new one too.
    if grant is None or same_client:
        return None
    return revocations.schedule(services.sealer, tx, connection, credentials, grant)


def _store_probe_result(
    services: CoreServices,
    tx: UserTransaction,
    connection: Connection,
    identity: str,
    probed: probe.ProbeResult,
    return_url: str | None,
    principal: Principal,
) -> None:
    connection.auth_type, connection.dialect = probed.auth_type, probed.dialect or connection.dialect
    connection.wanted_scopes, connection.step_ups = None, {}
    if probed.consent is not None:
        flows.begin(services.sealer, tx, connection, probed.credentials, probed.consent, return_url, principal)
    else:
        flows.end(tx, connection)
        services.sealer.put(connection, "access", probed.credentials.model_dump_json())
        states.set_credentials(services, tx, connection, identity, probed.grant, principal.actor)


def _require_free_name(sealer: Sealer, session: Session, user_id: str, name: str, url: str | None = None) -> None:
    taken = session.exec(select(Connection).where(Connection.user_id == user_id, Connection.name == name)).first()
    if taken is not None:
        whose = "team" if taken.shared else "user"
        detail = f"This {whose} has a connection named `{name}`. Choose another name, or authorize or delete that one."
        # A client cannot tell this from the masked URL.
        same_url = addresses.is_same_url(addresses.url_of(sealer, taken), url)
        raise Conflict("name_taken", detail, connection_id=taken.id, same_url=same_url)


async def show(services: ConnectionServices, principal: Principal, connection: Connection) -> ConnectionPublic:
    return (await show_all(services, principal, [connection]))[0]


async def show_all(
    services: ConnectionServices, principal: Principal, connections: Sequence[Connection]
) -> list[ConnectionPublic]:
    theirs = col(Flow.connection_id).in_([connection.id for connection in connections])
    flows = await services.db.all(select(Flow).where(theirs, Flow.stage == "open", Flow.expires_at > now()))
    # A team connection's link works only for the admin who began it.
    shown = [flow for flow in flows if not is_team_id(flow.user_id) or flow.is_for(principal.owner)]
    urls = {flow.connection_id: request_of(services.sealer, flow).url for flow in shown}
    team_ids = {each.team_id for each in connections}
    servers = await services.db.read(lambda session: {id: services.listed_servers.read(id, session) for id in team_ids})
    return [
        _public(
            each,
            urls.get(each.id),
            why_blocked(services, servers[each.team_id], each),
            teams.may_manage(principal, each),
        )
        for each in connections
    ]


def _health(connection: Connection) -> Health:
    """`_IS_FAILING` selects the same rows."""
    if connection.status != "connected":
        return "needs_authorization" if connection.status == "needs_authorization" else "inactive"
    if connection.breaker_failures:
        return "server_failing"
    if connection.wanted_scopes is not None:
        return "needs_scopes"
    return "refresh_failing" if connection.refresh_failures else "ok"


def _public(
    connection: Connection, authorize_url: str | None, blocked: Forbidden | None, can_manage: bool
) -> ConnectionPublic:
    until = connection.breaker_until
    breaker_state = {
        "state": "closed" if until is None else "open" if until > now() else "half_open",
        "failures": connection.breaker_failures,
        "retry_at": until,
        "last_failure": connection.last_failure if can_manage else None,
    }
    warnings = [_NO_REFRESH_TOKEN] if connection.expires_at and not connection.refreshable else []
    added: dict[str, Any] = {"authorize_url": authorize_url, "breaker": breaker_state, "warnings": warnings}
    added |= {"shared": connection.shared, "can_manage": can_manage, "user": connection.user or None}
    added["health"] = "inactive" if blocked else _health(connection)
    if blocked and connection.status != "disabled":
        added |= {"status": "blocked", "last_error": states.error(blocked.code, blocked.detail), "authorize_url": None}
    if not can_manage:
        added |= {"url": None, "authorize_url": None, "last_error": None, "warnings": []}
    return ConnectionPublic.model_validate(connection.model_dump(include=set(ConnectionPublic.model_fields)) | added)
