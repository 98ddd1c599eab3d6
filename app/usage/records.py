"""Storing a usage record."""

from typing import Any

from sqlalchemy import Executable

from app.core.db.statements import upsert
from app.core.db.transaction import Tx
from app.core.ids import now
from app.usage.amounts import IS_SETTLED
from app.usage.models import UsageRecord
from app.work.events import Source

_KNOWN_AT_THE_END = ("tool", "agent", "outcome", "duration_ms")
_PUT: dict[str, Executable] = {}


def id_of_call(call_id: str) -> str:
    """A call has one record, which a quota opens at the claim. With no quota, it is made at the call's end."""
    return "use_" + call_id.removeprefix("call_")


def settled(outcome: str, ms: int | None = None) -> dict[str, Any]:
    return {"outcome": outcome, "duration_ms": ms, "holder": None, "held_tokens": None, "held_micro_usd": None}


def put(tx: Tx, id: str, source: Source, **fields: Any) -> None:
    """Adds the record, or settles it if it is there and open."""
    ids = {"id": id, "run_id": source.run_id, "session_id": source.session_id}
    row = ids | {"created_at": now(), "meta": dict(source.metadata)} | source.owner.columns | fields
    tx.connection().execute(_put_statement(tx), row)


def _put_statement(tx: Tx) -> Executable:
    dialect = tx.get_bind().dialect.name
    if dialect not in _PUT:  # Building it costs more than running it.
        insert = upsert(tx, UsageRecord)
        ending = {name: insert.excluded[name] for name in _KNOWN_AT_THE_END}
        _PUT[dialect] = insert.on_conflict_do_update(index_elements=["id"], set_=ending, where=~IS_SETTLED)
    return _PUT[dialect]
