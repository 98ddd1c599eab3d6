"""A restored copy notices what it is, and repeats no write without asking."""

import asyncio
import shutil
from contextlib import AsyncExitStack

import pytest
from sqlalchemy import update

from app.core.ids import now
from app.runs.models import Schedule
from tests.accounts import backups
from tests.providers import Call, Say
from tests.support.client import next_of
from tests.support.databases import POSTGRES_URL, needs_postgres
from tests.support.obedient_model import obey, orders
from tests.support.stalling import Stall
from tests.support.waiting import until
from tests.upgrade.releases import load_release

WARNING = "may already have run"
if POSTGRES_URL:
    NOTICED = [backups.Dump, backups.DumpUnderTheSameName, backups.DumpOverTheOriginal, backups.PromotedBaseBackup]
    SNAPSHOT = backups.PostgresSnapshot
else:
    NOTICED, SNAPSHOT = [backups.SqliteBackup], backups.SqliteSnapshot


def by(*kinds):
    return pytest.mark.parametrize("backup", kinds, indirect=True, ids=lambda kind: kind.__name__)


@pytest.fixture(scope="module")
async def cluster():
    async with AsyncExitStack() as stack:
        yield await stack.enter_async_context(backups.own_cluster()) if POSTGRES_URL else None


@pytest.fixture
async def backup(request, deployment, cluster, model):
    model.respond = obey
    kind = getattr(request, "param", NOTICED[0])
    if not cluster:
        return kind(deployment)
    await (backup := kind(deployment, cluster)).use_new_database()
    return backup


def write(key):
    return "notes__write_note", {"key": key, "text": "hello"}


def written(vendor):
    return [call.arguments["key"] for call in vendor.calls if call.name == "write_note"]


async def new_user(service, vendor, *, allow=True):
    ada = service.admin.as_user("ada")
    await ada.connect(vendor.url)
    if allow:
        await ada.allow("notes.write_note")
    return ada


async def restores(service):
    return await service.admin.list("/v1/ledger", kind="database.restored")


async def pending(user):
    [approval] = await until(lambda: user.list("/v1/approvals", status="pending"))
    return approval


async def queue_and_back_up(deployment, backup, vendor, text, **fields):
    """The backup holds a run that has not begun."""
    async with deployment.running(worker=False) as service:
        run = await (await new_user(service, vendor)).start(text, **fields)
        return run, await backup.take()


@by(*NOTICED)
async def test_a_run_asks_before_each_write_though_a_rule_allows_it(deployment, backup, vendor):
    read = "notes__read_note", {"key": "a"}
    run, copy = await queue_and_back_up(deployment, backup, vendor, orders(write("a"), read, write("b")))
    async with deployment.running() as original:
        assert (await original.admin.as_user("ada").settled(run))["status"] == "completed"
        assert await restores(original) == []
    await backup.restore(copy)

    async with deployment.running() as restored:
        ada = restored.admin.as_user("ada")
        assert (await ada.settled(run))["status"] == "awaiting_approval"
        first = await pending(ada)
        assert WARNING in first["reason"]
        await ada.post(f"/v1/approvals/{first['id']}/deny")
        await ada.settled(run)
        second = await pending(ada)
        assert (second["arguments"]["key"], written(vendor)) == ("b", ["a", "b"])
        await ada.approve(second["id"])
        assert (await ada.settled(run))["status"] == "completed"
        assert (await ada.run(orders(write("new"))))["status"] == "completed"
        assert written(vendor) == ["a", "b", "b", "new"]
    async with deployment.running() as restarted:
        [entry] = await restores(restarted)
        assert entry["payload"]["facts"]["runs"] == 1
        assert (await restarted.admin.post("/v1/ledger/verify"))["intact"]


