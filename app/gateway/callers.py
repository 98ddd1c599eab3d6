"""Who is at the gateway: the holder of a key, or of one of its own OAuth tokens."""

from dataclasses import dataclass, field
from time import monotonic

from starlette.datastructures import Headers

from app.auth.credentials import digest
from app.auth.models import User
from app.auth.principal import Principal
from app.auth.recent import RecentCallers
from app.auth.service import authenticate, is_still_valid
from app.connections.models import Connection
from app.core.db.session import Session
from app.core.errors import Forbidden, Unauthenticated
from app.core.ids import now
from app.core.requests import named_user
from app.core.runtime import Runtime
from app.gateway.endpoint import Endpoint
from app.gateway.models import Grant, Token

ACCESS_PREFIX = "dpz_ga_"


@dataclass(frozen=True, kw_only=True)
class Granted(Principal):
    grant: Grant


@dataclass(frozen=True)
class Caller:
    rt: Runtime
    principal: Principal
    endpoint: Endpoint
    headers: Headers = field(repr=False)

    @property
    def user_id(self) -> str:
        return self.principal.acting().user_id

    @property
    def grant(self) -> Grant | None:
        return self.principal.grant if isinstance(self.principal, Granted) else None

    def may_use(self, connection: Connection) -> bool:
        if connection.status == "disabled" or self.endpoint.connection not in (None, connection.name):
            return False
        if (grant := self.grant) is None or connection.id in grant.connection_ids:
            return True
        return grant.later_connections and connection.created_at > grant.created_at

    async def is_still_welcome(self) -> bool:
        """For streams and sockets, which outlive the request that opened them."""
        if self.grant is None:  # Authenticating again could make an erased user anew.
            return await is_still_valid(self.rt, self.principal)
        try:
            current = await identify(self.rt, self.endpoint, self.headers)
        except (Unauthenticated, Forbidden):
            return False
        return current.principal.owner == self.principal.owner


async def identify(rt: Runtime, endpoint: Endpoint, headers: Headers) -> Caller:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not (secret := secret.strip()):
        raise Unauthenticated("unauthenticated", "Sign in with OAuth, or send a key as `Authorization: Bearer KEY`.")
    user, team = named_user(headers)
    if not secret.startswith(ACCESS_PREFIX):
        principal = (await authenticate(rt, secret, user=user, team=team)).personal
    elif user is None and team is None:
        principal = await _holder_of(rt, secret)
    else:
        raise Forbidden("service_key_required", "Deputize-User and Deputize-Team need a service key. Leave them out.")
    principal.require("tools")
    principal.acting()
    caller, base = Caller(rt, principal, endpoint, headers), rt.settings.public_url
    if caller.grant and caller.grant.resource not in (f"{base}/mcp", base + endpoint.path):
        raise Unauthenticated("wrong_audience", f"That token is for {caller.grant.resource}. Sign in for this URL.")
    return caller


async def _holder_of(rt: Runtime, secret: str) -> Principal:
    id, recent, read_at = digest(secret), rt.shared(RecentCallers), monotonic()
    key = (f"gateway {id}", None, None)  # Not the bare digest, under which the REST API would find it.
    if known := recent.get(key):
        return known

    def find(session: Session) -> tuple[Granted, float]:
        token = session.get(Token, id)
        grant = session.get(Grant, token.grant_id) if token else None
        if token is None or grant is None or token.kind != "access_token" or token.expires_at <= now():
            raise Unauthenticated("invalid_credential", "That token is unknown, expired or revoked. Sign in again.")
        user = session.get(User, grant.user_id)
        if user is None or user.disabled:
            raise Forbidden("user_disabled", "This user is disabled. Ask an admin.")
        scopes = frozenset(() if user.role == "auditor" else ("tools",))
        holder = Granted(grant.id, "gateway", "member", user.owner, scopes, grant=grant)
        return holder, (token.expires_at - now()).total_seconds()

    principal, life = await rt.db.read(find)
    recent.put(key, principal, read_at=read_at, life=life)
    return principal
