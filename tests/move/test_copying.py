"""Values that SQLite and PostgreSQL hold differently, and the check of the copy."""

import json
import secrets
import sqlite3
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime

import asyncpg
import pytest
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    create_engine,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.schema import CreateTable
from sqlmodel import SQLModel, UTCDateTime

from app.core.db.copying import CopyFailed, TableCopy
from app.core.db.metadata_index import INDEXED_TABLES
from app.core.db.models import MetadataEntry
from app.core.db.statements import table_of
from app.tables import ALL_TABLES
from tests.support.databases import needs_postgres

pytestmark = [pytest.mark.empty_database, needs_postgres]

SAMPLES = Table(
    "samples",
    MetaData(),
    Column("id", Text, primary_key=True),
    *(Column(name, type) for name, type in {"text": Text, "json": JSON, "small": Integer, "big": BigInteger}.items()),
    *(Column(name, type) for name, type in {"flag": Boolean, "real": Float, "bytes": LargeBinary}.items()),
    Column("time", UTCDateTime),
)


@pytest.fixture
def source():
    with closing(sqlite3.connect(":memory:")) as source:
        source.text_factory = bytes
        source.execute(str(CreateTable(SAMPLES).compile(dialect=sqlite.dialect())))
        yield source


@pytest.fixture
async def target(move):
    target = await asyncpg.connect(move.url, server_settings={"timezone": "Asia/Kathmandu"})
    await target.execute(str(CreateTable(SAMPLES).compile(dialect=postgresql.dialect())))
    yield target
    await target.close()


async def copy(source, target):
    table = TableCopy(SAMPLES, source)
    await table.send(target, lambda count: None)
    await table.verify(target)
    return table


async def test_every_table_and_column_is_moved(move):
    """A table that is added later gets a row here too. A new column type fails until copying.py knows it."""
    await move.create_source()
    values = {str: "é", int: 1, float: 0.1, bool: True, bytes: b"\0", datetime: datetime(2030, 1, 2, tzinfo=UTC)}
    # A start reads or replaces the rows of these.
    tables = [table_of(model) for model in ALL_TABLES]
    tables = [table for table in tables if table.name not in ("deployment", "holders", "database_location")]
    tables.remove(table_of(MetadataEntry))  # Triggers fill it.
    engine = create_engine(f"sqlite:///{move.file}")
    with engine.begin() as connection:
        for table in tables:
            types = {column.name: getattr(column.type, "impl_instance", column.type) for column in table.c}
            row = {
                name: {"b": 1} if isinstance(type, JSON) else values[type.python_type] for name, type in types.items()
            }
            connection.execute(table.insert(), row)
    engine.dispose()

    await move("--skip-ledger-check")

    counts = " UNION ALL ".join(f"SELECT '{table.name}', count(*) FROM {table.name}" for table in tables)
    assert dict(await move.in_target(counts)) == {table.name: 1 for table in tables}
    entries = await move.in_target("SELECT table_name, key, value FROM metadata_entries")
    assert sorted(entries) == [(name, "b", "1") for name in sorted(INDEXED_TABLES)]
    assert {name for [name] in await move.target_tables()} == {*SQLModel.metadata.tables, "alembic_version"}
    assert await move.in_target("SELECT sequencename FROM pg_sequences") == [], "A move must set each sequence."
    assert await move.in_target("SELECT reltuples FROM pg_class WHERE relname = 'calls'") == [(1,)]


