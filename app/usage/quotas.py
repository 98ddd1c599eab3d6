from app.core.db.models import Owner
from app.core.db.transaction import Tx
from app.core.errors import RateLimited
from app.core.runtime import Runtime
from app.work.events import Source

OUTPUT_ALLOWANCE = 8192
"""The output tokens to hold for a request that sets no `max_tokens`."""


class QuotaExceeded(RateLimited):
    """A quota is used up, so waiting helps only once it resets."""


class Held(Exception):
    """Only other attempts' holds are in the way. Wait a moment, and try again."""


def locks(rt: Runtime, owner: Owner) -> list[str]:
    return []


def admit_call(tx: Tx, source: Source, call_id: str) -> str | None:
    """Why a quota refuses the call, if one does."""
    return None
