import asyncio
import json
import pickle
import secrets
from datetime import UTC, datetime, timedelta
from time import monotonic

import pytest
from standardwebhooks import Webhook
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse

from app.api.problems import problem
from deputize_client import AsyncDeputize, Deputize, UnknownEvent, errors, verify_webhook
from tests.clients.proxy import LOSE_REPLY
from tests.providers import Say
from tests.support.client import ADMIN_KEY
from tests.support.http import bind_loopback, url_of
from tests.support.waiting import until

WRITE = {"tool": "notes.write_note", "arguments": {"key": "a", "text": "b"}}
SECRET = "whsec_" + "c2VjcmV0" * 4


def bad_gateway():
    return HTMLResponse("<html><h1>502 Bad Gateway</h1></html>", 502)


async def test_lists_page_by_themselves_and_filter(ada, notes):
    made = [await ada.calls.create(tool="notes.read_note", arguments={"key": str(n)}) for n in range(5)]
    waiting = await ada.calls.create(**WRITE)

    assert [call.id async for call in ada.calls.list(page_size=2)] == [call.id for call in [waiting, *made[::-1]]]
    assert [len(page.data) async for page in ada.calls.list(page_size=2, status="succeeded").pages()] == [2, 2, 1]
    first = await ada.calls.list(page_size=4).page()
    assert len(await ada.calls.list(cursor=first.next_cursor).all()) == 2
    assert await ada.ledger.list(from_=datetime.now(UTC) + timedelta(hours=1)).all() == []
    assert [tool.alias async for tool in ada.tools.list(page_size=1)] == ["notes__read_note", "notes__write_note"]


async def test_the_billing_feed_ends_when_it_runs_dry_and_goes_on_from_its_cursor(ada):
    async def report(tokens):
        return await ada.usage.report(model="openai:gpt-5.4", input_tokens=tokens, output_tokens=0)

    async def feed(cursor, count):
        pages = [page async for page in ada.usage.records(cursor=cursor, page_size=1).pages()]
        tokens = [record.input_tokens for page in pages for record in page.data]
        return len(tokens) == count and (tokens, pages[-1].next_cursor)

    await report(1), await report(2)
    tokens, cursor = await until(lambda: feed(None, 2))
    await report(3)
    assert (tokens, (await until(lambda: feed(cursor, 1)))[0]) == ([1, 2], [3])


async def test_a_field_left_out_is_kept_and_none_clears_it(deputize, vendor, team):
    await deputize.teams.create(team=team)
    hook = await deputize.webhooks.create(url=vendor.url, team=team, types=["tool.changed"])
    assert (await deputize.webhooks.update(hook.id, disabled=True)).types == ["tool.changed"]
    assert (await deputize.webhooks.update(hook.id, types=None)).types is None
    assert await deputize.webhooks.delete(hook.id) is None


async def test_every_list_and_report_of_a_real_service_can_be_read(deputize, user, notes, model, team):
    ada = deputize.user(user.name, team=team)
    model.script(Say("Hello."))
    agent = await ada.agents.create(name="helper", instructions="Help.", budget={"turns": 3})
    run = await ada.runs.create(input=[{"type": "text", "text": "Hi"}], agent=agent.name, wait=60)
    await ada.calls.create(**WRITE)
    await ada.schedules.create(agent=agent.name, input="Report", cron="0 9 1 1 *")
    await ada.policies.create(tool="notes.read_note", effect="allow")
    await deputize.quotas.create(team=team, metric="cost_usd", period="day", limit="2.50")
    token = await ada.tokens.create()
    await ada.keys.create()

    for name in "agents approvals calls connections keys ledger policies quotas runs schedules sessions".split():  # noqa: SIM905
        assert await getattr(ada, name).list().all(), name
    assert [message.role async for message in ada.sessions.messages(run.session_id)] == ["assistant", "user"]
    assert (await ada.usage.get()).total.cost_usd == run.usage.cost_usd
    assert (await ada.policies.explain(tool="notes.write_note")).effect == "ask"
    assert (await ada.login_links.create()).url.startswith("http")
    assert (await ada.ledger.verify()).intact
    assert len(b"".join([piece async for piece in ada.ledger.export()]).splitlines()) > 3
    assert token.expires_at > datetime.now(UTC)
    assert await deputize.teams.delete(team) is True


@pytest.mark.parametrize("name", ["Zoë 山田", "a/b?c#d%2F&e", "..", "auth0|5f+1", "a/../b"])
async def test_a_name_stays_text_in_headers_paths_and_queries(deputize, name):
    team = f"{name}/{secrets.token_hex(4)}"
    me = await deputize.user(name, team=team).me()
    assert (me.user, me.team) == (name, team)
    assert (await deputize.users.get(name)).id == me.id
    assert (await deputize.teams.get(team)).team == team
    assert [each.user async for each in deputize.users.list(team=team)] == [name]


async def test_a_file_goes_up_and_comes_back_as_it_was(ada):
    session, path, content = await ada.sessions.create(), "notes/50% ü?.txt", b"\xff\x00<html>"
    assert (await ada.files.upload(session.id, path, content)).path == path
    assert await ada.files.download(session.id, path) == content


