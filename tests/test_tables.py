"""The explicit lists of tables, columns, events and routers are checked against what the source declares."""

import importlib
import pkgutil
from pathlib import Path

import pytest
from sqlmodel import SQLModel

import app
from app import tables
from app.api import routes
from app.api.application import ROUTERS
from app.api.routes.events import EVENT_TYPES
from app.calls.models import Approval, Call
from app.core.db.columns import Sealed
from app.runs.models import Compaction, Conversation, File, Run
from app.usage.models import Quota, Rollup, UsageRecord
from app.work.events import EventData
from app.work.models import Event, Work


@pytest.fixture(scope="module", autouse=True)
def _import_every_declaration():
    package = Path(app.__file__).parent
    for path in package.rglob("*.py"):
        if any(mark in path.read_text() for mark in ("table=True", "EventData")):
            importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))


def names(models):
    return sorted(model.__tablename__ for model in models)


def with_columns(*columns):
    return sorted(name for name, table in SQLModel.metadata.tables.items() if set(columns) <= set(table.c.keys()))


def test_each_table_is_listed_once():
    assert names(tables.ALL_TABLES) == sorted(SQLModel.metadata.tables)


def test_each_table_with_a_user_id_is_erased_or_deliberately_kept():
    assert names(tables.ERASED_WITH_USER + tables.KEPT_AFTER_ERASURE) == with_columns("user_id")


def test_a_table_is_erased_before_those_that_it_refers_to():
    order = [model.__table__ for model in tables.ERASED_WITH_USER]
    for position, table in enumerate(order):
        assert not {key.column.table for key in table.foreign_keys} & set(order[:position]), table


def test_each_table_with_a_user_and_a_team_moves_with_the_user_or_deliberately_stays():
    stay = (Approval, Call, Compaction, Conversation, Event, File, Quota, Rollup, Run, UsageRecord)

    assert names(tables.MOVED_WITH_USER + stay) == with_columns("user_id", "team_id", "team")


def test_each_table_with_a_teams_data_is_erased_with_it_or_deliberately_kept():
    always_a_users = [model for model in tables.MOVED_WITH_USER if not model.__table__.c.user_id.nullable]
    listed = (*tables.ERASED_WITH_TEAM, *tables.TEAM_HISTORY, *tables.KEPT_AFTER_TEAM_ERASURE, *always_a_users)

    assert {*with_columns("team_id"), *with_columns("team")} <= {*names(listed), "users"}


def test_each_table_with_a_sessions_or_a_runs_data_is_in_a_teams_history():
    listed = (*tables.TEAM_HISTORY, *tables.KEPT_AFTER_TEAM_ERASURE)

    assert {*with_columns("session_id"), *with_columns("run_id")} - set(names(listed)) == {"rules"}


def test_each_table_with_a_sessions_or_a_runs_data_is_erased_with_the_session_or_deliberately_kept():
    all_tables = SQLModel.metadata.tables.values()
    cascading = {
        table.name for table in all_tables if any(key.references(Conversation.__table__) for key in table.foreign_keys)
    }
    left = {*with_columns("session_id"), *with_columns("run_id")} - cascading - set(names(tables.ERASED_WITH_SESSION))

    assert left == {"ledger_entries", "usage_records"}


def test_each_table_of_leased_work_is_swept():
    assert set(tables.WORK_TABLES) == {model for model in tables.ALL_TABLES if issubclass(model, Work)}


def test_each_sealed_column_is_listed_and_in_a_table_that_rotation_can_walk():
    columns = [column for table in SQLModel.metadata.tables.values() for column in table.c]

    assert sorted(map(str, tables.SEALED_COLUMNS)) == sorted(str(c) for c in columns if isinstance(c.type, Sealed))
    assert all(column.table.primary_key.columns.keys() == ["id"] for column in tables.SEALED_COLUMNS)


def test_each_event_type_is_documented():
    assert set(EVENT_TYPES) == set(EventData.__subclasses__())


def test_each_router_is_served():
    modules = [importlib.import_module(f"{routes.__name__}.{m.name}") for m in pkgutil.iter_modules(routes.__path__)]

    assert sorted(map(id, ROUTERS)) == sorted(id(module.router) for module in modules)
