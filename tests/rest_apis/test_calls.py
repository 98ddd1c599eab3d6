import asyncio
import base64
import json
import time
from email.utils import formatdate

import pytest
from starlette.responses import JSONResponse, RedirectResponse, Response

from app.upstream.rest.results import seconds_to_wait
from tests.gateway.helpers import Mcp
from tests.providers import Call, Say
from tests.rest_apis.api import connect, list_api, notes_api, text_of
from tests.support.client import ADMIN_KEY
from tests.wrappers.helpers import load_module

pytestmark = pytest.mark.one_database

WRITE = ("notes.write_note", {"body": {"text": "hello"}})


async def test_a_read_runs_at_once_and_a_write_asks_first(connection, user, api):
    api.answers += [JSONResponse({"self": f"{api.url}/notes/a"}), Response(headers={"etag": "v7"})]
    read = await user.call("notes.read_note", {"name": "a/b c"})
    head = await user.call("notes.has_note", {"name": "a"})
    write = await user.call(*WRITE)

    assert read["result"]["structuredContent"] == json.loads(text_of(read)) == {"self": f"{api.url}/notes/a"}
    assert api.requests[0].scope["raw_path"] == b"/rest/3/notes/a%2Fb%20c"
    assert head["result"]["structuredContent"]["headers"]["etag"] == "v7"
    assert (write["status"], len(api.requests)) == ("awaiting_approval", 2)
    await user.approve(write["approval_id"])
    assert (await user.finished(write))["status"] == "succeeded"
    assert [json.loads(each.content) for each in api.requests if each.method == "POST"] == [{"text": "hello"}]
    assert "cannot be `.`" in (await user.call("notes.read_note", {"name": ".."}))["error"]["detail"]
    assert len(api.requests) == 3


async def test_each_kind_of_reply_becomes_a_result(connection, user, api):
    async def result(answer):
        api.answers.append(answer)
        return (await user.call("notes.list_notes"))["result"]

    many = [{"id": n, "text": "x" * 100} for n in range(12_000)]
    assert (await result(JSONResponse([1, 2])))["structuredContent"] == {"result": [1, 2]}
    assert (await result(JSONResponse(many)))["structuredContent"] == {"result": many}
    latin = await result(Response("café".encode("latin-1"), media_type="text/csv; charset=iso-8859-1"))
    assert (latin["content"], latin.get("structuredContent")) == ([{"type": "text", "text": "café"}], None)
    assert (await result(Response("{cut", media_type="application/json")))["content"][0]["text"] == "{cut"
    assert "HTTP 204" in (await result(Response(status_code=204)))["content"][0]["text"]
    [image] = (await result(Response(b"\x89PNG", media_type="image/png")))["content"]
    assert (image["type"], base64.b64decode(image["data"])) == ("image", b"\x89PNG")
    [file] = (await result(Response(b"%PDF\xff", media_type="application/pdf")))["content"]
    assert base64.b64decode(file["resource"]["blob"]) == b"%PDF\xff"
    [unlabelled] = (await result(Response(b"%PDF\xff")))["content"]
    assert unlabelled["resource"]["blob"] == file["resource"]["blob"]
    for status in (404, 500):
        failed = await result(JSONResponse({"message": "No."}, status))
        assert (failed["isError"], failed["structuredContent"]) == (True, {"message": "No."})
        assert f"HTTP {status}" in failed["content"][0]["text"]


async def test_paging_links_and_the_time_to_wait_come_first(connection, user, api):
    link = f'<{api.url}/notes?page=1>; rel="prev", <{api.url}/notes?page=3>; rel="next"'
    api.answers += [JSONResponse([], headers={"link": link, "x-total-count": "90", "set-cookie": "a=b"})]
    api.answers += [JSONResponse({}, 429, headers={"retry-after": "17"})]

    page, limited = await user.call("notes.list_notes", {"page": 2}), await user.call("notes.list_notes")

    assert text_of(page).startswith("There is a next page. For it, call this tool again with page=3\nx-total-count: 90")
    assert link in text_of(page)
    assert "a=b" not in json.dumps(page)
    assert (limited["status"], len(api.requests)) == ("failed", 2)
    assert "Wait 17 seconds" in text_of(limited)


def test_the_time_to_wait_is_read_from_a_date_or_a_timestamp():
    soon = time.time() + 600
    given = [{"retry-after": formatdate(soon, usegmt=True)}, {"x-ratelimit-reset": str(int(soon))}]
    for headers in [*given, {"retry-after": "soon", "x-ratelimit-reset": str(int(soon * 1000))}]:
        assert seconds_to_wait(headers) == pytest.approx(600, abs=30)
    assert seconds_to_wait({"retry-after": "-1"}) is None


