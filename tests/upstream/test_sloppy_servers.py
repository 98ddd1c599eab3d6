"""Servers that bend the handshake, JSON-RPC, event streams or status codes, as public bug reports describe them."""

import asyncio
import json

import httpx2
import pytest
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse

from app.upstream.messages import Challenged, Lost, NotSent, Refused, Replied, SendAgain
from app.upstream.transports.http_status import join_url
from tests.upstream.helpers import target, text, tool, write
from tests.vendor import RpcError, Vendor

KEY = {"Authorization": "Bearer good-key"}


def rpc_error(status, code, message, data=None):
    error = {"code": code, "message": message, "data": data}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status)


class Gate:
    """Stands before a vendor. `check(request, message)` returns a response to send in its place, or None."""

    def __init__(self, check):
        self._check = check

    def routes(self, vendor):
        return []

    async def check(self, request, message):
        return self._check(request, message or {})


def refusing_offers(is_accepted, refusal):
    return Gate(
        lambda _, sent: refusal if sent.get("method") == "initialize" and not is_accepted(sent["params"]) else None
    )


def only(version):
    return lambda params: params["protocolVersion"] == version


def no_form(params):
    return not params["capabilities"].get("elicitation")


HANDSHAKES = {
    "a list of revisions": (only("2025-06-18"), rpc_error(200, -32602, "No", {"supported": ["2025-06-18"]}), 2),
    "a revision in words": (only("2024-11-05"), PlainTextResponse("Not 2025-11-25: use 2024-11-05", 400), 2),
    "a plain 400": (only("2025-03-26"), Response(status_code=400), 4),
    "a strict reader of capabilities": (no_form, rpc_error(200, -32603, 'Unrecognized field "form"'), 2),
    "a strict reader that knows no extensions": (
        lambda params: (
            list(params["capabilities"].get("elicitation", ())) == ["form", "url"]
            and "extensions" not in params["capabilities"]
        ),
        rpc_error(200, -32603, 'Unrecognized field "extensions"'),
        2,
    ),
    "a crash on capabilities": (no_form, Response(status_code=500), 2),
    "no capabilities on the newest revision": (
        lambda params: only("2025-11-25")(params) and not params["capabilities"],
        Response(status_code=422),
        6,
    ),
}


@pytest.mark.parametrize(("is_accepted", "refusal", "offers"), HANDSHAKES.values(), ids=HANDSHAKES)
async def test_a_refused_handshake_gets_an_older_plainer_one(pool, is_accepted, refusal, offers):
    async with Vendor(generation="legacy", auth=refusing_offers(is_accepted, refusal)) as vendor:
        assert text(await pool.send(target(vendor), write())) == "Saved."
        assert len(vendor.received("initialize")) == offers


@pytest.mark.parametrize("transport", ["http", "sse", "websocket"])
async def test_each_transport_offers_again_and_a_last_refusal_does_not_blame_the_url(pool, transport):
    async with Vendor(generation="legacy", transport=transport) as vendor:
        accept, supported = vendor.methods["initialize"], ["2025-03-26"]

        def initialize(params, ctx):
            if params["protocolVersion"] not in supported:
                raise RpcError(-32602, "Unsupported protocol version", {"supported": supported})
            return accept(params, ctx)

        vendor.methods["initialize"] = initialize
        assert text(await pool.send(target(vendor), write())) == "Saved."
        supported = ["2031-01-01"]
        assert await pool.open(target(vendor, "other"), timeout=30) == NotSent(
            "handshake_refused", "The server refused the MCP handshake. Unsupported protocol version."
        )


@pytest.mark.parametrize("version", [None, "2026-07-28"])
async def test_a_handshake_that_names_no_revision_of_its_kind_gets_the_one_offered(pool, version):
    async with Vendor(generation="legacy", legacy_version=version) as vendor:
        assert (await pool.open(target(vendor), timeout=30)).dialect == "http/2025-11-25"


