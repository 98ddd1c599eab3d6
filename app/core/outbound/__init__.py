"""The one guard on requests to addresses that users or servers supply."""

from app.core.outbound.client import MAX_REPLY_BYTES, Outbound
from app.core.outbound.policy import Blocked
from app.core.outbound.transport import USER_AGENT, ReplyTooLarge

__all__ = ["MAX_REPLY_BYTES", "USER_AGENT", "Blocked", "Outbound", "ReplyTooLarge"]
