"""Breaks the many-machine set-up under load, then checks the guarantees against the upstreams' own logs.

CHAOS_RUNS, CHAOS_ROUNDS and CHAOS_SEED set its size. `make chaos` runs the long form.
"""

import asyncio
import os
from collections import defaultdict
from contextlib import AsyncExitStack
from random import Random
from time import monotonic

import pytest

from tests.chaos.cluster import LEASE_SECONDS, TIMEOUT, Cluster
from tests.chaos.faults import HELD_FOR, Faults
from tests.chaos.guarantees import ChaosResults
from tests.chaos.host import Host
from tests.chaos.servers import BreakableServers
from tests.chaos.upstreams import Upstreams
from tests.providers import MODELS
from tests.support.databases import needs_postgres, new_encryption_key
from tests.support.pgbouncer import pgbouncer
from tests.support.servers import own_servers

RUNS, ROUNDS, SEED = (int(os.environ.get(f"CHAOS_{name}", n)) for name, n in [("RUNS", 48), ("ROUNDS", 1), ("SEED", 1)])
IS_SHORT = "CHAOS_RUNS" not in os.environ
"""The short form ends an outage once it has been noticed. In the long form, each outlasts the processes' leases."""
USERS = min(max(RUNS // 25, 4), 40)
STREAMED = min(RUNS * 3 // 4, 500)
"""The other runs are followed by long polls, which cost less."""
AT_ONCE = 40
"""Runs of one wave. Up to four waves are under way."""


@needs_postgres
@pytest.mark.timeout(600 * ROUNDS + RUNS * 2)
async def test_nothing_is_lost_or_repeated_whatever_breaks(tmp_path):
    assert 2 * ROUNDS * len(HELD_FOR) <= RUNS, "Each fault needs two runs. Raise CHAOS_RUNS, or lower CHAOS_ROUNDS."
    upstreams, began = Upstreams(token_seconds=max(RUNS // 50, 4)), monotonic()

    def report(line):
        print(f"{monotonic() - began:6.1f} s  {line}", flush=True)

    async with own_servers(BreakableServers) as servers, upstreams.vendor, upstreams.model, AsyncExitStack() as stack:
        # By default PgBouncer stays away for 15 s after PostgreSQL has refused it.
        pooler = pgbouncer(servers.postgres_url, "transaction", **({"server_login_retry": 1} if IS_SHORT else {}))
        environ = upstreams.model.environ | {
            "DEPUTIZE_DEFAULT_MODEL": MODELS["anthropic"],
            "DEPUTIZE_DATABASE_URL": servers.postgres_url,
            "DEPUTIZE_REDIS_URL": servers.redis_url,
            "DEPUTIZE_ENCRYPTION_KEYS": new_encryption_key(),
        }
        cluster = Cluster(tmp_path, environ, await stack.enter_async_context(pooler), stack)
        await cluster.start(*cluster.nodes)
        host = Host(cluster, upstreams)
        faults = Faults(cluster, servers, upstreams, host, outage_seconds=0 if IS_SHORT else LEASE_SECONDS + 1)
        await map_a_few_at_once(host.sign_up, [f"user-{number}" for number in range(USERS)])
        report(f"{len(host.users)} users have connected")

        async with asyncio.TaskGroup() as billing:
            billing.create_task(host.bill_until(done := asyncio.Event()))
            await inject_faults(host, faults, upstreams, report)
            done.set()
        await host.bill()
        await cluster.ready()
        results = await collect_results(cluster, servers, upstreams, host, faults)

    report("the results are read")
    print(results)
    results.check()
    print(f"Every guarantee held through {ROUNDS * len(HELD_FOR)} faults, with seed {SEED}.")


async def map_a_few_at_once(function, items, count=8):
    slots = asyncio.Semaphore(count)

    async def call(item):
        async with slots:
            return await function(item)

    return await asyncio.gather(*map(call, items))


async def inject_faults(host, faults, upstreams, report):
    """Each fault has a wave of runs, and waits until an upstream holds the first few of their requests.

    A wave sets out during the fault before its own, which so meets runs at every stage. Its writes wait for their cue.
    """
    random, users = Random(SEED), sorted(host.users, key=lambda user: user.name)
    schedule = [fault for _ in range(ROUNDS) for fault in random.sample(list(HELD_FOR), len(HELD_FOR))]
    cues, waves = {}, defaultdict(list)
    streamed = set(random.sample(range(RUNS), STREAMED))
    wave_size = RUNS // len(schedule)
    wave_timeout = TIMEOUT + wave_size

    def set_out(wave):
        cue = cues[wave] = asyncio.Event()
        owners = {number: random.choice(users) for number in range(wave, RUNS, len(schedule))}

        def run(number):
            approve = number // len(schedule) % 7 != 3  # A wave's first three writes are sent, and can be held.
            return host.run(owners[number], f"run-{number}", approve=approve, stream=number in streamed, cue=cue)

        waves[wave].append(load.create_task(map_a_few_at_once(run, owners, AT_ONCE)))

    async with asyncio.timeout(None) as clock, asyncio.TaskGroup() as load:
        for wave, fault in enumerate(schedule):
            # A slow machine must not fall ever further behind.
            await asyncio.wait_for(asyncio.gather(*waves[wave - 3]), wave_timeout)
            upstreams.hold(HELD_FOR[fault])
            upstreams.vendor.auth.expire_tokens()
            if wave not in cues:
                set_out(wave)
            cues[wave].set()
            for number in range(3 if HELD_FOR[fault] == "pin" else 0):
                waves[wave].append(load.create_task(host.pin(random.choice(users), f"pin-{wave}-{number}")))
            # A turn has no cue, so a wave whose turns are to be held cannot go early.
            if wave + 1 < len(schedule) and HELD_FOR[schedule[wave + 1]] != "turn":
                set_out(wave + 1)
            await upstreams.holding(random.randint(1, min(wave_size, 3)))
            report(f"{fault}, after {len(host.runs)} runs have begun")
            report(f"  {await faults.inject(fault)}")
        clock.reschedule(asyncio.get_running_loop().time() + wave_timeout)
    report("every run has ended")


async def collect_results(cluster, servers, upstreams, host, faults):
    admin = cluster.admin
    record_ids = [row["id"] for row in await servers.query("SELECT id FROM usage_records")]
    runs = await admin.everything("/v1/runs")
    assert len(runs) >= RUNS  # Some faults add one.
    streamed = [run for run in runs if run["metadata"]["key"] in host.streams]
    events = await map_a_few_at_once(admin.events, streamed)
    return ChaosResults(
        upstreams,
        host,
        faults,
        runs=runs,
        calls=await admin.everything("/v1/calls"),
        events={run["metadata"]["key"]: stream for run, stream in zip(streamed, events, strict=True)},
        record_ids=record_ids,
        total=(await admin.get("/v1/usage"))["total"],
        ledger=await admin.everything("/v1/ledger"),
        verdict=await admin.post("/v1/ledger/verify"),
        log_lines=cluster.log_lines(),
    )
