"""Breaks the many-machine set-up under load, then checks the guarantees against the upstreams' own logs.

CHAOS_RUNS, CHAOS_ROUNDS and CHAOS_SEED set its size. `make chaos` runs the long form.
"""

import asyncio
import os
from collections import defaultdict
from contextlib import AsyncExitStack
from random import Random
from time import monotonic

import asyncpg
import pytest

from tests.chaos.cluster import TIMEOUT, Cluster
from tests.chaos.faults import HELD_FOR, Faults
from tests.chaos.guarantees import ChaosResults
from tests.chaos.host import Host
from tests.chaos.upstreams import Upstreams
from tests.providers import MODELS
from tests.support.databases import needs_postgres, new_encryption_key
from tests.support.servers import own_servers

RUNS, ROUNDS, SEED = (int(os.environ.get(f"CHAOS_{name}", n)) for name, n in [("RUNS", 48), ("ROUNDS", 1), ("SEED", 1)])


@needs_postgres
@pytest.mark.timeout(600 * ROUNDS + RUNS * 2)
async def test_nothing_is_lost_or_repeated_whatever_breaks(tmp_path):
    upstreams = Upstreams()
    async with own_servers() as servers, upstreams.vendor, upstreams.model, AsyncExitStack() as stack:
        environ = upstreams.model.environ | {
            "DEPUTIZE_DEFAULT_MODEL": MODELS["anthropic"],
            "DEPUTIZE_DATABASE_URL": servers.postgres_url,
            "DEPUTIZE_REDIS_URL": servers.redis_url,
            "DEPUTIZE_ENCRYPTION_KEYS": new_encryption_key(),
        }
        cluster = Cluster(tmp_path, environ, stack)
        await cluster.start(*cluster.nodes)
        host, faults = Host(cluster.admin, upstreams), Faults(cluster, servers, upstreams)
        users = await asyncio.gather(*(host.sign_up(f"user-{number}") for number in range(max(RUNS // 25, 4))))

        async with asyncio.TaskGroup() as billing:
            billing.create_task(host.bill_until(done := asyncio.Event()))
            await inject_faults(host, users, faults, upstreams)
            done.set()
        await host.bill()
        await cluster.ready()
        results = await collect_results(cluster, servers, upstreams, host, faults)

    print(results)
    results.check()


async def inject_faults(host, users, faults, upstreams):
    """Each fault has a wave of runs, and waits until an upstream holds the first few of their requests.

    A wave sets out during the fault before its own, which so meets runs at every stage. Its writes wait for their cue.
    """
    random, began = Random(SEED), monotonic()
    schedule = [fault for _ in range(ROUNDS) for fault in random.sample(list(HELD_FOR), len(HELD_FOR))]
    cues, waves = {}, defaultdict(list)

    def set_out(wave):
        cue = cues[wave] = asyncio.Event()
        for number in range(wave, RUNS, len(schedule)):
            run = host.run(random.choice(users), f"run-{number}", approve=number % 7 != 6, cue=cue)
            waves[wave].append(load.create_task(run))

    async with asyncio.timeout(None) as clock, asyncio.TaskGroup() as load:
        for wave, fault in enumerate(schedule):
            # A slow machine must not fall ever further behind.
            await asyncio.wait_for(asyncio.gather(*waves[wave - 3]), TIMEOUT)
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
            await upstreams.holding(random.randint(1, 3))
            print(f"{monotonic() - began:6.1f} s  {fault}", flush=True)
            await getattr(faults, fault)()
        clock.reschedule(asyncio.get_running_loop().time() + TIMEOUT)
    print(f"{monotonic() - began:6.1f} s  every run has ended")


async def collect_results(cluster, servers, upstreams, host, faults):
    admin, database = cluster.admin, await asyncpg.connect(servers.postgres_url)
    record_ids = [row["id"] for row in await database.fetch("SELECT id FROM usage_records")]
    await database.close()
    runs = await admin.everything("/v1/runs")
    assert len(runs) == RUNS
    return ChaosResults(
        upstreams,
        host,
        faults,
        runs=runs,
        calls=await admin.everything("/v1/calls"),
        events={run["metadata"]["key"]: await admin.events(run) for run in runs},
        record_ids=record_ids,
        total=(await admin.get("/v1/usage"))["total"],
        ledger=await admin.everything("/v1/ledger"),
        verdict=await admin.post("/v1/ledger/verify"),
        log_lines=cluster.log_lines(),
    )
