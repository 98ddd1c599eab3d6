"""What is erased leaves SQLite's files, and not only its tables."""

import asyncio
import random
import secrets
import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from sqlmodel import select

from app.accounts import erasure, retention
from app.accounts.models import Erasure
from app.core.ids import now
from tests.accounts.helpers import tables_holding
from tests.accounts.test_erasure import write_mark_everywhere
from tests.support.databases import POSTGRES_URL
from tests.support.waiting import until
from tests.upgrade.releases import load_release
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth

pytestmark = pytest.mark.skipif(bool(POSTGRES_URL), reason="PostgreSQL's files are not ours to rewrite")

MARK = f"mark{secrets.token_hex(6)}"


async def files_holding(deployment, text):
    """In another process, since closing a file here would drop this process's SQLite locks on it."""
    grep = await asyncio.create_subprocess_exec(
        "grep", "-rlF", text, ".", cwd=deployment.folder / "data", stdout=asyncio.subprocess.PIPE
    )
    return (await grep.communicate())[0].decode().split()


def connect(deployment):
    return closing(sqlite3.connect(deployment.folder / "data/deputize.db", isolation_level=None))


@contextmanager
def long_read(deployment):
    with connect(deployment) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM users").fetchall()
        yield


def scatter_and_delete(deployment, text):
    """When SQLite moves rows between pages it leaves copies, which `secure_delete` does not reach."""
    choose = random.Random(2)
    with connect(deployment) as database:
        database.executescript("PRAGMA secure_delete=ON; BEGIN; CREATE TABLE scratch (id PRIMARY KEY, owner, text);")
        for id in range(3000):
            owner = choose.choice([text, "bob", "cyril"])
            database.execute("INSERT INTO scratch VALUES (?, ?, ?)", (id, owner, owner * choose.randint(1, 20)))
            database.execute("UPDATE scratch SET text = text || text WHERE id = ?", [id - choose.randint(0, 9)])
        database.execute("DELETE FROM scratch WHERE owner = ?", [text])
        database.execute("COMMIT")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


async def test_no_byte_of_a_user_is_left_while_another_process_writes(deployment, model):
    service, other = await deployment.start(), await deployment.spawn()
    async with Vendor(auth=OAuth()) as vendor:
        await write_mark_everywhere(service.admin, service.admin.as_user(f"user-{MARK}"), vendor, model, MARK)
        assert await files_holding(deployment, MARK)

        erasing = asyncio.create_task(service.admin.delete(f"/v1/users/user-{MARK}", expect=204))
        while not erasing.done():
            await other.admin.as_user().post("/v1/keys")
        await erasing

    assert await files_holding(deployment, MARK) == []
    assert (await other.admin.post("/v1/ledger/verify"))["intact"]


async def test_copies_in_the_unused_parts_of_pages_go_too(deployment):
    service = await deployment.start(worker=False)
    await service.admin.as_user("ada").get("/v1/me")
    scatter_and_delete(deployment, MARK)
    assert await files_holding(deployment, MARK) == ["./deputize.db"]

    await service.admin.delete("/v1/users/ada", expect=204)

    assert await files_holding(deployment, MARK) == []


async def test_a_large_file_is_rewritten_once_at_its_hour_for_all_erasures(deployment, monkeypatch):
    service = await deployment.start(worker=False, purge_at_once_bytes=1, purge_hour=(now().hour + 12) % 24)
    services, rewrites = service.services, []
    purge = services.db.backend.purge
    monkeypatch.setattr(services.db.backend, "purge", lambda: rewrites.append(True) or purge())
    scatter_and_delete(deployment, MARK)
    for name in ("ada", "bob"):
        await service.admin.as_user(name).get("/v1/me")
    await asyncio.gather(*(service.admin.delete(f"/v1/users/{name}", expect=202) for name in ("ada", "bob")))
    await service.admin.get("/v1/users/ada", expect=404)

    for hours, expected in ((0, 0), (10, 0), (13, 1), (40, 1)):
        monkeypatch.setattr(erasure, "now", lambda hours=hours: now() + timedelta(hours=hours))
        await erasure.resume(services)
        assert (len(rewrites), bool(await files_holding(deployment, MARK))) == (expected, not expected)
    assert await services.db.all(select(Erasure)) == []


async def test_erasure_waits_for_a_reader_and_holds_up_nobody_else(deployment):
    service = await deployment.start(worker=False)
    await service.admin.as_user("ada").post("/v1/agents", {"name": "scribe", "instructions": MARK})

    async def is_swept():
        return not await tables_holding(service.services, MARK)

    with long_read(deployment):
        erasing = asyncio.create_task(service.admin.delete("/v1/users/ada", expect=204))
        await until(is_swept)
        assert not (await asyncio.wait([erasing], timeout=1))[0]
        await service.admin.as_user("bob").post("/v1/keys")
        assert (await service.admin.get("/v1/users/ada"))["erasing"]
    await erasing

    assert await files_holding(deployment, MARK) == []


@pytest.mark.empty_database
async def test_what_version_1_left_of_erased_users_goes_after_the_upgrade(deployment):
    async with load_release("v1", deployment) as v1:
        scatter_and_delete(deployment, MARK)
        assert await files_holding(deployment, MARK)

        await v1.start(worker=False)

        assert await files_holding(deployment, MARK) == []


async def test_a_result_that_has_expired_leaves_the_log_too(deployment, vendor, monkeypatch):
    service = await deployment.start(worker=False, result_retention_days=1)
    ada, vendor.notes["a"] = service.admin.as_user(), MARK
    await ada.connect(vendor.url)
    await ada.call("notes.read_note", {"key": "a"})
    assert await files_holding(deployment, MARK)

    monkeypatch.setattr(retention, "now", lambda: now() + timedelta(days=2))
    await retention.Retention(service.services).run_once()

    assert await files_holding(deployment, MARK) == []
