import asyncio
from contextlib import aclosing, suppress

from app.core.outbound import Outbound
from app.upstream.messages import NotSent, UpstreamTarget
from app.upstream.pool import UpstreamPool
from tests.support.tls import trusted_for
from tests.upstream.helpers import text, write
from tests.vendor import Vendor


async def loopback(host, port):
    return ["127.0.0.1"]


async def copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.transport.abort()


async def test_a_wss_server_is_reached_only_under_the_name_on_its_certificate(tmp_path):
    async with Vendor(transport="websocket") as vendor, asyncio.TaskGroup() as relays:

        async def relay(reader, writer):
            from_vendor, to_vendor = await asyncio.open_connection("127.0.0.1", vendor.port)
            relays.create_task(copy(reader, to_vendor))
            relays.create_task(copy(from_vendor, writer))

        with trusted_for("tools.test", tmp_path) as context:
            async with (
                await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as front,
                aclosing(Outbound(["127.0.0.1"], resolver=loopback)) as outbound,
                aclosing(UpstreamPool(outbound)) as pool,
            ):
                port = front.sockets[0].getsockname()[1]
                right, wrong = [
                    await pool.send(UpstreamTarget(host, f"wss://{host}:{port}/mcp"), write(host))
                    for host in ("tools.test", "other.test")
                ]

    assert text(right)
    assert isinstance(wrong, NotSent)
    assert "certificate was not accepted" in wrong.reason
    assert [call.arguments["text"] for call in vendor.calls] == ["tools.test"]
