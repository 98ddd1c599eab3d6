"""A call's claim and its outcome each take one statement."""

import asyncio
from functools import partial

import asyncpg
import pytest
from sqlalchemy import text

from app.calls.models import Call
from app.core.ids import now
from app.work.conditional_writes import ConditionalWriter
from tests.gateway.helpers import MODERN, Mcp
from tests.support.databases import needs_postgres
from tests.support.obedient_model import obey, orders
from tests.support.postgres_proxy import postgres_proxy

NOTE = {"key": "k", "text": "t"}


@pytest.fixture
async def proxy(deployment):
    async with postgres_proxy(deployment.environ["DEPUTIZE_DATABASE_URL"]) as proxy:
        yield proxy


@pytest.fixture
async def warm_user(deployment, proxy, vendor):
    async with deployment.running(worker=False, database_url=proxy.url) as service:
        user = service.admin.as_user(team="acme")
        await user.connect(vendor.url)
        await user.allow("notes.write_note")
        # A quota on cost must not touch a tool call.
        await service.admin.post(
            "/v1/quotas", {"level": "deployment", "metric": "cost_usd", "period": "day", "limit": 9}
        )
        for _ in range(2):
            await user.call("notes.write_note", NOTE)
        vendor.calls.clear()
        yield user


async def test_the_statement_stores_what_the_transaction_stores(service, user, notes, monkeypatch):
    """Times and JSON are compared as text on SQLite, so both ways must spell them alike."""
    await user.allow("notes.write_note")
    writer, in_transactions = service.services.conditional_writer, []
    write = writer.write_in_transaction
    monkeypatch.setattr(writer, "write_in_transaction", lambda *given: in_transactions.append(given) or write(*given))
    body = {"tool": "notes.write_note", "arguments": {"key": "é\0'", "text": "😀\n"}, "metadata": {"tag": 'é"'}}
    await user.post("/v1/calls", body)
    in_transactions.clear()
    by_statement = await user.post("/v1/calls", body)
    assert in_transactions == []
    monkeypatch.setattr(writer._ledger, "can_presign", lambda chain: False)
    by_transaction = await user.post("/v1/calls", body)
    assert len(in_transactions) == 2

    def stored(session, table, column, call):
        times = "CAST(created_at AS text) LIKE '____-__-__ __:__:__%' AS time_is_plain"
        query = text(f"SELECT *, {times} FROM {table} WHERE {column} = :id")
        row = dict(session.execute(query, {"id": call["id"]}).mappings().one())
        varying = {"id", "call_id", "created_at", "finished_at", "duration_ms", "position", "feed_batch", "meta"}
        return {name: value for name, value in row.items() if name not in varying}

    for table, column in (("calls", "id"), ("usage_records", "call_id")):
        rows = [
            await service.services.db.read(partial(stored, table=table, column=column, call=call))
            for call in (by_statement, by_transaction)
        ]
        assert rows[0] == rows[1]
        assert rows[0]["time_is_plain"]
    assert await user.get(f"/v1/calls/{by_statement['id']}") == by_statement
    assert len(await user.list("/v1/calls?metadata[tag]=%C3%A9%22")) == 3
    assert (await user.post("/v1/ledger/verify", {}))["intact"]


@needs_postgres
@pytest.mark.parametrize("entry_point", ["rest", "gateway"])
async def test_a_lone_warm_call_takes_two_round_trips(warm_user, proxy, vendor, entry_point):
    mcp, counts = await Mcp(warm_user, MODERN).begin(), []
    for _ in range(15):
        before = proxy.round_trips
        await (
            mcp.call("notes__write_note", NOTE)
            if entry_point == "gateway"
            else warm_user.call("notes.write_note", NOTE)
        )
        counts.append(proxy.round_trips - before)

    assert len(vendor.calls) == 15
    # Heartbeats, usage rollups and the check of the caller's key add to some of the counts.
    assert min(counts) == 2, counts


