"""What a write is given."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from sqlalchemy import Connection, CursorResult, Executable, text

from app.core.db.locks import TAKE_LOCKS, lock_keys
from app.core.db.prepared import Prepared, Values
from app.core.db.session import Session
from app.core.db.stored import Layout, S, Stored, layout_of

if TYPE_CHECKING:
    from app.core.runtime import Runtime

T = TypeVar("T")

_SAVEPOINT, _UNDO, _RELEASE = (
    Prepared(text(f"{verb}SAVEPOINT one_write")) for verb in ("", "ROLLBACK TO ", "RELEASE ")
)


@dataclass(frozen=True, eq=False)
class Finisher(Generic[T]):
    """Work that a transaction does once, last, for all of its writes: numbering events, signing entries.

    Finishers run by rising `order`, and each takes its row locks in sorted order, so two cannot deadlock.
    """

    order: int
    run: Callable[["Tx", list[T]], None]


class Tx(Session):
    """The session that a write is given. What it does commits together or not at all.

    It holds one object for each row that it has met, and saves their changes before each statement and at its end.
    """

    def __init__(self, connection: Connection, rt: "Runtime", *, shared: bool) -> None:
        super().__init__(connection)
        self.rt = rt
        self.staged: list[tuple[Finisher[Any], Any]] = []
        self.callbacks: list[Callable[[], object]] = []
        self.has_savepoint = False
        self._shared = shared
        self._rows: dict[tuple[type, tuple[Any, ...]], Any] = {}
        self._new: list[Stored] = []

    def lock(self, *names: str) -> None:
        """Takes locks that the write could not name beforehand. Being out of order, this may cost a retry."""
        if self.on_postgres:
            self._connection.execute(text(TAKE_LOCKS), {"keys": lock_keys(names)})

    def stage(self, finisher: Finisher[T], item: T) -> None:
        self.staged.append((finisher, item))

    def after_commit(self, callback: Callable[[], object]) -> None:
        self.callbacks.append(callback)

    def get(self, model: type[S], key: Any) -> S | None:
        return self._rows.get((model, key if isinstance(key, tuple) else (key,))) or super().get(model, key)

    def add(self, row: Stored) -> None:
        """For a new row, or one that this write has read."""
        key = (type(row), layout_of(type(row)).key_of(row))
        if self._rows.get(key) is not row:
            self._rows[key] = row
            self._new.append(row)

    def merge(self, row: Stored) -> None:
        """Adds the row, or gives its values to the one with its key."""
        if stored := self.get(type(row), layout_of(type(row)).key_of(row)):
            stored.sqlmodel_update(vars(row))
        else:
            self.add(row)

    def delete(self, row: Stored) -> None:
        layout = layout_of(type(row))
        self.flush()
        self._change(layout.delete, layout.naming(row))
        self._rows.pop((type(row), layout.key_of(row)), None)

    def flush(self, only: Collection[str] | None = None) -> None:
        """Saves changes, then new rows in the order that they were added. With `only`, other tables' may wait."""
        for row in self._new:
            row.__pydantic_fields_set__.clear()
        for row in self._rows.values():
            if (changed := row.__pydantic_fields_set__) and (only is None or row.__tablename__ in only):
                layout, fields = layout_of(type(row)), vars(row)
                self._change(layout.update, {name: fields[name] for name in sorted(changed)} | layout.naming(row))
                changed.clear()
        if self._new and (only is None or any(row.__tablename__ in only for row in self._new)):
            new, self._new = self._new, []
            for row in new:
                self._change(layout_of(type(row)).insert, vars(row))

    def connection(self) -> Connection:
        """What is changed through this does not show in the objects already read."""
        self.flush()
        self._mark()
        return self._connection

    def execute(self, statement: Executable, values: Values | Sequence[Values] | None = None) -> CursorResult[Any]:
        self.flush()
        if statement.is_select:
            return super().execute(statement, values)
        self._mark()
        result = super().execute(statement, values)
        self._reread(statement)
        return result

    def run(self, prepared: Prepared, values: Values | list[dict[str, Any]]) -> Sequence[Sequence[Any]]:
        self.flush(prepared.tables)
        if prepared.statement.is_select:
            return prepared.run(self._connection, values)
        rows = self._change(prepared, values)
        self._reread(prepared.statement)
        return rows

    def undo(self) -> None:
        if self.has_savepoint:
            _UNDO.run(self._connection, {})

    def release(self) -> None:
        # PostgreSQL gains nothing for the round trip.
        if self.has_savepoint and not self.on_postgres:
            _RELEASE.run(self._connection, {})

    def _take(self, layout: Layout[S], values: Sequence[Any]) -> S:
        row = layout.load(values)
        held: S = self._rows.setdefault((layout.model, layout.key_of(row)), row)
        return held

    def _change(self, prepared: Prepared, values: Values | list[dict[str, Any]]) -> Sequence[Sequence[Any]]:
        self._mark()
        return prepared.run(self._connection, values)

    def _mark(self) -> None:
        """A write that shares its transaction gets a savepoint before its first change."""
        if self._shared and not self.has_savepoint:
            _SAVEPOINT.run(self._connection, {})
            self.has_savepoint = True

    def _reread(self, statement: Any) -> None:
        """Brings the objects of a table up to date after a statement that may have changed them."""
        table = statement.table.name if statement.is_dml else None
        for (model, key), row in [each for each in self._rows.items() if each[1].__tablename__ == table]:
            if current := Session(self._connection).get(model, key):
                vars(row).update(vars(current))
            else:
                del self._rows[model, key]
