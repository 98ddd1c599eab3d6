"""How long to pause before trying something again."""

import math
import random

# A stored count of failures can be large enough to overflow a float.
_MAX_EXPONENT = 100


def backoff(
    retry: int,
    *,
    first: float,
    growth: float = 2,
    cap: float = math.inf,
    jitter: tuple[float, float] = (1, 1),
    at_least: float | None = None,
) -> float:
    """Seconds before retry number `retry`, counted from zero.

    The pause is multiplied by a random factor in the range `jitter`. Only `at_least`, which is for a server's own
    `Retry-After`, can take it past `cap`.
    """
    pause = min(first * growth ** min(retry, _MAX_EXPONENT), cap)
    return max(min(pause * random.uniform(*jitter), cap), at_least or 0)
