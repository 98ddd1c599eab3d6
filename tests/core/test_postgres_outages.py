"""A PostgreSQL that is frozen, or in which someone holds a lock."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
import pytest
from sqlalchemy import text
from sqlmodel import select

from app.auth.models import Team
from app.core.db.transaction import lock_key
from app.core.errors import SetupError, Unavailable
from app.core.settings import Settings
from app.main import open_storage
from tests.connections.helpers import connect_and_list, path
from tests.connections.test_unsaved_tokens import assert_grant_works
from tests.providers import Fail, Say
from tests.runs.test_delays import delay_of
from tests.support.databases import needs_postgres
from tests.support.large import store_calls
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres_proxy import postgres_proxy
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth

pytestmark = needs_postgres

NOTE = {"key": "k", "text": "t"}
QUICK = {"database_timeout_seconds": 1}


@pytest.fixture
def url(deployment):
    # On a busy machine, the first connection may take longer than QUICK allows.
    deployment.environ["DEPUTIZE_DATABASE_URL"] += "?connect_timeout=30"
    return deployment.environ["DEPUTIZE_DATABASE_URL"]


@pytest.fixture
async def proxy(url):
    async with postgres_proxy(url) as proxy:
        yield proxy


@pytest.fixture
async def psql(url):
    """An operator's session."""
    connection = await asyncpg.connect(url.partition("?")[0])
    yield connection
    await connection.close()


@asynccontextmanager
async def open_db(deployment, **settings):
    async with open_storage(Settings.load(deployment.variables(**settings))) as services:
        yield services.db


def add(name):
    return lambda tx: tx.add(Team(id=name, name=name))


def append(id, suffix):
    return lambda tx: tx.exec(text(f"UPDATE teams SET name = name || '{suffix}' WHERE id = '{id}'"))


async def names(db):
    return sorted(await db.all(select(Team.name)))


async def code_of(work):
    with pytest.raises(Unavailable) as failure:
        await work
    return failure.value.code


async def until_ready(service):
    async def is_ready():
        return (await service.admin.send("GET", "/readyz")).is_success

    await until(is_ready)


async def warm_user(service, vendor):
    user = service.admin.as_user()
    await user.connect(vendor.url)
    await user.allow("notes.write_note")
    for _ in range(2):
        await user.call("notes.write_note", NOTE)
    vendor.calls.clear()
    return user


async def test_a_frozen_database_answers_503_and_then_recovers(deployment, proxy, vendor):
    async with deployment.running(database_url=proxy.url, **QUICK) as service:
        user = await warm_user(service, vendor)
        proxy.freeze()
        requests = [user.get(path, expect=503) for path in ("/readyz", "/v1/calls", "/v1/usage")]
        requests += [user.post("/v1/keys", expect=503), user.call("notes.write_note", NOTE)]
        *refusals, call = await asyncio.gather(*requests, return_exceptions=True)
        assert {refusal["code"] for refusal in refusals} == {"database_unavailable"}
        assert "503" in str(call)
        assert vendor.calls == []

        proxy.thaw()
        await until_ready(service)
        assert (await user.call("notes.write_note", NOTE))["status"] == "succeeded"
        assert (await service.admin.post("/v1/ledger/verify"))["intact"]
        proxy.freeze()  # It stops all the same.


async def test_nothing_waits_while_the_database_is_known_to_be_away(deployment, proxy):
    async with open_db(deployment, database_url=proxy.url, **QUICK) as db:
        proxy.freeze()
        assert await code_of(db.write(add("a"), lock="x")) == "database_unavailable"
        work = [db.write(add(str(n)), lock=str(n)) for n in range(300)] + [names(db), db.scan(lambda session: None)]
        ended = asyncio.gather(*map(code_of, work))
        for _ in range(100):
            await asyncio.sleep(0)
        assert set(ended.result()) == {"database_unavailable"}


async def test_a_start_on_a_frozen_database_fails_and_says_why(deployment, proxy):
    proxy.freeze()
    with pytest.raises(SetupError, match="did not answer in 1 s"):
        async with open_db(deployment, database_url=proxy.url.partition("?")[0], **QUICK):
            pass


async def test_slow_work_is_not_taken_for_an_outage(deployment):
    def sleep(session, seconds=2.5):
        return session.scalar(text(f"SELECT 1 FROM pg_sleep({seconds})"))

    async with open_db(deployment, database_statement_seconds=1, **QUICK) as db:
        work = db.scan(sleep), db.write(sleep, lock="x", is_long=True), db.backend.exclusively(sleep)
        overdue = db.read(lambda session: sleep(session, 20))  # Deadlines run slow on a busy machine.
        assert await asyncio.gather(*work, code_of(overdue)) == [1, 1, 1, "database_unavailable"]


@pytest.mark.parametrize("how", ["freeze_at", "hold_at"])
async def test_a_commit_that_lands_late_is_reported_as_unclear_and_not_repeated(deployment, proxy, psql, how):
    async with open_db(deployment, database_url=proxy.url, lease_seconds=60, **QUICK) as db:
        setattr(proxy, how, b"COMMIT")
        assert await code_of(db.write(add("late"), lock=())) == "commit_unclear"
        if how == "hold_at":
            await db.write(add("other"), lock=())
        proxy.thaw()
        await until(lambda: psql.fetchval("SELECT count(*) FROM teams WHERE id = 'late'"))


