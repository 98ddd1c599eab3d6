"""The application in front of the cluster, with its users and its billing."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import httpx

from tests.support.client import read_events
from tests.vendor.oauth import RETURN_URL, query_of


class Host:
    def __init__(self, cluster, upstreams):
        self._cluster, self._admin, self._upstreams = cluster, cluster.admin, upstreams
        self.users, self.runs, self._owners = [], set(), {}
        self.streams, self.pins, self.denied, self.billed = {}, set(), set(), []
        self.consents, self._cursor = 0, "0"
        self._consenting = defaultdict(asyncio.Lock)

    async def sign_up(self, name):
        user = self._cluster.new_user(name)
        body = {"name": "notes", "url": self._upstreams.vendor.url, "return_url": RETURN_URL}
        connection = await user.post("/v1/connections", body, headers={"Idempotency-Key": name})
        await self._consent(user, connection["id"])
        await user.allow("notes.pin_note")
        self.users.append(user)

    async def run(self, user, key, *, approve, stream, cue=None):
        """Starts a run, follows it across outages, and decides on its write once `cue` is set."""
        body = {"input": key, "connections": ["notes"], "metadata": {"key": key}}
        self._owners[key] = user
        run = await user.post("/v1/runs", body, headers={"Idempotency-Key": key})
        self.runs.add(key)
        answer = partial(self._answer, user, key, approve, cue)
        await (self._stream(user, run, key, answer) if stream else self._long_poll(user, run, answer))

    async def _long_poll(self, user, run, answer):
        while not (run := await user.settled(run))["finished_at"]:
            await answer(run["waiting_on"])
            await asyncio.sleep(0.1)

    async def _stream(self, user, run, key, answer):
        seen = self.streams[key] = []
        while True:
            headers = user.headers | {"Last-Event-ID": str(seen[-1]["step"] if seen else 0)}
            with suppress(httpx.TransportError):
                async with user.http.stream("GET", f"/v1/runs/{run['id']}/events", headers=headers) as response:
                    assert response.status_code in (200, 503)
                    async for event in read_events(response):
                        if event["step"] is not None:
                            seen.append(event)
                            await answer(event["data"]["waiting_on"] if event["type"] == "run.waiting" else ())
            if seen and seen[-1]["type"] == "run.finished":
                return
            await asyncio.sleep(0.5)

    async def pin(self, user, key):
        """A write that the API process sends itself."""
        body = {"tool": "notes.pin_note", "arguments": {"key": key}, "metadata": {"key": key}}
        self._owners[key] = user
        call = await user.post("/v1/calls", body, headers={"Idempotency-Key": key})
        self.pins.add(key)
        while not call["finished_at"]:
            await self._consent(user, call["connection_id"])
            call = await user.settled(call)

    async def status_of_write(self, key):
        calls = await self._owners[key].list("/v1/calls", **{"metadata[key]": key})
        [write] = [call for call in calls if call["tool"] != "notes.read_note"]
        return write["status"]

    async def bill(self):
        while (page := await self._admin.get("/v1/usage/records", cursor=self._cursor, limit=50))["data"]:
            self.billed += page["data"]
            self._cursor = page["next_cursor"]

    async def bill_until(self, done):
        while not done.is_set():
            await self.bill()
            await asyncio.sleep(0.5)

    async def _answer(self, user, key, approve, cue, waits):
        for wait in waits:
            if wait["type"] == "authorization":
                await self._consent(user, wait["connection_id"])
            else:
                if cue:
                    await cue.wait()
                (self._upstreams.approved if approve else self.denied).add(key)
                await user.post(f"/v1/approvals/{wait['approval_id']}/{'approve' if approve else 'deny'}")

    async def _consent(self, user, connection_id):
        path, provider = f"/v1/connections/{connection_id}", self._upstreams.vendor.auth
        async with self._consenting[connection_id]:
            while (await user.get(path))["status"] != "connected":
                self.consents += 1
                begun = await user.post(f"{path}/authorize", {"return_url": RETURN_URL})
                callback = urlsplit(await provider.consent(begun["authorize_url"], account=user.name))
                returned = await user.send("GET", f"{callback.path}?{callback.query}")
                ticket = query_of(returned.headers.get("location", "")).get("ticket")
                await user.send("POST", f"{path}/complete", json={"ticket": ticket})
