"""Appends to two chains when told to, as one of several processes."""

import asyncio
import sys

from app.core.db.models import Actor
from app.core.settings import Settings
from app.ledger import service as ledger
from app.main import open_storage

TEAMS = [("team_a", "a"), ("team_b", "b")]


async def main(name, callers, writes):
    async def call(caller):
        def write(tx):
            # Callers name the chains in opposite orders and share no lock, so only the heads keep them apart.
            for team in TEAMS[:: 1 if caller % 2 else -1]:
                ledger.record(tx, "rule.created", actor=Actor(name, "system"), team=team)

        for _ in range(writes):
            await services.db.write(write, lock=f"{name}.{caller}")
            await asyncio.sleep(0.005)

    async with open_storage(Settings.load()) as services:
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        await asyncio.gather(*map(call, range(callers)))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], *map(int, sys.argv[2:])))