@pytest.mark.parametrize(
    ("call", "fields"),
    [
        (("delegate", {"task": orders(write("a"))}), {"spawn_agents": True}),
        (("run_code", {"code": "await notes__write_note(key='a', text='hello')"}), {"code_mode": True}),
        (("send_mail", {}), {"host_tools": [{"name": "send_mail", "input_schema": {"type": "object"}}]}),
    ],
    ids=["sub-agent", "program", "host tool"],
)
async def test_what_a_run_starts_later_asks_too(deployment, backup, vendor, call, fields):
    _, copy = await queue_and_back_up(deployment, backup, vendor, orders(call), **fields)
    await backup.restore(copy)
    async with deployment.running() as restored:
        approval = await pending(restored.admin.as_user("ada"))
        assert approval["tool"] in ("notes.write_note", "deputize.send_mail")
        assert WARNING in approval["reason"]
        assert written(vendor) == []


async def test_an_unattended_run_does_not_write(deployment, backup, vendor):
    run, copy = await queue_and_back_up(deployment, backup, vendor, orders(write("a")), on_wait="deny")
    await backup.restore(copy)
    async with deployment.running() as restored:
        assert WARNING in (await restored.admin.as_user("ada").settled(run))["output"]
        assert written(vendor) == []


async def test_pending_approvals_warn_and_given_or_remembered_ones_ask_again(deployment, backup, vendor):
    async with deployment.running(worker=False) as service:
        ada = await new_user(service, vendor, allow=False)
        waiting, approved = [await ada.call("notes.write_note", write(key)[1]) for key in "ab"]
        await ada.approve(approved["approval_id"], remember="always")
        copy = await backup.take()

    for _ in range(2):  # The second time, from a backup of the restored copy.
        await backup.restore(copy)
        async with deployment.running() as restored:
            ada = restored.admin.as_user("ada")
            again = await ada.settled(approved)
            assert (again["status"], written(vendor)) == ("awaiting_approval", [])
            for call in (waiting, again):
                assert (await ada.get(f"/v1/approvals/{call['approval_id']}"))["reason"].count(WARNING) == 1
        async with deployment.running(worker=False) as service:
            await service.admin.as_user("ada").approve(again["approval_id"])
            copy = await backup.take()

    async with deployment.running() as service:
        assert (await service.admin.as_user("ada").settled(approved))["status"] == "succeeded"
        assert (written(vendor), len(await restores(service))) == (["b"], 2)


async def test_a_tick_that_was_due_before_the_restore_asks_and_the_next_does_not(deployment, backup, vendor):
    async def make_due(service):
        due = update(Schedule).values(next_run_at=now())
        await service.services.db.write(lambda tx: tx.exec(due), lock="clock")

    async with deployment.running(worker=False) as service:
        ada = await new_user(service, vendor)
        await ada.post("/v1/agents", {"name": "scribe"})
        await ada.post("/v1/schedules", {"agent": "scribe", "input": orders(write("a")), "cron": "0 0 29 2 *"})
        await make_due(service)
        copy = await backup.take()
    await backup.restore(copy)

    async with deployment.running() as restored:
        ada = restored.admin.as_user("ada")
        approval = await pending(ada)
        await ada.post(f"/v1/runs/{approval['run_id']}/cancel")
        assert written(vendor) == []
        await make_due(restored)
        await until(lambda: written(vendor) == ["a"])


async def test_replicas_that_start_together_record_one_restore(deployment, backup, vendor):
    run, copy = await queue_and_back_up(deployment, backup, vendor, orders(write("a")))
    await backup.restore(copy)
    replicas = await asyncio.gather(*(deployment.spawn() for _ in range(3)))
    assert (await replicas[0].admin.as_user("ada").settled(run))["status"] == "awaiting_approval"
    assert (len(await restores(replicas[0])), written(vendor)) == (1, [])
    assert sum("database was restored" in replica.log.read_text() for replica in replicas) == 1


async def test_a_crash_a_backup_and_a_moved_folder_are_no_restore(deployment, backup, vendor, cluster):
    service = await deployment.spawn("serve", "--no-worker")
    run = await (await new_user(service, vendor)).start(orders(write("a")))
    await backup.take()
    await service.kill()
    if cluster:
        await cluster.execute("VACUUM FULL", database=backup.name)
        await cluster.stop_postgres()
        await cluster.start_postgres()
    else:
        deployment.environ["DEPUTIZE_DATA_DIR"] = str(
            shutil.copytree(deployment.folder / "data", deployment.folder / "b")
        )

    async with deployment.running() as restarted:
        assert (await restarted.admin.as_user("ada").settled(run))["status"] == "completed"
        assert await restores(restarted) == []


