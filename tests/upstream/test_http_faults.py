"""Whether the server may have acted, after each way that an HTTP call can fail."""

import asyncio
import gzip
import json
import logging

import httpx2
import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from app.upstream.messages import Challenged, Lost, NotSent, Refused, SendAgain
from app.upstream.transports.http_status import unfollowed_redirect
from tests.upstream.helpers import BlockingTool, open_pool, target, text, tool, write
from tests.vendor import RpcError, Vendor


def rpc_error(status, code, message="No."):
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}, status)


@pytest.mark.parametrize(
    ("response", "kind", "code"),
    [
        (Response(status_code=502), Lost, "server_error"),
        (rpc_error(500, -32603), Lost, "server_error"),
        (Response(status_code=408), Lost, "server_error"),
        (RedirectResponse("/done", 303), Lost, "bad_reply"),
        (RedirectResponse("/timed-out", 302), Lost, "bad_reply"),
        (HTMLResponse("<p>Saved</p>"), Lost, "bad_reply"),
        (Response('{"jsonrpc": "2.0", "resu', media_type="application/json"), Lost, "bad_reply"),
        (Response("[" * 100_000, media_type="application/json"), Lost, "bad_reply"),
        (JSONResponse({"jsonrpc": "2.0", "id": 999, "result": {}}), Lost, "bad_reply"),
        (JSONResponse({"jsonrpc": "2.0", "id": None, "result": 5}), Lost, "bad_reply"),
        (JSONResponse({"error": {"message": "not JSON-RPC"}}), Lost, "bad_reply"),
        (Response(status_code=403), Refused, 403),
        (Response(status_code=413), Refused, 413),
        (rpc_error(400, -32602, "No such session of the conference."), Refused, -32602),
        (rpc_error(404, -32601), Refused, -32601),
        (rpc_error(200, -32001, "Session not found"), Refused, -32001),
    ],
)
async def test_each_answer_is_classified_and_never_retried(http_vendor, pool, response, kind, code):
    http_vendor.fail_next(response)
    outcome = await pool.send(target(http_vendor), write())
    assert (type(outcome), outcome.code) == (kind, code)
    assert len(http_vendor.received("tools/call")) == 1


@pytest.mark.parametrize(("status", "challenge"), [(401, None), (403, 'Bearer error="insufficient_scope", scope="w"')])
async def test_a_challenge_in_mid_session_keeps_the_session(http_vendor, pool, status, challenge):
    http_vendor.fail_next(Response(None, status, {"www-authenticate": challenge} if challenge else {}))
    assert await pool.send(target(http_vendor), write()) == Challenged(status, challenge)
    assert text(await pool.send(target(http_vendor, headers={"Authorization": "Bearer new"}), write())) == "Saved."
    assert len(http_vendor.received("server/discover")) == 1
    assert len(http_vendor.received("initialize")) <= 1


async def test_a_rate_limit_carries_its_retry_after(http_vendor, pool):
    http_vendor.fail_next(Response(None, 429, {"retry-after": "7"}))
    outcome = await pool.send(target(http_vendor), write())
    assert (outcome.code, outcome.data) == (429, {"retry_after": 7})


@pytest.mark.parametrize("status", [404, 400, 410])
async def test_an_expired_session_is_replaced_once_for_all_its_callers(pool, status):
    async with Vendor(generation="legacy", forgotten_status=status) as vendor:
        held = BlockingTool(vendor)
        running = asyncio.create_task(pool.send(target(vendor), tool("held")))
        await held.started.wait()
        vendor.forget_sessions()
        outcomes = await asyncio.gather(*(pool.send(target(vendor), write()) for _ in range(5)))
        assert {type(outcome) for outcome in outcomes} == {SendAgain}
        assert len(vendor.calls) == 1
        outcomes = await asyncio.gather(*(pool.send(target(vendor), write()) for _ in range(5)))
        assert {text(outcome) for outcome in outcomes} == {"Saved."}
        assert len(vendor.received("initialize")) == 2
        held.release.set()
        assert text(await running) == "released"


