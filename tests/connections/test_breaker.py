import asyncio

import pytest

from app.connections import maintenance
from app.connections.models import Connection
from tests.connections.helpers import LONG_AGO, call, connect_and_list, outcome, path, set_columns, successful_text
from tests.vendor import Vendor
from tests.vendor.context import RpcError

pytestmark = pytest.mark.one_database


@pytest.fixture
async def broken(service, user, vendor):
    made = await connect_and_list(user, vendor)
    vendor.fail_next(500, times=5)
    for _ in range(5):  # Writes, since a read whose reply is lost is sent twice.
        assert (await call(service, made, "write_note"))["status"] == "unknown"
    return made


def refuse(arguments, ctx):
    raise RpcError(-32602, "Unknown tool.")


async def breaker_of(user, connection):
    return (await user.get(path(connection)))["breaker"]


async def end_pause(service, connection):
    await set_columns(service, Connection, Connection.id == connection["id"], breaker_until=LONG_AGO)


async def test_an_open_breaker_shows_in_the_metrics(deployment, vendor):
    service = await deployment.start(worker=False, breaker_failures=1)
    made = await connect_and_list(service.admin.as_user(), vendor)
    vendor.fail_next(500)
    await call(service, made)
    assert "\ndeputize_breakers_open 1.0\n" in (await service.admin.send("GET", "/metrics")).text


async def test_an_open_breaker_sends_nothing_says_when_and_spares_other_users(service, user, stranger, vendor, broken):
    refusal, shown = await call(service, broken), await breaker_of(user, broken)
    assert (refusal["error"]["code"], len(vendor.received("tools/call"))) == ("breaker_open", 5)
    assert shown["retry_at"][:19] in refusal["error"]["detail"]
    assert (shown["state"], shown["last_failure"]["code"]) == ("open", "server_error")
    await successful_text(service, await stranger.connect(vendor.url))
    assert (await user.post(path(broken, "reset")))["breaker"]["state"] == "closed"
    await successful_text(service, broken)


async def test_a_tools_errors_refusals_and_scattered_failures_leave_it_closed(service, user, vendor):
    vendor.add_tool("sad", lambda arguments, ctx: {"content": [], "isError": True})
    vendor.add_tool("refusing", refuse)
    made = await connect_and_list(user, vendor)
    vendor.fail_next(429, times=5)
    for tool in ["read_note"] * 5 + ["sad"] * 5 + ["refusing"] * 5:
        await call(service, made, tool)
    assert (await breaker_of(user, made))["failures"] == 0
    for _ in range(2):
        vendor.fail_next(500, times=4)
        outcomes = [(await call(service, made, "write_note"))["status"] for _ in range(5)]
        assert outcomes == ["unknown"] * 4 + ["succeeded"]
    assert (await breaker_of(user, made))["failures"] == 0


async def test_one_caller_probes_and_never_with_a_users_call(service, user, vendor, broken):
    await end_pause(service, broken)
    assert (await breaker_of(user, broken))["state"] == "half_open"
    vendor.fail_next(500, method="tools/list", times=10)
    outcomes = await asyncio.gather(*(outcome(service, broken, "write_note") for _ in range(5)))
    assert (set(outcomes), vendor.calls) == ({"breaker_open"}, [])
    assert (await breaker_of(user, broken))["failures"] == 6


async def test_after_a_good_probe_one_failure_opens_it_again(service, user, vendor, broken):
    await end_pause(service, broken)
    vendor.fail_next(500)
    assert await outcome(service, broken, "write_note") == "server_error"
    assert (await breaker_of(user, broken))["state"] == "open"


async def test_the_breaker_closes_by_itself_when_a_dead_server_is_back(service, user):
    async with Vendor() as vendor:
        made = await connect_and_list(user, vendor)
    for _ in range(5):
        await call(service, made)
    assert (await breaker_of(user, made))["state"] == "open"
    async with Vendor(port=vendor.port):
        await end_pause(service, made)
        await maintenance.run(service.services)
        assert (await breaker_of(user, made))["state"] == "closed"


async def test_a_session_that_fails_a_probe_is_replaced(service, vendor, broken):
    await end_pause(service, broken)
    vendor.fail_next(500, method="tools/list")
    assert await outcome(service, broken) == "breaker_open"
    handshakes = len(vendor.received("server/discover"))

    await end_pause(service, broken)
    await successful_text(service, broken)

    assert len(vendor.received("server/discover")) == handshakes + 1