@needs_postgres
@pytest.mark.parametrize("statement", [b"call.intent", b"call.outcome"])
@pytest.mark.parametrize("reached_the_database", [True, False])
async def test_a_statement_whose_reply_is_lost_is_stored_once(
    warm_user, proxy, vendor, statement, reached_the_database
):
    proxy.cut_at, proxy.delivers_cut_request = statement, reached_the_database

    call = await warm_user.call("notes.write_note", NOTE)

    assert (proxy.cut_at, call["status"], len(vendor.calls)) == (None, "succeeded", 1)
    assert (await warm_user.get(f"/v1/calls/{call['id']}"))["status"] == "succeeded"
    entries = [entry for entry in await warm_user.list("/v1/ledger") if call["id"] in str(entry["payload"])]
    assert [entry["kind"] for entry in entries] == ["call.outcome", "call.intent"]
    assert (await warm_user.get("/v1/usage"))["total"]["tool_calls"] == 3
    assert (await warm_user.post("/v1/ledger/verify", {}))["intact"]


async def test_a_runs_turns_and_calls_need_no_transaction_and_number_their_events_without_gaps(
    service, user, notes, model, monkeypatch
):
    model.respond, writer, in_transactions = obey, service.services.conditional_writer, []
    await user.call("notes.read_note", {"key": "k"})
    write = writer.write_in_transaction
    monkeypatch.setattr(writer, "write_in_transaction", lambda *given: in_transactions.append(given) or write(*given))
    run = await user.run(orders(*[("notes__read_note", {"key": "k"})] * 3))
    assert in_transactions == []
    events = [event for event in await user.events(run) if event["step"]]
    assert [event["step"] for event in events] == list(range(1, len(events) + 1))
    assert [event["type"] for event in events if event["type"].startswith("tool.")] == [
        "tool.started",
        "tool.result",
    ] * 3


@needs_postgres
async def test_a_user_who_moves_between_processes_needs_no_transaction(deployment, vendor, monkeypatch):
    services = [await deployment.start(worker=False) for _ in range(2)]
    users = [each.admin.as_user("ada") for each in services]
    await users[0].connect(vendor.url)
    await users[0].allow("notes.write_note")
    for user in users * 2:
        await user.call("notes.write_note", NOTE)
    in_transactions, write = [], ConditionalWriter.write_in_transaction
    monkeypatch.setattr(
        ConditionalWriter, "write_in_transaction", lambda *given: in_transactions.append(given) or write(*given)
    )

    calls = [await user.call("notes.write_note", NOTE) for user in users * 3]

    assert ([call["status"] for call in calls], in_transactions) == (["succeeded"] * 6, [])
    assert (await users[0].post("/v1/ledger/verify", {}))["intact"]


@needs_postgres
async def test_a_new_call_does_not_overwrite_one_stored_since_the_statements_snapshot(
    service, user, notes, vendor, monkeypatch
):
    """Both processes would hold the call at one epoch, and both would send it."""
    await user.allow("notes.write_note")
    await user.call("notes.write_note", NOTE)
    vendor.calls.clear()
    db, writer = service.services.db, service.services.conditional_writer
    store = writer.write_in_one_statement
    other = await asyncpg.connect(service.services.settings.database_url)

    async def store_beside_rival(connection, writes, is_original, committed):
        monkeypatch.setattr(writer, "write_in_one_statement", store)
        await other.execute("SELECT pg_advisory_lock(1)")
        paused = f"{is_original} AND (SELECT count(pg_advisory_xact_lock(1))) = 1"
        statement = asyncio.create_task(store(connection, writes, paused, committed))
        while not await other.fetchval("SELECT cardinality(pg_blocking_pids($1))", connection.get_server_pid()):
            assert not statement.done()
        [row] = [item.row for item in writes[0].changes.staged if getattr(item, "row", {}).get("in_flight")]
        rival = row | {"in_flight": False, "status": "cancelled", "finished_at": now()}
        await db.write_for(rival["user_id"], lambda tx: tx.add(Call(**rival)))
        await other.close()
        return await statement

    monkeypatch.setattr(writer, "write_in_one_statement", store_beside_rival)
    call = await user.call("notes.write_note", NOTE)

    assert (call["status"], vendor.calls) == ("cancelled", [])
