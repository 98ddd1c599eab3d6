"""Stores the claims and outcomes of many calls together.

That takes one statement, with no transaction around it. On SQLite the statement runs in a thread. The ledger
entries are signed beforehand, on cached chain heads. A user's writes are stored only if all that they assume is still
true, the head included. Whatever is left out goes through a transaction that checks the same conditions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import asyncpg
from sqlalchemy import bindparam, insert, literal_column, text, update
from sqlmodel import col, select

from app.calls.access import Versions
from app.calls.models import Call, CallData
from app.core import jsontext
from app.core.db import precompiled
from app.core.db.batch import CallProcedure
from app.core.db.database import Database
from app.core.db.models import DEPLOYMENT_ROW
from app.core.db.statements import insert_from_json, json_rows, table_of, update_on_conflict
from app.core.db.transaction import Changes, Transaction, is_postgres, lock_key
from app.dataflow.models import FlowRead
from app.dataflow.store import NewRead
from app.ledger.format import chain_name
from app.ledger.models import Chain, EntrySalt, LedgerEntry
from app.ledger.store import LedgerWriter, NewEntry, SignedEntries
from app.usage.models import UsageRecord
from app.usage.store import SETTLED_COLUMNS, NewCallUsage
from app.work.events import NewEvent
from app.work.leases import WorkLease
from app.work.models import Event

_CHANGED_COLUMNS = (
    *("status", "epoch", "holder", "queued_at", "finished_at", "parked_until", "waits_until", "attempts", "in_flight"),
    *("read_only", "repeatable", "questions", "answers", "server_state", "result", "error", "refusal", "duration_ms"),
)
_CALLS = table_of(Call)
_ADD_CALLS, _UPDATE_CALLS = insert(_CALLS), update(_CALLS).where(_CALLS.c.id == bindparam("call_id"))

_EXPECTED = {
    **dict.fromkeys(["call_id", "user_id", "run_id", "credential_id", "key_id"], "text"),
    **dict.fromkeys(["deployment_version", "team_version", "user_version"], "text"),
    **dict.fromkeys(["epoch", "run_epoch"], "integer"),
}
"""What a write assumes. `epoch` is null for a new call, and the versions are null for an outcome."""

_IS_AS_EXPECTED = f"""coalesce(
    CASE WHEN w.epoch IS NULL THEN (SELECT 1 FROM calls WHERE id = w.call_id) IS NULL
         ELSE w.epoch = (SELECT epoch FROM calls WHERE id = w.call_id AND restored_at IS NULL {{lock}}) END
    AND (w.run_id IS NULL OR w.run_epoch = (SELECT epoch FROM runs WHERE id = w.run_id {{lock}}))
    AND (w.deployment_version IS NULL OR (
        w.deployment_version = (SELECT access_version FROM deployment WHERE id = '{DEPLOYMENT_ROW}')
        AND (w.team_version IS NULL OR w.team_version = (
            SELECT access_version FROM teams WHERE id = (SELECT team_id FROM users WHERE id = w.user_id)))
        AND w.user_version = (SELECT access_version FROM users WHERE id = w.user_id {{lock}})
        AND (SELECT count(*) FROM withdrawals WHERE id IN (w.credential_id, w.key_id)) = 0)),
    false)"""
_EXPECTED_ON_POSTGRES = (
    f"json_to_recordset({{}}) AS w({', '.join(f'{name} {kind}' for name, kind in _EXPECTED.items())})"
)
_EXPECTED_ON_SQLITE = (
    f"""(SELECT {", ".join(f"json_extract(value, '$.{name}') AS {name}" for name in _EXPECTED)} """
    "FROM json_each({})) AS w"
)
_FIND_AS_EXPECTED: dict[bool, Any] = {
    on_postgres: select(literal_column("w.call_id"))
    .select_from(text(writes.format(":writes")))
    .where(text(_IS_AS_EXPECTED.format(lock="")))
    for on_postgres, writes in ((True, _EXPECTED_ON_POSTGRES), (False, _EXPECTED_ON_SQLITE))
}
_CURRENT_KEY = "(SELECT id FROM ledger_keys ORDER BY generation DESC LIMIT 1)"
_UPDATE_CALL, _MOVE_HEAD = update_on_conflict(*_CHANGED_COLUMNS), update_on_conflict("step", "hash", "time")
_SETTLE_USAGE = f"{update_on_conflict(*SETTLED_COLUMNS)} WHERE usage_records.outcome IS NULL"


@dataclass
class CallWrite:
    call: CallData
    """As it is to be stored."""
    changes: Changes
    epoch: int | None
    """The stored call's epoch. None for a new call."""
    run: WorkLease[Any] | None
    authorized_at: Versions | None
    is_cancelled: Callable[[], bool] = lambda: False
    entry_in_doubt: str | None = None
    """After a statement whose reply was lost, the id of the ledger entry that shows whether it was stored."""

    @property
    def expected(self) -> dict[str, Any]:
        call, versions = self.call, self.authorized_at
        return {
            "call_id": call.id,
            "user_id": call.user_id,
            "credential_id": call.credential_id,
            "key_id": call.key_id,
            "epoch": self.epoch,
            "run_id": self.run and self.run.id,
            "run_epoch": self.run and self.run.epoch,
            "deployment_version": versions and versions.deployment,
            "team_version": versions and versions.team,
            "user_version": versions and versions.user,
        }


class CallWriter:
    """A `BulkWriter`."""

    def __init__(self, db: Database, ledger: LedgerWriter) -> None:
        self._db, self._ledger = db, ledger

    async def write(self, write: CallWrite) -> bool:
        return await self._db.write_in_bulk(self, write.call.user_id, write)

    def write_in_transaction(self, tx: Transaction, writes: Sequence[CallWrite]) -> list[CallWrite]:
        stored = []
        if doubts := {write.entry_in_doubt: write for write in writes if write.entry_in_doubt}:
            stored = [doubts[id] for id in tx.exec(select(LedgerEntry.id).where(col(LedgerEntry.id).in_(doubts)))]
        by_id = _by_call_id([write for write in writes if not any(write is each for each in stored)])
        expected = {"writes": jsontext.dumps([write.expected for write in by_id.values()])}
        ids = {id for (id,) in precompiled.execute(tx, _FIND_AS_EXPECTED[is_postgres(tx)], expected)}
        new = [write for id, write in by_id.items() if id in ids]
        precompiled.execute_many(tx, _ADD_CALLS, [write.call.column_values for write in new if write.epoch is None])
        changed = [vars(write.call) for write in new if write.epoch is not None]
        rows = [{"call_id": row["id"], **{name: row[name] for name in _CHANGED_COLUMNS}} for row in changed]
        precompiled.execute_many(tx, _UPDATE_CALLS, rows)
        for write in new:
            tx.extend(write.changes)
        for write in stored:
            tx.extend(write.changes, staged=False)
        return stored + new

    async def write_in_one_statement(
        self,
        connection: "asyncpg.Connection[Any]",
        writes: Sequence[CallWrite],
        is_original_database: str,
        committed: Changes,
    ) -> list[CallWrite]:
        if not (by_chain := self._by_chain(writes)):
            return []
        signed, arguments, events = self._sign(by_chain)
        statement = _one_statement(is_original_database, has_events=bool(events))
        if events:  # Only a run's calls have events, or record a read.
            staged = (item for group in by_chain.values() for write in group for item in write.changes.staged)
            reads = [item.row for item in staged if isinstance(item, NewRead)]
            arguments += [json_rows(Event, events), json_rows(FlowRead, reads)]
        returned = await connection.fetch(statement, *arguments)
        for topic, step in returned:
            if step is not None:
                committed.publish(topic, {"step": step})
        return self._conclude(by_chain, signed, [chain for chain, step in returned if step is None], committed)

    async def write_in_procedure(
        self, call: CallProcedure, writes: Sequence[CallWrite], committed: Changes
    ) -> list[CallWrite]:
        """All or nothing. A run's calls are left out, since they can share a commit with the runs' other writes."""
        if not (by_chain := self._by_chain([write for write in writes if write.call.run_id is None])):
            return []
        signed, arguments, _ = self._sign(by_chain)
        return self._conclude(
            by_chain, signed, list(by_chain) if await call(_procedure(), arguments) else [], committed
        )

    def _by_chain(self, writes: Sequence[CallWrite]) -> dict[str, list[CallWrite]]:
        """The writes whose entries can be signed beforehand."""
        by_chain: dict[str, list[CallWrite]] = {}
        chain_of_user: dict[str, str] = {}
        for write in _by_call_id(writes).values():
            chain = chain_name(write.call.user_id, write.call.team_id)
            # A user's events are numbered together, so they must stand or fall together, on one chain.
            if self._ledger.can_presign(chain) and chain_of_user.setdefault(write.call.user_id, chain) == chain:
                by_chain.setdefault(chain, []).append(write)
        return by_chain

    def _sign(self, by_chain: dict[str, list[CallWrite]]) -> tuple[SignedEntries, list[str], list[dict[str, Any]]]:
        """Returns the signed entries, the statement's first eight arguments, and the rows of any events."""
        writes = [write for group in by_chain.values() for write in group]
        staged = [item for write in writes for item in write.changes.staged]
        signed = self._ledger.presign([item for item in staged if isinstance(item, NewEntry)])
        for write, entry in zip(writes, signed.entries, strict=True):  # Each write has exactly one entry.
            write.entry_in_doubt = entry["id"]
        heads = [
            {"id": chain, "user_id": (user_id := group[0].call.user_id), "lock_key": lock_key(user_id)}
            | {"old_hash": signed.old_hashes[chain], **vars(signed.heads[chain])}
            for chain, group in by_chain.items()
        ]
        user_of_entry = {entry["id"]: entry["user_id"] for entry in signed.entries}
        arguments = [
            jsontext.dumps([write.expected for write in writes]),
            jsontext.dumps(heads),
            signed.key_id,
            json_rows(Call, [write.call.column_values for write in writes if write.epoch is not None]),
            jsontext.dumps(signed.entries),
            jsontext.dumps([salt | {"user_id": user_of_entry[salt["id"]]} for salt in signed.salts]),
            json_rows(UsageRecord, [item.row for item in staged if isinstance(item, NewCallUsage)]),
            json_rows(Call, [write.call.column_values for write in writes if write.epoch is None]),
        ]
        return signed, arguments, [item.row for item in staged if isinstance(item, NewEvent)]

    def _conclude(
        self, by_chain: dict[str, list[CallWrite]], signed: SignedEntries, moved: list[str], committed: Changes
    ) -> list[CallWrite]:
        """Takes in the database's answer, which is the chains that moved, and returns their writes."""
        for group in by_chain.values():
            for write in group:
                write.entry_in_doubt = None
        for chain in moved:
            self._ledger.remember_head(chain, signed.heads[chain])
        stored = [write for chain in moved for write in by_chain[chain]]
        for write in stored:
            committed.extend(write.changes, staged=False)
        return stored


def _by_call_id(writes: Sequence[CallWrite]) -> dict[str, CallWrite]:
    """Of two requests that make the same call at once, one is stored. The other then finds that call."""
    return {write.call.id: write for write in writes if not write.is_cancelled()}


@cache
def _one_statement(is_original_database: str, *, has_events: bool) -> str:
    """Returns a row for each chain that moved, and for each event stream that grew a row with its last step.

    A statement reads from a snapshot that is taken before it gets any lock. So each row that the user's lock guards is
    read with a row lock, which gives its latest version. Nothing is waited for: a lock that is taken is a mismatch.
    A new call has no row to lock. If one has been stored since the snapshot, its insert fails the whole statement.
    """
    lock, insert_rows = "FOR NO KEY UPDATE SKIP LOCKED", partial(insert_from_json, on_postgres=True)
    of_moved = "WHERE r.user_id IN (SELECT user_id FROM moved)"
    events = f""",
    new_reads AS ({insert_rows(FlowRead, "$10")} {of_moved} ON CONFLICT DO NOTHING),
    new_events AS (
        INSERT INTO events (id, created_at, user_id, team_id, "user", team, type, run_id, session_id, meta, data,
                            origin, user_step, run_step)
        SELECT id, created_at, user_id, team_id, "user", team, type, run_id, session_id, meta, data, origin,
            row_number() OVER (PARTITION BY user_id ORDER BY id) + greatest(0,
                (SELECT max(user_step) FROM events WHERE user_id = r.user_id),
                (SELECT ceil(extract(epoch FROM max(created_at)) * 1000) FROM restores)),
            row_number() OVER (PARTITION BY run_id ORDER BY id) + greatest(0,
                (SELECT max(run_step) FROM events WHERE run_id = r.run_id),
                (SELECT ceil(extract(epoch FROM restored_at) * 1000) FROM runs WHERE id = r.run_id))
        FROM json_populate_recordset(CAST(NULL AS events), $9) AS r {of_moved}
        RETURNING user_id, user_step, run_id, run_step)"""
    last_steps = """
    UNION ALL SELECT user_id, max(user_step) FROM new_events GROUP BY user_id
    UNION ALL SELECT run_id, max(run_step) FROM new_events GROUP BY run_id"""
    return f"""
    WITH mismatched AS MATERIALIZED (
        SELECT w.user_id FROM {_EXPECTED_ON_POSTGRES.format("$1")} WHERE NOT {_IS_AS_EXPECTED.format(lock=lock)}),
    matched AS MATERIALIZED (
        SELECT * FROM json_to_recordset($2)
            AS h(id text, user_id text, lock_key bigint, old_hash text, step bigint, hash text, time timestamptz)
        WHERE {is_original_database}
            AND $3 = {_CURRENT_KEY}
            AND h.user_id NOT IN (SELECT user_id FROM mismatched)
            AND pg_try_advisory_xact_lock(h.lock_key)
            AND h.old_hash = (SELECT hash FROM ledger_chains WHERE id = h.id {lock})),
    moved AS (
        INSERT INTO ledger_chains (id, user_id, step, hash, time) SELECT id, user_id, step, hash, time FROM matched
        {_MOVE_HEAD} RETURNING id, user_id),
    new_calls AS ({insert_rows(Call, "$8")} {of_moved}),
    saved_calls AS ({insert_rows(Call, "$4")} {of_moved} {_UPDATE_CALL}),
    new_entries AS ({insert_rows(LedgerEntry, "$5")} {of_moved}),
    new_salts AS (
        INSERT INTO {EntrySalt.__tablename__} (id, salt, tool) SELECT id, salt, tool
        FROM json_to_recordset($6) AS r(id text, salt text, tool text, user_id text) {of_moved}),
    new_usage AS ({insert_rows(UsageRecord, "$7")} {of_moved} {_SETTLE_USAGE}){events if has_events else ""}
    SELECT id, CAST(NULL AS bigint) FROM moved{last_steps if has_events else ""}"""


@cache
def _procedure() -> str:
    """The same for SQLite, with the same arguments. Any mismatch aborts it."""
    insert_rows = partial(insert_from_json, on_postgres=False)
    return f"""
    SELECT RAISE(ABORT, 'mismatch') WHERE NEW.p3 IS NOT {_CURRENT_KEY}
        OR EXISTS (SELECT 1 FROM {_EXPECTED_ON_SQLITE.format("NEW.p1")} WHERE NOT {_IS_AS_EXPECTED.format(lock="")})
        OR EXISTS (SELECT 1 FROM json_each(NEW.p2) AS h WHERE json_extract(h.value, '$.old_hash') IS NOT
            (SELECT hash FROM ledger_chains WHERE id = json_extract(h.value, '$.id')));
    {insert_rows(Chain, "NEW.p2")} {_MOVE_HEAD};
    {insert_rows(Call, "NEW.p8")};
    {insert_rows(Call, "NEW.p4")} {_UPDATE_CALL};
    {insert_rows(LedgerEntry, "NEW.p5")};
    {insert_rows(EntrySalt, "NEW.p6")};
    {insert_rows(UsageRecord, "NEW.p7")} {_SETTLE_USAGE};"""
