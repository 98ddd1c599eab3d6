"""Sandboxed programs give JSON results, keep to their limits, and can reach nothing outside the interpreter."""

import asyncio
import os
import signal
import sys
import zlib
from pathlib import Path

import pytest

from app.core.shares import Tenant
from app.sandbox.programs import CodeLimits, EndedProgram, PausedProgram, RaiseError, ReturnValue
from app.sandbox.service import Sandbox
from tests.support.waiting import until

STUBS = "from typing import Any\nasync def tool(*, x: Any = ...) -> Any: ...\n"
ADA = Tenant("ada", "acme")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")


@pytest.fixture
async def sandbox():
    yield (sandbox := Sandbox())
    await sandbox.aclose()


@pytest.fixture
def run(sandbox):
    """Runs a program to its end, storing it at each wait and answering each call with its own argument."""

    async def run_to_completion(code, **fields):
        limits = CodeLimits(**fields)
        step = await sandbox.start(code, STUBS, ["tool"], limits, ADA)
        while isinstance(step, PausedProgram):
            step = PausedProgram.model_validate_json(step.model_dump_json())
            step = await sandbox.resume(
                step, {it.number: ReturnValue(it.arguments.get("x")) for it in step.pending}, limits, ADA
            )
        return step

    return run_to_completion


def monty_pids():
    """The ids of this process's live Monty children."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            pid, name, state, parent = stat.read_text().split()[:4]
        except OSError:
            continue
        if (name, parent) == ("(monty)", str(os.getpid())) and state != "Z":
            found.append(int(pid))
    return found


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("await tool(x=1) + 1", 2),
        ("if await tool(x=True):\n    return 'early'\n'late'", "early"),
        ("other = tool\nawait other(x=(1, 2))", [1, 2]),
        ("import asyncio\nasync def main():\n    return await tool(x=3)\nasyncio.run(main())", 3),
        ("import datetime\n{1: {datetime.date(2030, 1, 2)}, 'n': float('nan')}", {"1": ["2030-01-02"], "n": "nan"}),
        ("from dataclasses import dataclass\n@dataclass\nclass P:\n    x: int\nP(1)", {"x": 1}),
        ("import json, re, math, collections, itertools, csv\ncollections.Counter('aab')", {"a": 2, "b": 1}),
    ],
)
async def test_a_program_gives_its_value_as_json(run, code, value):
    ended = await run(code)

    assert (ended.error, ended.value) == (None, value)


@pytest.mark.parametrize(
    ("code", "parts"),
    [
        ("x = 1\ndef (:", ["main.py:2:", "invalid-syntax"]),
        ("x = 1\nawait tool(y=1)\nreturn x", ["main.py:2:", "none of it ran"]),
        ("tool()\n1", ["main.py:1:", "not awaited"]),
        ("x = await tool(x=0)\n1 / x", ["line 2", "ZeroDivisionError"]),
        ("await tool(1)  # type: ignore", ["line 1", "only keyword arguments"]),
        ("await other()  # type: ignore", ["line 1", "NameError"]),
        ("await tool(x=b'a')", ["line 1", "JSON cannot carry bytes"]),
        ("await tool(x=['a' * 100_000] * 10_000)", ["line 1", "larger than"]),
        ("x: list = ['a' * 1000]\nfor _ in range(50):\n    x = [x, x]\nx", ["larger than"]),
        ("x: list = []\nfor _ in range(10_000):\n    x = [x]\nx", ["nests more than"]),
        ("10 ** 5000", ["too many digits"]),
        ("def f(): f()\nf()", ["RecursionError"]),
        ("raise ValueError('a' * 100_000 + 'end')", ["line 1", "[...]", "end"]),
        ("while True:\n    print('a' * 10_000)", ["printed far too much"]),
    ],
)
async def test_an_error_ends_the_program_and_names_its_cause(run, code, parts):
    error = (await run(code)).error

    assert [part for part in parts if part not in error] == [], error
    assert len(error) < 5_000


@pytest.mark.parametrize(
    "code",
    [
        "open(PATH).read()",
        "open(PATH, 'w').write('changed')",
        "import pathlib\npathlib.Path(PATH).read_text()",
        "import os\nos.getenv('SANDBOX_SECRET')",
        "import os\nos.environ",
        "import socket  # type: ignore",
        "import subprocess  # type: ignore",
        "import time\ntime.sleep(100)",
    ],
)
async def test_nothing_outside_the_program_can_be_reached(run, code, tmp_path, monkeypatch):
    (path := tmp_path / "file").write_text("hidden")
    monkeypatch.setenv("SANDBOX_SECRET", "hidden")

    ended = await run(code.replace("PATH", repr(str(path))))

    assert ended.error.startswith("Traceback")
    assert ("hidden" in str(ended), path.read_text()) == (False, "hidden")


async def test_a_program_cannot_catch_the_errors_of_its_limits(run):
    guarded = "try:\n    {}\nexcept BaseException:\n    pass"

    assert "TimeoutError" in (await run(guarded.format("while True: pass"), seconds=0.05)).error
    assert "MemoryError" in (await run(guarded.format("x = 'a' * 20_000_000"), memory_mb=16)).error
    assert "limit of 1 tool calls" in (await run(guarded.format("while True: await tool()"), calls=1)).error


async def test_time_memory_and_output_add_up_across_resumes(run):
    busy = "while True:\n    sum(range(200_000))\n    await tool()\n    print('step')"
    timed_out = await run(busy, seconds=0.1, calls=1000)
    assert "TimeoutError" in timed_out.error
    assert "step" in timed_out.printed.text

    out_of_memory = await run(
        "x = []\nfor n in range(9):\n    x.append(str(n) * 500_000)\n    await tool()", memory_mb=16
    )
    assert "MemoryError" in out_of_memory.error

    printed = (await run("for _ in range(3):\n    print('a' * 59)\n    await tool()", output_chars=100)).printed
    assert (len(printed.text), printed.left_out) == (100, 80)


async def test_gathered_calls_are_answered_one_by_one(sandbox):
    code = """
