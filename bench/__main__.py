"""Measures Deputize and its peers, and prints the figures for docs/performance.md. Linux only.

Exits 1 if a reply was wrong, and 2 if it cannot run. A missed target is reported, and is no failure.
"""

import argparse
import asyncio
import shlex
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import uvloop

from bench import report
from bench.load import WrongReply
from bench.peers import environments
from bench.processes import CannotRun
from bench.report import Finding
from bench.rows import gateway, lists, pickup, runs, start, streaming, waiting
from bench.stage import POSTGRES, SQLITE, Options, Stage, open_stage, say

ROWS: dict[str, Callable[[Stage], Awaitable[list[Finding]]]] = {
    "gateway": gateway.measure_many,
    "gateway-one": gateway.measure_one,
    "runs": runs.measure,
    "pickup": pickup.measure,
    "streaming": streaming.measure,
    "waiting": waiting.measure,
    "lists": lists.measure,
    "start": start.measure,
}
_DATABASES = {"sqlite": (SQLITE,), "postgres": (POSTGRES,), "both": (SQLITE, POSTGRES)}


def _parse() -> tuple[list[str], Options]:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"Any of {', '.join(ROWS)}. Default: all")
    add("--only", choices=["ours"], help="Leave the peers out")
    add("--peers", type=str.split, default=Options.peers, help="Names in bench/peers, with spaces between")
    add("--database", choices=_DATABASES, default="both")
    add("--users", type=int, nargs="+", default=Options.users, help="Among how many users our load is spread")
    add("--seconds", type=float, default=Options.seconds, help="The length of a window")
    add("--windows", type=int, default=Options.windows, help="How many each contender gets")
    add("--scale", type=float, default=Options.scale, help="Multiplies the numbers of runs and calls held or stored")
    add("--wrap", default="", metavar="COMMAND", help="Start our service through this command")
    add("--profile", type=Path, metavar="FILE", help="Have py-spy write our stacks; a flame graph if FILE is .svg")
    given = parser.parse_args()
    if unknown := set(given.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}. Choose from {', '.join(ROWS)}")
    if unknown := set(given.peers) - set(environments.NAMES):
        parser.error(f"there is no peer {unknown.pop()}. Choose from {', '.join(environments.NAMES)}")
    if min(given.seconds, given.windows, given.scale, *given.users) <= 0:
        parser.error("--seconds, --windows, --scale and --users must be above zero")
    if given.profile:
        if len(given.rows) != 1 or given.database == "both":
            parser.error("--profile needs one row and one --database")
        format = "flamegraph" if given.profile.suffix == ".svg" else "raw"
        output = shlex.quote(str(given.profile.resolve()))
        given.wrap = f"py-spy record --nonblocking --gil --rate 200 --format {format} --output {output} --"
    peers = () if given.only else tuple(given.peers)
    options = Options(
        _DATABASES[given.database], peers, tuple(given.users), given.seconds, given.windows, given.scale, given.wrap
    )
    return given.rows or list(ROWS), options


async def _measure(rows: Sequence[str], options: Options) -> None:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    findings: list[Finding] = []
    async with open_stage(options) as stage:
        machine = report.describe_machine(await stage.postgres.version() if stage.postgres else None)
        try:
            for name in rows:
                print(name, file=sys.stderr, flush=True)
                began = time.monotonic()
                findings += await ROWS[name](stage)
                say(f"Took {time.monotonic() - began:.0f} s")
        finally:
            if findings:
                print(report.render(findings, machine), flush=True)


def main() -> int:
    try:
        uvloop.run(_measure(*_parse()))
    except (WrongReply, CannotRun) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1 if isinstance(error, WrongReply) else 2
    except TimeoutError:
        print("bench: that row ran out of time. On a busy machine, try a smaller --scale.", file=sys.stderr)
        return 2
    except (KeyboardInterrupt, asyncio.CancelledError):
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