@pytest.mark.empty_database
async def test_an_upgrade_is_no_restore_and_the_older_versions_cursors_outlive_one(deployment, backup):
    async with load_release("v1", deployment) as v1:
        reader = FeedReader()
        async with deployment.running(worker=False, **v1.vendors.settings) as upgraded:
            assert await restores(upgraded) == []
            copy = await backup.take()
        await backup.restore(copy)
        async with deployment.running(worker=False, **v1.vendors.settings) as restored:
            reader.cursor = "2"
            await reader.catch_up(restored)
            assert (len(await restores(restored)), reader.refusals, bool(reader.calls)) == (1, 0, True)


@by(SNAPSHOT)
async def test_an_operator_marks_a_snapshot_as_restored(deployment, backup, vendor):
    run, copy = await queue_and_back_up(deployment, backup, vendor, orders(write("a")))
    await backup.restore(copy)
    assert "Unfinished runs: 1." in await deployment.command("mark-restored")
    async with deployment.running() as restored:
        assert (await restored.admin.as_user("ada").settled(run))["status"] == "awaiting_approval"


@needs_postgres
@by(backups.PromotedBaseBackup)
async def test_a_process_that_stays_up_through_a_failover_repeats_no_write(deployment, backup, vendor):
    async with deployment.running(lease_seconds=4) as service:
        ada = await new_user(service, vendor)
        vendor.add_tool("slow", stall := Stall())
        await ada.connect(vendor.url, "other")
        await ada.allow("other.slow")
        sent = await ada.start(orders(("other__slow", {})))
        await stall.arrived.wait()
        run = await ada.run(orders(("ask_user", {"question": "Now?"}), write("a")), ask_user=True)
        answer = (
            f"/v1/calls/{run['waiting_on'][0]['call_id']}/input",
            {"action": "accept", "content": {"answer": "Yes"}},
        )
        copy = await backup.take()
        await ada.post(*answer)
        assert (await ada.settled(run))["status"] == "completed"

        await backup.restore(copy)

        await ada.post(*answer)
        stall.release.set()
        assert WARNING in (await pending(ada))["reason"]
        assert (written(vendor), len(await restores(service))) == (["a"], 1)
        assert (await ada.settled(sent))["output"] == "Done at last."


@needs_postgres
@by(backups.PromotedBaseBackup)
async def test_a_failover_in_the_middle_of_a_turn_starts_again_from_what_the_database_has(
    deployment, backup, vendor, model
):
    first, second = asyncio.Event(), asyncio.Event()
    model.respond = None
    model.script(Call(*write("a"), hold=first), Say("Written.", hold=second), Call(*write("a")))
    async with deployment.running(lease_seconds=4) as service:
        ada = await new_user(service, vendor)
        run = await ada.start()
        await model.received(1)
        copy = await backup.take()
        first.set()
        await model.received(2)

        await backup.restore(copy)
        second.set()

        assert (await ada.settled(run))["status"] == "awaiting_approval"
        assert written(vendor) == ["a"]


@needs_postgres
@by(backups.PromotedBaseBackup)
async def test_a_caller_whose_sent_write_is_lost_in_a_failover_is_told_not_to_repeat_it(deployment, backup, vendor):
    vendor.add_tool("slow", stall := Stall())
    async with deployment.running() as service:
        ada = await new_user(service, vendor)
        await ada.allow("notes.slow")
        copy = await backup.take()
        calling = asyncio.create_task(ada.post("/v1/calls", {"tool": "notes.slow"}, expect=503))
        await stall.arrived.wait()

        await backup.restore(copy)
        stall.release.set()

        assert (await calling)["code"] == "outcome_not_stored"


