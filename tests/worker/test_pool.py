import asyncio
from datetime import timedelta

from app.worker import pool


async def test_sweeps_do_not_pile_up_claims_while_the_database_is_slow(deployment):
    service, claims, committed = await deployment.start(worker=False), [], asyncio.Event()

    async def slow_claim(services, id, user_id):
        claims.append(id)
        await committed.wait()

    run = await service.admin.as_user().start()
    worker = pool.TaskPool(service.services, execute={"runs": slow_claim}, overdue=timedelta(0))

    for _ in range(3):
        await worker.sweep()
    await asyncio.sleep(0)
    committed.set()

    assert claims == [run["id"]]