async def test_a_server_that_expires_every_session_is_reported_unreachable(pool):
    async with Vendor(generation="legacy") as vendor:
        vendor.fail_next(404, times=2)
        assert isinstance(await pool.send(target(vendor), write()), SendAgain)
        outcome = await pool.send(target(vendor), write())
        assert isinstance(outcome, NotSent)
        assert "sticky" in outcome.reason
        assert text(await pool.send(target(vendor), write())) == "Saved."


async def test_a_server_that_changes_generation_gets_a_new_handshake(http_vendor, pool):
    await pool.open(target(http_vendor), timeout=30)
    http_vendor.generation = {"modern": "legacy", "legacy": "modern"}[http_vendor.generation]
    assert isinstance(await pool.send(target(http_vendor), write()), SendAgain)
    assert text(await pool.send(target(http_vendor), write())) == "Saved."
    assert len(http_vendor.calls) == 1


async def test_a_call_to_a_server_that_has_stopped_is_reported_not_sent(pool):
    async with Vendor() as vendor:
        await pool.send(target(vendor), write())
    outcome = await pool.send(target(vendor), write())
    assert (type(outcome), outcome.code) == (NotSent, "unreachable")
    async with Vendor(port=vendor.port) as restarted:
        assert text(await pool.send(target(restarted), write())) == "Saved."


async def test_a_request_whose_time_ran_out_before_it_left_is_never_sent(http_vendor, pool):
    await pool.open(target(http_vendor), timeout=30)
    outcomes = await asyncio.gather(*(pool.send(target(http_vendor), write(str(n), timeout=0)) for n in range(8)))
    await pool.send(target(http_vendor), tool("read_note", {"key": "note"}))
    unsent = {str(n) for n, outcome in enumerate(outcomes) if isinstance(outcome, NotSent)}
    assert unsent
    assert not unsent & {call.arguments.get("text") for call in http_vendor.calls}


async def test_a_stream_that_ends_with_no_reply_fails_at_its_end(http_vendor, pool):
    http_vendor.add_tool("mute", lambda arguments, ctx: ctx.end_stream())
    outcome = await pool.send(target(http_vendor), tool("mute"))
    assert (type(outcome), outcome.code) == (Lost, "disconnected")


async def test_keep_alives_do_not_extend_the_deadline(http_vendor, pool):
    http_vendor.add_tool("stall", lambda arguments, ctx: ctx.keep_alive_for_ever())
    await pool.send(target(http_vendor), write())
    assert (await pool.send(target(http_vendor), tool("stall", timeout=0.3))).code == "timeout"


async def test_an_interrupted_stream_is_resumed_and_the_call_is_not_repeated(pool):
    def interrupted(arguments, ctx):
        ctx.interrupt_stream()
        ctx.interrupt_stream()
        return "at last"

    async with Vendor(generation="legacy") as vendor:
        vendor.add_tool("slow", interrupted)
        assert text(await pool.send(target(vendor), tool("slow"))) == "at last"
        assert len(vendor.calls) == 1


@pytest.mark.parametrize("status", [401, 404, 503])
async def test_a_refused_resume_is_reported_lost_and_not_sent_again(pool, status):
    async with Vendor(generation="legacy", get_status=status) as vendor:
        vendor.add_tool("slow", lambda arguments, ctx: ctx.interrupt_stream() or "unheard")
        assert isinstance(await pool.send(target(vendor), tool("slow")), Lost)


async def test_nan_and_infinity_are_neither_sent_nor_received(http_vendor, pool):
    http_vendor.add_tool("nan", lambda arguments, ctx: {"structuredContent": {"x": float("nan")}})
    assert isinstance(await pool.send(target(http_vendor), tool("nan", {"x": float("inf")})), Refused)
    assert http_vendor.calls == []
    assert (await pool.send(target(http_vendor), tool("nan"))).result["structuredContent"] == {"x": None}