@pytest.mark.parametrize("statement", [b"call.intent", b"call.outcome"])
@pytest.mark.parametrize("how", ["freeze_at", "hold_at"])
async def test_a_calls_statement_that_lands_late_is_stored_once(deployment, proxy, vendor, psql, statement, how):
    async with deployment.running(database_url=proxy.url, **QUICK) as service:
        user = await warm_user(service, vendor)
        setattr(proxy, how, statement)
        reply = await user.send("POST", "/v1/calls", json={"tool": "notes.write_note", "arguments": NOTE})
        assert reply.status_code == (200 if how == "hold_at" else 503)
        proxy.thaw()
        await until_ready(service)

        async def all_ended():
            calls = await user.list("/v1/calls")
            return len(calls) == 3 and calls[0]["finished_at"] and calls[0]

        call = await until(all_ended)
        was_sent = (statement, how) != (b"call.intent", "freeze_at")
        assert (call["status"], len(vendor.calls)) == (("succeeded", 1) if was_sent else ("unknown", 0))
        entries = [entry for entry in await user.list("/v1/ledger") if call["id"] in str(entry["payload"])]
        assert [entry["kind"] for entry in entries] == ["call.outcome", "call.intent"]
        assert (await service.admin.post("/v1/ledger/verify"))["intact"]


async def test_a_token_that_arrives_during_a_freeze_is_kept(deployment, proxy):
    async with deployment.running(database_url=proxy.url, **QUICK) as service, Vendor(auth=OAuth()) as vendor:
        user = service.admin.as_user()
        refresh = path(await connect_and_list(user, vendor), "refresh")

        async def freeze_at_its_commit(form):
            vendor.auth.before_token, proxy.freeze_at = None, b"COMMIT"

        vendor.auth.before_token = freeze_at_its_commit
        await user.post(refresh, expect=503)
        proxy.thaw()
        await until_ready(service)

        assert (await user.post(refresh))["status"] == "connected"
        await assert_grant_works(user, vendor)


HOLDS = {
    "advisory": f"SELECT pg_advisory_xact_lock({lock_key('usr_held')})",
    "row": "SELECT FROM teams WHERE id = 'held' FOR UPDATE",
}


@pytest.mark.parametrize("held", HOLDS)
async def test_blocked_writes_step_aside_and_keep_their_order(deployment, psql, held):
    async with open_db(deployment) as db:
        await db.write(add("held"), lock=())
        async with psql.transaction():
            await psql.execute(HOLDS[held])
            blocked = []
            for wave in range(3):
                blocked += [
                    asyncio.create_task(db.write_for("usr_held", append("held", 2 * wave + n), also_lock=["shared"]))
                    for n in range(2)
                ]
                await asyncio.gather(*(db.write_for(f"usr_{n}", add(f"{wave}.{n}")) for n in range(12)))
            await db.write_for("usr_0", add("shares a lock"), also_lock=["shared"])
            assert not any(write.done() for write in blocked)
        await asyncio.gather(*blocked)
        assert (await db.get(Team, "held")).name == "held012345"
        assert len(await names(db)) == 38


async def test_a_write_that_stays_blocked_gets_503_and_never_lands(deployment, psql):
    async with open_db(deployment, **QUICK) as db:
        async with psql.transaction():
            await psql.execute(HOLDS["advisory"])
            codes = await asyncio.gather(*(code_of(db.write_for("usr_held", add(name))) for name in "abc"))
        await db.write_for("usr_held", add("d"))
        assert (set(codes), await names(db)) == ({"database_busy"}, ["d"])


async def test_one_users_held_lock_does_not_keep_the_sweeper_from_other_users_runs(deployment, model, psql):
    service = await deployment.start()
    ada, bob = service.admin.as_user(), service.admin.as_user()
    [call] = await store_calls(service, ada, 1, status="awaiting_authorization", finished_at=None, parked_on="conn_a")
    model.script(Fail(429, retry_after=600), Say("At last."))
    await delay_of(bob, run := await bob.start())

    key = lock_key(await psql.fetchval("SELECT user_id FROM calls WHERE id = $1", call))
    await psql.execute(f"SELECT pg_advisory_lock({key})")
    await psql.execute(";".join(f"UPDATE {table} SET parked_until = now()" for table in ("calls", "runs")))

    assert (await bob.settled(run))["output"] == "At last."
    await psql.execute("DELETE FROM calls; SELECT pg_advisory_unlock_all()")


@pytest.mark.parametrize("is_pooled", [False, True])
async def test_an_open_transaction_on_one_users_row_holds_up_only_their_calls(deployment, url, vendor, psql, is_pooled):
    async with pgbouncer(url) as pooled, deployment.running(database_url=pooled if is_pooled else url) as service:
        ada, bob = await warm_user(service, vendor), await warm_user(service, vendor)
        async with psql.transaction():
            chains = 'SELECT FROM ledger_chains WHERE user_id = (SELECT id FROM users WHERE "user" = $1) FOR UPDATE'
            assert await psql.execute(chains, ada.name) == "SELECT 1"
            held = [asyncio.create_task(ada.call("notes.write_note", NOTE)) for _ in range(3)]
            await until(lambda: psql.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
            for _ in range(5):
                assert (await bob.call("notes.write_note", NOTE))["status"] == "succeeded"
            assert not any(call.done() for call in held)
        assert {call["status"] for call in await asyncio.gather(*held)} == {"succeeded"}
        assert len(vendor.calls) == 8
        assert (await service.admin.post("/v1/ledger/verify"))["intact"]
