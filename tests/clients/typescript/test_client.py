"""The installed TypeScript client, in Node."""

import asyncio
import json
import re
import secrets
from datetime import timedelta
from functools import partial
from time import monotonic

import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from app.api.problems import problem
from tests.clients.proxy import LOSE_REPLY, Cut
from tests.clients.test_package import SCRIPT
from tests.clients.test_requests import SECRET, WRITE, bad_gateway, signed
from tests.clients.typescript.package import HostFailed, compile_strictly, examples, running_host
from tests.end_to_end.test_installed import shell
from tests.providers import Call, Say
from tests.support.client import ADMIN_KEY
from tests.support.http import bind_loopback, url_of
from tests.support.waiting import until

MISTAKES = """
export async function mistakes() {
  // @ts-expect-error
  await ada.runs.create({ input: "Hi", agnet: "helper" });
  // @ts-expect-error
  await ada.calls.create();
  // @ts-expect-error
  ada.calls.list({ status: "done" });
  // @ts-expect-error
  for await (const each of ada.calls.list()) each.output;
  // @ts-expect-error
  for await (const each of ada.events.stream()) each.data.approval_id;
}
"""


@pytest.fixture(scope="module")
async def host(application):
    async with running_host(application) as host:
        yield host


@pytest.fixture
def js(host, proxy, user):
    """Runs JavaScript in which `ada` is `user`, through `proxy`."""
    return partial(host, url=proxy.url, key=ADMIN_KEY, user=user.name, write=WRITE)


@pytest.fixture
def failure(js):
    return lambda expression, **given: js(f"return failure(() => {expression})", **given)


@pytest.fixture
async def run(user, notes, model):
    model.script(Call("notes__read_note", {"key": "a"}), Say("Zoë\u2028read it."))
    return await user.run()


async def test_every_example_in_the_manual_type_checks_and_runs(application, deployment, model, vendor):
    service = await deployment.start()
    bob = service.admin.as_user("bob")
    await bob.connect(vendor.url)
    await bob.call("notes.write_note", {"key": "b", "text": "c"})
    async with bob.stream("/v1/events", after=0) as events:
        body = json.dumps(await anext(events))
    given = f"const [url, apiKey, serverUrl, webhookSecret] = {[service.url, ADMIN_KEY, vendor.url, SECRET]};\n"
    delivery = json.dumps({"method": "POST", "body": body, "headers": signed(body)})
    manual = [given, *examples("docs/clients.md", "TypeScript"), f"await receive(new Request(url, {delivery}));"]
    [readme] = examples("clients/typescript/README.md")
    await compile_strictly(application, manual="\n".join([*manual, MISTAKES]), readme=given + readme)

    model.script(*SCRIPT, *SCRIPT)
    main_job = ["Saved.", "notes.write_note", "notes.read_note"]
    printed = (await shell("node", "manual.js", cwd=application)).splitlines()
    assert printed == [*main_job, "It waits for approval", "denied", "Tell bob about notes.write_note"]
    assert (await shell("node", "readme.js", cwd=application)).splitlines()[:3] == main_job
    assert [call.name for call in vendor.calls].count("write_note") == 2
    assert [path.name for path in (application / "node_modules").glob("[!.]*")] == ["@deputize"]


async def test_lists_page_by_themselves_and_filter(js, user, notes):
    made = [await user.call("notes.read_note", {"key": str(n)}) for n in range(5)]
    waiting = await js("return ada.calls.create({ ...write, metadata: { chat: 'a&b' }, wait: 0 })")

    async def ids(fields):
        return [call["id"] for call in await js(f"return ada.calls.list({fields}).all()")]

    assert await ids("{ pageSize: 2, status: undefined, run_id: null }") == [c["id"] for c in [waiting, *made[::-1]]]
    assert await ids("{ metadata: { chat: 'a&b' } }") == [waiting["id"]]
    pages = await js("return all(ada.calls.list({ pageSize: 2, status: 'succeeded' }).pages())")
    assert [len(page["data"]) for page in pages] == [2, 2, 1]
    assert len(await ids(json.dumps({"cursor": pages[0]["next_cursor"]}))) == 3
    assert await js("return ada.ledger.list({ from: new Date(Date.now() + 1e6) }).all()") == []

    await js("await ada.usage.report({ model: 'openai:gpt-5.4', input_tokens: 7, output_tokens: 0 })")
    await until(lambda: js("return (await ada.usage.records({ pageSize: 2 }).all()).some((r) => r.input_tokens === 7)"))


