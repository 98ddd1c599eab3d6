"""A request is authenticated and counted before its body is read, and one user's requests take only a share."""

import asyncio
import hashlib
import json
import re
from contextlib import AsyncExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlmodel import select
from websockets.asyncio.client import connect

from app.api import body_fields
from app.api.admission import MAX_ANONYMOUS_BODY_BYTES, AdmittedRoute
from app.api.application import ROUTERS
from app.api.openapi import DescribedApi
from app.auth.models import IdempotencyRecord
from app.core import jsontext
from app.gateway.oauth import routes as oauth_routes
from tests.gateway.helpers import Mcp, first_text
from tests.support.raw_http import head, raw_connection
from tests.support.stalling import READ_ONLY, Stall
from tests.support.waiting import until

pytestmark = pytest.mark.one_database

MIB = 1024 * 1024
ROUTES = [route for router in ROUTERS for route in router.routes]
TAKE_A_BODY_FROM_ANYONE = {
    "POST /v1/sign-in",
    "POST /v1/logout",
    "POST /v1/invitations/inspect",
    "POST /v1/invitations/accept",
    "POST /oauth/token",
    "POST /oauth/revoke",
    "POST /oauth/register",
}


def with_bodies(service):
    routes = [*ROUTES, *oauth_routes.create_app(service.services).routes]
    found = {f"{method} {route.path}" for route in routes for method in route.methods - {"GET", "HEAD", "OPTIONS"}}
    return found | {"POST /mcp", "POST /mcp/{name}"}


async def reply_before_body(service, route, headers=None, length=1000):
    """The status is 100 if the service asks for the body."""
    method, path = re.sub(r"\{.*?\}", "x", route).split()
    request = head(method, path, {"expect": "100-continue"} | (headers or {}), length)
    async with raw_connection(service.url, request) as connection:
        return await connection.reply()


def test_every_route_has_the_class_that_admits_requests(service):
    assert [route.path for route in ROUTES if not isinstance(route, AdmittedRoute)] == []
    for route in filter(lambda route: route.body_field, ROUTES):
        body_fields.check_count(service.services.settings, route.body_field.field_info.annotation, {})


@pytest.mark.parametrize("headers", [{}, {"authorization": "Bearer wrong"}])
async def test_no_route_asks_a_stranger_for_a_body_but_those_listed(service, headers):
    statuses = {route: (await reply_before_body(service, route, headers)).status for route in with_bodies(service)}
    assert statuses.pop("POST /oauth/authorize") == 303
    assert {route: status for route, status in statuses.items() if status != 401} == dict.fromkeys(
        TAKE_A_BODY_FROM_ANYONE, 100
    )


@pytest.mark.parametrize("route", sorted(TAKE_A_BODY_FROM_ANYONE))
async def test_a_stranger_may_send_only_a_small_body(service, route):
    async def chunks():
        yield b" " * (MAX_ANONYMOUS_BODY_BYTES + 1)

    assert (await reply_before_body(service, route, length=MAX_ANONYMOUS_BODY_BYTES + 1)).status == 413
    assert (await service.admin.http.post(route.split()[1], content=chunks())).status_code == 413


async def test_a_stranger_who_sends_the_whole_body_anyway_reads_the_refusal(service):
    assert (await service.admin.http.post("/v1/runs", content=b"[" + b"[]," * (10 * MIB))).status_code == 401


@pytest.mark.parametrize("path", ["/docs", "/openapi.json"])
async def test_a_document_for_strangers_is_built_once(service, monkeypatch, path):
    first = await service.admin.http.get(path)
    monkeypatch.setattr(DescribedApi, "openapi", None)
    again = await service.admin.http.get(path)
    assert (first.status_code, again.status_code, again.content) == (200, 200, first.content)


