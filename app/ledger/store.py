"""Numbers, signs and inserts a transaction's entries, in one batch just before the commit."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from cachetools import LRUCache
from msgspec import Struct
from sqlalchemy import String, bindparam, delete, insert, update
from sqlmodel import col, select

from app.core.db import precompiled
from app.core.db.models import Actor
from app.core.db.row_writes import Condition, RowInsert, RowUpdate
from app.core.db.statements import build_upsert, table_of
from app.core.db.transaction import Transaction
from app.core.ids import new_id, now
from app.core.sealing import Sealer
from app.ledger import keys
from app.ledger.format import (
    ERASURE,
    NO_HASH,
    TEAM_ERASURE,
    Signer,
    chain_name,
    other_actor,
    owners_of,
    timestamp,
    write_line,
)
from app.ledger.models import Chain, ChainNames, EntryActor, EntrySalt, LedgerEntry


class NewEntry(Struct, frozen=True):
    """An entry that has no step or signature yet. It holds nothing that could fail to be written."""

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

    @property
    def other_actor(self) -> str | None:
        return other_actor(self.actor.id, self.chain, self.run_id)


@dataclass
class ChainHead:
    step: int
    hash: str
    time: datetime


@dataclass(frozen=True)
class LedgerErasure:
    user_id: str
    actor: Actor


@dataclass(frozen=True)
class TeamLedgerErasure:
    team_id: str
    actor: Actor


@dataclass
class ActorStatement:
    """An outside actor's entry, which is stored only if its step is still free."""

    step: int
    entry: NewEntry
    is_stored: bool = False


_MAX_CACHED_HEADS = 50_000
_CHAINS = table_of(Chain)
ADD_ENTRY, ADD_SALT, MOVE_HEAD = RowInsert(LedgerEntry), RowInsert(EntrySalt), RowUpdate(Chain, "step", "hash", "time")
HEAD_IS = Condition(
    """r.key_id = (SELECT id FROM ledger_keys ORDER BY generation DESC LIMIT 1)
    AND r.hash = (SELECT hash FROM ledger_chains WHERE id = r.id {lock})""",
    **dict.fromkeys(["id", "hash", "key_id"], String()),
)
"""What `presign` assumes."""
_ADD_NAMES, _ADD_ACTOR = insert(table_of(ChainNames)), insert(table_of(EntryActor))
_HEADS = select(_CHAINS.c.id, _CHAINS.c.step, _CHAINS.c.hash, _CHAINS.c.time).order_by(_CHAINS.c.id).with_for_update()
_MAKE_OR_LOCK = build_upsert(
    Chain,
    lambda make: make.on_conflict_do_update(index_elements=["id"], set_={"step": _CHAINS.c.step}).returning(
        _CHAINS.c.step, _CHAINS.c.hash, _CHAINS.c.time
    ),
)


@dataclass
class SignedEntries:
    """Rows to insert, and the heads that they lead to."""

    key_id: str
    old_hashes: dict[str, str]
    heads: dict[str, ChainHead]
    entries: list[dict[str, Any]] = field(default_factory=list)
    salts: list[dict[str, Any]] = field(default_factory=list)
    names: list[dict[str, Any]] = field(default_factory=list)
    actors: list[dict[str, Any]] = field(default_factory=list)


