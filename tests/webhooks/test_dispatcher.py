import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update
from starlette.responses import Response

from app.webhooks import maintenance, outbox
from app.webhooks.models import Delivery
from tests.support.databases import needs_postgres
from tests.support.waiting import until

RETRY_SECONDS = (5, 30, 120, 600, 1800, 7200, 18_000, 36_000, 86_400, 86_400)
SENDERS_PER_WEBHOOK = 8


async def send_test(admin, webhook):
    """Queues a test event, and returns the API path of its delivery."""
    path = f"/v1/webhooks/{webhook['id']}"
    return f"{path}/deliveries/{(await admin.post(f'{path}/test'))['id']}"


async def attempted(admin, path, times=1):
    async def if_attempted():
        found = await admin.get(path)
        return len(found["attempts"]) >= times and found

    return await until(if_attempted)


def pause_of(delivery):
    """Seconds from the start of its last attempt to its next."""
    next_at, last_at = delivery["next_attempt_at"], delivery["attempts"][-1]["at"]
    return (datetime.fromisoformat(next_at) - datetime.fromisoformat(last_at)).total_seconds()


async def skip_pause(service, delivery):
    def make_due(tx):
        tx.get_one(Delivery, delivery["id"]).due_at = datetime.now(UTC)
        outbox.wake_dispatchers(tx)

    await service.services.db.write(make_due, lock=delivery["webhook_id"])


async def test_a_failure_is_retried_on_schedule_then_given_up_and_can_be_resent(service, admin, receiver, subscribe):
    receiver.replies += [Response("x" * 100_000, 500), Response(status_code=404), *[Response("\0", 503)] * 9]
    path = await send_test(admin, await subscribe())

    for times, seconds in enumerate(RETRY_SECONDS, 1):
        pending = await attempted(admin, path, times)
        assert pending["status"] == "pending"
        assert seconds <= pause_of(pending) <= seconds * 1.2 + 30
        await skip_pause(service, pending)
    failed = await attempted(admin, path, 11)
    await admin.post(f"{path}/resend", expect=202)
    resent = await attempted(admin, path, 12)

    assert (failed["status"], failed["next_attempt_at"], resent["status"]) == ("failed", None, "delivered")
    assert [attempt["status_code"] for attempt in resent["attempts"]] == [500, 404, *[503] * 9, 204]
    assert resent["attempts"][0]["response"] == "x" * 500
    assert {(request.headers["webhook-id"], request.body) for request in receiver.requests} == {
        (failed["event_id"], receiver.requests[0].body)
    }


@pytest.mark.parametrize(("asked", "seconds"), [(9000, 9000), (10**7, 86_400)])
async def test_retry_after_is_honoured_up_to_a_day(admin, receiver, subscribe, asked, seconds):
    receiver.replies.append(Response(status_code=429, headers={"retry-after": str(asked)}))

    pending = await attempted(admin, await send_test(admin, await subscribe()))

    assert seconds <= pause_of(pending) <= seconds + 30


async def test_a_redirect_is_not_followed(admin, receiver, other_receiver, subscribe):
    receiver.replies.append(Response(status_code=307, headers={"location": other_receiver.url}))

    found = await attempted(admin, await send_test(admin, await subscribe()))

    assert ("redirects are not followed" in found["attempts"][0]["error"], other_receiver.requests) == (True, [])


async def test_a_410_disables_the_webhook(admin, receiver, subscribe):
    receiver.replies.append(Response(status_code=410))
    webhook = await subscribe()
    path = await send_test(admin, webhook)

    assert (await attempted(admin, path))["status"] == "failed"
    assert "410" in (await admin.get(webhook["path"]))["disabled_reason"]
    assert (await admin.post(f"{path}/resend", expect=409))["code"] == "webhook_disabled"
    assert (await admin.patch(webhook["path"], {"disabled": False}))["disabled_reason"] is None
    await admin.post(f"{path}/resend")
    assert (await attempted(admin, path, 2))["status"] == "delivered"


async def test_an_endpoint_that_does_not_answer_times_out(deployment, receiver):
    admin = (await deployment.start(webhook_timeout_seconds=0.1)).admin
    receiver.answering.clear()

    found = await attempted(admin, await send_test(admin, await admin.post("/v1/webhooks", {"url": receiver.url})))

    assert (found["status"], "did not answer" in found["attempts"][0]["error"]) == ("pending", True)


async def test_an_endpoint_that_hangs_delays_no_other(admin, receiver, other_receiver, subscribe):
    receiver.answering.clear()
    hanging, healthy = await subscribe(), await subscribe(url=other_receiver.url)
    await asyncio.gather(*(send_test(admin, hanging) for _ in range(20)))
    for _ in range(SENDERS_PER_WEBHOOK):
        await receiver.next()

    assert (await attempted(admin, await send_test(admin, healthy)))["status"] == "delivered"
    assert not any(each["attempts"] for each in await admin.list(f"{hanging['path']}/deliveries"))
    assert len(receiver.requests) == SENDERS_PER_WEBHOOK


async def test_the_address_is_checked_again_at_each_attempt(deployment, receiver, other_receiver):
    async with deployment.running(worker=False) as lenient:
        webhook = await lenient.admin.post("/v1/webhooks", {"url": receiver.url})
    admin = (await deployment.start(allow_hosts=other_receiver.url.removeprefix("http://"))).admin

    found = await attempted(admin, await send_test(admin, webhook))

    assert ("DEPUTIZE_ALLOW_HOSTS" in found["attempts"][0]["error"], receiver.requests) == (True, [])
    await admin.post("/v1/webhooks", {"url": receiver.url}, expect=422)


async def test_a_delivery_that_a_killed_process_was_sending_is_sent_again(deployment, receiver):
    receiver.answering.clear()
    killed = await deployment.spawn(lease_seconds=2)
    path = await send_test(killed.admin, await killed.admin.post("/v1/webhooks", {"url": receiver.url}))
    first = await receiver.next()

    await killed.kill()
    receiver.answering.set()
    found = await attempted((await deployment.start()).admin, path)

    assert (found["status"], [request.body for request in receiver.requests]) == ("delivered", [first.body] * 2)


@needs_postgres
async def test_several_workers_send_each_event_once(deployment, receiver):
    admins = [(await deployment.start()).admin for _ in range(3)]
    webhook = await admins[0].post("/v1/webhooks", {"url": receiver.url})

    async def none_pending():
        return not await admins[0].list(f"/v1/webhooks/{webhook['id']}/deliveries", status="pending")

    await asyncio.gather(*(send_test(admin, webhook) for admin in admins * 20))
    await until(none_pending)

    assert len(receiver.requests) == len({request.event["id"] for request in receiver.requests}) == 60


async def test_old_deliveries_are_deleted(service, admin, subscribe):
    webhook = await subscribe()
    old, new = [await attempted(admin, await send_test(admin, webhook)) for _ in range(2)]
    long_ago = datetime.now(UTC) - timedelta(days=30, minutes=1)
    aged = update(Delivery).where(Delivery.id == old["id"]).values(created_at=long_ago)
    await service.services.db.write(lambda tx: tx.exec(aged), lock=webhook["id"])

    await maintenance.clear_expired(service.services.db)

    assert await admin.list(f"{webhook['path']}/deliveries") == [new]
