import base64
import hmac

import pytest
import standardwebhooks

from app.api.routes.events import EVENT_TYPES
from app.auth import users
from app.runs.event_schemas import RunFinished
from app.usage.schemas import Usage
from app.webhooks import outbox
from app.webhooks.models import Webhook
from app.work import events
from tests.providers import Call, Say
from tests.support.stalling import Stall


def is_signed_with(secret, request):
    try:
        return bool(standardwebhooks.Webhook(secret).verify(request.body, request.headers))
    except standardwebhooks.WebhookVerificationError:
        return False


async def test_run_finished_includes_the_runs_warnings(user, vendor, model, receiver, subscribe):
    await subscribe(types=["run.finished"])
    vendor.add_tool("slow", Stall())
    await user.connect(vendor.url)
    await user.allow("notes.*")
    model.script(Call("notes__slow"), Say("Done."))

    await user.run(tool_options={"notes.*": {"timeout_seconds": 0.3}})

    assert [each["code"] for each in (await receiver.next()).event["data"]["warnings"]] == ["unknown_outcome"]


async def test_a_runs_events_arrive_signed_and_match_its_stream(user, notes, model, receiver, subscribe):
    webhook = await subscribe()
    model.script(Call("notes__write_note", {"key": "a", "text": "Grüße \u2028"}), Say("Saved."))
    run = await user.run(metadata={"ticket": "7"})
    await user.approve(run["waiting_on"][0]["approval_id"])

    requests = [await receiver.next() for _ in range(4)]

    streamed = {event["id"]: event for event in await user.events(run)}
    sent = sorted((request.event for request in requests), key=lambda event: event["id"])
    assert [event["type"] for event in sent] == [
        "approval.requested",
        "run.waiting",
        "approval.decided",
        "run.finished",
    ]
    assert all(event | {"step": None} == streamed[event["id"]] | {"step": None} for event in sent)
    for request in requests:
        signed = f"{request.event['id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
        digest = hmac.digest(base64.b64decode(webhook["secret"].removeprefix("whsec_")), signed, "sha256")
        assert request.headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
        assert is_signed_with(webhook["secret"], request)


def test_every_type_that_can_be_subscribed_to_is_a_known_event(service):
    assert {data.type for data in EVENT_TYPES} >= outbox.TYPES


async def test_filters_exclude_other_types_and_teams(admin, user, stranger, notes, model, subscribe):
    webhook = await subscribe(types=["run.finished"])
    model.respond = lambda request: Say("Hi.")

    await user.call("notes.write_note", {"key": "a", "text": "b"})
    await stranger.run()
    run = await user.run()

    [delivery] = await admin.list(f"{webhook['path']}/deliveries")
    assert (delivery["type"], delivery["user"], delivery["event"]["run_id"]) == ("run.finished", user.name, run["id"])
    changed = await admin.patch(webhook["path"], {"types": None})
    assert (changed["types"], changed["team"]) == (None, webhook["team"])


async def test_an_event_that_does_not_commit_is_not_queued(service, admin, user, subscribe):
    webhook = await subscribe()
    await user.get("/v1/quotas")
    owner = (await users.get(service.services.db, user.name)).owner

    def emit_and_fail(tx):
        events.emit(tx, events.Source(owner), RunFinished(status="completed", output="", error=None, usage=Usage()))
        raise LookupError

    with pytest.raises(LookupError):
        await service.services.db.write(emit_and_fail, lock=owner.user_id)

    assert await admin.list(f"{webhook['path']}/deliveries") == []


async def test_a_team_quota_sends_its_warning_and_its_limit_once_each(admin, user, team, notes, receiver, subscribe):
    webhook = await subscribe(types=["quota.warning", "quota.reached"])
    quota = await admin.post("/v1/quotas", {"team": team, "metric": "tool_calls", "period": "month", "limit": 10})
    for _ in range(11):
        await user.call("notes.read_note", {"key": "a"})
        await user.get("/v1/usage/records")
    await admin.patch(f"/v1/quotas/{quota['id']}", {"limit": 12})

    sent = [delivery["event"] for delivery in reversed(await admin.list(f"{webhook['path']}/deliveries"))]

    assert [(event["type"], event["data"]["used"], event["data"]["limit"]) for event in sent] == [
        ("quota.warning", "8", "10"),
        ("quota.reached", "10", "10"),
        ("quota.warning", "10", "12"),
    ]
    assert (sent[0]["user"], sent[0]["team"]) == (None, team)
    assert (await receiver.next()).event in sent


