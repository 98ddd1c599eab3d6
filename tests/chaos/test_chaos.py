"""Breaks the many-machine set-up under load, then checks the promises against the upstreams' own logs.

CHAOS_RUNS, CHAOS_ROUNDS and CHAOS_SEED set its size. `make chaos` runs the long form.
"""

import asyncio
import os
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from random import Random
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest

from tests.chaos.cluster import Cluster
from tests.providers import MODELS, Call, Say
from tests.support.client import read_events
from tests.support.databases import needs_postgres, new_encryption_key
from tests.support.deployment import Deployment
from tests.support.main_job import RETURN_URL
from tests.support.servers import own_servers
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth

RUNS, ROUNDS, SEED = (int(os.environ.get(f"CHAOS_{name}", n)) for name, n in [("RUNS", 56), ("ROUNDS", 1), ("SEED", 1)])
FAULTS = ["kill_worker", "stop_worker", "kill_api", "freeze_worker", "flush_redis", "restart_redis", "restart_postgres"]


class World:
    """The people, the model and the vendor around the cluster."""

    def __init__(self, vendor, model):
        self.vendor, self.model = vendor, model
        self.approved, self.unapproved_writes, self.reconnects = set(), [], 0
        self.writing, self.struck = asyncio.Event(), asyncio.Event()
        self._consenting = defaultdict(asyncio.Lock)
        vendor.add_tool("write_note", self._write)
        model.respond = self._respond

    def _respond(self, request):
        key = request.messages[0].text
        turns = [Call("notes__read_note", {"key": key}), Call("notes__write_note", {"key": key}), Say("Done.")]
        return turns[len(request.tool_results)]

    async def _write(self, arguments, ctx):
        if arguments["key"] not in self.approved:
            self.unapproved_writes.append(arguments)
        self.writing.set()
        await self.struck.wait()
        return "Saved."

    async def consent(self, user, connection_id):
        path = f"/v1/connections/{connection_id}"
        async with self._consenting[connection_id]:
            while (await user.get(path))["status"] != "connected":
                self.reconnects += 1
                begun = await user.post(f"{path}/authorize", {"return_url": RETURN_URL})
                callback = urlsplit(await self.vendor.auth.consent(begun["authorize_url"], account=user.name))
                returned = await user.send("GET", f"{callback.path}?{callback.query}")
                ticket = dict(parse_qsl(urlsplit(returned.headers.get("location", "")).query)).get("ticket")
                await user.send("POST", f"{path}/complete", json={"ticket": ticket})

    async def see_through(self, user, key, *, approve):
        """Starts a run, follows its stream across outages, and answers it. Returns its stored events."""
        body = {"input": key, "connections": ["notes"]}
        run, seen = await user.post("/v1/runs", body, headers={"Idempotency-Key": key}), []
        while not seen or seen[-1]["type"] != "run.finished":
            headers = user.headers | {"Last-Event-ID": str(seen[-1]["step"] if seen else 0)}
            with suppress(httpx.TransportError):
                async with user.http.stream("GET", f"/v1/runs/{run['id']}/events", headers=headers) as response:
                    async for event in read_events(response):
                        if event["step"] is not None:
                            seen.append(event)
                            await self._answer(user, key, event, approve)
        return seen

    async def _answer(self, user, key, event, approve):
        for wait in event["data"]["waiting_on"] if event["type"] == "run.waiting" else ():
            if wait["type"] == "authorization":
                await self.consent(user, wait["connection_id"])
            else:
                self.approved |= {key} if approve else set()
                await user.post(f"/v1/approvals/{wait['approval_id']}/{'approve' if approve else 'deny'}")


class Biller:
    def __init__(self, admin):
        self._admin, self._cursor, self.records = admin, "0", []

    async def catch_up(self):
        while (page := await self._admin.get("/v1/usage/records", cursor=self._cursor, limit=50))["data"]:
            self.records, self._cursor = self.records + page["data"], page["next_cursor"]