async def test_each_kind_of_body_and_reply(js, user, notes, team):
    code = """
        const { id } = await ada.sessions.create();
        const file = await ada.files.upload(id, "notes/50% ü?.txt", new Uint8Array([255, 0, 60]));
        const stale = await failure(() => ada.files.upload(id, file.path, "b", { ifMatch: "0".repeat(64) }));
        const bytes = [...(await ada.files.download(id, file.path))];
        const ledger = Buffer.concat(await all(ada.ledger.export())).toString().trim().split("\\n").map(JSON.parse);
        await deputize.teams.create({ team });
        const hook = await deputize.webhooks.create({ url, team, types: ["tool.changed"] });
        const kept = await deputize.webhooks.update(hook.id, { disabled: true, types: undefined });
        const cleared = await deputize.webhooks.update(hook.id, { types: null });
        await deputize.webhooks.delete(hook.id);
        const isErased = await deputize.teams.delete(team);
        return [file.path, stale.name, bytes, ledger.length > 1, kept.types, cleared.types, isErased];
    """
    expected = ["notes/50% ü?.txt", "Conflict", [255, 0, 60], True, ["tool.changed"], None, True]
    assert await js(code, team=team) == expected


@pytest.mark.parametrize("name", ["Zoë 山田", "a/b?c#d%2F&e", "auth0|5f+1", "a/../b"])
async def test_a_name_stays_text_in_headers_paths_and_queries(js, service, name):
    team = f"{name}/{secrets.token_hex(4)}"
    name += secrets.token_hex(4)
    code = """return [await deputize.user(name, { team }).me(), await deputize.users.get(name),
        ...(await deputize.users.list({ team }).all())]"""
    found = await js(code, url=service.url, name=name, team=team)
    assert [(each["user"], each["team"]) for each in found] == [(name, team)] * 3


async def test_what_could_name_another_user_or_route_is_refused_unsent(failure, proxy):
    users = ("undefined", "null", "''", "'ada '", r"'ada\r\nDeputize-Team: acme'", "7", r"'ada\ud800'")
    refusals = dict.fromkeys((f"deputize.user({each})" for each in users), "`user` must be text") | {
        "deputize.user('ada', 'acme')": "Name the team like this",
        "deputize.user('ada', { team: '' })": "`team` must be text",
        "ada.runs.get('run_1/events')": "another route",
        "ada.files.delete('ses_1', '..')": "another route",
        "ada.teams.delete('acme/model-keys/openai')": "another route",
        "ada.users.delete()": "not empty",
        "all(ada.runs.stream(undefined))": "not empty",
        "ada.tools.list({ connection: [] }).all()": "no filter at all",
        "ada.agents.update('agt_1', { idempotencyKey: 'a' })": "takes no",
        "ada.fetch(new Request(url.replace('http:', 'https:')))": "sends its key only to",
        "ada.connect()": "needs a browser",
        "new Deputize('localhost:8700', key)": "must start with http",
        "new Deputize(undefined, key)": "not a URL",
        "new Deputize('http://ada:secret@127.0.0.1', key)": "no password",
        "new Deputize(url, undefined)": "`apiKey` must be text",
    }
    for expression, message in refusals.items():
        error = await failure(expression)
        assert (error["name"], message in error["message"]) == ("TypeError", True), expression
    assert proxy.requests == []


async def test_a_url_and_a_key_work_as_people_paste_them_and_a_key_is_not_logged(js):
    code = """
        const pasted = new Deputize(` ${url}/\\n`, `${key}\\n`);
        const keys = ["dpz_wrong", key], renewing = new Deputize(url, async () => keys.shift());
        const logged = (await import("node:util")).inspect(pasted, { depth: 9 });
        return [(await pasted.me()).role, logged, await failure(() => renewing.me()), (await renewing.me()).role];
    """
    role, logged, refused, renewed = await js(code)
    assert (role, ADMIN_KEY in logged, refused["name"], renewed) == ("admin", False, "Unauthenticated", "admin")


async def test_a_write_whose_reply_is_lost_runs_once(js, failure, proxy, user, notes):
    await user.allow("notes.write_note")
    proxy.faults += [LOSE_REPLY, bad_gateway(), Cut(b'"status"')]
    call = await js("return ada.calls.create(write)")
    assert (call["status"], len(notes.calls), len(proxy.requests)) == ("succeeded", 1, 4)

    proxy.faults += [LOSE_REPLY, problem(429, "rate_limited", "Slow down.")]
    error = await failure("ada.calls.create(write)", options={"maxRetries": 1})
    assert (error["name"], error["status"], error["mayHaveRun"]) == ("RateLimited", 429, True)
    call = await js("return ada.calls.create({ ...write, idempotencyKey })", idempotencyKey=error["idempotencyKey"])
    assert (call["status"], len(notes.calls)) == ("succeeded", 2)


