"""Stores many calls' and runs' changes in one statement, with no transaction around it.

A conditional write needs no query. It lists what it assumes, and its ledger entries are signed beforehand, on cached
chain heads. A user's writes are stored only if all that they assume is still true, the head included. Whatever is left
out goes through a transaction that checks the same conditions. On SQLite the statement runs in a thread.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from sqlalchemy import Table, column, select, text

from app.core import jsontext
from app.core.db import precompiled
from app.core.db.batch import CallProcedure
from app.core.db.database import Database
from app.core.db.precompiled import Values
from app.core.db.row_writes import Condition, Expected, Part, RowInsert, RowWrite, StagedRow
from app.core.db.transaction import Changes, Transaction, is_postgres, lock_key
from app.ledger import store as ledger
from app.ledger.store import ChainHead, LedgerWriter, NewEntry
from app.work import events
from app.work.events import NewEvent

if TYPE_CHECKING:
    import asyncpg

Shape = tuple[Part, ...]
"""The parts of a statement, in the order of its parameters."""

_MAX_STALE_HEADS = 2
_MAX_EXACT_SHAPES = 16


@dataclass(eq=False)
class ConditionalWrite:
    user_id: str
    key: str
    """Of two waiting writes with one key, such as two requests that make the same call, only one is stored."""
    changes: Changes
    expected: Sequence[Expected]
    is_cancelled: Callable[[], bool] = lambda: False
    in_doubt: tuple[Table, str] | None = None
    """After a statement whose reply was lost, the table and id of the row that shows whether it was stored.

    A write that adds no row has none. It only sets columns, which is safe to repeat.
    """
    stale_heads: int = 0
    """How often another process had appended to its chain."""
    has_new_head: bool = False
    """Whether the last statement returned a newer head, so that signing again may succeed."""


@dataclass
class _Statement:
    writes: list[ConditionalWrite] = field(default_factory=list)
    rows: defaultdict[Part, list[Values]] = field(default_factory=lambda: defaultdict(list))
    heads: dict[str, tuple[str, ChainHead]] = field(default_factory=dict)
    """By user id, the chain and its head once the statement is stored."""

    def arguments(self, shape: Shape) -> list[str]:
        return [part.encode(rows) if (rows := self.rows.get(part)) else "[]" for part in shape]


class ConditionalWriter:
    """Builds the statement for a batch of conditional writes. The database's write queue calls it as a `BulkWriter`."""

    def __init__(self, db: Database, ledger: LedgerWriter) -> None:
        self._db, self._ledger = db, ledger
        self._parts_on_sqlite: frozenset[Part] = frozenset()
        self._parts_on_postgres: set[frozenset[Part]] = set()

    def write(self, write: ConditionalWrite) -> Awaitable[bool]:
        """Returns false, with nothing stored, if one of its conditions does not hold."""
        return self._db.write_in_bulk(self, write.user_id, write)

    async def write_in_one_statement(
        self,
        connection: "asyncpg.Connection[Any]",
        writes: Sequence[ConditionalWrite],
        is_original_database: str,
        committed: Changes,
    ) -> list[ConditionalWrite]:
        if not (statement := self._prepare(writes)).writes:
            return []
        shape = _shape(self._parts_to_send(frozenset(statement.rows)))
        user_ids = {write.user_id for write in statement.writes}
        users = jsontext.dumps([{"user_id": id, "lock_key": lock_key(id)} for id in user_ids])
        returned = await connection.fetch(
            _one_statement(shape, is_original_database), *statement.arguments(shape), users
        )
        events.announce(committed, [(log, step) for what, log, step, *_ in returned if what == "log"])
        heads = {user_id: ChainHead(*head) for what, user_id, *head in returned if what == "head"}
        for user_id, head in heads.items():
            self._ledger.remember_head(statement.heads[user_id][0], head)
        for write in statement.writes:
            write.has_new_head = write.user_id in heads
            write.stale_heads += write.has_new_head
        return self._record_result(statement, {id for what, id, *_ in returned if what == "stored"}, committed)

    def _parts_to_send(self, needed: frozenset[Part]) -> frozenset[Part]:
        """Each set of parts is a statement to plan, and mixed batches make hundreds. Empty parts cost less."""
        if needed not in self._parts_on_postgres:
            larger = [parts for parts in self._parts_on_postgres if parts > needed]
            if larger and len(self._parts_on_postgres) >= _MAX_EXACT_SHAPES:
                return min(larger, key=len)
            self._parts_on_postgres.add(needed)
        return needed

    def may_match_now(self, write: ConditionalWrite) -> bool:
        """A user who is served by several processes often has a newer head. Signing again is cheap."""
        has_new_head, write.has_new_head = write.has_new_head, False
        return has_new_head and write.stale_heads <= _MAX_STALE_HEADS

    async def write_in_procedure(
        self, call: CallProcedure, writes: Sequence[ConditionalWrite], committed: Changes
    ) -> list[ConditionalWrite]:
        """All or nothing."""
        if not (statement := self._prepare(writes)).writes:
            return []
        # It keeps every part that it has ever needed, since each new procedure makes SQLite compile all else again.
        if not self._parts_on_sqlite.issuperset(statement.rows):
            self._parts_on_sqlite = self._parts_on_sqlite.union(statement.rows)
        shape, new_events = _shape(self._parts_on_sqlite), statement.rows.get(events.ADD_NUMBERED)
        last_steps = events.last_steps_on_sqlite(new_events) if new_events else None
        if (steps := await call(_procedure(shape), statement.arguments(shape), last_steps)) is None:
            return self._record_result(statement, (), committed)
        events.announce(committed, steps)
        return self._record_result(statement, {write.user_id for write in statement.writes}, committed)

    def write_in_transaction(self, tx: Transaction, writes: Sequence[ConditionalWrite]) -> list[ConditionalWrite]:
        stored = [write for write in writes if write.in_doubt and _exists(tx, *write.in_doubt)]
        by_key = _by_key([write for write in writes if write not in stored])
        expected: defaultdict[Part, list[Values]] = defaultdict(list)
        for key, write in by_key.items():
            for condition, values in write.expected:
                expected[condition].append({**values, "write": key})
        if shape := _shape(frozenset(expected)):
            arguments = {f"p{number}": part.encode(expected[part]) for number, part in enumerate(shape)}
            for (key,) in precompiled.execute(tx, _find_unmet(shape, on_postgres=is_postgres(tx)), arguments):
                by_key.pop(key, None)
        for write in by_key.values():
            tx.extend(write.changes)
        for write in stored:
            tx.extend(write.changes, staged=False)
        return [*stored, *by_key.values()]

    def _prepare(self, writes: Sequence[ConditionalWrite]) -> _Statement:
        """Collects the rows of the writes whose entries can be signed beforehand, and signs them."""
        statement, chains = _Statement(), dict[str, str]()
        entries: list[tuple[ConditionalWrite, NewEntry]] = []
        rows = statement.rows
        for write in _by_key(writes).values():
            own = [item for item in write.changes.staged if type(item) is NewEntry]
            # A user's events are numbered together, so their writes stand or fall together, on one chain.
            if not all(
                self._ledger.can_presign(entry) and chains.setdefault(write.user_id, entry.chain) == entry.chain
                for entry in own
            ):
                continue
            statement.writes.append(write)
            entries += [(write, entry) for entry in own]
            for condition, values in write.expected:
                rows[condition].append(values)
            for item in write.changes.staged:
                if type(item) is StagedRow:
                    rows[item.kind].append(item.row)
                    if type(item.kind) is RowInsert and item.kind.on_conflict is None:
                        write.in_doubt = item.kind.table, item.row["id"]
                elif type(item) is NewEvent:
                    rows[events.ADD_NUMBERED].append(item.row)
                    write.in_doubt = events.ADD_NUMBERED.table, item.row["id"]
                elif type(item) is not NewEntry:
                    raise TypeError(f"A {type(item).__name__} needs a transaction.")
        if entries:
            self._sign(statement, entries)
        return statement

    def _sign(self, statement: _Statement, entries: list[tuple[ConditionalWrite, NewEntry]]) -> None:
        signed, rows = self._ledger.presign([entry for _, entry in entries]), statement.rows
        salts = {salt["id"]: salt for salt in signed.salts}
        for (write, new), entry in zip(entries, signed.entries, strict=True):
            write.in_doubt = ledger.ADD_ENTRY.table, entry["id"]
            statement.heads[write.user_id] = new.chain, signed.heads[new.chain]
            rows[ledger.ADD_ENTRY].append(entry)
            if salt := salts.get(entry["id"]):
                rows[ledger.ADD_SALT].append(salt | {"user_id": write.user_id})
        for user_id, (chain, head) in statement.heads.items():
            moved = {"id": chain, "user_id": user_id}
            rows[ledger.HEAD_IS].append(moved | {"hash": signed.old_hashes[chain], "key_id": signed.key_id})
            rows[ledger.MOVE_HEAD].append(moved | vars(head))

    def _record_result(
        self, statement: _Statement, user_ids: Collection[str], committed: Changes
    ) -> list[ConditionalWrite]:
        """`user_ids` are the users whose writes the database stored. Returns those writes."""
        for write in statement.writes:
            write.in_doubt = None
        for user_id, (chain, head) in statement.heads.items():
            if user_id in user_ids:
                self._ledger.remember_head(chain, head)
        stored = [write for write in statement.writes if write.user_id in user_ids]
        for write in stored:
            committed.extend(write.changes, staged=False)
        return stored