async def test_values_arrive_as_they_were(source, target):
    columns = {
        "text": ["", "\\N", "tab\tline\r\n\\.", "\U0001f600\ufeff\uffff", "007"],
        "json": ['{"b": 1,  "a": "\\\\u0000 \\ud83d\\ude00"}', "null", '{"n": 1' + "0" * 30 + "}"],
        "small": [-(2**31), 2**31 - 1],
        "big": [-(2**63), 2**63 - 1],
        "flag": [False, True],
        "real": [0.1, 1e308, 5e-324, float("inf"), 3.0],
        "bytes": [b"", bytes(range(256))],
    }
    times = {
        "2030-01-02 03:04:05.000006": datetime(2030, 1, 2, 3, 4, 5, 6, UTC),
        "2030-01-02T03:04:05+01:00": datetime(2030, 1, 2, 2, 4, 5, 0, UTC),
        "0001-01-02 00:00:00.000000": datetime(1, 1, 2, tzinfo=UTC),
        "9999-12-31 23:59:59.999999": datetime.max.replace(tzinfo=UTC),
        "0001-01-01 00:00:00.000000": datetime.min.replace(tzinfo=UTC),
    }
    for name, values in (columns | {"time": times}).items():
        rows = [(f"{name} {number}", value) for number, value in enumerate(values)]
        source.executemany(f'INSERT INTO samples (id, "{name}") VALUES (?, ?)', rows)

    assert not (await copy(source, target)).replaced

    for name, values in (columns | {"time": list(times.values())}).items():
        rows = await target.fetch(f'SELECT "{name}" FROM samples WHERE "{name}" IS NOT NULL ORDER BY id')
        assert [value.replace(tzinfo=UTC) if name == "time" else value for [value] in rows] == values


async def test_characters_that_postgres_refuses_are_replaced_and_counted(source, target):
    source.execute("INSERT INTO samples (id, text, json) VALUES ('a', ?, ?)", ["a\0b", json.dumps({"k\0": "\ud800"})])
    source.execute("INSERT INTO samples (id, text) VALUES ('b', CAST(? AS TEXT))", [b"a\xed\xa0\x80"])

    assert (await copy(source, target)).replaced == {"samples.text": 2, "samples.json": 1}

    rows = await target.fetch("SELECT text, json ->> 'k\ufffd' FROM samples ORDER BY id")
    assert [tuple(row) for row in rows] == [("a\ufffdb", "\ufffd"), ("a\ufffd\ufffd\ufffd", None)]


async def test_a_value_that_does_not_fit_is_named_by_its_row_and_never_shown(source, target):
    for name, value in {"small": 2**31, "big": 1e19, "flag": 2, "time": "hunter2", "real": "hunter2"}.items():
        source.execute(f"REPLACE INTO samples (id, {name}) VALUES ('odd', ?)", [value])
        with pytest.raises(CopyFailed, match=f"row of samples with id 'odd', the value of {name} does not") as failure:
            await copy(source, target)
        assert str(value) not in str(failure.value)

    await target.execute("CREATE INDEX by_text ON samples (text)")
    source.executemany(
        "REPLACE INTO samples (id, text) VALUES (?, ?)", [("odd", ""), ("long", secrets.token_hex(2000))]
    )
    with pytest.raises(CopyFailed, match="refuses the row of samples with id 'long': index row size"):
        await copy(source, target)


async def test_any_difference_in_the_copy_is_found(source, target):
    source.execute("INSERT INTO samples VALUES ('a', '', '{}', 1, 1, 1, 0.1, x'00', '2030-01-02 03:04:05.000000')")
    table = await copy(source, target)
    changes = ["text = NULL", "json = '{ }'", "small = 2", "big = 2", "flag = false", "real = real + 2e-17"]
    for change in (*changes, "bytes = ''", "time = time + interval '1 microsecond'"):
        await target.execute(f"BEGIN; UPDATE samples SET {change}")
        with pytest.raises(CopyFailed, match="values of the table samples differ"):
            await table.verify(target)
        await target.execute("ROLLBACK")
    await target.execute("DELETE FROM samples")
    with pytest.raises(CopyFailed, match="has 1 rows in SQLite, but 0"):
        await table.verify(target)


@pytest.mark.parametrize("column", ["text", "bytes"])
async def test_memory_does_not_grow_with_the_table(source, target, column):
    value = "x" * 300_000 if column == "text" else b"x" * 300_000
    source.executemany(f"INSERT INTO samples (id, {column}) VALUES (?, ?)", [(number, value) for number in range(100)])
    tracemalloc.start()
    try:
        await copy(source, target)
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()
