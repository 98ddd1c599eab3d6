import asyncio
from contextlib import AsyncExitStack

import pytest
from sqlalchemy import update
from sqlmodel import select

from app.auth.models import IdempotencyRecord
from app.core import rotation
from app.core.errors import SetupError
from app.core.settings import Settings
from app.main import open_storage
from tests.support.databases import new_encryption_key
from tests.support.deployment import Deployment

OLD, NEW = new_encryption_key(), new_encryption_key()
SECRETS = {f"row_{n:03}": f"secret {n}" for n in range(rotation.BATCH * 2 + 1)}


def storage(deployment, *keys):
    return open_storage(Settings.load(deployment.variables(encryption_keys=",".join(keys))))


async def put(services, secrets):
    def write(tx):
        for id, secret in secrets.items():
            user_id = None if id.endswith("0") else f"usr_{id[-1]}"
            row = tx.get(IdempotencyRecord, id) or IdempotencyRecord(
                id=id, user_id=user_id, request_digest="", object_id=""
            )
            services.sealer.put(row, "reply", secret)
            tx.add(row)

    await services.db.write(write, lock="tests")


async def opened(deployment, *keys):
    async with storage(deployment, *keys) as services:
        await rotation.require_every_key(services)
        rows = await services.db.all(select(IdempotencyRecord).where(IdempotencyRecord.id.startswith("row_")))
        return {row.id: services.sealer.get(row, "reply") for row in rows}


@pytest.fixture
async def sealed(deployment):
    async with storage(deployment, OLD) as services:
        await put(services, SECRETS)
    return deployment


async def test_an_interrupted_rotation_needs_both_keys_and_can_be_finished(sealed):
    def stop_after_one_batch(_):
        raise InterruptedError

    async with storage(sealed, NEW, OLD) as services:
        with pytest.raises(InterruptedError):
            await rotation.reseal_all(services, stop_after_one_batch)

    for alone in (NEW, OLD, new_encryption_key()):
        with pytest.raises(SetupError, match="do not fit this database"):
            await opened(sealed, alone)
    with pytest.raises(SetupError, match="do not fit this database"):
        await sealed.start(encryption_keys=NEW)
    assert await opened(sealed, NEW, OLD) == SECRETS

    async with storage(sealed, NEW, OLD) as services:
        assert await rotation.reseal_all(services) == rotation.ResealResult(resealed=len(SECRETS) - rotation.BATCH + 1)
        assert await rotation.reseal_all(services) == rotation.ResealResult(resealed=0)
    assert await opened(sealed, NEW) == SECRETS


async def test_a_secret_that_changes_between_the_read_and_the_swap_is_kept(sealed, monkeypatch):
    async with (
        storage(sealed, NEW, OLD) as services,
        storage(sealed, OLD, NEW) as lagging,
        storage(sealed, NEW, OLD) as peer,
    ):
        write = services.db.write

        async def write_after_others(*arguments, **options):
            monkeypatch.setattr(services.db, "write", write)
            await put(peer, {"row_001": "refreshed"})
            await put(lagging, {"row_002": "refreshed under the old key"})
            return await write(*arguments, **options)

        monkeypatch.setattr(services.db, "write", write_after_others)
        assert (await rotation.reseal_all(services)).remaining == 0

    assert await opened(sealed, NEW) == SECRETS | {"row_001": "refreshed", "row_002": "refreshed under the old key"}


async def test_a_damaged_secret_is_named_and_left_and_the_old_key_stays_needed(sealed):
    async with storage(sealed, OLD) as services:
        moved = update(IdempotencyRecord).where(IdempotencyRecord.id == "row_007").values(user_id="usr_other")
        await services.db.write(lambda tx: tx.exec(moved), lock="tests")
        before = (await services.db.get(IdempotencyRecord, "row_007")).reply

    output = await sealed.command("rotate-keys", encryption_keys=f"{NEW},{OLD}", expect=1)

    assert "idempotency_records.reply of row_007" in output
    assert "may be dropped" not in output
    async with storage(sealed, NEW, OLD) as services:
        assert (await services.db.get(IdempotencyRecord, "row_007")).reply == before
    with pytest.raises(SetupError, match="do not fit"):
        await sealed.start(encryption_keys=NEW)


async def test_replicas_keep_serving_through_a_rotation_that_waits_for_all_of_them(sealed):
    def make_key(admin):
        return admin.post("/v1/keys", headers={"Idempotency-Key": "one"})

    async with sealed.running(encryption_keys=f"{NEW},{OLD}", worker=False) as ready:
        async with sealed.running(encryption_keys=f"{OLD},{NEW}", worker=False) as lagging:
            made = await make_key(lagging.admin)
            output = await sealed.command("rotate-keys", encryption_keys=f"{NEW},{OLD}", expect=1)
            assert "Restart them" in output
        rotating = asyncio.create_task(sealed.command("rotate-keys", encryption_keys=f"{NEW},{OLD}"))
        while not (await asyncio.wait([rotating], timeout=0.05))[0]:
            assert await make_key(ready.admin) == made
    output = rotating.result()
    assert "may be dropped now" in output
    assert "100%" in output

    admin = (await sealed.start(encryption_keys=NEW, worker=False)).admin
    assert await make_key(admin) == made
    await admin.post("/v1/keys")
    assert (await admin.post("/v1/ledger/verify"))["intact"]


async def test_one_machine_gets_a_new_key_and_retires_the_old(tmp_path):
    machine = Deployment(tmp_path, {"DEPUTIZE_DATA_DIR": str(tmp_path / "data")}, AsyncExitStack())
    path = tmp_path / "data" / "encryption.keys"
    async with machine.running(worker=False) as service:
        await put(service.services, SECRETS)
        (old,) = path.read_text().split()

        output = await machine.command("rotate-keys", "--new-key", "--drop-old-keys", expect=1)

        assert "Restart them" in output
        assert (
            service.services.sealer.get(await service.services.db.get(IdempotencyRecord, "row_001"), "reply")
            == "secret 1"
        )
    new, kept = path.read_text().split()
    assert kept == old

    async with machine.running(worker=False):
        output = await machine.command("rotate-keys", "--drop-old-keys")

    assert old not in output
    assert new not in output
    retired = path.with_name("encryption.keys.retired")
    assert (path.read_text().split(), retired.read_text().split()) == ([new], [old])
    assert {file.stat().st_mode & 0o777 for file in (path, retired)} == {0o600}
    assert await opened(machine) == SECRETS


async def test_keys_from_the_setting_are_not_managed_in_the_file(deployment):
    output = await deployment.command("rotate-keys", "--new-key", encryption_keys=OLD, expect=2)

    assert "DEPUTIZE_ENCRYPTION_KEYS" in output
