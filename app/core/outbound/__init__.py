"""Outbound HTTP. Every request to an address that a user or a server supplies goes through it."""

from app.core.outbound.client import MAX_REPLY_BYTES, Outbound
from app.core.outbound.guard import Blocked
from app.core.outbound.http1 import ProxyRefused
from app.core.outbound.proxies import Proxies
from app.core.outbound.transport import USER_AGENT, RawResponse, ReplyTooLarge

__all__ = [
    "MAX_REPLY_BYTES",
    "USER_AGENT",
    "Blocked",
    "Outbound",
    "Proxies",
    "ProxyRefused",
    "RawResponse",
    "ReplyTooLarge",
]
