from dataclasses import dataclass

from cachetools import LRUCache

from app.auth.open_requests import OpenRequests
from app.auth.rate_limit import RateLimiter
from app.auth.service import Authenticator
from app.gateway.rpc import MessageRouter
from app.runs.deps import RunServices


@dataclass(frozen=True)
class GatewayServices(RunServices):
    authenticator: Authenticator
    rate_limiter: RateLimiter
    open_requests: OpenRequests
    message_router: MessageRouter
    logged_bytes: LRUCache[tuple[str, int], int]
    """What this process has added to older clients' logs in Redis, by user and period."""