@needs_postgres
@by(backups.DumpOverTheOriginal)
async def test_a_server_that_withholds_its_identity_still_shows_a_restored_dump(deployment, backup, vendor, cluster):
    await cluster.execute("REVOKE ALL ON FUNCTION pg_control_system, pg_walfile_name FROM PUBLIC", database=backup.name)
    run, copy = await queue_and_back_up(deployment, backup, vendor, orders(write("a")))
    await backup.restore(copy)
    async with deployment.running() as restored:
        assert (await restored.admin.as_user("ada").settled(run))["status"] == "awaiting_approval"


class FeedReader:
    """Reads the feed as docs/usage.md says."""

    def __init__(self):
        self.cursor, self.calls, self.read_twice, self.refusals = "0", set(), 0, 0

    async def catch_up(self, service):
        while True:
            response = await service.admin.send("GET", "/v1/usage/records", params={"cursor": self.cursor, "limit": 2})
            page = response.json()
            self.cursor = page["next_cursor"]
            if response.status_code == 409:
                assert page["code"] == "cursor_lost"
                self.refusals += 1
                assert self.refusals < 10
                continue
            calls = {record["call_id"] for record in page["data"]}
            self.read_twice += len(calls & self.calls)
            self.calls |= calls
            if not page["has_more"]:
                return


async def read_notes(service, count):
    return {(await service.admin.as_user("ada").call("notes.read_note", {"key": "a"}))["id"] for _ in range(count)}


@by(NOTICED[0], SNAPSHOT)
async def test_a_billing_cursor_misses_nothing_however_often_a_backup_is_restored(deployment, backup, vendor):
    ahead, behind = FeedReader(), FeedReader()
    async with deployment.running() as service:
        await new_user(service, vendor)
        kept = await read_notes(service, 3)
        await behind.catch_up(service)
        copy = await backup.take()
        made = kept | await read_notes(service, 2)
        await ahead.catch_up(service)

    for number, count in enumerate((4, 1), 1):  # The feed grows past the cursor, and then stops short of it.
        await backup.restore(copy)
        async with deployment.running() as service:
            new = await read_notes(service, count)
            made |= new
            await ahead.catch_up(service)
            assert (ahead.calls, ahead.refusals) == (made, number)
            if number == 1:
                await behind.catch_up(service)
                assert (behind.calls, behind.refusals, behind.read_twice) == (kept | new, 0, 0)
                assert ahead.read_twice == (len(kept) if isinstance(backup, SNAPSHOT) else 0)


@pytest.mark.parametrize("cursor", ["1", "999", "1-0-00000000"])
async def test_a_billing_cursor_that_this_database_never_gave_is_refused(deployment, vendor, cursor):
    service = await deployment.start()
    await new_user(service, vendor)
    await read_notes(service, 2)
    assert (await service.admin.get("/v1/usage/records", cursor=cursor, expect=409))["next_cursor"] == "0"


async def test_event_ids_are_never_given_out_twice(deployment, backup, vendor):
    run, copy = await queue_and_back_up(deployment, backup, vendor, orders())
    last = {"run": 0, "user": 0}
    for _ in range(3):
        async with deployment.running() as service:
            ada = service.admin.as_user("ada")
            await ada.settled(run)
            stored = [event for event in await ada.events(run, after=last["run"]) if event["step"]]
            assert [event["type"] for event in stored] == ["run.started", "message.completed", "run.finished"]
            async with asyncio.timeout(20), ada.stream("/v1/events", after=last["user"]) as events:
                assert (await anext(events))["id"] == stored[0]["id"]
                last = {"run": stored[-1]["step"], "user": (await next_of(events, "run.finished"))["step"]}
            assert (await ada.events(await ada.run(orders())))[0]["step"] == 1
        await backup.restore(copy)


async def test_a_stream_that_resumes_from_an_id_beyond_its_end_gets_what_comes_next(user, model):
    model.script(Say("Hello."))
    async with asyncio.timeout(20), user.stream("/v1/events", after=500) as events:
        run = await user.start()
        assert (await next_of(events, "run.started"))["run_id"] == run["id"]
    await user.finished(run)  # Or it would take a step of the next test's script.
