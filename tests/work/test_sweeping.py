import asyncio
from datetime import timedelta

from app.worker import crew


async def test_sweeps_do_not_pile_up_claims_while_the_database_is_slow(deployment, monkeypatch):
    service, claims, committed = await deployment.start(worker=False), [], asyncio.Event()

    async def slow_claim(rt, id, user_id):
        claims.append(id)
        await committed.wait()

    monkeypatch.setitem(crew._JOBS, "runs", slow_claim)
    monkeypatch.setattr(crew, "_OVERDUE", timedelta(0))
    run, worker = await service.admin.as_user().start(), crew.Crew(service.rt)

    for _ in range(3):
        await worker.sweep()
    await asyncio.sleep(0)
    committed.set()

    assert claims == [run["id"]]
