"""The statements that store a usage record."""

from typing import Any

from app.core.db.row_writes import RowInsert, RowUpdate
from app.core.db.transaction import Changes
from app.core.ids import now
from app.usage.models import UsageRecord
from app.work.events import Source

_PUT = RowInsert(UsageRecord, on_conflict=("tool", "agent", "outcome", "duration_ms"), while_null="outcome")
_ADD = RowInsert(UsageRecord)
_SETTLE = RowUpdate(
    UsageRecord,
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "estimated", "cost_pico_usd"),
    *("outcome", "duration_ms", "holder", "held_tokens", "held_micro_usd"),
    while_null="outcome",
)


def id_of_call(call_id: str) -> str:
    """A call has one record, which a quota opens at the claim. With no quota, it is made at the call's end."""
    return "use_" + call_id.removeprefix("call_")


def settled(outcome: str, ms: int | None = None) -> dict[str, Any]:
    return {"outcome": outcome, "duration_ms": ms, "holder": None, "held_tokens": None, "held_micro_usd": None}


def add(changes: Changes, id: str, source: Source, **fields: Any) -> None:
    _ADD.write(changes, _new_row(id, source, fields))


def put(changes: Changes, id: str, source: Source, **fields: Any) -> None:
    """Adds the record, or settles it if it is there and open."""
    _PUT.write(changes, _new_row(id, source, fields))


def settle(changes: Changes, id: str, user_id: str, **fields: Any) -> None:
    """A record that is settled already stays as it is."""
    _SETTLE.write(changes, {"id": id, "user_id": user_id, **fields})


def _new_row(id: str, source: Source, fields: dict[str, Any]) -> dict[str, Any]:
    ids = {"id": id, "run_id": source.run_id, "session_id": source.session_id}
    return ids | {"created_at": now(), "meta": dict(source.metadata)} | source.owner.columns | fields
