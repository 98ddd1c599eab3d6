"""Finding out what a server speaks, and saying why when nothing works."""

import asyncio

import pytest
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response

from app.upstream.messages import Challenged, NotSent, ServerInfo, UpstreamTarget
from tests.support.http import free_port, serving
from tests.support.waiting import until
from tests.upstream.helpers import DIALECTS, open_pool, target, text, write
from tests.vendor import RequireHeaders, RpcError, Vendor


@pytest.mark.parametrize(
    ("options", "dialect"),
    [
        ({"generation": "both"}, "http/2026-07-28"),
        ({"generation": "legacy", "legacy_version": "2025-03-26"}, "http/2025-03-26"),
        (DIALECTS["old-sse"], "sse/2024-11-05"),
        (DIALECTS["modern-websocket"], "websocket/2026-07-28"),
        (DIALECTS["legacy-websocket"], "websocket/2025-11-25"),
    ],
)
async def test_the_dialect_is_found_and_then_saves_probing(pool, options, dialect):
    async with Vendor(instructions="Be kind.", **options) as vendor:
        info = await pool.open(target(vendor), timeout=30)
        assert info == ServerInfo(dialect, "vendor", "1.0", info.capabilities, "Be kind.")
        assert "tools" in info.capabilities
        vendor.requests.clear()
        assert await pool.open(target(vendor, "other", dialect=dialect), timeout=30) == info
        assert len(vendor.received("server/discover") + vendor.received("initialize")) == 1


@pytest.mark.parametrize("answer", [400, 403, 404, 405, 500, 200, -32601, -32600])
async def test_any_refusal_of_the_probe_falls_back_and_is_remembered(pool, answer):
    async with Vendor(generation="legacy", probe_answer=answer) as vendor:
        assert text(await pool.send(target(vendor), write())) == "Saved."
        vendor.forget_sessions()
        await pool.send(target(vendor), write())
        assert text(await pool.send(target(vendor), write())) == "Saved."
        assert len(vendor.received("server/discover")) == 1


@pytest.mark.parametrize("dialect", ["http/2025-11-25", "http/2026-07-28", "sse/2024-11-05", "nonsense"])
async def test_a_stale_dialect_is_only_a_first_guess(http_vendor, pool, dialect):
    assert text(await pool.send(target(http_vendor, dialect=dialect), write())) == "Saved."


async def test_a_probe_refused_with_a_shared_revision_is_repeated(pool):
    async with Vendor(generation="modern") as vendor:
        error = {"code": -32022, "message": "Unsupported", "data": {"supported": ["2026-07-28"]}}
        vendor.fail_next(JSONResponse({"jsonrpc": "2.0", "id": 1, "error": error}, 400), method="server/discover")
        assert isinstance(await pool.open(target(vendor), timeout=30), ServerInfo)
        assert not vendor.received("initialize")


@pytest.mark.parametrize(
    ("page", "code", "said"),
    [
        (HTMLResponse("<h1>Welcome</h1>"), "not_mcp", "a web page"),
        (JSONResponse({"status": "ok"}), "not_mcp", "no MCP reply"),
        (HTMLResponse("<h1>Not found</h1>", 404), "not_mcp", "HTTP 404"),
        (PlainTextResponse("Unknown client", 403), "access_refused", "Unknown client"),
        (Response(status_code=503), "unreachable", "HTTP 503"),
        (Response(status_code=429), "unreachable", "HTTP 429"),
        (Response(status_code=302), "redirected", "no usable address"),
    ],
)
async def test_a_page_that_is_no_mcp_server_is_named_as_such(pool, page, code, said):
    async with serving(page) as url:
        outcome = await pool.send(UpstreamTarget("connection", url), write())
    assert (type(outcome), outcome.code) == (NotSent, code)
    assert said in outcome.reason


async def test_an_unknown_revision_is_named(pool):
    async with Vendor(generation="legacy", legacy_version="1999-01-01") as vendor:
        assert "1999-01-01" in (await pool.open(target(vendor), timeout=30)).reason


async def test_a_servers_own_reason_for_refusing_is_passed_on(pool):
    def refuse(params, ctx):
        raise RpcError(-32000, "This workspace is suspended.")

    async with Vendor(generation="legacy") as vendor:
        vendor.methods["initialize"] = refuse
        assert "workspace is suspended" in (await pool.open(target(vendor), timeout=30)).reason


