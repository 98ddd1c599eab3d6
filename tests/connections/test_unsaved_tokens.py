"""What a provider has handed over is stored or revoked, whatever becomes of the write."""

import asyncio
import signal
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import text
from starlette.responses import JSONResponse

from tests.connections.helpers import connect_and_list, hold_refreshes, path
from tests.support.databases import POSTGRES_URL, needs_postgres
from tests.support.unwritable import CAUSE, WriteBlock, needs_prlimit
from tests.support.waiting import until
from tests.vendor.oauth import RETURN_URL, finish, query_of, visit

LEASE_SECONDS = 2


def block_at_next_token(vendor, block):
    async def start(form):
        vendor.auth.before_token = None
        await block.start()

    vendor.auth.before_token = start


def freeze_outside_a_write(deployment, service):
    """Frozen inside one, it would keep SQLite's write lock."""
    service.process.send_signal(signal.SIGSTOP)
    if POSTGRES_URL:
        return True
    try:
        with closing(sqlite3.connect(deployment.folder / "data" / "deputize.db", timeout=0.1)) as database:
            return database.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError:
        service.process.send_signal(signal.SIGCONT)
        return False


async def consented(user, vendor):
    """The path and body that complete a new connection."""
    started = await user.connect(vendor.url, return_url=RETURN_URL)
    page = await visit(await vendor.auth.consent(started["authorize_url"]))
    return path(started, "complete"), {"ticket": query_of(page.headers["location"])["ticket"]}


async def assert_grant_works(user, vendor):
    vendor.auth.expire_tokens()
    assert (await user.call("notes.read_note", {"key": "k"}))["status"] == "succeeded"
    sent = [form["refresh_token"] for form in vendor.auth.refreshes]
    assert (len(set(sent)), vendor.auth.grants[-1].revoked) == (len(sent), False)


@needs_prlimit
async def test_a_rotated_token_is_held_for_longer_than_the_lease(deployment, oauth_vendor):
    one, other = [await deployment.spawn(lease_seconds=LEASE_SECONDS) for _ in range(2)]
    user, block = one.admin.as_user(), WriteBlock(deployment, one, other)
    made, elsewhere = await connect_and_list(user, oauth_vendor), other.admin.as_user(user.name)

    block_at_next_token(oauth_vendor, block)
    assert (await user.post(path(made, "refresh"), expect=503))["code"] == CAUSE
    await asyncio.sleep(LEASE_SECONDS * 1.5)
    for each in (user, elsewhere):
        assert (await each.post(path(made, "refresh"), expect=503))["code"] == CAUSE

    await block.end()
    assert (await elsewhere.post(path(made, "refresh")))["status"] == "connected"
    await assert_grant_works(elsewhere, oauth_vendor)


@needs_prlimit
async def test_a_process_that_starts_as_the_database_returns_waits_for_the_held_token(deployment, oauth_vendor):
    one = await deployment.spawn(lease_seconds=LEASE_SECONDS)
    user, block = one.admin.as_user(), WriteBlock(deployment, one)
    made = await connect_and_list(user, oauth_vendor)
    block_at_next_token(oauth_vendor, block)
    await user.send("POST", path(made, "refresh"))
    await asyncio.sleep(LEASE_SECONDS * 1.5)

    # The holder is the slower of the two to notice that the database is back.
    await until(lambda: freeze_outside_a_write(deployment, one))
    await block.end()
    fresh = await deployment.start(worker=False, lease_seconds=LEASE_SECONDS)
    asyncio.get_running_loop().call_later(0.5, one.process.send_signal, signal.SIGCONT)
    elsewhere = fresh.admin.as_user(user.name)
    assert (await elsewhere.post(path(made, "refresh")))["status"] == "connected"
    await assert_grant_works(elsewhere, oauth_vendor)


