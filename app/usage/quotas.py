from app.core.db.transaction import Tx
from app.work.events import Source


def admit_call(tx: Tx, source: Source, call_id: str) -> str | None:
    """Why a quota refuses the call, if one does."""
    return None