@needs_postgres
@pytest.mark.timeout(300 * ROUNDS + RUNS * 2)
async def test_nothing_is_lost_or_repeated_whatever_breaks(tmp_path, model):
    random = Random(SEED)
    faults = [fault for _ in range(ROUNDS) for fault in random.sample(FAULTS, len(FAULTS))]
    async with own_servers() as servers, Vendor(auth=OAuth(expires_in=4)) as vendor, AsyncExitStack() as stack:
        environ = model.environ | {
            "DEPUTIZE_DEFAULT_MODEL": MODELS["anthropic"],
            "DEPUTIZE_DATABASE_URL": servers.postgres_url,
            "DEPUTIZE_REDIS_URL": servers.redis_url,
            "DEPUTIZE_ENCRYPTION_KEYS": new_encryption_key(),
        }
        cluster, world = Cluster(Deployment(tmp_path, environ, stack), servers, random), World(vendor, model)
        await cluster.start()
        admin, biller = cluster.admin, Biller(cluster.admin)
        users = [admin.as_user(f"user-{number}") for number in range(max(RUNS // 25, 4))]
        for user in users:
            await world.consent(user, (await user.connect(vendor.url, return_url=RETURN_URL))["id"])

        # Each fault strikes a wave of runs at the moment when a write is on the vendor's desk.
        streams = []
        async with asyncio.TaskGroup() as runs:
            for wave, fault in enumerate(faults):
                world.writing.clear()
                world.struck.clear()
                for number in range(wave, RUNS, len(faults)):
                    job = world.see_through(random.choice(users), f"run-{number}", approve=number % 10 != 9)
                    streams.append(runs.create_task(job))
                await world.writing.wait()
                asyncio.get_running_loop().call_later(0.3, world.struck.set)
                await asyncio.gather(getattr(cluster, fault)(), biller.catch_up(), world.struck.wait())
        await biller.catch_up()

        stored, calls = await admin.everything("/v1/runs"), await admin.everything("/v1/calls")
        total, ledger = (await admin.get("/v1/usage"))["total"], await admin.post("/v1/ledger/verify")
        assert all(process.returncode is None for process in (*cluster.workers, *(api.process for api in cluster.apis)))

    arrived = Counter(call.arguments["key"] for call in vendor.calls if call.name == "write_note")
    writes = {call["arguments"]["key"]: call["status"] for call in calls if call["tool"] == "notes.write_note"}
    print(
        f"\n{len(stored)} runs through {len(faults)} faults. Writes: {dict(Counter(writes.values()))}. "
        f"{len(vendor.auth.refreshes)} refreshes, {world.reconnects - len(users)} reconnects, "
        f"{len(model.requests)} model requests, {total['model_requests']} metered, {ledger['entries']} ledger entries."
    )
    assert Counter(run["status"] for run in stored) == {"completed": RUNS}
    assert len(writes) == RUNS
    assert (set(arrived.values()), world.unapproved_writes) == ({1}, [])
    assert {key for key, status in writes.items() if status == "succeeded"} <= set(arrived)
    assert {writes[key] for key in arrived} <= {"succeeded", "unknown"}
    assert {writes[key] for key in world.approved} <= {"succeeded", "unknown"}

    asked = Counter(request.messages[0].text for request in model.requests)
    metered = Counter(record["run_id"] for record in biller.records if record["kind"] == "model")
    for number, events in zip(sorted(range(RUNS), key=lambda n: n % len(faults)), streams, strict=True):
        events = events.result()
        assert [event["step"] for event in events] == list(range(1, len(events) + 1))
        assert metered[events[0]["run_id"]] >= asked[f"run-{number}"] >= 3
    assert len({record["id"] for record in biller.records}) == len(biller.records)
    assert len(biller.records) == total["model_requests"] + total["tool_calls"]
    assert ledger["intact"]
    assert [line for line in cluster.logs().splitlines() if '"level": "error"' in line] == []