@pytest.mark.parametrize("scheme", ["http", "ws"])
async def test_a_closed_port_is_unreachable_and_the_urls_key_is_not_repeated(pool, scheme):
    outcome = await pool.send(
        UpstreamTarget("connection", f"{scheme}://127.0.0.1:{free_port()}/s3cret?key=s3cret"), write()
    )
    assert (type(outcome), outcome.code) == (NotSent, "unreachable")
    assert "refused" in outcome.reason
    assert "s3cret" not in outcome.reason


async def test_every_transport_passes_the_guard(any_vendor):
    async with open_pool(allow_hosts=[]) as pool:
        outcome = await pool.send(target(any_vendor), write())
    assert (outcome.code, any_vendor.requests) == ("blocked", [])
    assert "DEPUTIZE_ALLOW_HOSTS" in outcome.reason


@pytest.mark.parametrize("value", ["s3cret\r\nx-more: 1", "s3cret\n", "s3cret—"])
async def test_an_invalid_header_is_refused_without_quoting_it(http_vendor, pool, value):
    outcome = await pool.send(target(http_vendor, headers={"Authorization": value}), write())
    assert (type(outcome), http_vendor.requests) == (NotSent, [])
    assert "s3cret" not in outcome.reason


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_challenge_to_one_connection_leaves_another_alone(pool, dialect):
    auth = RequireHeaders({"authorization": "Bearer good"}, challenge='Bearer realm="notes"')
    async with Vendor(auth=auth, **DIALECTS[dialect]) as vendor:
        assert await pool.send(target(vendor, "eve"), write()) == Challenged(401, 'Bearer realm="notes"')
        assert text(await pool.send(target(vendor, "ada", headers=auth.headers), write())) == "Saved."
        assert isinstance(await pool.send(target(vendor, "eve"), write()), Challenged)


@pytest.mark.parametrize("status", [307, 308])
async def test_a_redirect_within_the_origin_is_followed_once(http_vendor, pool, status):
    http_vendor.redirect = (status, "/mcp/")
    assert text(await pool.send(target(http_vendor), write())) == "Saved."
    assert [seen.path for seen in http_vendor.requests].count("/mcp") == 1


async def test_other_redirects_are_named_and_get_no_credentials(pool):
    async with Vendor() as elsewhere, Vendor(redirect=(307, f"{elsewhere.url}?ticket=1")) as vendor:
        outcome = await pool.send(target(vendor, headers={"Authorization": "Bearer token"}), write())
        assert (outcome.code, elsewhere.requests) == ("redirected", [])
        assert f"redirects to {elsewhere.url}. " in outcome.reason
        vendor.redirect = (301, "/mcp/")
        assert f"{vendor.url}/" in (await pool.send(target(vendor), write())).reason
        vendor.redirect = (307, "/mcp")
        assert "loop" in (await pool.send(target(vendor), write())).reason


async def test_an_old_server_cannot_send_our_messages_to_another_origin(pool):
    async with Vendor() as elsewhere, Vendor(transport="sse", sse_endpoint=elsewhere.url) as vendor:
        assert ((await pool.send(target(vendor), write())).code, elsewhere.requests) == ("redirected", [])


@pytest.mark.parametrize("status", [400, 404, 405, 500])
async def test_calls_work_when_the_get_stream_is_refused(pool, status):
    async with Vendor(generation="legacy", get_status=status) as vendor:
        assert text(await pool.send(target(vendor), write())) == "Saved."


async def test_a_stalled_handshake_is_not_a_lost_call_and_holds_up_no_other(pool):
    async with Vendor() as stalled, Vendor() as healthy:
        stalled.methods["server/discover"] = stalled.methods["initialize"] = lambda *_: asyncio.Event().wait()
        waiting = asyncio.create_task(pool.send(target(stalled, "stalled"), write()))
        await until(lambda: stalled.requests)
        assert text(await pool.send(target(healthy), write())) == "Saved."
        for key in ("stalled", "fresh"):
            outcome = await pool.send(target(stalled, key), write(timeout=0.2))
            assert (type(outcome), outcome.code) == (NotSent, "unreachable")
        await pool.aclose()
        assert isinstance(await waiting, NotSent)
        assert stalled.calls == []


async def test_sessions_belong_to_connections_and_end_when_idle():
    async with Vendor(generation="legacy") as vendor, open_pool(idle_seconds=0.1) as pool:
        for key in ("ada", "bo"):
            await pool.send(target(vendor, key), write())
        assert len({call.headers["mcp-session-id"] for call in vendor.calls}) == 2
        await until(lambda: not vendor.peers)
        assert text(await pool.send(target(vendor, "ada"), write())) == "Saved."