async def test_both_secrets_sign_while_a_rotation_overlaps(service, admin, receiver, subscribe):
    webhook = await subscribe()
    secrets = [webhook["secret"]]

    async def signers_after_rotating(**body):
        secrets.append((await admin.post(f"{webhook['path']}/rotate-secret", body))["secret"])
        await admin.post(f"{webhook['path']}/test", expect=202)
        request = await receiver.next()
        return [is_signed_with(secret, request) for secret in secrets]

    assert await signers_after_rotating() == [True, True]
    stored = await service.services.db.get(Webhook, webhook["id"])
    shown = [await admin.get(webhook["path"]), await admin.list("/v1/webhooks"), stored.model_dump()]
    assert not any(secret.removeprefix("whsec_") in str(shown) for secret in secrets)
    assert await signers_after_rotating(overlap_seconds=0) == [False, False, True]


async def test_only_admins_can_manage_webhooks(admin, user, receiver, subscribe):
    path = (await subscribe())["path"]

    await user.post("/v1/webhooks", {"url": receiver.url}, expect=403)
    for hidden in ("/v1/webhooks", path, f"{path}/deliveries"):
        await user.get(hidden, expect=403)
    await admin.delete(path)
    await admin.get(f"{path}/deliveries", expect=404)


@pytest.mark.parametrize("fault", ["ws://{}", "http://name:password@{}", "{}", ""])
async def test_a_bad_address_is_refused(admin, receiver, subscribe, fault):
    body = {"url": fault.format(receiver.url.removeprefix("http://"))}

    assert (await admin.post("/v1/webhooks", body, expect=422))["code"] == "address_not_allowed"
    await admin.patch((await subscribe())["path"], body, expect=422)


@pytest.mark.parametrize("types", [[], ["text.delta"]])
async def test_a_filter_that_matches_nothing_is_refused(admin, receiver, types):
    await admin.post("/v1/webhooks", {"url": receiver.url, "types": types}, expect=422)


async def test_a_call_that_waited_is_announced_when_it_has_ended(user, notes, subscribe, receiver):
    await subscribe(types=["call.finished"])
    call = await user.call("notes.write_note", {"key": "a", "text": "b"})
    await user.approve(call["approval_id"])

    data = (await receiver.next()).event["data"]

    assert (data["call_id"], data["tool"], data["status"]) == (call["id"], "notes.write_note", "succeeded")


async def test_a_new_webhook_gets_the_end_of_every_call_outside_a_run(service, user, notes, receiver, subscribe):
    await user.post("/v1/policies", {"tool": "notes.write_note", "effect": "deny"})
    for _ in range(2):
        await user.call("notes.read_note", {"key": "a"})
    await subscribe(types=["call.finished"])

    read = await user.call("notes.read_note", {"key": "a"}, metadata={"ticket": "7"})
    denied = await user.call("notes.write_note", {"key": "a", "text": "b"})

    sent = sorted([(await receiver.next()).event for _ in range(2)], key=lambda event: event["id"])
    assert [(each["data"]["call_id"], each["data"]["status"], each["user"], each["metadata"]) for each in sent] == [
        (read["id"], read["status"], user.name, {"ticket": "7"}),
        (denied["id"], "denied", user.name, {}),
    ]
    assert await events.last_step(service.services.db, "user", (await user.get("/v1/me"))["id"]) == 0


async def test_a_teams_webhook_outdates_no_other_teams_cache(service, admin, user, stranger, team, receiver):
    ids = [(await each.get("/v1/me"))["id"] for each in (user, stranger)]
    key = admin.with_key((await admin.post("/v1/keys", {"team": team}))["key"])
    before = await service.services.access_cache.verified(ids[1])

    webhook = await key.post("/v1/webhooks", {"url": receiver.url})

    own, other = [await service.services.access_cache.verified(id) for id in ids]
    await key.delete(f"/v1/webhooks/{webhook['id']}")
    assert ("call.finished" in own.webhook_types, "call.finished" in other.webhook_types) == (True, False)
    assert other.versions == before.versions
