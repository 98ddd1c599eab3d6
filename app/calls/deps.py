from dataclasses import dataclass

from app.calls.access import AccessCache
from app.calls.store import CallWriter
from app.core.shares import Shares
from app.policy.deps import PolicyServices


@dataclass(frozen=True)
class CallServices(PolicyServices):
    access_cache: AccessCache
    call_writer: CallWriter
    direct_calls: Shares
    """The calls that this process is making for requests."""