@pytest.mark.parametrize("route", ["POST /v1/runs", "POST /mcp"])
async def test_a_user_past_the_rate_limit_is_not_asked_for_a_body(deployment, route):
    service = await deployment.start(worker=False, rate_limit=1)
    headers = service.admin.as_user().headers
    # Three, since the count starts again with each minute.
    assert {(await reply_before_body(service, route, headers)).status for _ in range(3)} == {100, 429}


JSON = st.recursive(
    st.none() | st.integers(0, 10**9) | st.text('a,[]{}"\\\né'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('a,["\\'), inner),
)


def count(value):
    items = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(sum(map(count, items)), 1) if isinstance(items, list) else 1


@settings(derandomize=True, deadline=None, database=None)
@given(JSON, st.integers(0, 40))
def test_values_and_depth_are_measured_wherever_a_slice_ends(value, offset):
    data = b" " * (64 * 1024 - offset) + json.dumps(value, ensure_ascii=False).encode()
    assert list(jsontext.measure(data))[-1] == (count(value), jsontext.depth(value), data.isascii())


@pytest.mark.parametrize("path", ["/v1/runs", "/mcp"])
@pytest.mark.parametrize(
    "body",
    [b"[" + b"[]," * MIB, ("[" + "0," * 300_000).encode("utf-16"), b"[" + (b"9" * 4000 + b",") * 500],
    ids=["arrays", "utf-16", "long numbers"],
)
async def test_too_many_values_are_refused(user, path, body):
    response = await user.send("POST", path, content=body)
    assert response.status_code == 413
    assert "DEPUTIZE_MAX_JSON_VALUES" in response.text


async def test_text_and_rows_in_arguments_are_not_counted_as_fields(user, vendor):
    vendor.add_tool("load", lambda arguments, ctx: "Loaded.", annotations=READ_ONLY)
    await user.connect(vendor.url)
    await user.allow("notes.*")
    arguments = {"csv": '1,"[a]",{b},\\\n' * 150_000, "rows": [{"id": number} for number in range(15_000)]}

    assert (await user.call("notes.load", arguments))["status"] == "succeeded"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/calls", dict.fromkeys(map(str, range(30_000)), 0)),
        ("/v1/runs", {"input": [dict.fromkeys(map(str, range(1000)), 0)] * 30}),
        ("/v1/runs", {"tool_options": {"output_schema": dict.fromkeys(map(str, range(30_000)), 0)}}),
        ("/v1/agui", {"messages": [{}] * 30_000}),
    ],
    ids=["unknown fields", "in a union", "in a mapping", "empty objects"],
)
async def test_too_many_fields_are_refused_before_each_is_checked(user, path, body):
    assert (await user.post(path, body, expect=413))["code"] == "too_many_values"


@pytest.mark.parametrize("size", [10, 100_000])
async def test_the_stored_digest_of_a_body_is_the_same_at_any_size(service, user, size):
    body = {"name": f"sized-{size}", "instructions": "é" * size, "code_mode": False}
    await user.post("/v1/agents", body, headers={"Idempotency-Key": "k"})
    user_id = (await user.get("/v1/me"))["id"]

    [record] = await service.services.db.all(select(IdempotencyRecord).where(IdempotencyRecord.user_id == user_id))

    assert record.request_digest == hashlib.sha256((record.id + json.dumps(body, sort_keys=True)).encode()).hexdigest()


async def test_one_users_open_requests_are_limited_and_streams_do_not_count(deployment, vendor):
    service = await deployment.start(max_open_requests=2)
    user, mcp_stall, api_stall = service.admin.as_user(), Stall(), Stall()
    vendor.add_tool("first", mcp_stall, annotations=READ_ONLY)
    vendor.add_tool("second", api_stall, annotations=READ_ONLY)
    await user.connect(vendor.url)
    await user.allow("notes.*")
    mcp = Mcp(user)

    async with user.stream("/v1/events"), mcp.stream(mcp.message("subscriptions/listen", {"notifications": {}})):
        going = asyncio.gather(mcp.call("notes__first"), user.call("notes.second"))
        await asyncio.gather(mcp_stall.arrived.wait(), api_stall.arrived.wait())
        for route in ("GET /v1/runs/run_1?wait=60", "POST /mcp"):
            refusal = await reply_before_body(service, route, user.headers)
            assert (refusal.status, refusal.code, refusal.headers["retry-after"]) == (
                429,
                "too_many_open_requests",
                "1",
            )
        await service.admin.as_user().get("/v1/me")
        await service.admin.get("/v1/me")
        mcp_stall.release.set()
        api_stall.release.set()
        await going
        await user.get("/v1/me")

    await until(lambda: not service.services.open_requests.by_caller)


