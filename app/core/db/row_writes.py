"""Writes of rows that need no query, and the conditions that they rest on.

Each is declared once, in its package's `store.py`. In a transaction it runs as a Core statement. Outside one it becomes
a part of the statement that `work/conditional_writes.py` builds, and reads its rows from one JSON parameter.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import count, groupby
from typing import Any, NamedTuple

from sqlalchemy import bindparam, update
from sqlalchemy.dialects import postgresql
from sqlalchemy.sql.schema import ScalarElementColumnDefault
from sqlalchemy.types import String, TypeEngine
from sqlmodel import Session, SQLModel, UTCDateTime

from app.core import jsontext
from app.core.db import precompiled
from app.core.db.columns import FreeText, JsonText, without_nul
from app.core.db.precompiled import Values
from app.core.db.statements import build_upsert, table_of
from app.core.db.transaction import Changes, Transaction

_CONVERTERS: dict[type, Callable[[Any], str]] = {JsonText: jsontext.dumps, FreeText: without_nul}
_declared = count()


class Part:
    """A part of a statement, with its own rows. Each row has the `user_id` whose lock guards it."""

    def __init__(self, fields: Mapping[str, TypeEngine[Any]]) -> None:
        self.fields = {"user_id": String(), **fields}
        self.order = next(_declared)
        """Its place in a statement, so that the same parts always give the same text."""

    def encode(self, rows: Sequence[Values]) -> str:
        return jsontext.dumps(rows)

    def source(self, parameter: str, *, on_postgres: bool) -> str:
        """SQL for the rows in `parameter`, as the table `r`."""
        if on_postgres:
            return f"json_to_recordset({parameter}) AS r({self._columns_on_postgres})"
        columns = ", ".join(f'{_extract_on_sqlite(name, kind)} AS "{name}"' for name, kind in self.fields.items())
        # Without the LIMIT, each row's text would be made again for every column.
        return f"(SELECT {columns} FROM (SELECT value FROM json_each({parameter}) LIMIT -1 OFFSET 0)) AS r"

    @cached_property
    def _columns_on_postgres(self) -> str:
        dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
        return ", ".join(f'"{name}" {kind.compile(dialect)}' for name, kind in self.fields.items())


class Condition(Part):
    """What a write assumes of the database, as SQL on the fields of `r`. Null counts as false.

    A statement on PostgreSQL reads from a snapshot that is taken before it gets the user's lock. So end each query with
    `{lock}`, which reads the row's latest version, and gives no row if someone else has locked it. `{keep}` does
    the same for a row that the user's lock does not guard, and only keeps it from being deleted.
    """

    def __init__(self, sql: str, **fields: TypeEngine[Any]) -> None:
        super().__init__(fields | {"write": String()})
        self._sql = sql

    def unmet(self, field: str, parameter: str, *, on_postgres: bool, lock: str = "") -> str:
        """A query for that field of each row whose condition does not hold."""
        source = self.source(parameter, on_postgres=on_postgres)
        sql = self._sql.format(lock=lock, keep="FOR KEY SHARE SKIP LOCKED" if on_postgres else "")
        return f'SELECT r."{field}" FROM {source} WHERE NOT coalesce({sql}, false)'

    def of(self, user_id: str, **values: Any) -> "Expected":
        return Expected(self, {"user_id": user_id, **values})


class Expected(NamedTuple):
    """A condition, with the values of one row to check it for."""

    condition: Condition
    values: Values


class RowWrite(Part, ABC):
    def __init__(self, model: type[SQLModel], columns: Sequence[str]) -> None:
        self.table = table_of(model)
        self.columns = columns
        super().__init__({name: self.table.c[name].type for name in columns})
        self._converters = {
            name: _CONVERTERS[type(kind)] for name, kind in self.fields.items() if type(kind) in _CONVERTERS
        }

    def write(self, changes: Changes, *rows: Values) -> None:
        """A transaction stores the rows at once, so that its later queries see them."""
        if isinstance(changes, Transaction):
            changes.flush()
            self.execute(changes, rows)
        else:
            changes.staged += (StagedRow(self, row) for row in rows)

    @abstractmethod
    def execute(self, session: Session, rows: Sequence[Values]) -> None: ...

    @abstractmethod
    def sql(self, parameter: str, where: str, *, on_postgres: bool) -> str:
        """The statement for the rows of `parameter` that meet `where`."""

    def _convert(self, rows: list[dict[str, Any]]) -> str:
        for row in rows:
            for name, convert in self._converters.items():
                if (value := row.get(name)) is not None:
                    row[name] = convert(value)
        return jsontext.dumps(rows)


class StagedRow(NamedTuple):
    kind: RowWrite
    row: Values


def store_staged(tx: Transaction, staged: list[StagedRow]) -> None:
    tx.flush()
    for (kind, _), rows in groupby(staged, lambda each: (each.kind, each.row.keys())):
        kind.execute(tx, [each.row for each in rows])


class RowInsert(RowWrite):
    """A column that a row lacks gets its default."""

    def __init__(
        self, model: type[SQLModel], *, on_conflict: Sequence[str] | None = None, while_null: str | None = None
    ) -> None:
        """If the id is taken, only the columns in `on_conflict` are stored, and only while `while_null` is null."""
        super().__init__(model, table_of(model).c.keys())
        self.on_conflict, self._while_null = on_conflict, while_null
        self._statement = build_upsert(model, self._add_conflict_clause)
        self._defaults = {
            each.name: each.default.arg for each in self.table.c if isinstance(each.default, ScalarElementColumnDefault)
        }

    def _add_conflict_clause(self, insert: Any) -> Any:
        if not self.on_conflict:
            return insert if self.on_conflict is None else insert.on_conflict_do_nothing()
        changes = {name: insert.excluded[name] for name in self.on_conflict}
        where = self.table.c[self._while_null].is_(None) if self._while_null else None
        return insert.on_conflict_do_update(index_elements=["id"], set_=changes, where=where)

    def execute(self, session: Session, rows: Sequence[Values]) -> None:
        precompiled.execute_many(session, self._statement(session), rows)

    def encode(self, rows: Sequence[Values]) -> str:
        defaults = self._defaults
        return self._convert([defaults | {name: v for name, v in row.items() if v is not None} for row in rows])

    def sql(self, parameter: str, where: str, *, on_postgres: bool) -> str:
        names = ", ".join(f'"{name}"' for name in self.columns)
        source = self.source(parameter, on_postgres=on_postgres)
        sql = f"INSERT INTO {self.table.name} ({names}) SELECT {names} FROM {source} WHERE {where}"
        if not self.on_conflict:
            return sql if self.on_conflict is None else f"{sql} ON CONFLICT DO NOTHING"
        changes = ", ".join(f'"{name}" = excluded."{name}"' for name in self.on_conflict)
        only_if = f" WHERE {self.table.name}.{self._while_null} IS NULL" if self._while_null else ""
        return f"{sql} ON CONFLICT (id) DO UPDATE SET {changes}{only_if}"


class RowUpdate(RowWrite):
    """Sets these columns of the row with that `id`. One statement can change a stored row only once."""

    def __init__(self, model: type[SQLModel], *columns: str, while_null: str | None = None) -> None:
        super().__init__(model, ("id", *columns))
        self._changed, self._while_null = columns, while_null

    @cached_property
    def _statement(self) -> Any:
        by_id = update(self.table).where(self.table.c.id == bindparam("row_id"))
        return by_id.where(self.table.c[self._while_null].is_(None)) if self._while_null else by_id

    def execute(self, session: Session, rows: Sequence[Values]) -> None:
        values = [{"row_id": row["id"], **{name: row[name] for name in self._changed}} for row in rows]
        precompiled.execute_many(session, self._statement, values)

    def encode(self, rows: Sequence[Values]) -> str:
        return self._convert([{name: row[name] for name in self.fields} for row in rows])

    def sql(self, parameter: str, where: str, *, on_postgres: bool) -> str:
        table, changes = self.table.name, ", ".join(f'"{name}" = r."{name}"' for name in self._changed)
        where += f" AND {table}.{self._while_null} IS NULL" if self._while_null else ""
        if on_postgres:  # A plan that was made while the table was small must still look the rows up by id.
            where += f" AND {table}.id = ANY(ARRAY(SELECT id FROM json_to_recordset({parameter}) AS ids(id text)))"
        source = self.source(parameter, on_postgres=on_postgres)
        return f"UPDATE {table} SET {changes} FROM {source} WHERE {table}.id = r.id AND {where}"


def _extract_on_sqlite(name: str, kind: TypeEngine[Any]) -> str:
    value = f"json_extract(value, '$.{name}')"
    if type(kind) is UTCDateTime:  # As SQLAlchemy writes it, since times are compared as text.
        return f"substr(replace(rtrim({value}, 'Z'), 'T', ' ') || '.000000', 1, 26)"
    return value
