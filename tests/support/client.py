"""An API client that fails the test on an unexpected status."""

import json
import secrets
import ssl
from contextlib import asynccontextmanager

import httpx

from tests.support.waiting import until

ADMIN_KEY = "an-admin-key-for-the-test-suite"
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the CA bundle costs more than most tests.


def http_client(**options):
    return httpx.AsyncClient(verify=NO_CERTIFICATES, timeout=90, trust_env=False, **options)


class Client:
    """`get`, `post`, `patch` and `delete` return the JSON. Pass `expect` for anything but a 2xx."""

    def __init__(self, http, headers, name=None):
        self.http, self.headers, self.name = http, headers, name

    def as_user(self, name=None, team=None):
        name = name or f"user-{secrets.token_hex(4)}"
        return Client(
            self.http, self.headers | {"Deputize-User": name} | ({"Deputize-Team": team} if team else {}), name
        )

    def with_key(self, key):
        return Client(self.http, {"Authorization": f"Bearer {key}"}, self.name)

    async def send(self, method, path, headers=None, **options):
        return await self.http.request(method, path, headers=self.headers | (headers or {}), **options)

    async def request(self, method, path, body=None, *, expect=None, **options):
        response = await self.send(method, path, json=body, **options)
        as_expected = response.status_code == expect if expect else response.is_success
        assert as_expected, f"{method} {path} gave {response.status_code}: {response.text}"
        return response.json() if response.content else None

    async def get(self, path, *, expect=None, **params):
        return await self.request("GET", path, expect=expect, params=params or None)

    async def list(self, path, **params):
        return (await self.get(path, **params))["data"]

    async def post(self, path, body=None, **options):
        return await self.request("POST", path, body, **options)

    async def patch(self, path, body, **options):
        return await self.request("PATCH", path, body, **options)

    async def put(self, path, body, **options):
        return await self.request("PUT", path, body, **options)

    async def delete(self, path, **options):
        return await self.request("DELETE", path, **options)

    async def connect(self, url, name="notes", **fields):
        return await self.post("/v1/connections", {"name": name, "url": url, **fields})

    async def call(self, tool, arguments=None, **fields):
        return await self.post("/v1/calls", {"tool": tool, "arguments": arguments or {}, **fields})

    async def allow(self, tool):
        return await self.post("/v1/policies", {"tool": tool, "effect": "allow"})

    async def approve(self, approval_id, **fields):
        return await self.post(f"/v1/approvals/{approval_id}/approve", fields)

    async def start(self, text="Go.", **fields):
        return await self.post("/v1/runs", {"input": text, **fields}, expect=202)

    async def run(self, text="Go.", **fields):
        """Starts a run, and returns it when it has ended or waits for a person."""
        return await self.settled(await self.start(text, **fields))

    async def settled(self, work):
        """The run or call, once it has ended or waits for a person."""
        return await self.get(f"/v1/{work['id'].partition('_')[0]}s/{work['id']}", wait=60)

    async def finished(self, work, timeout=30):
        """The run or call, once it has ended."""

        async def if_ended():
            found = await self.settled(work)
            return found["finished_at"] and found

        return await until(if_ended, timeout)

    @asynccontextmanager
    async def stream(self, path, after=None):
        """Yields the stream's events, each with its SSE id as `step`."""
        headers = self.headers | ({} if after is None else {"Last-Event-ID": str(after)})
        async with self.http.stream("GET", path, headers=headers) as response:
            assert response.status_code == 200, await response.aread()
            events = read_events(response)
            try:
                yield events
            finally:
                await events.aclose()

    async def events(self, run, after=None):
        async with self.stream(f"/v1/runs/{run['id']}/events", after) as events:
            return [event async for event in events]


async def read_events(response):
    pending = ""
    async for text in response.aiter_text():
        *blocks, pending = (pending + text).split("\n\n")
        for block in blocks:
            fields = dict(line.split(": ", 1) for line in block.split("\n") if not line.startswith(":"))
            if "data" in fields:
                yield json.loads(fields["data"]) | {
                    "step": int(id) if (id := fields.get("id", "")).isdigit() else id or None
                }


async def next_of(events, kind):
    async for event in events:
        if event["type"] == kind:
            return event
    raise AssertionError(f"The stream ended with no {kind}.")
