"""What a deployment held on SQLite goes on after `deputize move-database`."""

import re
import shutil

import pytest

from app.core.errors import SetupError
from tests.accounts.backups import output_of
from tests.calls import test_tasks as tasks
from tests.connections.test_team_connections import new_team, outcome
from tests.gateway.helpers import Mcp, OAuthClient
from tests.providers import Call, Say
from tests.runs.test_session_search import found
from tests.support.databases import needs_postgres, new_encryption_key
from tests.support.http import bind_loopback, serving, url_of
from tests.support.obedient_model import obey
from tests.support.pgbouncer import pgbouncer
from tests.support.servers import find_program
from tests.support.waiting import until
from tests.upgrade import test_from_v1 as upgrade
from tests.upgrade.releases import ENCRYPTION_KEY, load_release
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth, connect_with_consent
from tests.vendor.tasks import TaskVendor
from tests.webhooks.conftest import Receiver

pytestmark = [pytest.mark.empty_database, needs_postgres]


@pytest.mark.parametrize(
    "check",
    [
        upgrade.test_everything_reads_as_it_did,
        upgrade.test_keys_files_cursors_and_the_ledger_still_work,
        upgrade.test_waiting_work_goes_on_and_repeats_no_write,
    ],
    ids=lambda check: check.__name__,
)
async def test_the_database_of_the_first_release_moves_and_is_not_migrated_itself(move, model, check):
    model.respond = obey
    async with load_release("v1", move.deployment) as release:
        before = move.files()
        said = await move(encryption_keys=ENCRYPTION_KEY)
        assert "Keep DEPUTIZE_ENCRYPTION_KEYS as it is" in said
        assert ENCRYPTION_KEY not in said
        assert move.files() == before | {move.marker.name: move.marker.read_bytes()}
        assert await move.in_target("SELECT id FROM webhooks WHERE sealed_url IS NULL") == []

        move.deployment.environ["DEPUTIZE_DATABASE_URL"] = move.url
        await check(release)
        assert await move.in_target("SELECT id FROM restores") == []


async def test_a_killed_service_moves_at_once_with_its_log_and_everything_goes_on(move, model):
    receiver = Receiver()
    with bind_loopback() as listener:
        async with Vendor(auth=OAuth()) as vendor, serving(receiver, listener):
            old = await move.deployment.spawn(lease_seconds=3600)
            ada = old.admin.as_user("ada")
            await connect_with_consent(ada, vendor)
            await old.admin.post("/v1/webhooks", {"url": url_of(listener), "types": ["run.finished"]})
            await ada.call("notes.read_note", {"key": "a"})
            billed = await old.admin.get("/v1/usage/records")
            token = (await OAuthClient(old).sign_in(ada))["access_token"]
            await ada.post("/v1/agents", {"name": "scribe", "instructions": "You keep notes."})
            schedule = await ada.post("/v1/schedules", {"agent": "scribe", "input": "Go.", "cron": "@yearly"})
            model.script(Call("notes__write_note", {"key": "a", "text": "hello"}), Say("Written."))
            run = await ada.run()
            [(last_event,)] = move.in_source("SELECT max(user_step) FROM events")

            assert "is in use" in await move(expect=2)
            await old.kill()
            before = move.files()
            assert before["deputize.db-wal"]
            said = await move()
            assert move.files() == before | {move.marker.name: move.marker.read_bytes()}
            assert list(move.temporary.iterdir()) == []
            assert await move.in_target("SELECT id FROM holders") == []

            # The operator pastes the line that the command printed.
            export = re.search("export .*", said)[0]
            keys = await output_of(move.deployment, "sh", "-c", f'{export}; printf %s "$DEPUTIZE_ENCRYPTION_KEYS"')
            assert keys not in said
            new = await move.deployment.start(database_url=move.url, encryption_keys=keys, public_url=old.url)
            ada = new.admin.as_user("ada")
            await ada.approve(run["waiting_on"][0]["approval_id"])
            async with ada.stream("/v1/events", after=last_event) as stream:
                assert (await anext(stream))["step"] == last_event + 1

            assert (await ada.finished(run))["output"] == "Written."
            assert [call.name for call in vendor.calls] == ["read_note", "write_note"]
            assert (await receiver.next()).event["type"] == "run.finished"
            assert (await ada.get(f"/v1/schedules/{schedule['id']}")) == schedule
            assert "notes__read_note" in await Mcp(ada.with_key(token)).tool_names()
            later = await new.admin.list("/v1/usage/records", cursor=billed["next_cursor"])
            assert sorted(record["kind"] for record in later) == ["model", "model", "tool"]
            assert (await new.admin.post("/v1/ledger/verify"))["intact"]
            assert await new.admin.list("/v1/ledger", kind="database.restored") == []


async def test_a_move_through_pgbouncer_keeps_the_folders_of_stdio_servers(move):
    async with move.deployment.running() as old:
        root = old.services.stdio_root
    (root / "conn_1").mkdir(parents=True)

    async with pgbouncer(move.url) as url:
        assert f"Stdio servers' folders stay in {root}." in await move.command("move-database", url)

    assert (await move.deployment.start(**move.on_postgres)).services.stdio_root == root