@needs_postgres
async def test_a_holder_that_alone_cannot_write_is_not_taken_for_dead(deployment, oauth_vendor):
    other = await deployment.start(worker=False, lease_seconds=LEASE_SECONDS)
    deployment.environ["DEPUTIZE_DATABASE_URL"] += "?application_name=cut_off"
    one = await deployment.start(worker=False, lease_seconds=LEASE_SECONDS)
    user = other.admin.as_user()
    made = await connect_and_list(user, oauth_vendor)

    def run(statement):
        return other.services.db.scan(lambda session: session.connection().execute(text(statement)).close())

    await run(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "IF current_setting('application_name') = 'cut_off' THEN RAISE read_only_sql_transaction; END IF; "
        "RETURN NEW; END $$"
    )

    async def cut_off(form):
        oauth_vendor.auth.before_token = None
        await run("CREATE TRIGGER refuse BEFORE INSERT ON last_commits FOR EACH ROW EXECUTE FUNCTION refuse()")

    oauth_vendor.auth.before_token = cut_off
    await one.admin.as_user(user.name).send("POST", path(made, "refresh"))
    waiting = asyncio.create_task(user.post(path(made, "refresh")))
    await asyncio.sleep(LEASE_SECONDS * 3)
    await run("DROP TRIGGER refuse ON last_commits")

    assert ((await waiting)["status"], len(oauth_vendor.auth.refreshes)) == ("connected", 1)


@needs_prlimit
async def test_shutdown_waits_to_store_a_rotated_token(deployment, oauth_vendor):
    one = await deployment.spawn(lease_seconds=LEASE_SECONDS)
    user, block = one.admin.as_user(), WriteBlock(deployment, one)
    made = await connect_and_list(user, oauth_vendor)
    block_at_next_token(oauth_vendor, block)
    await user.send("POST", path(made, "refresh"))

    one.process.send_signal(signal.SIGTERM)
    await asyncio.sleep(2)
    assert one.process.returncode is None
    await block.end()
    assert await one.process.wait() == 0

    await assert_grant_works((await deployment.start()).admin.as_user(user.name), oauth_vendor)


@needs_prlimit
async def test_an_exchanged_code_is_stored_later_and_another_replica_completes_the_flow(deployment, oauth_vendor):
    one, other = [await deployment.spawn(lease_seconds=LEASE_SECONDS) for _ in range(2)]
    user, block = one.admin.as_user(), WriteBlock(deployment, one, other)
    completion, elsewhere = await consented(user, oauth_vendor), other.admin.as_user(user.name)

    block_at_next_token(oauth_vendor, block)
    for each in (user, elsewhere):
        assert (await each.post(*completion, expect=503))["code"] == CAUSE
    await block.end()

    async with asyncio.timeout(15):
        assert (await elsewhere.post(*completion))["status"] == "connected"
    assert len(oauth_vendor.auth.token_requests) == 1
    await assert_grant_works(elsewhere, oauth_vendor)


@needs_prlimit
async def test_an_exchange_that_failed_and_could_not_say_so_holds_up_no_replica(deployment, oauth_vendor):
    one, other = [await deployment.spawn(lease_seconds=LEASE_SECONDS * 5) for _ in range(2)]
    user, block = one.admin.as_user(), WriteBlock(deployment, one, other)
    completion = await consented(user, oauth_vendor)

    async def fail_both(form):
        oauth_vendor.auth.before_token = None
        await block.start()
        return JSONResponse({}, 503)

    oauth_vendor.auth.before_token = fail_both
    await user.post(*completion, expect=503)
    await block.end()

    async with asyncio.timeout(15):
        assert (await other.admin.as_user(user.name).post(*completion))["status"] == "connected"


@needs_prlimit
async def test_a_new_grant_that_shutdown_cannot_store_is_revoked(deployment, oauth_vendor):
    one = await deployment.spawn(call_timeout_seconds=2)
    user = one.admin.as_user()
    completion = await consented(user, oauth_vendor)
    block_at_next_token(oauth_vendor, WriteBlock(deployment, one))
    await user.send("POST", completion[0], json=completion[1])

    await one.kill(signal.SIGTERM)

    assert oauth_vendor.auth.grants[0].revoked


