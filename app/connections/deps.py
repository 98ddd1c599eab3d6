import asyncio
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

from cachetools import TTLCache

from app.connections.listed_servers import ListedServers
from app.connections.models import Connection
from app.core.deps import CoreServices
from app.core.queue.redis import Redis
from app.upstream.messages import Challenged
from app.upstream.oauth.values import ProviderClient
from app.upstream.pool import UpstreamPool
from app.upstream.rest.documents import ApiDocuments


@dataclass(frozen=True)
class OAuthState:
    """What this process remembers so that concurrent callers do not repeat a request to a provider or server."""

    refreshes: dict[tuple[str, int, bool], asyncio.Task[Connection | None]] = field(default_factory=dict)
    registration_locks: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    unstored_registrations: dict[tuple[str, tuple[str, ...]], ProviderClient] = field(default_factory=dict)
    """Those that the database refused. The next attempt stores them in place of registering again."""
    scope_refusals: TTLCache[tuple[str, int, str], Challenged] = field(default_factory=lambda: TTLCache(10_000, ttl=10))
    refreshed_for_403: TTLCache[str, bool] = field(default_factory=lambda: TTLCache(10_000, ttl=60))
    """By connection. A 403 that outlasts a refresh must not cause one at every call."""
    sessions_in_check: set[str] = field(default_factory=set)
    """The keys of team members' sessions that are being probed after a failure."""


@dataclass(frozen=True)
class ConnectionServices(CoreServices):
    redis: Redis
    pool: UpstreamPool
    documents: ApiDocuments
    stdio_root: Path
    """Holds a private folder for each connection to a stdio server."""
    oauth: OAuthState
    listed_servers: ListedServers