def _by_key(writes: Sequence[ConditionalWrite]) -> dict[str, ConditionalWrite]:
    return {write.key: write for write in writes if not write.is_cancelled()}


def _exists(tx: Transaction, table: Table, id: str) -> bool:
    return tx.scalar(select(table.c.id).where(table.c.id == id)) is not None


@cache
def _shape(parts: frozenset[Part]) -> Shape:
    return tuple(sorted(parts, key=lambda part: part.order))


@lru_cache(maxsize=256)
def _one_statement(shape: Shape, is_original_database: str) -> str:
    """Returns each user whose writes it stored, the last step of each event log that grew, and each newer head.

    Nothing is waited for: a lock that is taken is a mismatch. A new row has nothing to lock, but if one with its id has
    been stored since the statement's snapshot, its insert fails the whole statement.
    """
    numbered = [(part, f"${number}") for number, part in enumerate(shape, 1)]
    unmet = " UNION ALL ".join(
        part.unmet("user_id", parameter, on_postgres=True, lock="FOR NO KEY UPDATE SKIP LOCKED")
        for part, parameter in numbered
        if isinstance(part, Condition)
    )
    writes = ", ".join(
        f"{'new_events' if part is events.ADD_NUMBERED else f'part_{parameter[1:]}'} AS "
        f"({part.sql(parameter, 'r.user_id IN (SELECT user_id FROM matched)', on_postgres=True)})"
        for part, parameter in numbered
        if isinstance(part, RowWrite)
    )
    results = ["SELECT 'stored', user_id, CAST(NULL AS bigint), NULL, CAST(NULL AS timestamptz) FROM matched"]
    if events.ADD_NUMBERED in shape:
        results += [
            f"SELECT 'log', {log}_id, max({log}_step), NULL, NULL FROM new_events GROUP BY {log}_id"
            for log in ("user", "run")
        ]
    if ledger.HEAD_IS in shape:
        assumed = ledger.HEAD_IS.source(dict(numbered)[ledger.HEAD_IS], on_postgres=True)
        results.append(
            f"SELECT 'head', r.user_id, head.* FROM {assumed}, LATERAL "
            "(SELECT step, hash, time FROM ledger_chains WHERE id = r.id AND hash <> r.hash LIMIT 1) AS head"
        )
    return f"""
    WITH mismatched AS MATERIALIZED ({unmet}),
    matched AS MATERIALIZED (
        SELECT user_id FROM json_to_recordset(${len(shape) + 1}) AS u(user_id text, lock_key bigint)
        WHERE {is_original_database}
            AND CASE WHEN user_id NOT IN (SELECT user_id FROM mismatched) THEN pg_try_advisory_xact_lock(lock_key) END),
    {writes}
    {" UNION ALL ".join(results)}"""


@cache
def _procedure(shape: Shape) -> str:
    """The SQLite form of `_one_statement`. Any mismatch aborts it."""
    numbered = [(part, f"NEW.p{number}") for number, part in enumerate(shape, 1)]
    checks = [
        f"SELECT RAISE(ABORT, 'mismatch') WHERE EXISTS ({part.unmet('user_id', parameter, on_postgres=False)});"
        for part, parameter in numbered
        if isinstance(part, Condition)
    ]
    writes = [
        f"{part.sql(parameter, 'true', on_postgres=False)};"
        for part, parameter in numbered
        if isinstance(part, RowWrite)
    ]
    return "\n".join([*checks, *writes])


@cache
def _find_unmet(conditions: tuple[Condition, ...], *, on_postgres: bool) -> Any:
    queries = (each.unmet("write", f":p{number}", on_postgres=on_postgres) for number, each in enumerate(conditions))
    return text(" UNION ALL ".join(queries)).columns(column("write"))
