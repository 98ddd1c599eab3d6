"""An MCP request, whatever its transport: the endpoint, the authenticated caller, and the client's capabilities."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from time import monotonic
from typing import Any
from urllib.parse import parse_qs, urlsplit

from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION
from msgspec import Struct
from sqlmodel import Session, select
from starlette.datastructures import Headers
from starlette.types import Scope

from app.agent.aliases import alias, short_alias
from app.auth import users
from app.auth.credentials import digest, require_in_team
from app.auth.models import User
from app.auth.principal import Principal
from app.auth.service import ending_when_invalid, is_still_valid
from app.connections.models import Connection
from app.core.errors import BadRequest, Forbidden, NotFound, Unauthenticated
from app.core.ids import now
from app.core.jsontext import Json
from app.core.requests import user_and_team
from app.core.settings import Settings
from app.core.streams import OpenStream
from app.core.watcher import STREAM_ROUNDS, WatchedValue
from app.gateway import rpc
from app.gateway.deps import GatewayServices
from app.gateway.models import GatewayGrant, GatewayToken
from app.upstream.jsonrpc import notification
from app.upstream.messages import TASKS_EXTENSION, object_at
from app.upstream.session import APPS_EXTENSION

ACCESS_PREFIX = "dpz_ga_"
TASKS_VERSION = "2025-11-25"
"""The only older revision that has tasks."""
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
APP_SCHEME = "ui://"
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

_MAX_HOLD_SECONDS = 600
_SECONDS = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})?")
_PATH = re.compile(r"/mcp(?:/([A-Za-z0-9_-]{1,64}))?/?")
_SCHEME = "deputize://"
_APP_PREFIX = f"{APP_SCHEME}deputize/"
_LOOPBACK = r"https?://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?"
_TOKEN_EXISTS = WatchedValue(lambda id: select(GatewayToken.kind).where(GatewayToken.id == id), STREAM_ROUNDS)


@dataclass(frozen=True)
class Endpoint:
    """Which of the gateway's URLs a client uses. It decides the names and URIs that the client sees."""

    connection: str | None = None
    """The one connection that it serves, under the server's own names. None for all of them."""
    search: bool = False
    hold_seconds: float | None = None
    """How long a call that waits for a person is held, if the URL says."""

    @classmethod
    @lru_cache(maxsize=256)
    def at(cls, path: str, query: str = "") -> "Endpoint":
        if (match := _PATH.fullmatch(path)) is None:
            raise NotFound("not_found", "The gateway is at /mcp, and at /mcp/NAME for one connection.")
        options = parse_qs(query)
        if (tools := options.get("tools", ["all"])) not in (["all"], ["search"]):
            raise BadRequest("invalid_url", "`tools` must be `all` or `search`.")
        hold = ",".join(options.get("hold", ()))
        if hold and not (_SECONDS.fullmatch(hold) and float(hold) <= _MAX_HOLD_SECONDS):
            raise BadRequest("invalid_url", f"`hold` must be a number of seconds, from 0 to {_MAX_HOLD_SECONDS}.")
        return cls(match[1], tools == ["search"], float(hold) if hold else None)

    @property
    def path(self) -> str:
        return f"/mcp/{self.connection}" if self.connection else "/mcp"

    def name(self, connection: str, own_name: str) -> str:
        return own_name if self.connection else alias(connection, own_name)

    def tool_name(self, connection: str, own_name: str) -> str:
        return own_name if self.connection else short_alias(connection, own_name)

    def uri(self, connection: str, own_uri: str) -> str:
        """Prefixes the connection, in a way that keeps a URI template valid. Clients show an app only under `ui://`."""
        if own_uri.startswith(APP_SCHEME) and not self.connection:
            return f"{_APP_PREFIX}{connection}/{own_uri.removeprefix(APP_SCHEME)}"
        return own_uri if self.connection else f"{_SCHEME}{connection}/{own_uri}"

    def split_uri(self, uri: str) -> tuple[str | None, str]:
        """The connection's name, if the URI gives it, and the server's own URI."""
        if uri.startswith(_APP_PREFIX) and not self.connection:
            connection, _, rest = uri.removeprefix(_APP_PREFIX).partition("/")
            return connection, APP_SCHEME + rest
        if self.connection or not uri.startswith(_SCHEME):
            return self.connection, uri
        connection, _, own_uri = uri.removeprefix(_SCHEME).partition("/")
        return connection, own_uri


