"""The process's limit on open files, which sockets count against."""

import resource
import sys
from contextlib import suppress

_INHERITED = resource.getrlimit(resource.RLIMIT_NOFILE)
# The hard limit may be "unlimited", which no system grants. These are Linux's and macOS's own ceilings.
_CEILING = 10_240 if sys.platform == "darwin" else 1_048_576
_MIN_RESERVED = 128


def raise_soft_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _CEILING if hard == resource.RLIM_INFINITY else min(hard, _CEILING)
    if wanted > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def restore_for_child(pid: int) -> None:
    """Gives a child the limit that we were started with. A higher one breaks programs that use `select`."""
    if sys.platform == "linux":
        with suppress(ProcessLookupError, PermissionError):  # It has ended, or it changed its user.
            resource.prlimit(pid, resource.RLIMIT_NOFILE, _INHERITED)


def max_client_sockets() -> int:
    """How many files clients may take. The rest are kept for the database, outbound requests and stdio servers."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max(limit - max(limit // 4, _MIN_RESERVED), limit // 4)
