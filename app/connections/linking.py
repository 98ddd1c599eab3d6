"""Making and changing connections. The server is tried first and one commit follows, so a failure stores nothing."""

from typing import Any

from sqlalchemy import func
from sqlmodel import col, select

from app.auth.principal import Principal
from app.connections import addresses, flows, return_urls, revocations, servers, service, sessions, states, trial
from app.connections.access import access_of, session_key
from app.connections.models import Connection, Revocation
from app.connections.renewal import grant_of
from app.connections.schemas import ConnectionCreate, ConnectionUpdate
from app.core.db.models import Actor
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Invalid
from app.core.ids import new_id
from app.core.runtime import Runtime


async def create(rt: Runtime, principal: Principal, body: ConnectionCreate) -> Connection:
    owner = principal.acting()
    return_url = return_urls.check(rt.settings, body.return_url)
    server, access = servers.choose(rt, body.url, body.server)
    fields: dict[str, Any] = owner.columns | {
        "id": new_id("conn"),
        "name": body.name,
        "server": server,
        "status": "pending",
    }
    fields["url"] = access.url and addresses.shown(access.url)
    draft = Connection(**fields, identity=new_id("idn"))

    def check_room(session: Session) -> None:
        _require_free(session, owner.user_id, body.name)
        held = session.exec(select(func.count()).where(col(Connection.user_id) == owner.user_id)).one()
        if held >= rt.settings.max_connections:
            limit = f"{rt.settings.max_connections:,} connections (DEPUTIZE_MAX_CONNECTIONS)"
            raise Invalid("too_many_connections", f"A user may have {limit}. Delete one first.")

    def add(tx: Tx) -> Connection:
        check_room(tx)
        connection = Connection(**fields, auth_type=tried.auth_type)
        tx.add(connection)
        tx.flush()
        states.record(tx, "created", connection, principal.actor)
        _keep(tx, connection, draft.identity, tried, return_url, principal.actor)
        return connection

    await rt.db.read(check_room)
    try:
        tried = await trial.run(rt, draft, access.url, body.auth, body.variables)
        return await rt.db.write(add, lock=owner.user_id)
    except Exception:
        await sessions.pool(rt).drop(session_key(draft))
        raise


async def change(rt: Runtime, principal: Principal, id: str, body: ConnectionUpdate) -> Connection:
    before = await service.get(rt, principal, id)
    return_url = return_urls.check(rt.settings, body.return_url)
    if body.name not in (None, before.name):
        # A user's rules name connections, so a new name can slip out from under one.
        principal.require("approvals")
    draft = Connection(**before.model_dump(include={"id", "url", "server", "dialect"}), identity=new_id("idn"))
    tried = None

    def apply(tx: Tx) -> tuple[Connection, Revocation | None]:
        connection, owed = principal.find(tx, Connection, id), None
        if body.name is not None and body.name != connection.name:
            _require_free(tx, connection.user_id, body.name)
            connection.name = body.name
            connection.version += 1
            states.record(tx, "renamed", connection, principal.actor)
        if body.disabled is False and connection.status == "disabled":
            states.enable(tx, connection, principal.actor)
        if tried is not None:
            service.require_enabled(connection)
            owed = _replace(tx, connection, draft.identity, tried, return_url, principal.actor)
        if body.disabled and connection.status != "disabled":
            flows.end(tx, connection)
            states.disable(tx, connection, principal.actor)
        return connection, owed

    try:
        if body.auth is not None or body.variables is not None:
            if body.disabled is not False:
                service.require_enabled(before)
            tried = await trial.run(rt, draft, access_of(rt, before).url, body.auth, body.variables)
        connection, owed = await rt.db.write(apply, lock=before.user_id)
    except Exception:
        await sessions.pool(rt).drop(session_key(draft))
        raise
    await revocations.settle(rt, owed)
    return connection


def _replace(
    tx: Tx, connection: Connection, identity: str, tried: trial.Tried, return_url: str | None, actor: Actor
) -> Revocation | None:
    grant, access = grant_of(tx.rt, connection), access_of(tx.rt, connection)
    client = tried.consent.client if tried.consent else tried.grant.client if tried.grant else None
    same_client = grant is not None and client is not None and grant.client.id == client.id
    # A new secret or other scopes for the same client leave the grant good until the new consent lands.
    if tried.consent is not None and not (same_client and connection.auth_type == "oauth"):
        states.drop_credentials(tx, connection)
    _keep(tx, connection, identity, tried, return_url, actor)
    # Many providers keep one grant for an account and a client, so revoking the old could end the new one too.
    return None if grant is None or same_client else revocations.owe(tx, connection, access, grant)


def _keep(
    tx: Tx, connection: Connection, identity: str, tried: trial.Tried, return_url: str | None, actor: Actor
) -> None:
    connection.auth_type, connection.dialect = tried.auth_type, tried.dialect or connection.dialect
    connection.wanted_scopes, connection.step_ups = None, {}
    if tried.consent is not None:
        flows.begin(tx, connection, tried.access, tried.consent, return_url)
    else:
        flows.end(tx, connection)
        tx.rt.sealer.put(connection, "access", tried.access.model_dump_json())
        states.take_credentials(tx, connection, identity, tried.grant, actor)


def _require_free(session: Session, user_id: str, name: str) -> None:
    taken = session.exec(select(Connection.id).where(Connection.user_id == user_id, Connection.name == name)).first()
    if taken is not None:
        detail = f"This user has a connection named `{name}`. Choose another name, or authorize or delete that one."
        raise Conflict("name_taken", detail, connection_id=taken)