async def test_a_request_with_no_key_is_retried_only_if_it_cannot_have_run(failure, proxy, user):
    agent = await user.post("/v1/agents", {"name": "helper"})
    proxy.faults += [problem(429, "rate_limited", "Slow down.", {"Retry-After": "1"}), LOSE_REPLY]
    began = monotonic()
    error = await failure("ada.agents.update(id, { instructions: 'New.' })", id=agent["id"])
    assert monotonic() - began >= 1
    assert (error["code"], error["mayHaveRun"], len(proxy.requests)) == ("disconnected", True, 2)
    assert (await user.get(f"/v1/agents/{agent['id']}"))["version"] == 2


async def test_outcome_not_stored_and_a_long_retry_after_are_left_to_the_caller(failure, proxy):
    proxy.faults.append(problem(503, "outcome_not_stored", "Do not repeat it.", {"Retry-After": "0"}, call_id="call_1"))
    error = await failure("ada.calls.create(write)")
    assert (error["name"], error["callId"], error["mayHaveRun"]) == ("OutcomeNotStored", "call_1", True)
    proxy.faults.append(problem(429, "rate_limited", "Slow down.", {"Retry-After": "3600"}))
    assert ((await failure("ada.me()"))["retryAfterSeconds"], len(proxy.requests)) == (3600, 2)


async def test_errors_name_their_cause(failure, proxy, service, notes):
    error = await failure("ada.calls.create({ tool: 'notes.read_not' })")
    assert (error["name"], error["code"]) == ("NotFound", "unknown_tool")
    error = await failure("ada.runs.create({ input: 'Hi', agnet: 'helper' })")
    assert (error["problem"]["errors"][0]["field"], error["mayHaveRun"]) == ("agnet", False)
    for path in ("/v1", "/mcp", "/console"):
        assert re.search("Check (that )?the URL", (await failure("ada.me()", url=service.url + path))["message"])
    proxy.faults.append(Response("a secret", media_type="application/json"))
    error = await failure("ada.sessions.create()")
    assert (error["code"], error["mayHaveRun"], "a secret" in str(error)) == ("invalid_response", True, False)

    for reply, code, cause in [
        (bad_gateway(), "proxy_error", "502 with an HTML page.*may be down"),
        (HTMLResponse("<html>Sign in</html>"), "not_deputize", "200 with an HTML page.*Check the URL"),
        (JSONResponse({"detail": "Not Found"}, 404), "not_deputize", "404 with application/json"),
        (RedirectResponse("https://sso.test/login?state=1"), "redirected", r"to https://sso.test/login\. "),
    ]:
        for request in ("ada.me()", "ada.users.delete('ada')", "ada.events.stream().connect()"):
            proxy.faults.append(reply)
            error = await failure(request, options={"maxRetries": 0})
            assert (error["name"], error["code"]) == ("UnexpectedResponse", code)
            assert re.search(cause, error["message"])


async def test_a_service_that_is_down_or_silent_is_named(failure):
    with bind_loopback() as socket:
        down = await failure("ada.sessions.create()", url=url_of(socket), options={"maxRetries": 0})
        socket.listen()
        options = {"maxRetries": 0, "timeoutSeconds": 0.2}
        silent = await failure("ada.sessions.create()", url=url_of(socket), options=options)
        assert f"Could not connect to {url_of(socket)}: connect ECONNREFUSED" in down["message"]
    assert [(each["code"], each["mayHaveRun"]) for each in (down, silent)] == [
        ("unreachable", False),
        ("timeout", True),
    ]


async def test_a_wait_lasts_through_an_approval_and_an_outage(js, failure, proxy, user, notes):
    call = await user.call(**WRITE)
    error = await failure("ada.calls.wait(id, { timeoutSeconds: 0 })", id=call["id"])
    assert (error["name"], "still awaiting_approval" in error["message"]) == ("WaitTimeout", True)
    proxy.faults += [bad_gateway(), JSONResponse(call)]
    waiting = asyncio.create_task(js("return ada.calls.wait(id)", id=call["id"], options={"maxRetries": 0}))
    await until(lambda: len(proxy.requests) == 4)
    await user.approve(call["approval_id"])
    assert (await waiting)["status"] == "succeeded"


