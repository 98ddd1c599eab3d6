"""Ids and the current time."""

import os
import re
import time
from datetime import UTC, datetime

_last_microsecond = 0
_spare_random: list[str] = []
os.register_at_fork(after_in_child=_spare_random.clear)


def random_hex() -> str:
    """Sixteen digits. The system is asked for many at once, since each request gives up the GIL."""
    try:
        return _spare_random.pop()
    except IndexError:
        first, *others = os.urandom(8 * 256).hex(" ", 8).split()
        _spare_random.extend(others)
        return first


def new_id(prefix: str) -> str:
    """An id that sorts by age, so that it is also a list's order and cursor."""
    global _last_microsecond
    _last_microsecond = max(time.time_ns() // 1000, _last_microsecond + 1)
    return f"{prefix}_{_last_microsecond:014x}{random_hex()}"


def first_id_at(prefix: str, seconds: float) -> str:
    """Sorts before every id that is made from that time on."""
    return f"{prefix}_{min(max(int(seconds * 1e6), 0), 16**14 - 1):014x}"


def time_of(id: str) -> datetime | None:
    """When `new_id` made it. None for any other text."""
    found = re.fullmatch(r"[a-z]+_([0-9a-f]{14})[0-9a-f]{16}", id)
    return datetime.fromtimestamp(int(found[1], 16) / 1e6, UTC) if found else None


def now() -> datetime:
    return datetime.now(UTC)


def is_team_id(id: str) -> bool:
    return id.startswith("team_")