import asyncio
async def attempt(n):
    try:
        return await tool(x=n)
    except PermissionError as error:
        return str(error)
await asyncio.gather(attempt(1), attempt(2))
"""
    both = await sandbox.start(code, STUBS, ["tool"], CodeLimits(), ADA)
    one = await sandbox.resume(both, {2: RaiseError("PermissionError", "no")}, CodeLimits(), ADA)

    assert [call.arguments for call in one.pending] == [{"x": 1}]
    assert (await sandbox.resume(one, {1: ReturnValue("yes")}, CodeLimits(), ADA)).value == ["yes", "no"]


@pytest.mark.parametrize("snapshot", [b"not zlib", zlib.compress(b"another version's format")])
async def test_a_snapshot_that_does_not_load_is_an_error(sandbox, snapshot):
    paused = await sandbox.start("await tool()", STUBS, ["tool"], CodeLimits(), ADA)

    ended = await sandbox.resume(
        paused.model_copy(update={"snapshot": snapshot}), {1: ReturnValue(1)}, CodeLimits(), ADA
    )

    assert isinstance(ended, EndedProgram)
    assert "could not be loaded" in ended.error


@linux_only
async def test_a_busy_program_does_not_block_others_and_is_killed_when_cancelled(sandbox, run):
    busy = asyncio.create_task(run("while True: pass", seconds=30))
    await until(monty_pids)

    assert (await run("1 + 1")).value == 2
    assert not busy.done()
    busy.cancel()
    await until(lambda: not monty_pids(), timeout=20)


@linux_only
async def test_a_step_whose_process_is_killed_is_retried(run):
    running = asyncio.create_task(run("while True: pass", seconds=1))
    await until(monty_pids)

    os.kill(monty_pids()[0], signal.SIGKILL)

    assert "TimeoutError" in (await running).error


async def test_one_users_endless_programs_leave_an_interpreter_for_others(sandbox):
    limits = CodeLimits(seconds=30)
    endless = [asyncio.create_task(sandbox.start("while True: pass", STUBS, [], limits, ADA)) for _ in range(6)]
    await asyncio.sleep(0)

    other = await sandbox.start("1 + 1", STUBS, [], limits, Tenant("bob", None))

    assert (other.value, [task.done() for task in endless]) == (2, [False] * 6)
    for task in endless:
        task.cancel()
    await asyncio.wait(endless)
