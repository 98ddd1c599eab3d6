"""MCP through an egress proxy: what is carried, what the guard still refuses, and what counts as sent."""

import logging
from contextlib import aclosing, asynccontextmanager

import pytest

from app.core.outbound import Outbound, Proxies
from app.upstream.messages import Lost, NotSent, Refused, UpstreamTarget
from app.upstream.pool import UpstreamPool
from tests.support.egress_proxies import LOOPBACK_TOO, PASSWORD, ImitatedProxy, real_proxy, tls_front
from tests.support.http import free_port
from tests.support.tls import trusted_for
from tests.upstream.helpers import DIALECTS, target, text, tool, write
from tests.vendor import Vendor

NAME = "tools.test"


@asynccontextmanager
async def pool_behind(proxy_url, allow_hosts=("127.0.0.1",), names=None, **options):
    async def resolver(host, port):
        return (names or {}).get(host, [])

    proxies = Proxies.read({"ALL_PROXY": proxy_url} | LOOPBACK_TOO)
    async with (
        aclosing(Outbound(allow_hosts, resolver=resolver, proxies=proxies, **options)) as outbound,
        aclosing(UpstreamPool(outbound)) as pool,
    ):
        yield pool


@pytest.fixture
async def proxy():
    async with ImitatedProxy().running() as proxy:
        yield proxy


@pytest.fixture
async def secure(vendor, tmp_path):
    """The vendor's target, over TLS and under a name."""
    with trusted_for(NAME, tmp_path) as context:
        async with tls_front(vendor.port, context) as port:
            yield UpstreamTarget("connection", f"https://{NAME}:{port}/mcp")


@pytest.mark.parametrize("program", ["tinyproxy", "microsocks"])
@pytest.mark.parametrize("dialect", ["modern-json", "legacy-sse", "old-sse", "modern-websocket"])
async def test_each_transport_passes_a_real_proxy_with_the_right_password_alone(tmp_path, program, dialect, caplog):
    caplog.set_level(logging.DEBUG)
    with trusted_for("localhost", tmp_path) as context:
        async with (
            real_proxy(program, tmp_path) as (url, _),
            Vendor(**DIALECTS[dialect]) as vendor,
            tls_front(vendor.port, context) as port,
        ):
            secure = vendor.url.replace(f"://127.0.0.1:{vendor.port}", f"s://localhost:{port}")
            for address in (vendor.url, secure):
                async with pool_behind(url, ["127.0.0.1", "localhost"]) as pool:
                    for _ in range(2):
                        assert text(await pool.send(UpstreamTarget("a", address), write())) == "Saved."
            async with pool_behind(url.replace(PASSWORD, "wr0ng"), ["localhost"]) as pool:
                refused = await pool.send(UpstreamTarget("a", secure), write())
    assert isinstance(refused, NotSent)
    assert "the egress proxy in ALL_PROXY did not accept its user name and password" in refused.reason
    assert [call.headers.get("proxy-authorization") for call in vendor.calls] == [None] * 4
    assert "wr0ng" not in refused.reason + caplog.text
    assert PASSWORD not in caplog.text


async def test_a_real_proxys_refusal_of_the_password_for_plain_http_is_not_sent(tmp_path, vendor):
    async with real_proxy("tinyproxy", tmp_path) as (url, _):
        for credentials in ("ada:wr0ng@", ""):
            async with pool_behind(url.replace(f"ada:{PASSWORD}@", credentials)) as pool:
                outcome = await pool.send(target(vendor), write())
            assert isinstance(outcome, NotSent), outcome
            assert "user name and password" in outcome.reason


async def test_a_proxy_may_itself_be_reached_over_tls(vendor, tmp_path):
    with trusted_for(NAME, tmp_path) as context:
        async with (
            ImitatedProxy().running(context) as proxy,
            tls_front(vendor.port, context) as port,
            pool_behind(f"https://{NAME}:{proxy.port}", [NAME], {NAME: ["127.0.0.1"]}) as pool,
        ):
            for url in (f"https://{NAME}:{port}/mcp", f"http://{NAME}:{vendor.port}/mcp"):
                assert text(await pool.send(UpstreamTarget(url, url), write("x" * 1_000_000))) == "Saved."
    assert proxy.lines[:2] == [f"CONNECT {NAME}:{port}", f"POST http://{NAME}:{vendor.port}/mcp"]