async def test_a_backup_that_is_moved_counts_as_a_restore(move, vendor):
    async with move.deployment.running() as old:
        ada = old.admin.as_user("ada")
        await ada.connect(vendor.url)
        await ada.call("notes.write_note", {"key": "a", "text": "hello"})
    await move.command("backup", "backup.db")
    shutil.move(move.deployment.folder / "backup.db", move.file)

    assert "database was restored" in await move()

    admin = (await move.deployment.start(**move.on_postgres)).admin
    [approval] = await admin.as_user("ada").list("/v1/approvals")
    assert approval["reason"].startswith("This call may already have run")
    assert len(await admin.list("/v1/ledger", kind="database.restored")) == 1


async def test_a_dump_from_before_the_first_start_is_noticed_when_it_is_restored(move):
    await move.create_source()
    await move()
    await output_of(move.deployment, find_program("pg_dump"), "--format=custom", "--file=dump", move.url)
    await output_of(move.deployment, find_program("pg_restore"), "--clean", f"--dbname={move.url}", "dump")

    admin = (await move.deployment.start(**move.on_postgres)).admin
    await until(lambda: admin.list("/v1/ledger", kind="database.restored"))


async def test_the_operator_who_set_the_url_and_a_new_key_first_is_led_to_the_move(move, vendor):
    async with move.deployment.running() as old:
        await old.admin.as_user("ada").connect(vendor.url)
    settings = {"database_url": move.url, "encryption_keys": new_encryption_key()}
    for command, code in ((["serve", "--port=0"], 2), (["worker"], 2), (["migrate"], 2), (["doctor"], 1)):
        said = await move.command(*command, expect=code, **settings)
        assert "run `deputize move-database`" in said
        assert "To start empty on purpose, set DEPUTIZE_DATA_DIR" in said
    assert await move.target_tables() == []

    assert "A new key would not open the data" in await move.command("move-database", **settings)

    admin = (await move.deployment.start(**move.on_postgres)).admin
    assert len(await admin.as_user("ada").list("/v1/connections")) == 1


async def test_a_deployment_that_began_empty_on_purpose_starts_beside_the_full_folder(move):
    async with move.deployment.running() as old:
        await old.admin.as_user("ada").post("/v1/keys")
    await move.command("migrate", **move.on_postgres, data_dir=move.temporary)
    assert await (await move.deployment.start(**move.on_postgres)).admin.list("/v1/users") == []


async def test_the_old_database_does_not_start_until_its_marker_is_deleted(move):
    await move.create_source()
    await move()
    before, name = move.files(), move.url.rpartition("/")[2]

    for command in (["serve", "--port=0"], ["backup", "stale.db"], ["move-database", move.url]):
        assert f"was moved to the PostgreSQL database {name} on 127.0.0.1" in await move.command(*command, expect=2)
    with pytest.raises(SetupError, match=r"names an empty database, but .* was moved to"):
        await move.deployment.start(database_url=f"sqlite:///{move.temporary}/other.db")
    assert move.files() == before

    move.marker.unlink()
    await move.deployment.start()


async def test_sessions_are_found_after_a_move_whether_or_not_they_were_indexed(move, model):
    model.respond = lambda request: Say("Noted.")
    async with move.deployment.running() as old:
        ada = old.admin.as_user("ada")
        indexed = await ada.run("A trip to Zürich.")
        assert await found(ada, "zurich") == [indexed["session_id"]]
        unindexed = await ada.run("A trip to Lyon.")
    await move()
    admin = (await move.deployment.start(**move.on_postgres)).admin
    ada = admin.as_user("ada")
    later = await ada.run("A trip to Oslo.")

    assert await found(ada, "trip") == [each["session_id"] for each in (later, unindexed, indexed)]
    assert await found(ada, "zurich") == [indexed["session_id"]]
    assert await found(admin.as_user("bob"), "trip") == []


async def test_a_team_connection_moves_with_its_grant(move):
    async with Vendor(auth=OAuth()) as vendor:
        async with move.deployment.running(worker=False) as running:
            team = await new_team(running.admin)
            await team.connect(vendor)
        await move()
        vendor.auth.expire_tokens()
        moved = await move.deployment.start(worker=False, **move.on_postgres)
        assert await outcome(moved.admin.as_user(team.ada.name)) == "succeeded"


async def test_tasks_are_followed_after_a_move_and_not_started_again(move):
    async with TaskVendor(generation="modern") as modern, TaskVendor(generation="legacy") as older:
        servers, calls = {"modern": modern, "older": older}, {}
        async with move.deployment.running() as old:
            ada = old.admin.as_user("ada")
            for name, server in servers.items():
                await ada.connect(server.url, name)
                await ada.allow(f"{name}.*")
                calls[name] = await tasks.begin(ada, f"{name}.build")
        await move()
        ada = (await move.deployment.start(**move.on_postgres)).admin.as_user("ada")

        for name, server in servers.items():
            server.jobs[0].finish(name)
            assert (tasks.text(await ada.settled(calls[name])), len(server.jobs)) == (name, 1)