@dataclass(frozen=True, kw_only=True)
class _GrantPrincipal(Principal):
    grant: GatewayGrant
    token_id: str


@dataclass(frozen=True)
class McpCaller:
    """The holder of a key or of one of the gateway's OAuth tokens, at one endpoint."""

    services: GatewayServices
    principal: Principal
    endpoint: Endpoint
    headers: Headers = field(repr=False)

    @property
    def user_id(self) -> str:
        return self.principal.acting().user_id

    @property
    def grant(self) -> GatewayGrant | None:
        return self.principal.grant if isinstance(self.principal, _GrantPrincipal) else None

    async def count_request(self) -> None:
        await self.services.rate_limiter.count(self.user_id)

    def may_use(self, connection: Connection) -> bool:
        if connection.status == "disabled" or self.endpoint.connection not in (None, connection.name):
            return False
        if (grant := self.grant) is None or connection.id in grant.connection_ids:
            return True
        return grant.later_connections and connection.created_at > grant.created_at

    @contextmanager
    def open_stream(self) -> Iterator[OpenStream]:
        """Counts against the user's limit, and ends when the credential or the user's rights do."""
        services, principal = self.services, self.principal
        token = (_TOKEN_EXISTS, principal.token_id) if isinstance(principal, _GrantPrincipal) else None
        with (
            services.streams.open(self.user_id) as stream,
            ending_when_invalid(services.watcher, principal, stream, token),
        ):
            yield stream

    async def is_still_authenticated(self) -> bool:
        """Checks the credential again, since a socket's messages come after the request that opened it."""
        if self.grant is None:  # Authenticating again could recreate an erased user.
            return await is_still_valid(self.services.db, self.principal)
        try:
            current = await _authenticate(self.services, self.endpoint, self.headers)
        except (Unauthenticated, Forbidden):
            return False
        return current.principal.owner == self.principal.owner


async def _authenticate(services: GatewayServices, endpoint: Endpoint, headers: Headers) -> McpCaller:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not (secret := secret.strip()):
        raise Unauthenticated("unauthenticated", "Sign in with OAuth, or send a key as `Authorization: Bearer KEY`.")
    secret = secret.removeprefix("Bearer ")  # A client may add the word to a value that has it.
    if secret.startswith("${"):
        detail = "The Authorization header holds a variable's name. The client did not replace it with the key."
        raise Unauthenticated("invalid_credential", detail)
    user, team = user_and_team(headers)
    if not secret.startswith(ACCESS_PREFIX):
        principal = (await services.authenticator.authenticate(secret, user=user, team=team)).personal
    elif user is None and team is None:
        principal = await _authenticate_token(services, secret)
    else:
        raise Forbidden("service_key_required", "Deputize-User and Deputize-Team need a service key. Leave them out.")
    principal.require("tools")
    principal.acting()
    caller, base = McpCaller(services, principal, endpoint, headers), services.settings.public_url
    if caller.grant and caller.grant.resource not in (f"{base}/mcp", base + endpoint.path):
        raise Unauthenticated("wrong_audience", f"That token is for {caller.grant.resource}. Sign in for this URL.")
    return caller


