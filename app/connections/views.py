"""A connection as the API shows it."""

from collections.abc import Sequence

from sqlmodel import col, select

from app.connections.models import Connection, Flow
from app.connections.schemas import ConnectionPublic
from app.core.ids import now
from app.core.runtime import Runtime
from app.upstream.oauth.values import ConsentRequest

_NO_REFRESH_TOKEN = {
    "code": "no_refresh_token",
    "detail": "The provider gave no refresh token, so the user must reconnect when this token expires. It may need "
    'the scope offline_access, or `authorization_params` such as access_type = "offline" in the operator\'s list.',
}


async def show(rt: Runtime, connection: Connection) -> ConnectionPublic:
    return (await show_all(rt, [connection]))[0]


async def show_all(rt: Runtime, connections: Sequence[Connection]) -> list[ConnectionPublic]:
    theirs = col(Flow.connection_id).in_([connection.id for connection in connections])
    flows = await rt.db.all(select(Flow).where(theirs, Flow.stage == "open", Flow.expires_at > now()))
    urls = {flow.connection_id: request_of(rt, flow).url for flow in flows}
    return [_public(connection, urls.get(connection.id)) for connection in connections]


def request_of(rt: Runtime, flow: Flow) -> ConsentRequest:
    return ConsentRequest.model_validate_json(rt.sealer.get(flow, "request"))


def _public(connection: Connection, authorize_url: str | None) -> ConnectionPublic:
    until = connection.breaker_until
    breaker = {
        "state": "closed" if until is None else "open" if until > now() else "half_open",
        "failures": connection.breaker_failures,
        "retry_at": until,
        "last_failure": connection.last_failure,
    }
    warnings = [_NO_REFRESH_TOKEN] if connection.expires_at and not connection.refreshable else []
    added = {"authorize_url": authorize_url, "breaker": breaker, "warnings": warnings}
    return ConnectionPublic.model_validate(connection.model_dump(include=set(ConnectionPublic.model_fields)) | added)
