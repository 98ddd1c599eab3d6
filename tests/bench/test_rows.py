"""A very short run of the benchmark, to keep it working."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


def test_the_benchmark_reports_rates_cpu_and_memory_for_calls_and_runs():
    if sys.platform != "linux":
        pytest.skip("The benchmark reads /proc.")
    options = ["--only=ours", "--database=sqlite", "--users=2", "--seconds=0.01", "--windows=1"]
    done = subprocess.run(
        [sys.executable, "-m", "bench", "gateway", "runs", *options],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^\| (\w+) .* a second \|", done.stdout, re.MULTILINE) == ["Gateway", "Runs"]
    details = re.findall(r"^\| SQLite, 2 users \| [^|]+ \| ([\d.]+) \|.* (\d+) \|$", done.stdout, re.MULTILINE)
    assert [float(cpu) > 0 and int(megabytes) > 0 for cpu, megabytes in details] == [True, True]


def test_the_benchmark_streams_tokens_and_checks_them():
    if sys.platform != "linux":
        pytest.skip("The benchmark reads /proc.")
    options = ["--only=ours", "--database=sqlite", "--scale=0.01", "--seconds=0.2", "--windows=1"]
    done = subprocess.run(
        [sys.executable, "-m", "bench", "tokens", "stream-capacity", *options],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"^\| CPU for a streamed token.* \| [1-9]\d* µs, at most \d+ ms late", done.stdout, re.MULTILINE)
    assert "| Streams at 50 tokens a second" in done.stdout


def test_the_benchmark_holds_idle_streams():
    if sys.platform != "linux":
        pytest.skip("The benchmark reads /proc.")
    done = subprocess.run(
        [sys.executable, "-m", "bench", "idle-streams", "--database=sqlite", "--scale=0.002"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"^\| 20 idle streams \| Under 5% of a core \| [\d.]+% of a core", done.stdout, re.MULTILINE)
