"""A busy process keeps its leases, and a stuck one loses them. The vendor shares the service's loop, and blocks it."""

import asyncio
import time
from functools import partial

import httpx
import pytest
import uvloop

from app.core.db.models import Holder
from app.core.reply_timer import ReplyTimer
from tests.support.databases import needs_postgres
from tests.support.pgbouncer import pgbouncer
from tests.support.waiting import until

LEASE = 2


async def outcomes_of_a_write(deployment, vendor, write, **settings):
    """Every outcome that the ledger records for one call, while another process is ready to take it over."""
    other = await deployment.spawn(lease_seconds=LEASE)
    service = await deployment.start(worker=False, lease_seconds=LEASE, **settings)
    user = service.admin.as_user()

    async def tool(arguments, ctx):
        await write(service.services, f"{other.url}/v1/calls", user.headers)
        return "Written."

    vendor.add_tool("write", tool)
    await user.connect(vendor.url)
    await user.allow("notes.*")
    await user.call("notes.write")
    entries = reversed(await user.list("/v1/ledger"))
    return [entry["payload"]["facts"]["status"] for entry in entries if entry["kind"] == "call.outcome"]


@pytest.mark.parametrize("in_a_transaction", [False, True])
async def test_a_stall_past_the_lease_and_the_timeout_leaves_a_write_good(deployment, vendor, in_a_transaction):
    seconds = iter([LEASE * 2.5])

    def block(tx=None):
        time.sleep(next(seconds, 0))  # PostgreSQL ends the stalled transaction, and the write is run again.

    async def stall(services, *_):
        return await services.db.write(block, lock="anything") if in_a_transaction else block()

    assert await outcomes_of_a_write(deployment, vendor, stall, call_timeout_seconds=LEASE * 2) == ["succeeded"]


async def test_a_process_whose_loop_stays_stuck_loses_its_leases(deployment, vendor):
    def block_until_taken_over(calls_url, headers):
        with httpx.Client(headers=headers, trust_env=False) as http:
            for _ in range(300):
                if http.get(calls_url).json()["data"][0]["finished_at"]:
                    return
                time.sleep(0.1)

    async def stall(services, *other):
        block_until_taken_over(*other)

    assert await outcomes_of_a_write(deployment, vendor, stall, max_stall_seconds=0.5) == ["unknown", "succeeded"]


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
@pytest.mark.parametrize(("is_sent", "order"), [(True, ["read", "expired"]), (False, ["expired"])])
def test_a_timer_that_a_stall_made_late_lets_the_reply_be_read_first(new_loop, is_sent, order):
    async def main():
        seen, expired = [], asyncio.Event()

        async def read():
            for _ in range(5):
                await asyncio.sleep(0)
            seen.append("read")

        ReplyTimer(0.1, lambda: (seen.append("expired"), expired.set()), lambda: is_sent)
        time.sleep(0.2)  # noqa: ASYNC251 - The stall.
        reading = asyncio.create_task(read())
        await expired.wait()
        reading.cancel()
        return seen

    with asyncio.Runner(loop_factory=new_loop) as runner:
        assert runner.run(main())[: len(order)] == order


@needs_postgres
async def test_the_heartbeat_goes_through_pgbouncer(deployment):
    async with (
        pgbouncer(deployment.environ["DEPUTIZE_DATABASE_URL"]) as pooled,
        deployment.running(worker=False, database_url=pooled, lease_seconds=1) as service,
    ):
        db, id = service.services.db, service.services.heartbeat.id

        async def is_renewed_past(expiry):
            return (await db.get(Holder, id)).expires_at > expiry

        await until(partial(is_renewed_past, (await db.get(Holder, id)).expires_at + 1))