@pytest.mark.parametrize("resolves", [False, True])
@pytest.mark.parametrize("host", ["127.0.0.1", NAME, "localhost", "vault", "vault.internal", "db.svc.cluster.local"])
async def test_the_guard_refuses_before_the_proxy_is_asked(proxy, host, resolves):
    async with pool_behind(proxy.url, [], {NAME: ["127.0.0.1"]}, proxy_resolves_names=resolves) as pool:
        for scheme in ("https", "http", "wss"):
            outcome = await pool.send(UpstreamTarget(scheme, f"{scheme}://{host}:{free_port()}"), write())
            assert outcome.code == "blocked"
    assert proxy.heads == []


async def test_a_name_that_only_the_proxy_resolves_needs_the_operators_word_and_its_certificate(proxy, secure):
    async with pool_behind(proxy.url, []) as pool:
        assert "DEPUTIZE_PROXY_RESOLVES_NAMES" in (await pool.send(secure, write())).reason
    assert proxy.heads == []
    async with pool_behind(proxy.url, ["127.0.0.0/8"], proxy_resolves_names=True) as pool:
        assert text(await pool.send(secure, write())) == "Saved."
        impostor = UpstreamTarget("other", secure.address.replace(NAME, "other.test"))
        assert "certificate was not accepted" in (await pool.send(impostor, write())).reason
        plain = UpstreamTarget("plain", secure.address.replace("https", "http"))
        assert (await pool.send(plain, write())).code == "blocked"


async def test_without_tls_the_proxy_is_given_the_checked_address(proxy, vendor, secure):
    async with pool_behind(proxy.url, ["127.0.0.0/8"], {NAME: ["127.0.0.1"]}) as pool:
        await pool.send(secure, write())
        await pool.send(UpstreamTarget("plain", f"http://{NAME}:{vendor.port}/mcp"), write())
    assert len(vendor.calls) == 2
    assert [line.rpartition(":")[0] for line in proxy.lines] == [f"CONNECT {NAME}", "CONNECT 127.0.0.1"]


def page(status):
    return b"HTTP/1.1 %d No\r\ncontent-length: %d\r\n\r\n%b" % (status, len(PASSWORD), PASSWORD.encode())


@pytest.mark.parametrize(
    ("answer", "said"),
    [(page(403), "does not allow"), (page(407), "password"), (page(502), "could not reach"), (b"", "hung up")],
    ids=["403", "407", "502", "nothing"],
)
async def test_a_write_whose_tunnel_is_refused_is_not_sent(proxy, vendor, secure, answer, said):
    vendor.add_tool("hang_up", lambda arguments, ctx: ctx.drop())
    async with pool_behind(proxy.url, [NAME]) as pool:
        assert isinstance(await pool.send(secure, tool("hang_up")), Lost)
        proxy.answer = answer
        outcome = await pool.send(secure, write())
    assert (type(outcome), len(vendor.calls)) == (NotSent, 1)
    assert said in outcome.reason.partition("the egress proxy in ALL_PROXY")[2]
    assert PASSWORD not in outcome.reason


@pytest.mark.parametrize(("status", "kind"), [(407, NotSent), (403, Refused), (502, Lost), (504, Lost)])
async def test_a_proxys_own_answer_to_plain_http_is_lost_if_the_server_may_have_acted(proxy, vendor, status, kind):
    async with pool_behind(proxy.url) as pool:
        await pool.open(target(vendor), timeout=30)
        proxy.answer, proxy.heads = page(status), []
        outcome = await pool.send(target(vendor), write())
    assert (type(outcome), len(proxy.heads)) == (kind, 1)
    assert "egress proxy in ALL_PROXY" in repr(outcome)
    assert PASSWORD not in repr(outcome)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_a_proxy_that_is_down_is_named_and_not_bypassed(vendor, scheme):
    async with pool_behind(f"{scheme}://127.0.0.1:{free_port()}") as pool:
        outcome = await pool.send(target(vendor), write())
    assert (type(outcome), vendor.requests) == (NotSent, [])
    assert "the egress proxy in ALL_PROXY could not be reached" in outcome.reason
