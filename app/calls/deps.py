from dataclasses import dataclass

from app.calls.access import AccessCache
from app.core.shares import Shares
from app.policy.deps import PolicyServices
from app.work.conditional_writes import ConditionalWriter

MAX_RULE_TESTS, MAX_RULE_TESTS_PER_USER = 8, 2
"""At once in one process, since each keeps the event loop busy for seconds."""


@dataclass(frozen=True)
class CallServices(PolicyServices):
    access_cache: AccessCache
    conditional_writer: ConditionalWriter
    direct_calls: Shares
    """The calls that this process is making for requests."""
    rule_tests: Shares