async def test_a_signal_ends_a_request_a_retry_a_wait_and_a_stream(failure, proxy, service, user, notes):
    call, soon = await user.call(**WRITE), "{ signal: AbortSignal.timeout(200) }"
    for request in (f"ada.calls.wait(id, {soon})", f"all(ada.events.stream({soon}))"):
        assert (await failure(request, id=call["id"], url=service.url))["name"] == "TimeoutError"
    assert (await failure("ada.calls.create({ ...write, signal: AbortSignal.abort() })"))["name"] == "AbortError"
    assert proxy.requests == []
    proxy.faults.append(problem(429, "rate_limited", "Slow down.", {"Retry-After": "50"}))
    assert (await failure(f"ada.me({soon})"))["name"] == "TimeoutError"


async def test_a_stream_that_is_cut_gives_each_stored_event_once(js, proxy, user, run):
    expected = [event["id"] for event in await user.events(run)]
    proxy.faults += [
        Cut(b"event: tool.started\ndata: ", further=20),
        bad_gateway(),
        Cut(b"event: tool.result\n", cleanly=True),
        None,  # Whether the run has ended.
        Cut(b"event: run.finished\n", cleanly=True),
    ]
    events = await js("return all(ada.runs.stream(id))", id=run["id"], options={"maxRetries": 0})
    assert [event["id"] for event in events] == expected
    assert (events[-1]["data"]["output"], list(proxy.faults)) == ("Zoë\u2028read it.", [])


async def test_a_stream_goes_on_from_a_kept_id_and_ends_if_nothing_is_left(js, run):
    code = """
        const first = ada.runs.stream(id);
        for await (const event of first) if (event.type === "tool.started") first.close();
        const rest = ada.runs.stream(id, { after: first.lastEventId });
        return [(await all(rest)).map(({ type }) => type), await all(ada.runs.stream(id, { after: rest.lastEventId }))];
    """
    assert await js(code, id=run["id"]) == [["tool.result", "message.completed", "run.finished"], []]


@pytest.mark.parametrize("role", ["member", "approver"])
async def test_a_users_stream_that_is_cut_before_its_first_event_loses_nothing(
    js, admin, proxy, user, notes, team, role
):
    await admin.patch(f"/v1/users/{user.name}", {"team": team, "role": role})
    await user.call(**WRITE)
    proxy.faults.append(Cut(b"\n\n", cleanly=True))
    code = """
        const events = await ada.events.stream({ signal: AbortSignal.timeout(30_000) }).connect();
        const call = await ada.calls.create(write);
        for await (const event of events) return [event.data.call_id, call.id];
    """
    heard, made = await js(code)
    assert (heard, "-" in proxy.requests[-1].headers["last-event-id"]) == (made, role == "approver")


async def test_a_stream_gives_up_when_it_is_refused_or_the_service_stays_away(js, proxy, stranger, run):
    read = partial(js, "await all(ada.runs.stream(id))", id=run["id"])
    with pytest.raises(HostFailed, match="NotFound"):
        await read(user=stranger.name)
    proxy.faults += [Cut(b"\n\n"), *[bad_gateway()] * 5]
    with pytest.raises(HostFailed, match="may be down"):
        await read(options={"maxRetries": 0, "reconnectSeconds": 0.1})


async def test_a_webhook_is_refused_unless_it_is_signed_and_fresh(js, failure):
    event = {"id": "evt_1", "type": "invoice.sent", "data": {"for": "Zoë"}}
    body, other = json.dumps(event, ensure_ascii=False), "whsec_b3RoZXI="
    headers = signed(body)
    headers["Webhook-Signature"] = f"v1,!! {signed(body, other)['Webhook-Signature']} {headers['Webhook-Signature']}"
    given = {"body": body, "secret": SECRET, "headers": headers}
    assert await js("return verifyWebhook(Buffer.from(body), headers, secret)", **given) == event

    hour = timedelta(hours=1)
    for wrong in (signed(body + " "), signed(body, other), signed(body, age=hour), signed(body, age=-hour), {}):
        error = await failure("verifyWebhook(body, new Headers(headers), secret)", **given | {"headers": wrong})
        assert error["name"] == "InvalidWebhook"
    assert "not a webhook's secret" in (await failure("verifyWebhook(body, headers, '')", **given))["message"]
    assert "express.raw" in (await failure("verifyWebhook(JSON.parse(body), headers, secret)", **given))["message"]