async def test_a_write_is_sent_once_and_is_unknown_unless_the_api_refused_it(deployment, api):
    async def never():
        await asyncio.Event().wait()

    config = "[[policy.tools]]\nserver = '*'\ntool = 'write_note'\ntimeout_seconds = 1"
    admin = (await deployment.start(config=config, max_reply_bytes=100_000, breaker_failures=50)).admin
    await connect(user := admin.as_user(), await list_api(admin, api))
    await user.allow("notes.write_note")
    cases = [
        (Response(status_code=500), "unknown"),
        (Response(status_code=503), "unknown"),
        (never, "unknown"),
        (Response("x" * 200_000), "unknown"),
        (RedirectResponse(f"{api.url}/notes/new", 303), "unknown"),
        (RedirectResponse(f"{api.url}/notes/", 307), "failed"),
        (Response(status_code=422), "failed"),
        (Response(status_code=429), "failed"),
    ]
    for sent, (answer, status) in enumerate(cases, 1):
        api.answers.append(answer)
        assert ((await user.finished(await user.call(*WRITE)))["status"], len(api.requests)) == (status, sent)

    api.answers.append(Response(status_code=503))
    assert (await user.finished(await user.call("notes.list_notes")))["status"] == "succeeded"


async def test_a_read_follows_redirects_only_on_its_own_origin(admin, user, api):
    api.secure(key={"type": "apiKey", "in": "query", "name": "key"})
    await connect(user, await list_api(admin, api), auth={"type": "bearer", "token": "the-users-key"})
    async with notes_api() as other:
        api.answers += [
            RedirectResponse("/rest/3/moved?a=1", 301),
            RedirectResponse(f"{other.url}/x?key=the-users-key"),
        ]
        call = await user.call("notes.list_notes")

    assert [each.url.query for each in api.requests] == ["key=the-users-key", "a=1&key=the-users-key"]
    assert (call["status"], other.requests) == ("failed", [])
    assert f"not followed: {other.url}/x?key=[redacted]" in text_of(call)

    api.guard = lambda request: RedirectResponse(request.url.path)
    assert (await user.call("notes.list_notes"))["status"] == "failed"
    assert len(api.requests) == 2 + 6


async def test_the_gateway_and_a_program_get_the_same_result(connection, user, api, model):
    api.guard = lambda request: JSONResponse([{"id": 7}])
    mcp = Mcp(user)
    params = {"name": "notes__list_notes", "arguments": {"page": 2}}
    reply = (await mcp.post(mcp.message("tools/call", params))).json()
    model.script(Call("run_code", {"code": "(await notes__list_notes(page=2))['result'][0]['id'] * 6"}), Say("Done."))
    await user.run(code_mode=True)

    assert reply["result"]["structuredContent"] == {"result": [{"id": 7}]}
    assert model.requests[-1].tool_results == ["42"]
    assert [each.url.query for each in api.requests] == ["page=2"] * 2


async def test_generated_wrappers_call_operations(service, admin, user, api):
    parameters = [{"name": "X-Trace", "in": "header"}, {"name": "from", "in": "query", "schema": {"type": "string"}}]
    api.document["paths"]["/me"]["get"] |= {"operationId": "users/get-me", "parameters": parameters}
    connection = await connect(user, await list_api(admin, api))
    await user.allow("notes.write_note")
    notes = load_module((await user.send("GET", f"/v1/connections/{connection['id']}/wrappers.py")).text)
    caller = notes.HttpCaller(service.url, ADMIN_KEY, user=user.name, client=user.http)
    api.answers += [JSONResponse({"login": "ada"}), JSONResponse([7]), JSONResponse({"id": 1}, 201)]
    api.answers += [JSONResponse({"message": "No such note."}, 404)]

    assert await notes.users_get_me(caller, X_Trace="t", from_="today") == {"login": "ada"}
    assert await notes.list_notes(caller, page=2) == {"result": [7]}
    assert await notes.write_note(caller, body={"text": "hello"}) == {"id": 1}
    with pytest.raises(notes.CallFailed, match="No such note"):
        await notes.read_note(caller, name="a")

    me, _, write, _ = api.requests
    assert (me.headers["x-trace"], me.url.query, json.loads(write.content)) == ("t", "from=today", {"text": "hello"})
