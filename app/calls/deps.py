from dataclasses import dataclass

from app.calls.access import AccessCache
from app.calls.store import CallWriter
from app.policy.deps import PolicyServices


@dataclass(frozen=True)
class CallServices(PolicyServices):
    access_cache: AccessCache
    call_writer: CallWriter
