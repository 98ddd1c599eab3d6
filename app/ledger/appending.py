"""Numbers, signs and stores a transaction's entries, all at once and last."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, insert, update

from app.core.db.models import Actor
from app.core.db.prepared import Prepared
from app.core.db.statements import prepared_upsert, table_of
from app.core.db.transaction import Finisher, Tx
from app.core.ids import new_id, now
from app.ledger import keys
from app.ledger.format import NO_HASH, Signer, owners_of, timestamp, write_line
from app.ledger.models import Chain, ChainNames, Entry, EntrySalt


@dataclass(frozen=True)
class Draft:
    """An entry that lacks only its place. Nothing in it can fail to be written."""

    chain: str
    kind: str
    actor: Actor
    payload: dict[str, Any]
    session_id: str | None = None
    run_id: str | None = None
    user: str | None = None
    team: str | None = None
    tool: str | None = None
    salt: str | None = None


@dataclass
class _Head:
    step: int
    hash: str
    time: datetime


_CHAINS = table_of(Chain)
_MOVE_HEAD = Prepared(update(_CHAINS).where(_CHAINS.c.id == bindparam("chain")))
_ADD_ENTRIES, _ADD_SALTS, _ADD_NAMES = (Prepared(insert(table_of(table))) for table in (Entry, EntrySalt, ChainNames))
_MAKE_OR_LOCK = prepared_upsert(
    Chain,
    lambda make: make.on_conflict_do_update(index_elements=["id"], set_={"step": _CHAINS.c.step}).returning(
        _CHAINS.c.step, _CHAINS.c.hash, _CHAINS.c.time
    ),
)


def _append(tx: Tx, drafts: list[Draft]) -> None:
    heads = {chain: _lock_head(tx, chain) for chain in sorted({draft.chain for draft in drafts})}
    signer = keys.signer(tx)
    entries: list[dict[str, Any]] = []
    salts: list[dict[str, Any]] = []
    names: list[dict[str, Any]] = []
    for draft in drafts:
        entry = _next_entry(draft, heads[draft.chain], signer)
        entries.append(entry)
        if draft.salt:
            salts.append({"id": entry["id"], "salt": draft.salt, "tool": draft.tool})
        if entry["step"] == 1:
            names.append({"chain": draft.chain, "user": draft.user, "team": draft.team})
    moved = [{"chain": chain, **vars(head)} for chain, head in heads.items()]
    for statement, rows in ((_ADD_ENTRIES, entries), (_ADD_SALTS, salts), (_ADD_NAMES, names), (_MOVE_HEAD, moved)):
        if rows:
            tx.run(statement, rows)


def _lock_head(tx: Tx, chain: str) -> _Head:
    [head] = tx.run(_MAKE_OR_LOCK, {"id": chain, **_owner_columns(chain), "step": 0, "hash": NO_HASH, "time": now()})
    return _Head(*head)


def _next_entry(draft: Draft, head: _Head, signer: Signer) -> dict[str, Any]:
    """Moves `head`, and returns the entry's row."""
    # Replicas' clocks differ. Time never runs back in a chain, so a range of times is a range of steps.
    head.step, head.time = head.step + 1, max(now(), head.time)
    indexed = {
        "id": new_id("led"),
        "chain": draft.chain,
        "step": head.step,
        "kind": draft.kind,
        "session_id": draft.session_id,
        "run_id": draft.run_id,
    }
    line = signer.sign(
        "entry",
        {
            **indexed,
            "time": timestamp(head.time),
            "actor": draft.actor.id,
            "actor_class": draft.actor.kind,
            "payload": draft.payload,
            "prev_hash": head.hash,
        },
    )
    head.hash = line["hash"]
    return (
        indexed | _owner_columns(draft.chain) | {"created_at": head.time, "hash": head.hash, "line": write_line(line)}
    )


def _owner_columns(chain: str) -> dict[str, str | None]:
    user_id, team_id = owners_of(chain)
    return {"user_id": user_id, "team_id": team_id}


APPEND = Finisher(100, _append)
"""Late, since chain heads are locked after all else."""
