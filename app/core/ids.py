import secrets
import time
from datetime import UTC, datetime

_last_tick = 0


def new_id(prefix: str) -> str:
    """An id that sorts by age, so that it is also a list's order and cursor."""
    global _last_tick
    _last_tick = max(time.time_ns() // 1000, _last_tick + 1)
    return f"{prefix}_{_last_tick:014x}{secrets.token_hex(8)}"


def now() -> datetime:
    return datetime.now(UTC)
