import asyncio

import pytest

from app.calls.models import Call
from tests.support.stalling import READ_ONLY, Stall

NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}}


@pytest.fixture
def vendor(vendor):
    vendor.add_tool("write", lambda arguments, ctx: f"wrote {arguments['n']}", input_schema=NUMBER)
    return vendor


def written(vendor):
    return [call.arguments["n"] for call in vendor.calls if call.name == "write"]


async def approve(user, run):
    await user.approve(run["waiting_on"][0]["approval_id"])


async def test_three_approved_writes_each_arrive_once_with_the_worker_killed_between_them(deployment, vendor, program):
    """The first kill finds the program parked, and the second finds it in the middle of a read."""
    vendor.add_tool("look", stall := Stall(), annotations=READ_ONLY)
    code = """
done = []
for n in (1, 2, 3):
    print("writing", n)
    done.append(await notes__write(n=n))
    if n == 2:
        await notes__look()
done
"""
    first = await deployment.spawn(lease_seconds=3)
    user = first.admin.as_user()
    await user.connect(vendor.url)
    run = await program(code, by=user)
    await approve(user, run)
    run = await user.settled(run)
    assert (run["status"], written(vendor)) == ("awaiting_approval", [1])
    await first.kill()

    second = await deployment.spawn(lease_seconds=3)
    await approve(second.admin.as_user(user.name), run)
    await stall.arrived.wait()
    await second.kill()
    stall.release.set()

    user = (await deployment.start()).admin.as_user(user.name)
    run = await user.settled(run)
    assert (run["status"], written(vendor)) == ("awaiting_approval", [1, 2])
    await approve(user, run)

    assert (await user.settled(run))["output"] == 'writing 1\nwriting 2\nwriting 3\n["wrote 1","wrote 2","wrote 3"]'
    assert written(vendor) == [1, 2, 3]
    assert len(await user.list("/v1/approvals", status="approved")) == 3


async def change_state(services, run, user, change):
    """Calls `change(sealer, call)` on the run's program."""
    [id] = [call["id"] for call in await user.list("/v1/calls", run_id=run["id"]) if call["parent_call_id"] is None]
    owner = (await services.db.get(Call, id)).user_id
    return await services.db.write(lambda tx: change(services.sealer, tx.get_one(Call, id)), lock=owner)


async def test_an_earlier_snapshot_goes_on_from_the_stored_outcomes(service, notes, user, program):
    """As when a worker dies after a write's outcome has committed, and before the next snapshot has."""
    run = await program("[await notes__write(n=n) for n in (1, 2)]")
    earlier = await change_state(service.services, run, user, lambda sealer, call: call.state)
    await approve(user, run)
    run = await user.settled(run)

    await change_state(service.services, run, user, lambda sealer, call: setattr(call, "state", earlier))
    await approve(user, run)

    assert (await user.settled(run))["output"] == '["wrote 1","wrote 2"]'
    assert written(notes) == [1, 2]
    assert earlier.startswith("v1.")
    assert await change_state(service.services, run, user, lambda sealer, call: call.state) is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda sealer, call: setattr(call, "state", None),
        lambda sealer, call: setattr(call, "state", sealer.seal(sealer.get(call, "state"), b"another row")),
        lambda sealer, call: sealer.put(call, "state", '{"another": "format"}'),
    ],
    ids=["missing", "moved", "unreadable"],
)
async def test_a_snapshot_that_cannot_be_loaded_is_an_error_and_never_a_fresh_start(
    service, notes, user, program, damage
):
    run = await program("for n in (1, 2):\n    await notes__write(n=n)")
    await approve(user, run)
    run = await user.settled(run)

    await change_state(service.services, run, user, damage)
    await approve(user, run)

    output = (await user.settled(run))["output"]
    assert "could not be loaded" in output
    assert "notes.write (1)" in output
    assert written(notes) == [1]


async def test_the_snapshot_is_stored_before_its_call_is_sent(service, vendor, user, program):
    vendor.add_tool("slow", stall := Stall(), annotations=READ_ONLY)
    await user.connect(vendor.url)
    running = asyncio.create_task(program("await notes__slow()"))
    await stall.arrived.wait()

    [run] = await user.list("/v1/runs")
    state = await change_state(service.services, run, user, lambda sealer, call: sealer.get(call, "state"))
    stall.release.set()

    assert '"number":1' in state
    assert (await running)["output"] == "Done at last."