@needs_prlimit
async def test_a_registration_is_made_once_though_its_write_fails(deployment, start_oauth_vendor):
    one = await deployment.spawn()
    user, block, vendor = one.admin.as_user(), WriteBlock(deployment, one), await start_oauth_vendor()
    await user.list("/v1/connections")

    vendor.auth.before_register = block.start
    for _ in range(2):
        await user.post("/v1/connections", {"name": "notes", "url": vendor.url}, expect=503)
    vendor.auth.before_register = None
    await block.end()

    await finish(user, vendor, await user.connect(vendor.url, return_url=RETURN_URL))
    assert len(vendor.auth.registrations) == 1


FLAWS = {
    "no access token": {"access_token": None},
    "a number": {"access_token": 7},
    "a line break": {"access_token": "a\nb"},
    "not a bearer token": {"token_type": "DPoP"},
}


@pytest.mark.parametrize("flaw", FLAWS.values(), ids=FLAWS)
async def test_the_refresh_token_of_an_unusable_reply_is_kept(service, user, oauth_vendor, flaw):
    made = await connect_and_list(user, oauth_vendor)
    oauth_vendor.auth.reply = lambda fields, status: JSONResponse(fields | flaw, status)
    await user.post(path(made, "refresh"), expect=424)
    oauth_vendor.auth.reply = None

    assert (await user.post(path(made, "refresh")))["status"] == "connected"
    await assert_grant_works(user, oauth_vendor)


@pytest.mark.parametrize("flaw", FLAWS.values(), ids=FLAWS)
async def test_an_unusable_reply_to_a_code_is_revoked(user, oauth_vendor, flaw):
    oauth_vendor.auth.reply = lambda fields, status: JSONResponse(fields | flaw, status)
    route, body = await consented(user, oauth_vendor)

    assert not (await user.send("POST", route, json=body)).is_success
    assert oauth_vendor.auth.grants[0].revoked


@pytest.mark.parametrize("meanwhile", ["replaced", "erased"])
async def test_a_refreshed_token_that_nothing_can_hold_is_revoked(admin, user, start_oauth_vendor, meanwhile):
    vendor = await start_oauth_vendor(clients={"own": {"secret": "s3cret"}})
    made, release = await connect_and_list(user, vendor), hold_refreshes(vendor)
    late = asyncio.create_task(user.send("POST", path(made, "refresh")))
    await until(lambda: vendor.auth.refreshes)

    vendor.auth.fail_next(200, at="revoke")  # As for a token that the provider has just rotated.
    if meanwhile == "erased":
        await admin.delete(f"/v1/users/{user.name}")
    else:
        auth = {"type": "oauth", "client_id": "own", "client_secret": "s3cret"}
        await user.patch(path(made), {"auth": auth, "return_url": RETURN_URL})
    release.set()
    await late

    assert vendor.auth.revocations == [vendor.auth.secrets[-1]]


@pytest.mark.parametrize("fault", ["rejected", "name taken"])
async def test_a_client_token_for_a_connection_that_is_not_made_is_revoked(
    service, user, vendor, start_oauth_vendor, fault
):
    oauth_vendor = await start_oauth_vendor(clients={"own": {"secret": "s3cret"}})

    async def go_wrong(form):
        if fault == "name taken":
            await user.connect(vendor.url)
        else:
            oauth_vendor.fail_next(401, method="server/discover")
            oauth_vendor.fail_next(401, method="initialize")

    oauth_vendor.auth.before_token = go_wrong
    auth = {"type": "client_credentials", "client_id": "own", "client_secret": "s3cret"}
    body = {"name": "notes", "url": oauth_vendor.url, "auth": auth}
    await user.post("/v1/connections", body, expect=409 if fault == "name taken" else 422)

    assert oauth_vendor.auth.grants[0].revoked
