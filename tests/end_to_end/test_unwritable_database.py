"""A full disk or a read-only PostgreSQL: requests say so, and what has already happened is stored afterwards."""

import asyncio
import json
import resource
import signal
import sys

import pytest
from sqlalchemy import text

from app.core.errors import SetupError, Unavailable
from tests.gateway.helpers import Mcp
from tests.providers import Call, Say
from tests.support.databases import POSTGRES_URL, needs_postgres
from tests.support.deployment import COMMAND, clean_environ
from tests.support.unwritable import CAUSE, WriteBlock, needs_prlimit
from tests.support.waiting import until

pytestmark = needs_prlimit


async def readiness(service):
    return (await service.admin.send("GET", "/readyz")).json().get("code", "ready")


async def becomes(service, state):
    async def has_become():
        return await readiness(service) == state

    await until(has_become, timeout=15)


@pytest.fixture
async def spawned(deployment):
    return await deployment.spawn(lease_seconds=2)


@pytest.fixture
def block(deployment, spawned):
    return WriteBlock(deployment, spawned)


@pytest.fixture
async def writer(spawned, vendor, block):
    """A user with the tool `notes.write`, during which the database stops taking writes."""

    async def write(*_):
        await block.start()
        return "Done."

    vendor.add_tool("write", write)
    user = spawned.admin.as_user()
    connection = await user.connect(vendor.url)
    await user.get(f"/v1/connections/{connection['id']}/tools")
    await user.allow("notes.write")
    return user


async def test_an_idle_service_reports_the_cause_and_recovers_by_itself(spawned, block):
    user = spawned.admin.as_user()
    await user.allow("notes.first")
    await block.start()
    await becomes(spawned, CAUSE)

    refused = await user.post("/v1/policies", {"tool": "notes.second", "effect": "allow"}, expect=503)
    assert refused["code"] == CAUSE
    assert len(await user.list("/v1/policies")) == 1

    await block.end()
    await user.allow("notes.second")
    await becomes(spawned, "ready")


@pytest.mark.parametrize("through", ["rest", "gateway"])
async def test_a_sent_write_is_not_to_be_repeated_and_its_result_is_stored_later(writer, vendor, block, through):
    if through == "rest":
        problem = await writer.post("/v1/calls", {"tool": "notes.write"}, expect=503)
    else:
        problem = (await Mcp(writer).error("tools/call", name="notes__write", arguments={}))["data"]
    assert problem["code"] == "outcome_not_stored"

    await block.end()
    call = await writer.settled({"id": problem["call_id"]})
    assert (call["status"], call["result"]["content"][0]["text"], len(vendor.calls)) == ("succeeded", "Done.", 1)


async def test_a_run_goes_on_with_the_result_of_its_write(spawned, writer, vendor, block, model):
    model.script(Call("notes__write", {}), Say("Written."))
    run = await writer.start()
    await becomes(spawned, CAUSE)
    await asyncio.sleep(3)  # Longer than the lease.
    await block.end()

    assert (await writer.settled(run))["output"] == "Written."
    assert (len(vendor.calls), len(model.requests), model.requests[-1].tool_results) == (1, 2, ["Done."])


async def test_a_run_keeps_the_model_reply_that_it_could_not_store(spawned, block, model):
    release = asyncio.Event()
    model.script(Say("Once.", hold=release), Say("Twice."))
    user = spawned.admin.as_user()
    run = await user.start()
    await until(lambda: model.requests)
    await block.start()
    release.set()
    await asyncio.sleep(3)  # Longer than the lease.
    await block.end()

    assert ((await user.settled(run))["output"], len(model.requests)) == ("Once.", 1)


async def test_doctor_says_that_the_database_cannot_be_written(deployment, spawned, block):
    async def database_check(*, file_limit=resource.RLIM_INFINITY):
        limited = f"import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, ({file_limit}, -1)); "
        doctor = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", limited + "os.execv(sys.argv[1], sys.argv[1:])", COMMAND, "doctor", "--json"),
            env=clean_environ() | deployment.variables(),
            cwd=deployment.folder,
            stdout=asyncio.subprocess.PIPE,
        )
        report = json.loads((await doctor.communicate())[0])
        return next(check for check in report["checks"] if check["name"] == "database")

    await block.start()
    found = await database_check(file_limit=0)
    assert found["status"] == "failed"
    assert ("read-only" if POSTGRES_URL else "cannot grow") in found["detail"]
    await block.end()
    assert (await database_check())["status"] == "ok"


@pytest.mark.skipif(bool(POSTGRES_URL), reason="SQLite only")
async def test_a_full_sqlite_file_refuses_only_the_writes_that_do_not_fit(deployment):
    service = await deployment.start(worker=False)
    database = service.services.db

    def run(statement):
        return database.write(lambda tx: tx.connection().execute(text(statement)).close(), lock="tests")

    await run("CREATE TABLE filler (name TEXT, body BLOB)")
    await run("PRAGMA max_page_count = 1")  # It stops at the present size.
    await becomes(service, "database_full")

    rows = {"before": 1, "large": 1_000_000, "after": 1}
    writes = (run(f"INSERT INTO filler VALUES ('{name}', zeroblob({size}))") for name, size in rows.items())
    before, large, after = await asyncio.gather(*writes, return_exceptions=True)
    assert (before, after, isinstance(large, Unavailable) and large.code) == (None, None, "database_full")
    stored = await database.read(lambda session: session.connection().scalars(text("SELECT name FROM filler")).all())
    assert stored == ["before", "after"]

    await run("PRAGMA max_page_count = 1000000")
    await becomes(service, "ready")


async def test_a_process_with_nothing_to_store_stops_cleanly(spawned, block):
    await block.start()
    assert await spawned.kill(signal.SIGTERM) == 0


@needs_postgres
async def test_starting_on_a_read_only_database_names_the_cause(deployment):
    await deployment.start(worker=False)
    block = WriteBlock(deployment)
    await block.start()
    with pytest.raises(SetupError, match="read-only"):
        await deployment.start()
    await block.end()
