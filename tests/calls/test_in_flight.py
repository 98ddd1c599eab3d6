import asyncio

from app.calls.models import Call
from app.core.ids import now
from app.work import maintenance as work_maintenance
from tests.support.stalling import READ_ONLY, Stall
from tests.support.waiting import until


async def test_a_call_in_flight_is_not_offered_to_the_workers(service, user, vendor):
    vendor.add_tool("write", stall := Stall())
    await user.connect(vendor.url)
    await user.allow("notes.*")
    going = asyncio.create_task(user.call("notes.write"))
    await stall.arrived.wait()

    offered = await work_maintenance.queued(service.services.db, Call, before=now(), limit=100)
    stall.release.set()

    assert (await going)["id"] not in [id for id, *_ in offered]


async def test_the_server_hears_that_a_read_was_cancelled(user, vendor):
    vendor.add_tool("look", stall := Stall(), annotations=READ_ONLY)
    await user.connect(vendor.url)
    going = asyncio.create_task(user.call("notes.look"))
    await stall.arrived.wait()

    await user.post(f"/v1/calls/{(await user.list('/v1/calls'))[0]['id']}/cancel")

    assert (await going)["status"] == "cancelled"
    await until(lambda: vendor.cancelled)
