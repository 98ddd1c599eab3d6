"""Copies a table from SQLite to PostgreSQL with COPY, and compares the two by a checksum of every value."""

import hashlib
import json
import re
import sqlite3
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import asyncpg
from sqlalchemy import Column, Table
from sqlalchemy.dialects import postgresql

from app.core.db.columns import without_nul

_BATCH_BYTES = 1024 * 1024
_NULL, _SEPARATOR = b"\x1e", b"\x1f"
_MAY_HAVE_BAD_ESCAPE = re.compile(r"\\u(0000|[dD][89a-fA-F])")


class CopyFailed(Exception):
    """PostgreSQL cannot hold a row, or does not hold what it was sent."""


class _Replaced(Exception):
    """A value had characters that PostgreSQL refuses. `value` has U+FFFD in their place."""

    def __init__(self, value: str) -> None:
        self.value = value


def _text(stored: bytes) -> str:
    try:
        if 0 not in stored:
            return stored.decode()
    except UnicodeDecodeError:
        pass
    raise _Replaced(without_nul(stored.decode(errors="replace")))


def _json(stored: bytes) -> str:
    """PostgreSQL would take an escaped NUL or lone surrogate, and then fail every query that looks into the column."""

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {without_nul(key): cleaned(item) for key, item in value.items()}
        if isinstance(value, list):
            return [cleaned(item) for item in value]
        return without_nul(value) if isinstance(value, str) else value

    text = _text(stored)
    if _MAY_HAVE_BAD_ESCAPE.search(text) and (clean := cleaned(value := json.loads(text))) != value:
        raise _Replaced(json.dumps(clean))
    return text


def _integer(bits: int) -> Callable[[object], int]:
    limit = 2 ** (bits - 1)

    def check(stored: object) -> int:
        if not isinstance(stored, int) or not -limit <= stored < limit:
            raise ValueError
        return stored

    return check


def _time(stored: bytes) -> datetime:
    time = datetime.fromisoformat(stored.decode())
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


@dataclass(frozen=True)
class _Kind:
    convert: Callable[[Any], Any]
    """From what SQLite holds, with text as bytes, to what asyncpg takes."""
    digest: Callable[[Any], bytes]
    """A converted value's part of its row's checksum."""
    digest_sql: str
    """The same, as PostgreSQL works it out from what it has stored."""


_TEXT = _Kind(_text, str.encode, "{}")
_KINDS = {
    "VARCHAR": _TEXT,
    "TEXT": _TEXT,
    "JSON": _Kind(_json, str.encode, "CAST({} AS text)"),
    "INTEGER": _Kind(_integer(32), b"%d".__mod__, "CAST({} AS text)"),
    "BIGINT": _Kind(_integer(64), b"%d".__mod__, "CAST({} AS text)"),
    "BOOLEAN": _Kind({0: False, 1: True}.__getitem__, b"%d".__mod__, "CAST(CAST({} AS integer) AS text)"),
    "FLOAT": _Kind(float, lambda value: struct.pack(">d", value).hex().encode(), "encode(float8send({}), 'hex')"),
    "BYTEA": _Kind(memoryview, lambda value: hashlib.sha256(value).hexdigest().encode(), "encode(sha256({}), 'hex')"),
    "TIMESTAMP": _Kind(
        _time,
        lambda value: value.isoformat(" ", "microseconds")[:26].encode(),
        # asyncpg stores Python's first and last times as infinities.
        "CASE {0} WHEN '-infinity' THEN '0001-01-01 00:00:00.000000' WHEN 'infinity' THEN '9999-12-31 23:59:59.999999' "
        "ELSE to_char({0} AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US') END",
    ),
}


def _type_name(column: Column[Any]) -> str:
    return re.split(r"[ (]", column.type.compile(postgresql.dialect()))[0]  # type: ignore[no-untyped-call]