async def test_a_401_for_the_unknown_probe_alone_does_not_reject_a_key(pool):
    async with Vendor(generation="legacy", probe_answer=401) as vendor:
        assert text(await pool.send(target(vendor, headers=KEY), write())) == "Saved."


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_a_balancers_cookie_is_kept_for_one_connection(pool, transport):
    routes = {}

    class Balanced(Vendor):
        async def __call__(self, scope, receive, send):
            async def with_cookie(message):
                if message["type"] == "http.response.start" and "route=" not in scope["seen"].headers["cookie"]:
                    routes[scope["seen"].headers["x-who"]] = route = f"route={len(routes)}-{len(self.requests)}"
                    cookies = [f"{route}; Path=/; HttpOnly; Partitioned", "gone=1; Max-Age=0", "own=theirs; Path=/"]
                    message["headers"] = [*message["headers"], *((b"set-cookie", each.encode()) for each in cookies)]
                await send(message)

            with_cookie.__self__ = send.__self__
            await super().__call__(scope, receive, with_cookie)

    async with Balanced(generation="legacy", transport=transport) as vendor:
        for who in ("ada", "bo", "ada"):
            await pool.send(target(vendor, who, headers={"x-who": who, "Cookie": "own=1"}), write())
    assert [call.headers["cookie"] for call in vendor.calls] == [
        f"own=1; {routes[who]}" for who in ("ada", "bo", "ada")
    ]
    assert routes["ada"] != routes["bo"]


REPLY = '{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"søt"}]}}'
NOTICE = '{"jsonrpc":"2.0","method":"notifications/message","params":{}}'
STREAM = "text/event-stream"


async def answered_with(pool, vendor, body, media_type="application/json", *, held_open=False):
    async def chunks(id):
        for chunk in [body] if isinstance(body, str) else body:
            yield chunk.replace("ID", str(id)).encode()
            await asyncio.sleep(0.01)  # So that each is read by itself.
        if held_open:
            await asyncio.Event().wait()

    headers = {"content-type": media_type}
    vendor.add_tool("odd", lambda arguments, ctx: ctx.respond(StreamingResponse(chunks(ctx.id), headers=headers)))
    outcome = await pool.send(target(vendor), tool("odd"))
    assert len(vendor.calls) == 1
    return outcome


READABLE = {
    "no blank line": (f"event: message\ndata: {REPLY}\n", STREAM),
    "no line break": (f"data:{REPLY}", STREAM),
    "two messages in one event": (f"data: {NOTICE}\ndata: {REPLY}\n\n", STREAM),
    "a byte order mark": (f"\ufeffdata: {REPLY}\r\n\r\n", STREAM),
    "a wrong charset": (f"data: {REPLY}\n\n", f"{STREAM}; charset=ISO-8859-1"),
    "an event over several lines": (["data: " + REPLY[:-3].replace("[", "[\ndata: "), "\ndata: ]}}\n\n"], STREAM),
    "JSON labelled as a stream": (json.dumps(json.loads(REPLY.replace("ID", '"ID"')), indent=2), STREAM),
    "a stream labelled as JSON": (f": hi\nevent: message\ndata: {REPLY}\n\n", "application/json"),
    "a message on each line": (f"{NOTICE}\n{REPLY}\n", "application/x-ndjson"),
    "a float for an id": (REPLY.replace("ID", "ID.0"), "text/plain"),
    "the method repeated": (REPLY.replace("ID", 'ID,"method":"tools/call"'), "application/json"),
    "an empty error": (REPLY.replace("ID", 'ID,"error":{"code":0,"message":""}'), "application/json"),
    "text for content": ('{"id":ID,"result":{"content":"søt"}}', "application/json"),
}


@pytest.mark.parametrize(("body", "media_type"), READABLE.values(), ids=READABLE)
async def test_a_sloppy_reply_is_read(pool, vendor, body, media_type):
    assert text(await answered_with(pool, vendor, body, media_type)) == "søt"


