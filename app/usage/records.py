"""Storing a usage record."""

from typing import Any

from app.core.db.statements import prepared_upsert
from app.core.db.transaction import Tx
from app.core.ids import now
from app.usage.amounts import IS_SETTLED
from app.usage.models import UsageRecord
from app.work.events import Source

_KNOWN_AT_THE_END = ("tool", "agent", "outcome", "duration_ms")
_PUT = prepared_upsert(
    UsageRecord,
    lambda add: add.on_conflict_do_update(
        index_elements=["id"], set_={name: add.excluded[name] for name in _KNOWN_AT_THE_END}, where=~IS_SETTLED
    ),
)


def id_of_call(call_id: str) -> str:
    """A call has one record, which a quota opens at the claim. With no quota, it is made at the call's end."""
    return "use_" + call_id.removeprefix("call_")


def settled(outcome: str, ms: int | None = None) -> dict[str, Any]:
    return {"outcome": outcome, "duration_ms": ms, "holder": None, "held_tokens": None, "held_micro_usd": None}


def put(tx: Tx, id: str, source: Source, **fields: Any) -> None:
    """Adds the record, or settles it if it is there and open."""
    ids = {"id": id, "run_id": source.run_id, "session_id": source.session_id}
    row = ids | {"created_at": now(), "meta": dict(source.metadata)} | source.owner.columns | fields
    tx.run(_PUT, row)