async def _authenticate_token(services: GatewayServices, secret: str) -> Principal:
    id, recent, read_at = digest(secret), services.authenticator.cache, monotonic()
    key = (f"gateway {id}", None, None)  # Not the bare digest, under which the REST API would find it.
    if known := recent.get(key):
        return known

    def find(session: Session) -> tuple[_GrantPrincipal, float]:
        token = session.get(GatewayToken, id)
        grant = session.get(GatewayGrant, token.grant_id) if token else None
        if token is None or grant is None or token.kind != "access_token" or token.expires_at <= now():
            raise Unauthenticated("invalid_credential", "That token is unknown, expired or revoked. Sign in again.")
        user = users.require_active(session.get(User, grant.user_id), require_team=services.settings.require_team)
        require_in_team(grant.confined_to, user)
        scopes = frozenset(() if user.role == "auditor" else ("tools",))
        holder = _GrantPrincipal(
            grant.id,
            "gateway",
            "member",
            user.owner,
            scopes,
            expires_at=token.expires_at,
            client_name=grant.client_name,
            grant=grant,
            token_id=id,
        )
        return holder, (token.expires_at - now()).total_seconds()

    principal, life = await services.db.read(find)
    recent.put(key, principal, read_at=read_at, expires_in=life)
    return principal


def allowed_origins(settings: Settings) -> str:
    """A regular expression: our own origin, the operator's list, and any loopback origin if ours is one."""
    ours = "://".join(urlsplit(settings.public_url)[:2])
    listed = [re.escape(origin) for origin in (ours, *settings.cors_origins)]
    return "|".join([*listed, _LOOPBACK] if re.fullmatch(_LOOPBACK, ours) else listed)


def addressed_url(settings: Settings, headers: Headers) -> str:
    """The public URL, under the client's name for the loopback host. Clients refuse metadata for any other."""
    ours, host = urlsplit(settings.public_url), headers.get("host", "")
    match = re.fullmatch(_LOOPBACK, f"{ours.scheme}://{host}")
    if match and ours.hostname in LOOPBACK_HOSTS and match[2] == (ours.port and f":{ours.port}"):
        return match[0] + ours.path
    return settings.public_url


class _IndexedHeaders(Headers):
    """Decodes the headers once. Starlette searches the raw list for each lookup, and a request makes a dozen."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope=scope)
        self._decoded = super().items()
        self._first_values = dict(reversed(self._decoded))

    def items(self) -> list[tuple[str, str]]:  # type: ignore[override]
        return self._decoded

    def get(self, key: str, default: Any = None) -> Any:
        return self._first_values.get(key.lower(), default)


async def admit(services: GatewayServices, scope: Scope) -> McpCaller:
    """Checks the origin, the credential and the rate limit of an HTTP request or a WebSocket."""
    headers = _IndexedHeaders(scope)
    if (origin := headers.get("origin")) is not None and not re.fullmatch(allowed_origins(services.settings), origin):
        raise Forbidden("origin_not_allowed", "Pages of that origin may not use the gateway (DEPUTIZE_CORS_ORIGINS).")
    endpoint = Endpoint.at(scope["path"], scope["query_string"].decode("latin-1"))
    caller = await _authenticate(services, endpoint, headers)
    await caller.count_request()
    return caller


class ClientCapabilities(Struct, frozen=True):
    """A client's protocol version and capabilities. An older client sends them once, a modern one in each request."""

    version: str
    elicitation: tuple[str, ...] = ()
    """The modes that it can show: `form`, `url`."""
    shows_apps: bool = False

    @classmethod
    def from_handshake(cls, message: Json) -> "ClientCapabilities":
        params = object_at(message, "params")
        asked = rpc.required_text(params, "protocolVersion")
        version = asked if asked in HANDSHAKE_PROTOCOL_VERSIONS else LATEST_HANDSHAKE_VERSION
        return cls(version, _modes(params.get("capabilities")), _shows_apps(params.get("capabilities")))

    @classmethod
    def from_request(cls, message: Json, headers: Mapping[str, str] | None = None) -> "ClientCapabilities":
        name_param = "taskId" if message["method"] in ("tasks/get", "tasks/update", "tasks/cancel") else None
        route = classify_inbound_request(message, headers=headers, name_param=name_param)
        if isinstance(route, InboundLadderRejection):
            raise rpc.RpcError.rejecting(route)
        return cls(route.protocol_version, _modes(route.client_capabilities), _shows_apps(route.client_capabilities))

    @property
    def is_modern(self) -> bool:
        return self.version not in HANDSHAKE_PROTOCOL_VERSIONS


