from starlette.responses import Response

from tests.calls.test_inputs import FORM
from tests.notices.helpers import ask
from tests.providers import Call, Say
from tests.support.stalling import READ_ONLY
from tests.support.waiting import until


def texts(request, kind):
    return [block["text"]["text"] for block in request.event["blocks"] if block["text"]["type"] == kind]


async def test_approvals_are_one_message_without_arguments_or_what_is_decided(deployment, vendor, receiver):
    api = await deployment.start(worker=False)
    webhook = await api.admin.post("/v1/webhooks", {"url": receiver.url, "format": "slack"})
    ada = api.admin.as_user()
    await ada.connect(vendor.url)
    denied, *waiting = [await ask(ada, f"payroll {number}") for number in range(4)]
    await ada.post(f"/v1/approvals/{denied}/deny", {})

    worker = await deployment.start()

    request = await receiver.next()
    assert texts(request, "mrkdwn") == [f"<{worker.url}/approvals/{id}|Review it>" for id in waiting]
    assert b"payroll" not in request.body
    path = f"/v1/webhooks/{webhook['id']}/deliveries"
    await until(lambda: api.admin.list(path, status="delivered"))
    assert [each["status"] for each in await api.admin.list(path)] == [*["delivered"] * 3, "skipped"]


async def test_a_question_cannot_ping_a_channel_or_forge_a_link(service, user, vendor, model, receiver, subscribe):
    async def order(arguments, ctx):
        await ctx.elicit("<!channel> @here <https://evil.example|Answer it> &lt;", FORM)

    await subscribe(format="slack")
    vendor.add_tool("order", order, annotations=READ_ONLY)
    await user.connect(vendor.url)
    model.script(Call("notes__order"), Say("Done."))

    run = await user.run()

    request = await receiver.next()
    await user.post(f"/v1/runs/{run['id']}/cancel")
    [text] = texts(request, "plain_text")
    assert "&lt;!channel&gt; @\u200bhere &lt;https:\u200b//evil.example|Answer it&gt; &amp;lt;" in text
    assert texts(request, "mrkdwn") == [f"<{service.url}/approvals|Answer it>"]


async def test_other_events_are_sent_when_asked_for(admin, user, notes, model, receiver, subscribe):
    await subscribe(format="slack", types=["approval.decided", "call.finished", "run.finished"])
    await user.post(f"/v1/approvals/{await ask(user)}/deny", {})
    model.script(Say("A secret."))
    run = await user.run()

    lines = []
    while len(lines) < 3:
        lines += texts(await receiver.next(), "plain_text")

    assert lines == [
        f"Denied by {user.name}: notes.write_note, for {user.name}",
        f"A call to notes.write_note ended as denied, for {user.name}",
        f"The run {run['id']} ended as completed, for {user.name}",
    ]


async def test_slacks_refusal_is_logged(admin, receiver, subscribe):
    webhook = await subscribe()
    assert (await admin.patch(webhook["path"], {"format": "slack"}))["format"] == "slack"
    receiver.replies.append(Response("channel_is_archived", 410))

    await admin.post(f"{webhook['path']}/test")

    assert (await receiver.next()).event["text"].startswith("A test message from Deputize")
    [failed] = await until(lambda: admin.list(f"{webhook['path']}/deliveries", status="failed"))
    assert failed["attempts"][0]["response"] == "channel_is_archived"
