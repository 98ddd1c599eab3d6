"""Opens the database and appends to two chains, each step at the same time as several other processes."""

import asyncio

from app.core.db.models import Actor
from app.core.settings import Settings
from app.ledger import service as ledger
from app.main import open_storage

TEAMS = [("team_a", "a"), ("team_b", "b")]


def append(*arguments):
    asyncio.run(_append(*arguments))


async def _append(environ, barrier, name, callers, writes):
    async def call(caller):
        def write(tx):
            # Callers name the chains in opposite orders and share no lock, so only the heads keep them apart.
            for team in TEAMS[:: 1 if caller % 2 else -1]:
                ledger.record(tx, "rule.created", actor=Actor(name, "system"), team=team)

        for _ in range(writes):
            await services.db.write(write, lock=f"{name}.{caller}")
            await asyncio.sleep(0.005)

    barrier.wait()
    async with open_storage(Settings.load(environ)) as services:
        await asyncio.to_thread(barrier.wait)
        await asyncio.gather(*map(call, range(callers)))