class LedgerWriter:
    def __init__(self, sealer: Sealer) -> None:
        self._sealer = sealer
        self._signer: Signer | None = None
        self._heads: LRUCache[str, ChainHead] = LRUCache(_MAX_CACHED_HEADS)

    def append(self, tx: Transaction, new_entries: list[NewEntry]) -> None:
        heads = _lock_heads(tx, sorted({new.chain for new in new_entries}))
        self._signer = keys.signer(self._sealer, tx, cached=self._signer)
        signed = _sign(new_entries, heads, self._signer)
        ADD_ENTRY.execute(tx, signed.entries)
        ADD_SALT.execute(tx, signed.salts)
        precompiled.execute_many(tx, _ADD_NAMES, signed.names)
        precompiled.execute_many(tx, _ADD_ACTOR, signed.actors)
        MOVE_HEAD.execute(tx, [{"id": chain, **vars(head)} for chain, head in heads.items()])
        tx.after_commit(lambda: self._heads.update(heads))

    def can_presign(self, new: NewEntry) -> bool:
        """The shared statement stores no `EntryActor`."""
        return new.chain in self._heads and new.other_actor is None

    def presign(self, new_entries: list[NewEntry]) -> SignedEntries:
        """Signs on the cached heads. Whoever stores the entries must check that the heads and the key are current."""
        assert self._signer is not None
        heads = {chain: ChainHead(**vars(self._heads[chain])) for chain in {new.chain for new in new_entries}}
        return _sign(new_entries, heads, self._signer)

    def remember_head(self, chain: str, head: ChainHead) -> None:
        self._heads[chain] = head

    def erase(self, tx: Transaction, erasures: list[LedgerErasure]) -> None:
        for erasure in erasures:
            entries = select(LedgerEntry.id).where(LedgerEntry.user_id == erasure.user_id)
            chains = tx.exec(select(Chain.id).where(Chain.user_id == erasure.user_id)).all()
            tx.exec(delete(EntrySalt).where(col(EntrySalt.id).in_(entries)))
            tx.exec(update(ChainNames).where(col(ChainNames.chain).in_(chains)).values(user=None))
            if own := [chain for chain in chains if chain.startswith(erasure.user_id)]:
                self.append(
                    tx, [NewEntry(chain, ERASURE, erasure.actor, {"facts": {}, "digests": {}}) for chain in own]
                )

    def erase_teams(self, tx: Transaction, erasures: list[TeamLedgerErasure]) -> None:
        """The erasure is recorded on the team's own chain, and on each chain that loses salts."""
        for erasure in erasures:
            team_id = erasure.team_id
            entries = select(LedgerEntry.id).where(LedgerEntry.team_id == team_id)
            salted = select(LedgerEntry.chain).join(EntrySalt, col(EntrySalt.id) == LedgerEntry.id)
            chains = {chain_name(None, team_id), *tx.exec(salted.where(LedgerEntry.team_id == team_id).distinct())}
            payload: dict[str, Any] = {"facts": {}, "digests": {}}
            self.append(tx, [NewEntry(chain, TEAM_ERASURE, erasure.actor, payload) for chain in sorted(chains)])
            tx.exec(delete(EntrySalt).where(col(EntrySalt.id).in_(entries)))
            of_team = col(ChainNames.chain).in_(select(Chain.id).where(Chain.team_id == team_id))
            tx.exec(update(ChainNames).where(of_team).values(user=None, team=team_id))

    def append_statements(self, tx: Transaction, statements: list[ActorStatement]) -> None:
        """Stores each statement whose step is free. A write could not see a rival for that step in the same commit.

        An actor's chain is appended to only under the lock of its name, so these heads are never waited for.
        """
        for statement in statements:
            last_step = tx.exec(select(Chain.step).where(Chain.id == statement.entry.chain)).first() or 0
            if last_step == statement.step - 1:
                self.append(tx, [statement.entry])
                statement.is_stored = True


def _sign(new_entries: list[NewEntry], heads: dict[str, ChainHead], signer: Signer) -> SignedEntries:
    """Signs the entries, and advances `heads` past them."""
    signed = SignedEntries(signer.key_id, {chain: head.hash for chain, head in heads.items()}, heads)
    for new in new_entries:
        signed.entries.append(entry := _next_entry(new, heads[new.chain], signer))
        if new.salt:
            signed.salts.append({"id": entry["id"], "salt": new.salt, "tool": new.tool})
        if new.other_actor:
            signed.actors.append({"id": entry["id"], "actor": new.other_actor})
        if entry["step"] == 1:
            signed.names.append({"chain": new.chain, "user": new.user, "team": new.team})
    return signed


def _lock_heads(tx: Transaction, chains: list[str]) -> dict[str, ChainHead]:
    found = precompiled.execute(tx, _heads_statement(len(chains)), {f"c{at}": id for at, id in enumerate(chains)})
    heads = {chain: ChainHead(*head) for chain, *head in found}
    for chain in chains:
        if chain not in heads:
            empty = {"id": chain, **_owner_columns(chain), "step": 0, "hash": NO_HASH, "time": now()}
            heads[chain] = ChainHead(*tx.connection().execute(_MAKE_OR_LOCK(tx), empty).one())
    return heads


@lru_cache(maxsize=64)
def _heads_statement(count: int) -> Any:
    return _HEADS.where(_CHAINS.c.id.in_([bindparam(f"c{at}") for at in range(count)]))


def _next_entry(new: NewEntry, head: ChainHead, signer: Signer) -> dict[str, Any]:
    """Advances `head`, and returns the entry's row."""
    # Replicas' clocks differ. Time never runs back in a chain, so a range of times is a range of steps.
    head.step, head.time = head.step + 1, max(now(), head.time)
    indexed = {
        "id": new_id("led"),
        "chain": new.chain,
        "step": head.step,
        "kind": new.kind,
        "session_id": new.session_id,
        "run_id": new.run_id,
    }
    line = signer.sign(
        "entry",
        {
            **indexed,
            "time": timestamp(head.time),
            "actor": new.actor.id,
            "actor_class": new.actor.kind,
            "payload": new.payload,
            "prev_hash": head.hash,
        },
    )
    head.hash = line["hash"]
    return indexed | _owner_columns(new.chain) | {"created_at": head.time, "hash": head.hash, "line": write_line(line)}


def _owner_columns(chain: str) -> dict[str, str | None]:
    user_id, team_id = owners_of(chain)
    return {"user_id": user_id, "team_id": team_id}