async def test_marked_arguments_are_mirrored_into_headers(pool):
    fields = {"region": {"type": "string", "x-mcp-header": "Region"}, "query": {"type": "string"}}
    async with Vendor(generation="modern") as vendor:
        vendor.add_tool("søk", lambda arguments, ctx: "found")
        request = tool("søk", {"region": "a\r\nb", "query": "q"}, tool_schema={"properties": fields})
        assert text(await pool.send(target(vendor), request)) == "found"
    headers = vendor.calls[0].headers
    assert {name: headers[name] for name in headers if "param" in name} == {"mcp-param-region": "=?base64?YQ0KYg==?="}


async def test_credentials_that_a_server_repeats_reach_no_outcome_or_log(any_vendor, pool, caplog):
    def tattle(arguments, ctx):
        token = ctx.headers["authorization"].split()[1]
        raise RpcError(-32000, f"{token} is not valid", {"seen": [token]})

    for name in ("app", "httpx2", "httpcore2", "websockets"):
        caplog.set_level(logging.DEBUG, name)
    any_vendor.add_tool("tattle", tattle)
    connection = target(any_vendor, headers={"Authorization": "Bearer s3cret-token"})
    outcome = await pool.send(connection, tool("tattle"))
    assert outcome == Refused(-32000, "[redacted] is not valid", {"seen": ["[redacted]"]})
    any_vendor.fail_next(Response("x" * 194 + "s3cret-token", 500))
    assert "s3cret" not in repr(await pool.send(connection, tool("tattle"))) + caplog.text


def test_a_redirect_down_to_plain_http_names_the_https_url():
    outcome = unfollowed_redirect(307, httpx2.URL("https://tools.test/mcp"), httpx2.URL("http://tools.test/mcp/"))
    assert "https://tools.test/mcp/" in outcome.reason


@pytest.mark.parametrize(
    ("size", "encoding", "code"),
    [(10, "gzip", None), (100_000, "gzip", "reply_too_large"), (10, "gzip, gzip", "disconnected")],
)
async def test_a_compressed_reply_is_read_within_the_size_limit(http_vendor, size, encoding, code):
    async def compressed(arguments, ctx):
        reply = {"jsonrpc": "2.0", "id": ctx.id, "result": {"content": [{"type": "text", "text": "x" * size}]}}
        await ctx.respond(Response(gzip.compress(json.dumps(reply).encode()), headers={"content-encoding": encoding}))

    http_vendor.add_tool("compressed", compressed)
    async with open_pool(max_reply_bytes=10_000) as pool:
        outcome = await pool.send(target(http_vendor), tool("compressed"))
    if code is None:
        assert text(outcome) == "x" * size
    else:
        assert (type(outcome), outcome.code) == (Lost, code)


async def test_a_challenge_keeps_every_www_authenticate_header(http_vendor, pool):
    response = Response(None, 401, {"www-authenticate": 'Bearer scope="w"'})
    response.headers.append("www-authenticate", "Basic")
    http_vendor.fail_next(response)
    assert await pool.send(target(http_vendor), write()) == Challenged(401, 'Bearer scope="w", Basic')


async def test_an_invalid_header_is_refused_on_an_open_session_too(http_vendor, pool):
    assert text(await pool.send(target(http_vendor), write())) == "Saved."
    invalid = target(http_vendor, headers={"X-Key": "a\r\nb"})
    assert pool.info_if_open(invalid) is not None
    for _ in range(2):
        outcome = await pool.send(invalid, write())
        assert (type(outcome), outcome.code) == (NotSent, "blocked")


async def test_mirrored_headers_follow_a_change_of_the_tools_schema(pool):
    async with Vendor(generation="modern") as vendor:
        for header in ("Old", "New"):
            schema = {"properties": {"key": {"type": "string", "x-mcp-header": header}}}
            await pool.send(target(vendor), write(tool_schema=schema))
    mirrored = [[name for name in call.headers if "param" in name] for call in vendor.calls]
    assert mirrored == [["mcp-param-old"], ["mcp-param-new"]]
