"""Follows docs/data.md: back up while serving, restore somewhere else, and carry on."""

import asyncio
import shutil

import pytest

from app.accounts import backup
from app.core.errors import SetupError
from app.core.settings import Settings
from tests.accounts.backups import output_of
from tests.providers import Call, Say
from tests.support.databases import POSTGRES_URL
from tests.support.deployment import new_deployment
from tests.support.servers import find_program
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth, connect_with_consent


async def move_sqlite(old, new, file):
    said = await old.command("backup", file)
    assert f"Keep {old.folder}/data/encryption.keys too" in said
    assert file.stat().st_mode & 0o777 == 0o600
    (new.folder / "data").mkdir()
    shutil.copy(file, new.folder / "data/deputize.db")
    with pytest.raises(SetupError, match=r"encryption\.keys is missing"):
        await new.start()
    shutil.copy(old.folder / "data/encryption.keys", new.folder / "data")


async def move_postgres(old, new, file):
    source, target = (each.environ["DEPUTIZE_DATABASE_URL"] for each in (old, new))
    await output_of(old, find_program("pg_dump"), "--format=custom", f"--file={file}", source)
    await output_of(new, find_program("pg_restore"), "--no-owner", "--single-transaction", f"--dbname={target}", file)
    with pytest.raises(SetupError, match="keys do not fit"):
        await new.start()
    new.environ["DEPUTIZE_ENCRYPTION_KEYS"] = old.environ["DEPUTIZE_ENCRYPTION_KEYS"]


async def test_a_run_that_was_waiting_at_the_backup_finishes_after_the_restore(deployment, tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("restored")
    async with Vendor(auth=OAuth()) as vendor, new_deployment(folder, model.environ, is_migrated=False) as restored:
        async with deployment.running() as original:
            user = original.admin.as_user()
            await connect_with_consent(user, vendor)
            model.script(Call("notes__write_note", {"key": "a", "text": "hello"}), Say("Written."))
            run = await user.run("Save the greeting.")
            assert await user.list("/v1/sessions", q="greeting")  # It is indexed before the backup.

            move = move_postgres if POSTGRES_URL else move_sqlite
            moving = asyncio.create_task(move(deployment, restored, folder / "backup"))
            while not moving.done():
                await user.post("/v1/keys")
                await asyncio.wait([moving], timeout=0.05)
            await moving

        admin = (await restored.start()).admin
        user = admin.as_user(user.name)
        assert [each["id"] for each in await user.list("/v1/sessions", q="greeting")] == [run["session_id"]]
        await user.approve(run["waiting_on"][0]["approval_id"])

        assert (await user.events(run))[-1]["data"]["output"] == "Written."
        assert (vendor.notes["a"], len(vendor.calls)) == ("hello", 1)
        assert [each["id"] for each in await user.list("/v1/sessions", q="greeting written")] == [run["session_id"]]
        assert (await admin.post("/v1/ledger/verify"))["intact"]
        entries = await user.list("/v1/ledger", limit=1000)
        made = sum(entry["kind"] == "key.created" for entry in entries)
        assert made == len(await user.list("/v1/keys", limit=1000)) > 0


def test_a_backup_that_cannot_be_taken_says_why_and_touches_nothing(tmp_path):
    settings, taken = Settings(data_dir=tmp_path), tmp_path / "taken"
    with pytest.raises(SetupError, match="no database"):
        backup.write_backup(settings, taken)
    (tmp_path / "deputize.db").write_text("Not a database, though long enough to be read as one." * 10)
    taken.write_text("An earlier backup.")
    for target, cause in ((taken, "exists"), (tmp_path / "no/folder", "Cannot write"), (tmp_path / "a", "Cannot copy")):
        with pytest.raises(SetupError, match=cause):
            backup.write_backup(settings, target)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["deputize.db", "taken"]
    assert taken.read_text() == "An earlier backup."
