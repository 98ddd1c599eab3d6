"""SQLite alters a table by copying and dropping it. That must not reach the rows that refer to it."""

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import func, select, text

from app.core.db.sqlite import Sqlite
from app.dataflow.models import FlowAddress, FlowRead, FlowText
from tests.dataflow.helpers import READ_MAIL, open_office

pytestmark = pytest.mark.empty_database


def count_flow(session):
    return [session.scalar(select(func.count()).select_from(each)) for each in (FlowRead, FlowAddress, FlowText)]


def recreate_sessions(connection):
    with Operations(MigrationContext.configure(connection)).batch_alter_table("sessions", recreate="always"):
        pass


def lose_sessions(connection):
    connection.execute(text("DELETE FROM sessions"))
    recreate_sessions(connection)


async def test_a_migration_that_recreates_sessions_keeps_what_they_read(deployment, model):
    service = await deployment.start()
    db = service.services.db
    if not isinstance(db.backend, Sqlite):
        pytest.skip("PostgreSQL alters a table in place.")
    async with open_office(service.admin.as_user(), model) as office:
        await office.completes(READ_MAIL)
    stored = await db.read(count_flow)
    assert all(stored)

    await db.backend.exclusively(recreate_sessions)
    with pytest.raises(Exception, match="would lose its row in sessions"):
        await db.backend.exclusively(lose_sessions)
    assert await db.read(count_flow) == stored

    assert await db.scan(lambda session: session.scalar(text("PRAGMA foreign_keys"))) == 1
    await db.write(lambda tx: tx.execute(text("DELETE FROM sessions")), lock=())
    assert await db.read(count_flow) == [0, 0, 0]
