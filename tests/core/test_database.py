import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from asyncpg import InvalidPasswordError
from sqlalchemy import event, text
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlmodel import SQLModel, select

from app.auth.models import Team
from app.core.db import full_text
from app.core.db.database import Database
from app.core.db.models import Owner
from app.core.db.transaction import BeforeCommitHook
from app.core.errors import SetupError, Unavailable
from app.core.queue.bus import Bus
from app.core.settings import Settings
from app.main import open_storage
from app.runs.event_schemas import RunStarted
from app.runs.models import UnreadMessage
from app.work import events
from tests.support.databases import needs_postgres


@pytest.fixture
def settings(deployment):
    return Settings.load(deployment.environ)


@pytest.fixture
async def db(settings):
    async with open_storage(settings) as services:
        yield services.db


def add(name):
    return lambda tx: tx.add(Team(id=name, name=name))


async def names(db):
    return sorted(await db.all(select(Team.name)))


@pytest.mark.empty_database
async def test_the_migrations_build_what_the_models_declare(db):
    def compare(session):
        context = MigrationContext.configure(session.connection(), opts={"include_name": full_text.is_declared})
        return compare_metadata(context, SQLModel.metadata)

    differences = await db.read(compare)
    assert differences == [], 'Write the missing migration with `make migration NAME="..."`.'


@pytest.mark.empty_database
async def test_processes_that_start_together_migrate_once_and_agree_on_keys(settings):
    async def start():
        async with open_storage(settings) as services:
            return services.namespace, *services.sealer.key_ids

    assert len(set(await asyncio.gather(start(), start(), start()))) == 1


async def test_a_database_from_a_newer_release_is_refused(db, settings):
    await db.write(lambda tx: tx.exec(text("UPDATE alembic_version SET version_num = '9999'")), lock=())
    with pytest.raises(SetupError, match="newer"):
        async with open_storage(settings):
            pass


async def test_waiting_writes_share_a_commit_and_each_fails_alone(db):
    commits = set()

    def noting(apply):
        def write(tx):
            transaction = tx.connection().get_transaction()
            tx.after_commit(lambda: commits.add(transaction))
            apply(tx)

        return write

    def add_then_fail(tx):
        add("half")(tx)
        tx.flush()
        tx.after_commit(lambda: pytest.fail("A failed write's callback ran."))
        raise ValueError

    writes = [add("a"), add_then_fail, add("a"), add("b")]
    results = await asyncio.gather(*(db.write(noting(write), lock="x") for write in writes), return_exceptions=True)

    assert [type(result) for result in results] == [type(None), ValueError, IntegrityError, type(None)]
    assert len(commits) == 1
    assert await names(db) == ["a", "b"]


@pytest.mark.parametrize("failure", [ValueError(), Unavailable("ledger_damaged", "No key.")], ids=repr)
async def test_a_hook_that_fails_takes_only_its_own_write_down(db, failure):
    def refuse(tx, items):
        raise failure

    db = Database(db.backend, [BeforeCommitHook(str, refuse)], Bus(None, "tests"), b"key")

    def poisoned(tx):
        add("poisoned")(tx)
        tx.stage("poison")

    results = await asyncio.gather(db.write(poisoned, lock="x"), db.write(add("a"), lock="x"), return_exceptions=True)

    assert [type(result) for result in results] == [type(failure), type(None)]
    assert await names(db) == ["a"]


async def test_json_that_python_holds_equal_is_still_saved(db):
    await db.write(lambda tx: tx.add(UnreadMessage(id="a", user_id="a", run_id="a", entry={"n": 0})), lock="a")
    await db.write(lambda tx: setattr(tx.get_one(UnreadMessage, "a"), "entry", {"n": False}), lock="a")
    assert (await db.get(UnreadMessage, "a")).entry["n"] is False


async def test_a_write_under_one_users_lock_cannot_add_another_users_event(db):
    def emit(tx):
        events.emit(tx, events.Source(Owner("usr_b", None, "b", None)), RunStarted(model="any"))

    with pytest.raises(RuntimeError, match="must hold the lock usr_b"):
        await db.write_for("usr_a", emit)
    await db.write_for("usr_b", emit)


async def test_a_write_survives_its_callers_cancellation(db):
    caller = asyncio.create_task(db.write(add("a"), lock="x"))
    await asyncio.sleep(0)
    caller.cancel()
    await db.write(add("b"), lock="x")
    assert await names(db) == ["a", "b"]


async def test_two_writers_under_one_lock_lose_no_update(db, settings):
    def count(tx):
        team = tx.get_one(Team, "0")
        team.name = str(int(team.name) + 1)

    async def one_by_one(db):
        for _ in range(50):
            await db.write(count, lock="counter")

    await db.write(add("0"), lock="counter")
    async with open_storage(settings) as other:
        await asyncio.gather(*(one_by_one(each) for each in (db, other.db) for _ in range(3)))
    assert await names(db) == ["300"]


@needs_postgres
@pytest.mark.parametrize("reached_the_database", [True, False])
@pytest.mark.parametrize("read_back_fails_once", [False, True])
async def test_a_commit_whose_reply_is_lost_is_applied_exactly_once(db, reached_the_database, read_back_fails_once):
    applied, refusals = [], [InvalidPasswordError("Changed.")] if read_back_fails_once else []

    def refuse(*_):
        if refusals:
            raise refusals.pop()

    def lose_reply(connection):
        event.listen(connection.engine.pool, "checkout", refuse)
        if reached_the_database:
            connection.connection.dbapi_connection.commit()
        connection.invalidate()
        raise DBAPIError("COMMIT", None, ConnectionResetError(), connection_invalidated=True)

    def write(tx):
        if not applied:
            event.listen(tx.connection(), "commit", lose_reply, once=True)
        applied.append(True)
        add(f"attempt {len(applied)}")(tx)

    await db.write(write, lock="x")

    assert await names(db) == ["attempt 1" if reached_the_database else "attempt 2"]
    assert not refusals


async def test_a_listener_that_raises_does_not_leave_a_committed_write_unanswered(settings):
    async with open_storage(settings) as services:
        heard = []
        services.bus.subscribe("topic", lambda message: message["missing"])
        services.bus.subscribe("topic", heard.append)
        await asyncio.wait_for(services.db.write(lambda tx: tx.publish("topic"), lock=()), 10)
        assert heard == [{}]


async def test_a_write_that_raises_stop_iteration_fails_alone(db):
    """A future refuses that exception."""
    writes = [db.write(apply, lock=()) for apply in (lambda tx: next(iter(())), add("a"))]
    failed, stored = await asyncio.wait_for(asyncio.gather(*writes, return_exceptions=True), 10)
    assert (type(failed), stored, await names(db)) == (RuntimeError, None, ["a"])
