import asyncio
import json
from dataclasses import dataclass

import pytest
from starlette.requests import Request
from starlette.responses import Response

from app.core.ids import new_id
from tests.support.http import serving


@dataclass
class Received:
    headers: dict
    body: bytes

    @property
    def event(self):
        return json.loads(self.body)


class Receiver:
    """An endpoint that gives the queued `replies`, and then 204. It answers only while `answering` is set."""

    def __init__(self):
        self.url, self.replies, self.requests = None, [], []
        self.answering = asyncio.Event()
        self.answering.set()
        self._arrivals = asyncio.Queue()

    async def next(self):
        return await asyncio.wait_for(self._arrivals.get(), 30)

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        self.requests.append(received := Received(dict(request.headers), await request.body()))
        self._arrivals.put_nowait(received)
        await self.answering.wait()
        await (self.replies.pop(0) if self.replies else Response(status_code=204))(scope, receive, send)


async def _receiver():
    async with serving(receiver := Receiver()) as receiver.url:
        yield receiver
        receiver.answering.set()


receiver = pytest.fixture(_receiver, name="receiver")
other_receiver = pytest.fixture(_receiver, name="other_receiver")


@pytest.fixture
def team():
    return new_id("acme")


@pytest.fixture
async def user(admin, team):
    return admin.as_user(team=team)


@pytest.fixture
async def subscribe(admin, receiver, team):
    """Creates a webhook for the test's own team, and adds its API path to it as `path`."""
    created = []

    async def subscribe(**fields):
        webhook = await admin.post("/v1/webhooks", {"url": receiver.url, "team": team} | fields, expect=201)
        created.append(webhook := webhook | {"path": f"/v1/webhooks/{webhook['id']}"})
        return webhook

    yield subscribe
    for webhook in created:
        await admin.send("DELETE", webhook["path"])
