import asyncio
from datetime import UTC, datetime, timedelta

from sqlalchemy import update
from starlette.responses import Response

from app.webhooks import delivery, sending
from app.webhooks.models import Delivery
from tests.support.databases import needs_postgres
from tests.support.waiting import until


async def send_test(admin, webhook):
    """The delivery's address in the API."""
    path = f"/v1/webhooks/{webhook['id']}"
    return f"{path}/deliveries/{(await admin.post(f'{path}/test'))['id']}"


async def attempted(admin, path, times=1):
    async def look():
        found = await admin.get(path)
        return len(found["attempts"]) >= times and found

    return await until(look)


async def test_a_failure_is_retried_until_it_is_given_up_and_can_be_resent(admin, receiver, subscribe, monkeypatch):
    monkeypatch.setattr(delivery, "BACKOFF_SECONDS", (0, 0))
    receiver.replies += [Response("x" * 100_000, 500), Response(status_code=404), Response("\0", 503)]
    path = await send_test(admin, await subscribe())

    failed = await attempted(admin, path, 3)
    await admin.post(f"{path}/resend", expect=202)
    resent = await attempted(admin, path, 4)

    assert (failed["status"], failed["next_attempt_at"], resent["status"]) == ("failed", None, "delivered")
    assert [attempt["status_code"] for attempt in resent["attempts"]] == [500, 404, 503, 204]
    assert resent["attempts"][0]["response"] == "x" * 500
    assert {(request.headers["webhook-id"], request.body) for request in receiver.requests} == {
        (failed["event_id"], receiver.requests[0].body)
    }


async def test_pauses_grow_and_honour_retry_after(admin, receiver, subscribe, service):
    receiver.replies += [Response(status_code=500)] * 2 + [Response(status_code=429, headers={"retry-after": "9000"})]
    path = await send_test(admin, await subscribe())
    due_now = update(Delivery).where(Delivery.id == path.rpartition("/")[2]).values(due_at=datetime.now(UTC))

    for times, least in enumerate((5, 30, 9000), 1):
        found = await attempted(admin, path, times)
        pause = datetime.fromisoformat(found["next_attempt_at"]) - datetime.fromisoformat(found["attempts"][-1]["at"])
        assert (found["status"], pause.total_seconds() >= least) == ("pending", True)
        await service.rt.db.write(lambda tx: tx.exec(due_now), lock=found["webhook_id"])


async def test_a_redirect_is_not_followed(admin, receiver, other_receiver, subscribe):
    receiver.replies.append(Response(status_code=307, headers={"location": other_receiver.url}))

    found = await attempted(admin, await send_test(admin, await subscribe()))

    assert ("redirects are not followed" in found["attempts"][0]["error"], other_receiver.requests) == (True, [])


async def test_an_endpoint_that_is_gone_is_disabled(admin, receiver, subscribe):
    receiver.replies.append(Response(status_code=410))
    webhook = await subscribe()
    path = await send_test(admin, webhook)

    assert (await attempted(admin, path))["status"] == "failed"
    assert "410" in (await admin.get(webhook["path"]))["disabled_reason"]
    assert (await admin.post(f"{path}/resend", expect=409))["code"] == "webhook_disabled"
    assert (await admin.patch(webhook["path"], {"disabled": False}))["disabled_reason"] is None
    await admin.post(f"{path}/resend")
    assert (await attempted(admin, path, 2))["status"] == "delivered"


async def test_silence_ends_in_a_timeout(admin, receiver, subscribe, monkeypatch):
    monkeypatch.setattr(sending, "TIMEOUT_SECONDS", 0.1)
    receiver.answering.clear()

    found = await attempted(admin, await send_test(admin, await subscribe()))

    assert (found["status"], "did not answer" in found["attempts"][0]["error"]) == ("pending", True)


async def test_an_endpoint_that_hangs_delays_no_other(admin, receiver, other_receiver, subscribe):
    receiver.answering.clear()
    hanging, healthy = await subscribe(), await subscribe(url=other_receiver.url)
    await asyncio.gather(*(send_test(admin, hanging) for _ in range(20)))
    for _ in range(delivery.SENDERS_FOR_EACH_WEBHOOK):
        await receiver.next()

    assert (await attempted(admin, await send_test(admin, healthy)))["status"] == "delivered"
    assert not any(each["attempts"] for each in await admin.list(f"{hanging['path']}/deliveries"))
    assert len(receiver.requests) == delivery.SENDERS_FOR_EACH_WEBHOOK


async def test_the_guard_is_asked_again_at_each_attempt(deployment, receiver, other_receiver):
    async with deployment.running(worker=False) as lenient:
        webhook = await lenient.admin.post("/v1/webhooks", {"url": receiver.url})
    admin = (await deployment.start(allow_hosts=other_receiver.url.removeprefix("http://"))).admin

    found = await attempted(admin, await send_test(admin, webhook))

    assert ("DEPUTIZE_ALLOW_HOSTS" in found["attempts"][0]["error"], receiver.requests) == (True, [])
    await admin.post("/v1/webhooks", {"url": receiver.url}, expect=422)


async def test_what_a_killed_process_was_sending_is_sent_again(deployment, receiver):
    receiver.answering.clear()
    doomed = await deployment.spawn(lease_seconds=2)
    path = await send_test(doomed.admin, await doomed.admin.post("/v1/webhooks", {"url": receiver.url}))
    first = await receiver.next()

    await doomed.kill()
    receiver.answering.set()
    found = await attempted((await deployment.start()).admin, path)

    assert (found["status"], [request.body for request in receiver.requests]) == ("delivered", [first.body] * 2)


@needs_postgres
async def test_several_workers_send_each_event_once(deployment, receiver):
    admins = [(await deployment.start()).admin for _ in range(3)]
    webhook = await admins[0].post("/v1/webhooks", {"url": receiver.url})

    async def is_dry():
        return not await admins[0].list(f"/v1/webhooks/{webhook['id']}/deliveries", status="pending")

    await asyncio.gather(*(send_test(admin, webhook) for admin in admins * 20))
    await until(is_dry)

    assert len(receiver.requests) == len({request.event["id"] for request in receiver.requests}) == 60


async def test_old_deliveries_are_forgotten(service, admin, subscribe):
    webhook = await subscribe()
    old, new = [await attempted(admin, await send_test(admin, webhook)) for _ in range(2)]
    long_ago = datetime.now(UTC) - delivery.KEPT - timedelta(minutes=1)
    aged = update(Delivery).where(Delivery.id == old["id"]).values(created_at=long_ago)
    await service.rt.db.write(lambda tx: tx.exec(aged), lock=webhook["id"])

    await delivery.clear_old(service.rt)

    assert await admin.list(f"{webhook['path']}/deliveries") == [new]