async def test_requests_on_a_websocket_count_as_open_too(deployment, vendor):
    service = await deployment.start(max_open_requests=1)
    user = service.admin.as_user()
    vendor.add_tool("slow", stall := Stall(), annotations=READ_ONLY)
    await user.connect(vendor.url)
    await user.allow("notes.*")
    mcp, url = Mcp(user), service.url.replace("http", "ws") + "/mcp"

    async with connect(url, additional_headers=user.headers, proxy=None) as socket:
        await socket.send(json.dumps(mcp.message("tools/call", {"name": "notes__slow"})))
        await stall.arrived.wait()
        await socket.send(json.dumps(second := mcp.message("tools/list")))
        refusal = json.loads(await socket.recv())
        stall.release.set()
        assert (refusal["id"], refusal["error"]["data"]["code"]) == (second["id"], "too_many_open_requests")
        assert "result" in json.loads(await socket.recv())
        await user.get("/v1/me")


async def test_one_users_bodies_take_only_a_share_of_memory(deployment):
    service = await deployment.start(worker=False, max_bytes_in_flight=MIB)
    user, requests = service.admin.as_user(), service.services.open_requests

    async def begin(stack, who, length):
        request = head("POST", "/v1/runs", who.headers | {"expect": "100-continue"}, length)
        return (await (await stack.enter_async_context(raw_connection(service.url, request))).reply()).status

    async with AsyncExitStack() as stack:
        assert await begin(stack, user, MIB // 2) == 100
        for route in ("POST /v1/runs", "POST /mcp"):
            assert (await reply_before_body(service, route, user.headers, MIB)).code == "too_many_bytes_in_flight"
        assert (await user.post("/v1/calls", [0] * 10_000, expect=429))["code"] == "too_many_bytes_in_flight"
        await user.post("/v1/calls", "a" * (MIB // 4), expect=422)
        await user.post("/v1/calls", "a" * (MIB // 4) + "😀", expect=429)
        assert await begin(stack, user, MIB // 4) == 100
        # One request alone fits whatever its size. With so much held, each user's share is then smaller.
        assert await begin(stack, service.admin.as_user(), 2 * MIB) == 100
        assert await begin(stack, user, MIB // 8) == 429

    await until(lambda: not requests.by_caller)
    assert (requests.total.bytes, requests.total.sockets) == (0, 0)


async def test_gateway_replies_that_are_not_read_take_only_a_share_of_memory(deployment, vendor):
    service = await deployment.start(max_bytes_in_flight=MIB)
    user, text = service.admin.as_user(), "x" * (8 * MIB)
    vendor.add_tool("large", lambda arguments, ctx: text, annotations=READ_ONLY)
    await user.connect(vendor.url)
    await user.allow("notes.*")
    mcp = Mcp(user)
    message = mcp.message("tools/call", {"name": "notes__large"})
    headers, body = user.headers | mcp.headers(message) | {"accept": "application/json"}, json.dumps(message).encode()

    async with raw_connection(service.url, head("POST", "/mcp", headers, len(body)) + body) as slow:
        await until(lambda: service.services.open_requests.total.bytes > len(text))
        assert (await mcp.error("tools/list"))["data"]["code"] == "too_many_bytes_in_flight"
        assert first_text(json.loads((await slow.reply()).body)["result"]) == text

    assert "notes__large" in await mcp.tool_names()