def is_modern(message: Any) -> bool:
    return PROTOCOL_VERSION_META_KEY in object_at(object_at(message, "params"), "_meta")


def _modes(capabilities: Any) -> tuple[str, ...]:
    declared = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
    if not isinstance(declared, dict):
        return ()
    return tuple(mode for mode in ("form", "url") if mode in declared) or ("form",)


def _shows_apps(capabilities: Any) -> bool:
    return APPS_EXTENSION in object_at(capabilities, "extensions")


class ClientChannel:
    """An MCP session over HTTP, or a WebSocket: the state that a client's requests share."""

    id: str

    async def watch(self, uri: str, *, wanted: bool) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class McpRequest:
    caller: McpCaller
    message: Json
    capabilities: ClientCapabilities
    channel: ClientChannel | None = None
    notify: Callable[[Json], None] | None = None
    """Sends the client a message ahead of the reply. None when it takes only JSON."""
    mirrored_headers: Mapping[str, str] | None = None
    """A modern client's HTTP headers, which must agree with the body."""
    is_cancelled: bool = False
    is_abandoned: bool = False
    """Whether the client has stopped listening, so that the reply may never reach it."""
    uncollected: tuple[str, str] | None = None
    """The fingerprint and id of a call whose outcome the client left without, and may come back for."""
    is_repeat: bool = False
    """Whether it joined a call that an earlier request made."""
    on_abandoned: list[Callable[["McpRequest"], object]] = field(default_factory=list)
    """Each takes the request as an argument, since a closure over it would make a reference cycle."""
    _progress: float = -1

    def __post_init__(self) -> None:
        self.services = self.caller.services
        self.is_modern = self.capabilities.is_modern
        self.id: str | int = self.message["id"]
        self.method: str = self.message["method"]
        self.params = object_at(self.message, "params")

    @property
    def progress_token(self) -> str | int | None:
        return rpc.id_of(self.params.get("_meta"), "progressToken") if self.notify else None

    @property
    def declares_tasks(self) -> bool:
        declared = object_at(self.params.get("_meta"), CLIENT_CAPABILITIES_META_KEY)
        return TASKS_EXTENSION in object_at(declared, "extensions")

    @property
    def wants_task(self) -> bool:
        """Whether a modern client can take a task for this request, or an older one asks for one."""
        if self.method != "tools/call":
            return False
        if self.is_modern:
            return self.declares_tasks
        return self.capabilities.version == TASKS_VERSION and isinstance(self.params.get("task"), dict)

    def can_show(self, mode: str) -> bool:
        return mode in self.capabilities.elicitation and (self.is_modern or self.notify is not None)

    def report_progress(self, progress: Json) -> None:
        """Sends progress. The protocol needs each value to be higher than the last, and ours may follow a server's."""
        value = progress.get("progress")
        if (
            self.notify
            and self.progress_token is not None
            and isinstance(value, int | float)
            and value > self._progress
        ):
            self._progress = value
            self.notify(notification("notifications/progress", progress | {"progressToken": self.progress_token}))

    def report_waiting(self, message: str) -> None:
        self.report_progress({"progress": self._progress + 1, "message": message})

    def abandon(self, *, cancelled: bool) -> None:
        self.is_abandoned = True
        self.is_cancelled |= cancelled
        for listener in self.on_abandoned:
            listener(self)