@pytest.mark.parametrize("name", [None, "", " ", "ada ", "ada\r\nDeputize-Team: acme", 7])
def test_a_user_that_could_be_taken_for_another_or_for_the_admin_is_refused(deputize, name):
    with pytest.raises(ValueError, match="`user` must be text"):
        deputize.user(name)


async def test_an_id_cannot_name_another_route(proxied, proxy):
    for request in (
        proxied.runs.get("run_1/events"),
        proxied.runs.get(""),
        proxied.users.delete(None),
        proxied.teams.delete("acme/model-keys/openai"),
        proxied.tools.list(connection=[]).all(),
    ):
        with pytest.raises(ValueError, match=r"another route|empty"):
            await request
    assert proxy.requests == []


async def test_a_write_whose_reply_is_lost_is_retried_and_runs_once(proxied, proxy, user, notes):
    await user.allow("notes.write_note")
    proxy.faults += [LOSE_REPLY, bad_gateway()]
    call = await proxied.calls.create(**WRITE)
    assert (call.status, len(notes.calls), len(proxy.requests)) == ("succeeded", 1, 3)
    await proxied.calls.create(**WRITE)
    assert len(notes.calls) == 2


async def test_the_error_after_the_last_retry_has_the_key_that_collects_the_outcome(proxy, user, ada, notes):
    await user.allow("notes.write_note")
    proxy.faults += [LOSE_REPLY, problem(429, "rate_limited", "Slow down.")]
    async with AsyncDeputize(proxy.url, ADMIN_KEY, max_retries=1) as client:
        with pytest.raises(errors.RateLimited) as raised:
            await client.user(user.name).calls.create(**WRITE)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.may_have_run, error.status, error.code) == (True, 429, "rate_limited")
    assert (await ada.calls.create(**WRITE, idempotency_key=error.idempotency_key)).status == "succeeded"
    assert len(notes.calls) == 1


async def test_a_request_with_no_key_is_retried_only_if_it_cannot_have_run(proxied, proxy, ada):
    agent = await ada.agents.create(name="helper")
    proxy.faults += [problem(429, "rate_limited", "Slow down.", {"Retry-After": "1"}), LOSE_REPLY]
    began = monotonic()
    with pytest.raises(errors.ConnectionFailed) as raised:
        await proxied.agents.update(agent.id, instructions="New.")
    assert monotonic() - began >= 1
    assert (raised.value.code, raised.value.may_have_run, len(proxy.requests)) == ("disconnected", True, 2)
    assert (await ada.agents.get(agent.id)).version == 2


async def test_outcome_not_stored_is_never_retried(proxied, proxy):
    proxy.faults.append(problem(503, "outcome_not_stored", "Do not repeat it.", {"Retry-After": "0"}, call_id="call_1"))
    with pytest.raises(errors.OutcomeNotStored) as raised:
        await proxied.calls.create(**WRITE)
    assert (raised.value.call_id, raised.value.may_have_run, len(proxy.requests)) == ("call_1", True, 1)
    assert not isinstance(raised.value, errors.Unavailable)


async def test_a_long_retry_after_is_left_to_the_caller(proxied, proxy):
    proxy.faults.append(problem(429, "rate_limited", "Slow down.", {"Retry-After": "3600"}))
    with pytest.raises(errors.RateLimited) as raised:
        await proxied.me()
    assert (raised.value.retry_after, len(proxy.requests)) == (3600, 1)


async def test_errors_have_the_services_code(ada, service, notes):
    with pytest.raises(errors.NotFound, match=r"Did you mean `read_note`.*\(unknown_tool\)"):
        await ada.calls.create(tool="notes.read_not")
    with pytest.raises(errors.Invalid) as raised:
        await ada.runs.create(input="Hi", agnet="helper")
    assert (raised.value.problem["errors"][0]["field"], raised.value.may_have_run) == ("agnet", False)
    async with AsyncDeputize(service.url, "dpz_wrong") as client:
        with pytest.raises(errors.Unauthenticated, match="key"):
            await client.me()


async def test_a_url_and_a_key_work_as_people_paste_them(service):
    async with AsyncDeputize(f" {service.url}/\n", f"{ADMIN_KEY}\n") as client:
        assert (await client.me()).role == "admin"
        assert ADMIN_KEY not in repr(vars(client))


@pytest.mark.parametrize(
    ("url", "key", "message"),
    [
        ("localhost:8700", "k", "must start with http"),
        (None, "k", "not a URL"),
        ("http://ada:secret@127.0.0.1", "k", "no password"),
        ("http://127.0.0.1", None, "`api_key` must be text"),
    ],
)
def test_a_url_or_key_that_cannot_work_is_refused_at_once(url, key, message):
    with pytest.raises(ValueError, match=message):
        Deputize(url, key)


@pytest.mark.parametrize("path", ["/v1", "/mcp", "/console"])
async def test_a_url_with_a_path_is_named_as_the_cause(service, path):
    async with AsyncDeputize(service.url + path, ADMIN_KEY) as client:
        with pytest.raises(errors.UnexpectedResponse, match=r"Check (that )?the URL"):
            await client.runs.get("run_1")


