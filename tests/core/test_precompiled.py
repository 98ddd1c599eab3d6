"""A precompiled statement stores and returns what SQLAlchemy's own execution does."""

import sqlite3
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest
from sqlalchemy import bindparam, insert, select, update

from app.core.db import precompiled
from app.core.db.errors import is_transient
from app.core.db.statements import table_of
from app.core.ids import new_id
from app.runs.models import Conversation

SESSIONS = table_of(Conversation)
BY_ID = SESSIONS.c.id == bindparam("which")
VALUES = {
    "created_at": datetime(2026, 1, 2, 3, 4, 5, tzinfo=timezone(timedelta(hours=9))),
    "user_id": "usr_precompiled",
    "user": "precompiled",
    "title": "é\0",
    "meta": {"tag": "é"},
    "state": {"big": 10**30, "nothing": None},
}


async def test_values_defaults_and_results_are_converted_alike(service):
    ours, theirs = new_id("sess"), new_id("sess")

    def write(tx):
        precompiled.execute_many(tx, insert(SESSIONS), [VALUES | {"id": ours}])
        tx.connection().execute(insert(SESSIONS), VALUES | {"id": theirs})
        columns = select(*(column for column in SESSIONS.c if column.name != "id")).where(BY_ID)
        rows = [list(precompiled.execute(tx, columns, {"which": id})[0]) for id in (ours, theirs)]
        rows.append(list(tx.connection().execute(columns, {"which": ours}).one()))
        grow = update(SESSIONS).where(BY_ID).values(length=SESSIONS.c.length + 2).returning(SESSIONS.c.length)
        lengths = [list(row) for row in precompiled.execute(tx, grow, {"which": ours})]
        tx.connection().execute(SESSIONS.delete().where(SESSIONS.c.id.in_([ours, theirs])))
        return rows, lengths

    rows, lengths = await service.services.db.write(write, lock=())

    assert rows[0] == rows[1] == rows[2]
    assert VALUES["created_at"] in rows[0]
    assert lengths == [[2]]


async def test_a_computed_default_is_never_left_null(service):
    row = {name: value for name, value in VALUES.items() if name != "created_at"} | {"id": new_id("sess")}
    with pytest.raises(TypeError, match="created_at"):
        await service.services.db.write(lambda tx: precompiled.execute(tx, insert(SESSIONS), row), lock=())


def test_the_drivers_own_busy_error_is_retried_as_sqlalchemys_is(tmp_path):
    with (
        closing(sqlite3.connect(tmp_path / "db")) as holder,
        closing(sqlite3.connect(tmp_path / "db", timeout=0)) as other,
    ):
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(sqlite3.OperationalError) as busy:
            other.execute("BEGIN IMMEDIATE")
        with pytest.raises(sqlite3.OperationalError) as mistake:
            holder.execute("SELECT * FROM missing")
    assert (is_transient(busy.value), is_transient(mistake.value)) == (True, False)
