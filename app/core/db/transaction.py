"""The session that a write is given, and the work that it leaves for the commit."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, NewType, TypeVar

from sqlalchemy import Connection, UpdateBase, event, inspect, text
from sqlalchemy.orm import ORMExecuteState
from sqlmodel import Session

from app.core.queue.bus import Message

T = TypeVar("T")

TAKE_LOCKS = "SELECT count(pg_advisory_xact_lock(key)) AS held FROM unnest(CAST(:keys AS bigint[])) AS key"
"""PostgreSQL holds these until the transaction ends. SQLite has one writer, and needs none."""


@lru_cache(maxsize=4096)
def lock_key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)


def lock_keys(names: Iterable[str]) -> list[int]:
    """Sorted, so that two transactions cannot each wait for the other.

    Users come first, so that a write which waits for one user's lock holds none that other users need.
    """
    return [key for _, key in sorted({(not name.startswith("usr_"), lock_key(name)) for name in names})]


class Changes:
    """What a write leaves for its commit to do. All of it is dropped if the write fails."""

    def __init__(self, locks: Iterable[str]) -> None:
        self.locks = set(locks)
        self.staged: list[object] = []
        self.messages: list[tuple[str, Message, bool]] = []
        self.callbacks: list[Callable[[], object]] = []

    def stage(self, item: object) -> None:
        """Hands `item` to the `BeforeCommitHook` for its type."""
        self.staged.append(item)

    def publish(self, topic: str, message: Message | None = None, *, local: bool = False) -> None:
        """Publishes on the bus after the commit. With `local`, other processes are not told."""
        self.messages.append((topic, message or {}, local))

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)

    def require_lock(self, name: str) -> None:
        if name not in self.locks:
            raise RuntimeError(f"This write must hold the lock {name}.")

    def extend(self, other: "Changes", *, staged: bool = True) -> None:
        """Without `staged`, for changes whose items have been stored already."""
        self.locks |= other.locks
        self.staged += other.staged if staged else ()
        self.messages += other.messages
        self.callbacks += other.callbacks


class Transaction(Session, Changes):
    """One write's session. Several writes share a database transaction, so a write never calls `commit`."""

    def __init__(self, connection: Connection, locks: Iterable[str] = ()) -> None:
        Session.__init__(self, connection, expire_on_commit=False, join_transaction_mode="rollback_only")
        Changes.__init__(self, locks)
        self._locked_users: set[str] = set()

    def lock(self, *names: str) -> None:
        """Takes locks that the write could not name beforehand. Being out of order, this may cost a retry."""
        if (missing := set(names) - self.locks) and is_postgres(self):
            self.execute(text(TAKE_LOCKS), {"keys": lock_keys(missing)})
        self.locks |= missing

    def lock_user(self, user_id: str) -> "UserTransaction":
        self.lock(user_id)
        self._locked_users.add(user_id)
        return UserTransaction(self)

    @property
    def sole_user(self) -> str | None:
        """The user whose lock this holds, if it holds no other lock."""
        return next(iter(self.locks)) if len(self.locks) == 1 and self._locked_users else None


UserTransaction = NewType("UserTransaction", Transaction)
"""A transaction that holds a user's lock. Only `Database.write_for` and `Transaction.lock_user` make one."""


@dataclass(frozen=True)
class TableChange:
    """Staged for every change that goes through a `Transaction`. Statements on its bare connection are not seen."""

    table: str
    owner_id: str | None
    """The id of the user or the team whose rows they are. None if they are nobody's, or may be anyone's."""


@event.listens_for(Transaction, "after_flush")
def _stage_changed_objects(tx: Transaction, _: object) -> None:
    for row in (*tx.new, *tx.deleted, *filter(tx.is_modified, tx.dirty)):
        tx.stage(TableChange(row.__tablename__, getattr(row, "user_id", tx.sole_user) or _sole_team(row, tx)))


def _sole_team(row: Any, tx: Transaction) -> str | None:
    """The team of a row that is no user's, unless it has just come from another owner."""
    team_id: str | None = getattr(row, "team_id", None)
    return None if team_id and row not in tx.new and inspect(row).attrs.team_id.history.added else team_id


@event.listens_for(Transaction, "do_orm_execute")
def _stage_changed_table(execution: ORMExecuteState) -> None:
    if isinstance(statement := execution.statement, UpdateBase) and isinstance(tx := execution.session, Transaction):
        tx.stage(TableChange(statement.table.description, tx.sole_user))


def is_postgres(session: Session) -> bool:
    return session.get_bind().dialect.name == "postgresql"


@dataclass(frozen=True)
class BeforeCommitHook(Generic[T]):
    """Runs once before a commit, with the items of its type that the commit's writes staged.

    main.py lists the hooks. They run in that order, and each takes row locks in sorted order, so they cannot deadlock.
    """

    item_type: type[T]
    run: Callable[[Transaction, list[T]], object]
    after_each_write: bool = False
    """Runs after each write instead, so that the commit's later writes see its effect. A deadlock costs a retry."""


BeforeCommitHooks = list[BeforeCommitHook[Any]]
