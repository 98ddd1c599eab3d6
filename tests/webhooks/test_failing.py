from starlette.responses import Response

from tests.support.waiting import until


async def test_a_webhook_is_failing_from_its_first_refusal_until_the_delivery_arrives(admin, team, receiver, subscribe):
    path = (await subscribe())["path"]
    assert await admin.list("/v1/webhooks", team=team, failing=True) == []
    receiver.replies.append(Response(status_code=500, headers={"Retry-After": "600"}))
    sent = await admin.post(f"{path}/test")

    [retried] = await until(lambda: admin.list(f"{path}/deliveries", failing=True))
    assert (retried["id"], retried["status"], (await admin.get(path))["failing"]) == (sent["id"], "pending", True)
    assert await admin.list("/v1/webhooks", team=team, failing=False) == []

    await admin.post(f"{path}/deliveries/{sent['id']}/resend")
    await until(lambda: admin.list(f"{path}/deliveries", status="delivered", failing=False))
    assert [each["failing"] for each in await admin.list("/v1/webhooks", team=team, failing=False)] == [False]