class TableCopy:
    """Holds a megabyte of rows at a time, or one larger row. `source` must give text as bytes."""

    def __init__(self, table: Table, source: sqlite3.Connection) -> None:
        self.table = table
        self.rows: int = source.execute(f'SELECT count(*) FROM "{table.name}"').fetchone()[0]
        self.replaced: Counter[str] = Counter()
        """By column, how many values had a character replaced."""
        self._source = source
        self._names = [column.name for column in table.c]
        self._kinds = [_KINDS[_type_name(column)] for column in table.c]
        self._checksum = 0

    async def send(self, target: "asyncpg.Connection[Any]", advance: Callable[[int], object]) -> None:
        for batch in self._batches():
            try:
                await target.copy_records_to_table(self.table.name, records=batch, columns=self._names)
            except (
                asyncpg.DataError,
                asyncpg.IntegrityConstraintViolationError,
                asyncpg.ProgramLimitExceededError,
            ) as error:
                # The error's detail and context quote the row, which may hold secrets.
                line = re.search(r"COPY \w+, line (\d+)", error.context or "")
                where = self._describe(batch[int(line[1]) - 1]) if line else f"a row of {self.table.name}"
                raise CopyFailed(f"PostgreSQL refuses {where}: {error.message}. Correct or delete that row.") from None
            advance(len(batch))
            batch.clear()

    async def verify(self, target: "asyncpg.Connection[Any]") -> None:
        """The checksum is a sum over rows, so it does not depend on their order or on a collation."""
        parts = ", ".join(
            kind.digest_sql.format(f'"{name}"') for name, kind in zip(self._names, self._kinds, strict=True)
        )
        row = f"convert_to(array_to_string(ARRAY[{parts}], chr({_SEPARATOR[0]}), chr({_NULL[0]})), 'UTF8')"
        number = f"CAST(CAST('x' || left(encode(sha256({row}), 'hex'), 16) AS bit(64)) AS bigint)"
        [(rows, checksum)] = await target.fetch(f'SELECT count(*), coalesce(sum({number}), 0) FROM "{self.table.name}"')
        if rows != self.rows:
            raise CopyFailed(f"The table {self.table.name} has {self.rows:,} rows in SQLite, but {rows:,} in the copy.")
        if checksum != self._checksum:
            raise CopyFailed(f"The values of the table {self.table.name} differ between SQLite and the copy.")

    def _batches(self) -> Iterator[list[list[Any]]]:
        batch, size = [], 0
        columns = ", ".join(f'"{name}"' for name in self._names)
        for row in map(self._convert, self._source.execute(f'SELECT {columns} FROM "{self.table.name}"')):
            batch.append(row)
            size += self._add_to_checksum(row)
            if size >= _BATCH_BYTES:
                del row
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _convert(self, stored: tuple[Any, ...]) -> list[Any]:
        row = list(stored)
        for index, value in enumerate(stored):
            try:
                if value is not None:
                    row[index] = self._kinds[index].convert(value)
            except _Replaced as replaced:
                row[index] = replaced.value
                self.replaced[f"{self.table.name}.{self._names[index]}"] += 1
            except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
                column = self.table.c[index]
                raise CopyFailed(
                    f"In {self._describe(row)}, the value of {column.name} does not fit PostgreSQL's type "
                    f"{_type_name(column).lower()}. Correct or delete that row."
                ) from None
        return row

    def _add_to_checksum(self, row: list[Any]) -> int:
        """Returns about how many bytes the row has."""
        parts = [_NULL if value is None else kind.digest(value) for kind, value in zip(self._kinds, row, strict=True)]
        joined = _SEPARATOR.join(parts)
        self._checksum += int.from_bytes(hashlib.sha256(joined).digest()[:8], signed=True)
        return len(joined) + sum(len(value) for value in row if type(value) is memoryview)

    def _describe(self, row: list[Any]) -> str:
        values = dict(zip(self._names, row, strict=True))
        key = " and ".join(f"{column.name} {values[column.name]!r:.80}" for column in self.table.primary_key)
        return f"the row of {self.table.name} with {key}"
