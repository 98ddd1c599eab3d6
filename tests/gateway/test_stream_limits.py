import asyncio
import json

import pytest
from websockets.exceptions import InvalidStatus

from app.core.settings import Settings
from app.core.streams import OpenStreams, ReaderTooSlow
from app.gateway.rpc import Outbox
from tests.gateway.helpers import OLDER, WRITE, Mcp, first_text
from tests.gateway.test_websocket import open_socket
from tests.support.waiting import until


async def test_every_kind_of_stream_counts_against_one_limit(deployment, vendor):
    service = await deployment.start(worker=False, max_streams=1, gateway_hold_seconds=600)
    user = service.admin.as_user()
    await user.connect(vendor.url)
    key, modern, older = (await user.post("/v1/keys"))["key"], Mcp(user), await Mcp(user, OLDER).begin()
    listen = modern.message("subscriptions/listen", {"notifications": {}})
    held = modern.message(
        "tools/call", {"name": "notes__write_note", "arguments": WRITE, "_meta": {"progressToken": 1}}
    )

    for stream in (modern.stream(listen), open_socket(service, key), modern.stream(held)):
        async with stream:
            await user.get("/v1/events", expect=429)
        await until(lambda: service.services.streams.count == 0)

    async with older.stream():
        for refusal in (await modern.post(listen), await user.send("GET", "/mcp", older.headers())):
            assert (refusal.status_code, refusal.json()["error"]["data"]) == (429, {"code": "too_many_streams"})
        with pytest.raises(InvalidStatus, match="429"):
            await open_socket(service, key)
        # A call is still made, and is answered at once with its approval's link.
        assert "/approvals/" in first_text(await modern.call("notes__write_note", WRITE))


def reply(size):
    return {"id": 1, "result": "x" * size}


async def test_a_slow_client_loses_progress_first_and_its_stream_once_its_user_is_over_the_budget():
    streams = OpenStreams(Settings(max_stream_bytes=1_000_000))
    with streams.open("ada") as first, streams.open("ada") as second, streams.open("bob") as other:
        stalled = asyncio.create_task(second.write(lambda _: asyncio.Event().wait(), None))
        await asyncio.sleep(0)
        outbox = Outbox(first)
        for _ in range(100):
            outbox.notify({"method": "notifications/progress", "params": {"message": "x" * 100_000}})
        outbox.notify(reply(500_000))
        assert outbox.qsize() == 3
        Outbox(other).notify(reply(5_000_000))  # One reply always fits.
        for _ in range(2):
            Outbox(second).notify(reply(200_000))

        with pytest.raises(ReaderTooSlow):
            await stalled
        assert (first.end_reason, second.end_reason, other.end_reason) == (None, "too_slow", None)
        assert [json.loads(await outbox.next()) for _ in range(3)][-1] == reply(500_000)
        assert first.backlog == 0