@pytest.mark.parametrize(
    ("reply", "code", "cause"),
    [
        (bad_gateway(), "proxy_error", "502 with an HTML page.*may be down"),
        (HTMLResponse("<html>Sign in</html>"), "not_deputize", "200 with an HTML page.*Check the URL"),
        (JSONResponse({"detail": "Not Found"}, 404), "not_deputize", "404 with application/json"),
        (RedirectResponse("https://sso.test/login?state=1"), "redirected", r"to https://sso.test/login\. "),
    ],
)
async def test_a_reply_that_is_not_the_apis_is_named(proxy, reply, code, cause):
    async with AsyncDeputize(proxy.url, ADMIN_KEY, max_retries=0) as client:
        for request in (client.me, lambda: client.users.delete("ada"), client.events.stream().__aenter__):
            proxy.faults.append(reply)
            with pytest.raises(errors.UnexpectedResponse, match=cause) as raised:
                await request()
            assert raised.value.code == code


def test_a_service_that_is_down_or_silent_is_named():
    with bind_loopback() as socket, Deputize(url_of(socket), "key", max_retries=0, timeout=0.2) as client:
        with pytest.raises(errors.ConnectionFailed, match=f"Could not connect to {url_of(socket)}") as down:
            client.sessions.create()
        socket.listen()
        with pytest.raises(errors.ConnectionFailed, match="did not answer") as silent:
            client.sessions.create()
    assert (down.value.may_have_run, silent.value.may_have_run) == (False, True)


async def test_a_newer_services_fields_and_statuses_are_read(proxied, proxy, user, notes):
    call = await user.call(**WRITE)
    call |= {"status": "awaiting_payment", "price": 3, "waiting_on": [call["waiting_on"][0] | {"type": "payment"}]}
    proxy.faults += [JSONResponse(call), JSONResponse(call | {"created_at": "a secret"})]
    read = await proxied.calls.wait(call["id"], until="stopped")
    assert (read.status, read.price, read.waiting_on[0].type) == ("awaiting_payment", 3, "payment")
    with pytest.raises(errors.UnexpectedResponse, match=r"not a CallPublic \(created_at") as raised:
        await proxied.calls.get(call["id"])
    assert "a secret" not in str(raised.value)


async def test_a_wait_lasts_through_an_approval_and_an_outage(proxy, user, notes):
    call = await user.call(**WRITE)
    async with AsyncDeputize(proxy.url, ADMIN_KEY, max_retries=0) as client:
        calls = client.user(user.name).calls
        with pytest.raises(errors.WaitTimeout, match="still awaiting_approval"):
            await calls.wait(call["id"], timeout=0)
        proxy.faults += [bad_gateway(), JSONResponse(call)]
        waiting = asyncio.create_task(calls.wait(call["id"]))
        await until(lambda: len(proxy.requests) == 4)
        await user.approve(call["approval_id"])
        assert (await waiting).status == "succeeded"


def signed(body, secret=SECRET, age=timedelta()):
    at = datetime.now(UTC) - age
    signature = Webhook(secret).sign("evt_1", at, body)
    return {"Webhook-Id": "evt_1", "Webhook-Timestamp": str(int(at.timestamp())), "Webhook-Signature": signature}


def test_a_webhook_is_refused_unless_it_is_signed_and_fresh():
    body = json.dumps({"id": "evt_1", "type": "invoice.sent", "data": {"total": 3}})
    event = verify_webhook(body.encode(), signed(body), SECRET)
    assert (type(event), event.type, event.data) == (UnknownEvent, "invoice.sent", {"total": 3})
    for headers in (signed(body + " "), signed(body, "whsec_b3RoZXI="), signed(body, age=timedelta(hours=1)), {}):
        with pytest.raises(errors.InvalidWebhook):
            verify_webhook(body, headers, SECRET)
    with pytest.raises(ValueError, match="not a webhook's secret"):
        verify_webhook(body, signed(body), "")


async def test_the_services_own_webhooks_are_read_with_or_without_a_user(deputize, proxy, user, team):
    bodies = []

    class Receipt(JSONResponse):
        async def __call__(self, scope, receive, send):
            bodies.append((await proxy.requests[-1].body(), proxy.requests[-1].headers))
            await super().__call__(scope, receive, send)

    ada = deputize.user(user.name, team=team)
    await ada.me()
    hook = await deputize.webhooks.create(url=proxy.url, team=team)
    await deputize.quotas.create(team=team, metric="tokens", period="day", limit=1)
    proxy.faults += [Receipt({}), Receipt({})]
    await deputize.webhooks.test(hook.id)
    await until(lambda: bodies)
    await ada.usage.report(model="openai:gpt-5.4", input_tokens=5, output_tokens=0)
    await until(lambda: len(bodies) == 2)
    await deputize.webhooks.delete(hook.id)
    events = [verify_webhook(*each, hook.secret) for each in bodies]
    assert [(event.type, event.user) for event in events] == [("webhook.test", None), ("quota.reached", None)]
