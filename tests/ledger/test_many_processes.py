import asyncio
import sys
from collections import Counter
from itertools import groupby
from pathlib import Path
from subprocess import PIPE

from tests.ledger.helpers import download, entries_in, fault_in, fault_online, public_keys
from tests.support.deployment import clean_environ

NAMES, CALLERS, WRITES = "abcd", 4, 20


async def test_four_processes_that_start_together_share_one_key_and_leave_no_fork_or_gap(deployment):
    program, environ = Path(__file__).with_name("appender.py"), clean_environ() | deployment.variables()
    options = {"env": environ, "cwd": deployment.folder, "stdin": PIPE, "stdout": PIPE}
    processes = [
        await asyncio.create_subprocess_exec(sys.executable, program, name, str(CALLERS), str(WRITES), **options)
        for name in NAMES
    ]
    greetings = [await process.stdout.readline() for process in processes]
    await asyncio.gather(*(process.communicate(b"go\n") for process in processes))
    assert greetings == [b"ready\n"] * 4
    assert [process.returncode for process in processes] == [0] * 4

    admin = (await deployment.start(worker=False)).admin
    lines, keys = await download(admin, team="a"), await public_keys(admin)
    entries = entries_in(lines)
    assert len(keys) == 1
    assert [entry["step"] for entry in entries] == list(range(1, len(NAMES) * CALLERS * WRITES + 1))
    assert Counter(entry["actor"] for entry in entries) == dict.fromkeys(NAMES, CALLERS * WRITES)
    assert len(list(groupby(entry["actor"] for entry in entries))) > len(NAMES), "the processes did not overlap"
    assert fault_in(lines, keys) is None
    assert await fault_online(admin) is None
