from datetime import timedelta

from sqlmodel import select

from app.calls.models import Call
from app.core.ids import now
from app.work import leases, maintenance
from tests.support.large import store_calls


async def test_a_crowd_on_one_key_is_woken_over_several_commits_and_none_of_it_times_out(deployment):
    service = await deployment.start(worker=False, lease_seconds=3600)
    user, db = service.admin.as_user(), service.services.db
    parked = {"status": "awaiting_authorization", "finished_at": None, "parked_until": now() + timedelta(days=1)}
    await store_calls(service, user, 250, parked_on="conn_a", **parked)
    [other] = await store_calls(service, user, 1, parked_on="conn_b", **parked)

    await db.write_for((await db.get(Call, other)).user_id, lambda tx: leases.wake(tx, "conn_a"))
    assert (await db.all(select(Call.status))).count("queued") == 200

    while await db.first(select(Call.id).where(Call.parked_on == leases.WOKEN)):
        await maintenance.requeue_stranded(service.services, [Call])
    calls = await db.all(select(Call).where(Call.id != other))
    assert {(call.status, call.parked_on, call.parked_until) for call in calls} == {("queued", None, None)}
    assert (await db.get(Call, other)).parked_on == "conn_b"
