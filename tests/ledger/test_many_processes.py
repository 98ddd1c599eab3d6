import asyncio
from collections import Counter
from itertools import groupby

import pytest

from tests.ledger.appender import append
from tests.ledger.helpers import download, entries_in, fault_in, fault_online, public_keys
from tests.support.forking import FORKS

pytestmark = pytest.mark.empty_database

NAMES, CALLERS, WRITES = "abcd", 4, 20


async def test_four_processes_that_start_together_share_one_key_and_leave_no_fork_or_gap(deployment):
    barrier = FORKS.Barrier(len(NAMES), timeout=90)
    processes = [
        FORKS.Process(target=append, args=(deployment.variables(), barrier, name, CALLERS, WRITES), daemon=True)
        for name in NAMES
    ]
    for step in ("start", "join"):
        for process in processes:
            await asyncio.to_thread(getattr(process, step))
    assert [process.exitcode for process in processes] == [0] * 4

    admin = (await deployment.start(worker=False)).admin
    lines, keys = await download(admin, team="a"), await public_keys(admin)
    entries = entries_in(lines)
    assert len(keys) == 1
    assert [entry["step"] for entry in entries] == list(range(1, len(NAMES) * CALLERS * WRITES + 1))
    assert Counter(entry["actor"] for entry in entries) == dict.fromkeys(NAMES, CALLERS * WRITES)
    assert len(list(groupby(entry["actor"] for entry in entries))) > len(NAMES), "the processes did not overlap"
    assert fault_in(lines, keys) is None
    assert await fault_online(admin) is None
