import pytest

from app.auth.models import IdempotencyRecord
from app.core.db.models import Holder
from app.core.ids import new_id
from app.core.lease import Lease
from tests.connections.helpers import set_columns


@pytest.fixture
async def processes(deployment):
    return [await deployment.start(worker=False, lease_seconds=3600) for _ in range(2)]


def new_lease(process):
    return Lease(process.services.heartbeat)


async def add_row(process, holder=None):
    row = IdempotencyRecord(id=new_id("row"), request_digest="", object_id="", holder=holder)
    await process.services.db.write(lambda tx: tx.add(row), lock=row.id)
    return row.id


async def on_row(process, id, operation):
    return await process.services.db.write(lambda tx: operation(tx, tx.get_one(IdempotencyRecord, id)), lock=id)


async def test_a_lease_excludes_every_other_task_until_it_is_released(processes):
    one, other = processes
    id, lease = await add_row(one), new_lease(one)

    with lease.renewing():
        assert await on_row(one, id, lease.acquire)
        assert [await on_row(each, id, new_lease(each).acquire) for each in processes] == [False, False]
        assert await on_row(one, id, lambda tx, row: lease.release(row))
        assert await on_row(other, id, new_lease(other).acquire)


async def test_a_lease_whose_task_has_ended_is_free_in_its_own_process(service):
    id, lease = await add_row(service), new_lease(service)
    with lease.renewing():
        assert await on_row(service, id, lease.acquire)

    assert await on_row(service, id, new_lease(service).acquire)


async def test_a_process_that_lost_its_lease_is_fenced_and_cannot_release_it(processes):
    frozen, other = processes
    id, lost, taken = await add_row(frozen), new_lease(frozen), new_lease(other)

    with lost.renewing(), taken.renewing():
        assert await on_row(frozen, id, lost.acquire)
        await set_columns(other, Holder, Holder.id == frozen.services.heartbeat.id, expires_at=0)
        assert await on_row(other, id, taken.acquire)

        assert not await on_row(frozen, id, lambda tx, row: lost.fence(row) or lost.release(row))
        assert not await on_row(frozen, id, lost.acquire)
        assert await on_row(other, id, lambda tx, row: taken.fence(row))


@pytest.mark.parametrize("holder", ["proc_gone", "proc_gone/turn_1", "claim_1"])
async def test_holders_that_version_1_stored_have_lapsed(service, holder):
    assert await on_row(service, await add_row(service, holder), new_lease(service).acquire)
