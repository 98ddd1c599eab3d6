"""Stores the claims and outcomes of many calls together.

On PostgreSQL that takes one statement, with no transaction around it. The ledger entries are signed beforehand, on
cached chain heads. A user's writes are stored only if all that they assume is still true, the head included. Whatever
that statement leaves out, and everything on SQLite, goes through a transaction that checks the same conditions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import asyncpg
from sqlalchemy import bindparam, insert, text, update
from sqlmodel import col, select

from app.calls.access import Versions
from app.calls.models import Call, CallData
from app.core.db.database import Database
from app.core.db.models import DEPLOYMENT_ROW
from app.core.db.statements import insert_from_json, json_rows, table_of, to_json
from app.core.db.transaction import Changes, Transaction, is_postgres, lock_key
from app.ledger.format import chain_name
from app.ledger.models import EntrySalt, LedgerEntry
from app.ledger.store import LedgerWriter, NewEntry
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
    **dict.fromkeys(["deployment_version", "user_version"], "text"),
    **dict.fromkeys(["epoch", "run_epoch"], "integer"),
}
"""What a write assumes. `epoch` is null for a new call, and the versions are null for an outcome."""

_IS_AS_EXPECTED = f"""coalesce(
    CASE WHEN w.epoch IS NULL THEN (SELECT 1 FROM calls WHERE id = w.call_id) IS NULL
         ELSE w.epoch = (SELECT epoch FROM calls WHERE id = w.call_id AND restored_at IS NULL {{lock}}) END
    AND (w.run_id IS NULL OR w.run_epoch = (SELECT epoch FROM runs WHERE id = w.run_id {{lock}}))
    AND (w.deployment_version IS NULL OR (
        w.deployment_version = (SELECT access_version FROM deployment WHERE id = '{DEPLOYMENT_ROW}')
        AND w.user_version = (SELECT access_version FROM users WHERE id = w.user_id {{lock}})
        AND (SELECT count(*) FROM withdrawals WHERE id IN (w.credential_id, w.key_id)) = 0)),
    false)"""
_EXPECTED_ON_POSTGRES = (
    f"json_to_recordset({{}}) AS w({', '.join(f'{name} {kind}' for name, kind in _EXPECTED.items())})"
)
_EXPECTED_ON_SQLITE = (
    f"""(SELECT {", ".join(f"json_extract(value, '$.{name}') AS {name}" for name in _EXPECTED)} """
    "FROM json_each(:writes)) AS w"
)
_FIND_AS_EXPECTED = {
    on_postgres: text(f"SELECT w.call_id FROM {writes} WHERE {_IS_AS_EXPECTED.format(lock='')}")
    for on_postgres, writes in ((True, _EXPECTED_ON_POSTGRES.format(":writes")), (False, _EXPECTED_ON_SQLITE))
}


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
        expected = {"writes": to_json([write.expected for write in by_id.values()])}
        ids = set(tx.scalars(_FIND_AS_EXPECTED[is_postgres(tx)], expected))
        new = [write for id, write in by_id.items() if id in ids]
        if added := [write.call.column_values for write in new if write.epoch is None]:
            # Most columns are null in every row, and binding them costs as much as the others.
            names = {name for row in added for name, value in row.items() if value is not None}
            tx.connection().execute(_ADD_CALLS, [{name: row[name] for name in names} for row in added])
        if changed := [vars(write.call) for write in new if write.epoch is not None]:
            rows = [{"call_id": row["id"], **{name: row[name] for name in _CHANGED_COLUMNS}} for row in changed]
            tx.connection().execute(_UPDATE_CALLS, rows)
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
        by_chain: dict[str, list[CallWrite]] = {}
        chain_of_user: dict[str, str] = {}
        for write in _by_call_id(writes).values():
            chain = chain_name(write.call.user_id, write.call.team_id)
            # A user's events are numbered together, so they must stand or fall together, on one chain.
            if self._ledger.can_presign(chain) and chain_of_user.setdefault(write.call.user_id, chain) == chain:
                by_chain.setdefault(chain, []).append(write)
        if not by_chain:
            return []
        chosen = [write for group in by_chain.values() for write in group]
        staged = [item for write in chosen for item in write.changes.staged]
        signed = self._ledger.presign([item for item in staged if isinstance(item, NewEntry)])
        # Each write has exactly one entry.
        for write, entry in zip(chosen, signed.entries, strict=True):
            write.entry_in_doubt = entry["id"]
        events = [item.row for item in staged if isinstance(item, NewEvent)]
        heads = [
            {"id": chain, "user_id": user_id, "lock_key": lock_key(user_id), "old_hash": signed.old_hashes[chain]}
            | vars(signed.heads[chain])
            for user_id, chain in chain_of_user.items()
        ]
        user_of_entry = {entry["id"]: entry["user_id"] for entry in signed.entries}
        values = [
            to_json([write.expected for write in chosen]),
            to_json(heads),
            signed.key_id,
            json_rows(Call, [write.call.column_values for write in chosen if write.epoch is not None]),
            json_rows(LedgerEntry, signed.entries),
            to_json([salt | {"user_id": user_of_entry[salt["id"]]} for salt in signed.salts]),
            json_rows(UsageRecord, [item.row for item in staged if isinstance(item, NewCallUsage)]),
            json_rows(Call, [write.call.column_values for write in chosen if write.epoch is None]),
        ]
        if events:
            values.append(json_rows(Event, events))
        rows = await connection.fetch(_one_statement(is_original_database, has_events=bool(events)), *values)

        stored = []
        for write in chosen:
            write.entry_in_doubt = None
        for topic, step in rows:
            if step is not None:
                committed.publish(topic, {"step": step})
                continue
            self._ledger.remember_head(topic, signed.heads[topic])
            stored += by_chain[topic]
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
    lock = "FOR NO KEY UPDATE SKIP LOCKED"
    of_moved = "WHERE r.user_id IN (SELECT user_id FROM moved)"
    events = f""",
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
            AND $3 = (SELECT id FROM ledger_keys ORDER BY generation DESC LIMIT 1)
            AND h.user_id NOT IN (SELECT user_id FROM mismatched)
            AND pg_try_advisory_xact_lock(h.lock_key)
            AND h.old_hash = (SELECT hash FROM ledger_chains WHERE id = h.id {lock})),
    moved AS (
        INSERT INTO ledger_chains (id, user_id, step, hash, time) SELECT id, user_id, step, hash, time FROM matched
        ON CONFLICT (id) DO UPDATE SET step = excluded.step, hash = excluded.hash, time = excluded.time
        RETURNING id, user_id),
    new_calls AS ({insert_from_json(Call, "$8")} {of_moved}),
    saved_calls AS ({insert_from_json(Call, "$4")} {of_moved}
        ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _CHANGED_COLUMNS)}),
    new_entries AS ({insert_from_json(LedgerEntry, "$5")} {of_moved}),
    new_salts AS (
        INSERT INTO {EntrySalt.__tablename__} (id, salt, tool) SELECT id, salt, tool
        FROM json_to_recordset($6) AS r(id text, salt text, tool text, user_id text) {of_moved}),
    new_usage AS ({insert_from_json(UsageRecord, "$7")} {of_moved}
        ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in SETTLED_COLUMNS)}
        WHERE usage_records.outcome IS NULL){events if has_events else ""}
    SELECT id, CAST(NULL AS bigint) FROM moved{last_steps if has_events else ""}"""
