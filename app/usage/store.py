"""The statements that store a usage record."""

from dataclasses import dataclass
from typing import Any

from app.core.db import precompiled
from app.core.db.statements import build_upsert
from app.core.db.transaction import Transaction
from app.core.ids import now
from app.usage.amounts import IS_SETTLED
from app.usage.models import UsageRecord
from app.work.events import Source

SETTLED_COLUMNS = ("tool", "agent", "outcome", "duration_ms")
_PUT = build_upsert(
    UsageRecord,
    lambda add: add.on_conflict_do_update(
        index_elements=["id"], set_={name: add.excluded[name] for name in SETTLED_COLUMNS}, where=~IS_SETTLED
    ),
)


def id_of_call(call_id: str) -> str:
    """A call has one record, which a quota opens at the claim. With no quota, it is made at the call's end."""
    return "use_" + call_id.removeprefix("call_")


def settled(outcome: str, ms: int | None = None) -> dict[str, Any]:
    return {"outcome": outcome, "duration_ms": ms, "holder": None, "held_tokens": None, "held_micro_usd": None}


@dataclass(frozen=True)
class NewCallUsage:
    row: dict[str, Any]


def new_row(id: str, source: Source, **fields: Any) -> dict[str, Any]:
    ids = {"id": id, "run_id": source.run_id, "session_id": source.session_id}
    return ids | {"created_at": now(), "meta": dict(source.metadata)} | source.owner.columns | fields


def put(tx: Transaction, id: str, source: Source, **fields: Any) -> None:
    """Adds the record, or settles it if it is there and open."""
    precompiled.execute(tx, _PUT(tx), new_row(id, source, **fields))


def put_calls(tx: Transaction, calls: list[NewCallUsage]) -> None:
    precompiled.execute_many(tx, _PUT(tx), [call.row for call in calls])
