"""The guarded client, against loopback servers and a fake resolver."""

import asyncio
import gzip
from contextlib import aclosing

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from app.core.outbound import Blocked, Outbound, ReplyTooLarge
from app.core.outbound.dialer import _interleave_families
from tests.support.http import free_port, serving
from tests.support.tls import trusted_for
from tests.support.waiting import until


class Site:
    def __init__(self):
        self.seen = []
        self.release = asyncio.Event()

    async def answer(self, request):
        self.seen.append(request)
        match request.path_params["page"]:
            case "moved":
                return RedirectResponse("/echo")
            case "gzipped":
                body = gzip.compress(b"0" * int(request.query_params["size"]))
                return Response(body, headers={"content-encoding": "gzip"})
            case "slow":
                await self.release.wait()
        return JSONResponse(dict(request.headers), headers={"set-cookie": "user=ada"})


@pytest.fixture
async def site():
    site = Site()
    async with serving(Starlette(routes=[Route("/{page}", site.answer)])) as site.url:
        site.port = httpx2.URL(site.url).port
        yield site


@pytest.fixture
async def outbound():
    async with aclosing(Outbound(["127.0.0.1"], max_reply_bytes=100_000)) as outbound:
        yield outbound


def resolving_to(*answers):
    async def resolver(host, port):
        resolver.asked.append(host)
        return answers

    resolver.asked = []
    return resolver


async def test_a_name_that_resolves_to_loopback_gets_no_request(site):
    with pytest.raises(Blocked, match=r"add tools\.test to DEPUTIZE_ALLOW_HOSTS"):
        await Outbound([], resolver=resolving_to("127.0.0.1")).client().get(f"https://tools.test:{site.port}/echo")
    with pytest.raises(Blocked):
        await Outbound([]).client().get(f"{site.url}/echo")
    assert site.seen == []


async def test_the_checked_answer_is_dialled_with_no_second_lookup(site):
    resolver = resolving_to("127.0.0.1")
    async with aclosing(Outbound(["127.0.0.0/8"], resolver=resolver)) as outbound:
        reply = await outbound.client().get(f"http://tools.test:{site.port}/echo")
    assert reply.json()["host"] == f"tools.test:{site.port}"
    assert resolver.asked == ["tools.test"]


async def test_the_next_answer_is_tried_when_one_refuses(site):
    async with aclosing(Outbound(["tools.test"], resolver=resolving_to("::1", "127.0.0.1"))) as outbound:
        assert (await outbound.client().get(f"http://tools.test:{site.port}/echo")).status_code == 200


def test_address_families_are_tried_in_turn():
    answers = ["2001:db8::1", "2001:db8::2", "2001:db8::3", "192.0.2.1"]
    assert _interleave_families(answers) == ["2001:db8::1", "192.0.2.1", "2001:db8::2", "2001:db8::3"]


async def test_failures_to_connect_say_why(outbound):
    with pytest.raises(httpx2.ConnectError, match="refused"):
        await outbound.client().get(f"http://127.0.0.1:{free_port()}/")
    with pytest.raises(httpx2.ConnectError, match="does not resolve"):
        await Outbound([], resolver=resolving_to()).client().get("https://tools.test/")


async def test_clients_share_connections_and_nothing_else(site, outbound, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    for _ in range(2):
        async with outbound.client() as client:
            await client.get(f"{site.url}/echo")
            headers = (await client.get(f"{site.url}/echo")).json()
        assert headers["user-agent"] == "Deputize"
        assert "cookie" not in headers
    assert len({request.client.port for request in site.seen}) == 1


async def test_redirects_are_not_followed(site, outbound):
    assert (await outbound.client(follow_redirects=True).get(f"{site.url}/moved")).status_code == 307


async def test_the_cap_counts_bytes_after_decompression(site, outbound):
    assert (await outbound.client().get(f"{site.url}/gzipped?size=100000")).content == b"0" * 100_000
    with pytest.raises(ReplyTooLarge, match="100,000 bytes"):
        await outbound.client().get(f"{site.url}/gzipped?size=100001")


async def test_a_stalled_reply_times_out(site, outbound):
    with pytest.raises(httpx2.ReadTimeout):
        await outbound.client(timeout=httpx2.Timeout(30, read=0.05)).get(f"{site.url}/slow")
    site.release.set()


async def test_stalled_requests_do_not_block_others(site, outbound):
    client = outbound.client()
    stalled = [asyncio.create_task(client.get(f"{site.url}/slow")) for _ in range(120)]
    await until(lambda: len(site.seen) == 120)
    assert (await client.get(f"{site.url}/echo")).status_code == 200
    site.release.set()
    await asyncio.gather(*stalled)


async def test_a_broken_header_is_not_quoted(site, outbound):
    with pytest.raises(httpx2.LocalProtocolError) as failure:
        await outbound.client().get(f"{site.url}/echo", headers={"authorization": "Bearer s3cret\n"})
    assert "s3cret" not in str(failure.value)


@pytest.fixture
def context(tmp_path):
    with trusted_for("tools.test", tmp_path) as context:
        yield context


async def test_tls_is_checked_against_the_name_and_not_the_address(context):
    names = []
    context.sni_callback = lambda _socket, name, _context: names.append(name)

    async def greet(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi")
        writer.transport.abort()

    outbound = Outbound(["127.0.0.1"], resolver=resolving_to("127.0.0.1"))
    async with await asyncio.start_server(greet, "127.0.0.1", 0, ssl=context) as server, aclosing(outbound):
        port = server.sockets[0].getsockname()[1]
        # The server hangs up after each reply, so the second request must notice and dial again.
        for _ in range(2):
            assert (await outbound.client().get(f"https://tools.test:{port}/")).text == "hi"
        with pytest.raises(httpx2.ConnectError, match="certificate was not accepted"):
            await outbound.client().get(f"https://other.test:{port}/")
    assert names == ["tools.test", "tools.test", "other.test"]