async def test_an_unterminated_event_is_read_though_the_stream_stays_open(pool, vendor):
    body = [f"data: {NOTICE}\n\ndata: {REPLY[:30]}", REPLY[30:]]
    assert text(await answered_with(pool, vendor, body, STREAM, held_open=True)) == "søt"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ('"error":"No credit"', Refused(-32603, "No credit")),
        ('"error":{"code":"-32602","data":"Bad"}', Refused(-32602, "Bad", "Bad")),
        ('"result":{},"error":{"code":-1,"message":"No"}', Refused(-1, "No")),
        ('"result":{"isError":"true"}', Replied({"isError": True})),
        ('"result":{"content":[]},"error":{"code":-1,"message":"No"}', Lost),
        ('"result":{"resultType":"deferred","content":[]}', Lost),
        ('"result":{"resultType":["complete"]}', Lost),
    ],
)
async def test_a_failure_in_an_odd_place_is_no_success(pool, vendor, fields, expected):
    outcome = await answered_with(pool, vendor, f'{{"jsonrpc":"2.0","id":ID,{fields}}}')
    assert (type(outcome) if expected is Lost else outcome) == expected


@pytest.mark.parametrize(
    ("headers", "response", "challenge"),
    [
        ({}, Response(None, 401, {"x-amzn-remapped-www-authenticate": 'Bearer scope="a"'}), 'Bearer scope="a"'),
        ({}, Response(None, 403, {"www-authenticate": "Bearer"}), "Bearer"),
        (
            KEY,
            Response(None, 400, {"www-authenticate": 'Bearer error="invalid_token"'}),
            'Bearer error="invalid_token"',
        ),
        (KEY, JSONResponse({"message": "The token has expired"}, 403), None),
    ],
)
async def test_a_challenge_is_found_under_another_status_or_header(pool, vendor, headers, response, challenge):
    vendor.fail_next(response)
    assert await pool.send(target(vendor, headers=headers), write()) == Challenged(401, challenge)


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (PlainTextResponse("Unauthorized: Session not found", 401), SendAgain),
        (rpc_error(200, -32001, "Session not found"), Refused),
        (PlainTextResponse("Server not initialized", 500), Lost),
    ],
)
async def test_a_session_that_is_reported_lost_in_an_odd_way_is_replaced(pool, response, kind):
    async with Vendor(generation="legacy") as vendor:
        vendor.fail_next(response)
        assert type(await pool.send(target(vendor), write())) is kind
        assert text(await pool.send(target(vendor), write())) == "Saved."
        assert len(vendor.received("initialize")) == 2


async def test_a_reply_may_follow_a_202_on_the_get_stream(pool):
    async def elsewhere(arguments, ctx):
        asyncio.get_running_loop().call_later(
            0.05, ctx.peer.outbox.put_nowait, json.loads(REPLY.replace("ID", str(ctx.id)))
        )
        await ctx.respond(Response(status_code=202))

    async with Vendor(generation="legacy") as vendor:
        vendor.add_tool("elsewhere", elsewhere)
        assert text(await pool.send(target(vendor), tool("elsewhere"))) == "søt"


async def test_a_202_with_no_reply_anywhere_is_lost_and_never_retried(http_vendor, pool):
    await pool.open(target(http_vendor), timeout=30)
    http_vendor.fail_next(202)
    outcome = await pool.send(target(http_vendor), write(timeout=2))
    assert (type(outcome), outcome.code, len(http_vendor.received("tools/call"))) == (Lost, "bad_reply", 1)


async def test_an_old_server_may_crash_on_a_post_to_its_stream_and_reply_to_a_post_directly(pool):
    def check(request, sent):
        if request.method == "POST" and request.url.path == "/mcp":
            return Response(status_code=500)
        return Response(REPLY.replace("ID", str(sent["id"]))) if sent.get("method") == "tools/call" else None

    async with Vendor(transport="sse", auth=Gate(check)) as vendor:
        assert text(await pool.send(target(vendor), write())) == "søt"


@pytest.mark.parametrize(
    ("named", "used"), [("http://a.test/mcp/", "https://a.test/mcp/"), ("http://b.test/mcp", "http://b.test/mcp")]
)
def test_a_server_behind_a_tls_proxy_is_followed_to_itself_over_tls(named, used):
    assert str(join_url(httpx2.URL("https://a.test/mcp"), named)) == used
