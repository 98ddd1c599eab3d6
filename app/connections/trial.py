"""Tries a server with what the user gave, and finds out what else it needs."""

from dataclasses import dataclass

from app.connections import servers
from app.connections.access import Access, require_allowed, target_of
from app.connections.line import opening_seconds
from app.connections.models import Connection
from app.connections.schemas import Auth, AuthType, BearerAuth, HeadersAuth
from app.connections.sessions import pool
from app.core.errors import DeputizeError, Invalid, UpstreamFailed
from app.core.runtime import Runtime
from app.upstream.exchange import Challenged, NotSent
from app.upstream.oauth.values import Grant


@dataclass(frozen=True)
class Tried:
    auth_type: AuthType
    access: Access
    dialect: str | None = None
    grant: Grant | None = None


async def run(
    rt: Runtime, draft: Connection, old: Access, auth: Auth | None, variables: dict[str, str] | None
) -> Tried:
    access = Access(url=old.url)
    listed = require_allowed(rt, draft.server, access)
    kind: AuthType = "none"
    if listed and listed.command:
        access.variables, kind = servers.check_variables(listed, variables or {}), "variables"
    if isinstance(auth, BearerAuth):
        access.headers, kind = {"authorization": f"Bearer {auth.token}"}, "bearer"
    if isinstance(auth, HeadersAuth):
        access.headers, kind = auth.headers, "headers"
    opened = await pool(rt).open(target_of(rt, draft, access), timeout=opening_seconds(rt, draft))
    if isinstance(opened, NotSent):
        raise _failure(opened)
    if isinstance(opened, Challenged):
        raise Invalid("credentials_rejected", "The server did not accept the credentials. Check them.")
    return Tried(kind, access, opened.dialect)


def _failure(outcome: NotSent) -> DeputizeError:
    match outcome.code:
        case "blocked":
            return Invalid("address_not_allowed", outcome.reason)
        case "not_mcp":
            return Invalid("not_an_mcp_server", outcome.reason)
        case "redirected":
            return Invalid("server_redirects", outcome.reason)
        case "process_failed":
            return UpstreamFailed("server_did_not_start", outcome.reason)
    return UpstreamFailed("server_unreachable", outcome.reason)
