"""Measures Deputize and its peers, and prints the figures for docs/performance.md. Linux only.

Exits 1 if a reply was wrong, and 2 if it cannot run. A missed target is reported, but does not change the exit status.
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
from bench.peers.launch import PEER_NAMES
from bench.processes import CannotRun
from bench.report import ReportRow
from bench.rows import (
    calls_and_runs,
    idle_streams,
    lists,
    neighbour,
    processes,
    search,
    startup,
    streaming,
    teams,
    tokens,
    waiting,
)
from bench.testbed import POSTGRES, SQLITE, BenchOptions, Testbed, log_progress, open_testbed

ROWS: dict[str, Callable[[Testbed], Awaitable[list[ReportRow]]]] = {
    "gateway": calls_and_runs.measure_concurrent_calls,
    "gateway-one": calls_and_runs.measure_single_calls,
    "runs": calls_and_runs.measure_runs,
    "pickup": startup.measure_run_start,
    "streaming": streaming.measure,
    "tokens": tokens.measure_cost,
    "stream-capacity": tokens.measure_capacity,
    "idle-streams": idle_streams.measure,
    "waiting": waiting.measure,
    "neighbour": neighbour.measure,
    "lists": lists.measure,
    "search": search.measure,
    "teams": teams.measure,
    "processes": processes.measure,
    "start": startup.measure_service_start,
}
_DATABASES = {"sqlite": (SQLITE,), "postgres": (POSTGRES,), "both": (SQLITE, POSTGRES)}


def _parse_arguments() -> tuple[list[str], BenchOptions]:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"Any of {', '.join(ROWS)}. Default: all")
    add("--only", choices=["ours"], help="Leave the peers out")
    add("--peers", type=str.split, default=BenchOptions.peers, help="Names in bench/peers, with spaces between")
    add("--database", choices=_DATABASES, default="both")
    add("--users", type=int, nargs="+", default=BenchOptions.users, help="The numbers of users to spread our load over")
    add("--seconds", type=float, default=BenchOptions.seconds, help="The length of one measurement window")
    add("--windows", type=int, default=BenchOptions.windows, help="How many windows each system is measured for")
    add(
        "--scale",
        type=float,
        default=BenchOptions.scale,
        help="Multiplies the numbers of runs and calls held or stored",
    )
    add("--wrap", default="", metavar="COMMAND", help="Start our service through this command")
    add("--profile", type=Path, metavar="FILE", help="Have py-spy write our stacks; a flame graph if FILE is .svg")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}. Choose from {', '.join(ROWS)}")
    if unknown := set(args.peers) - set(PEER_NAMES):
        parser.error(f"there is no peer {unknown.pop()}. Choose from {', '.join(PEER_NAMES)}")
    if min(args.seconds, args.windows, args.scale, *args.users) <= 0:
        parser.error("--seconds, --windows, --scale and --users must be above zero")
    if args.profile:
        if len(args.rows) != 1 or args.database == "both":
            parser.error("--profile needs one row and one --database")
        format = "flamegraph" if args.profile.suffix == ".svg" else "raw"
        output = shlex.quote(str(args.profile.resolve()))
        args.wrap = f"py-spy record --nonblocking --gil --rate 200 --format {format} --output {output} --"
    peers = () if args.only else tuple(args.peers)
    options = BenchOptions(
        _DATABASES[args.database], peers, tuple(args.users), args.seconds, args.windows, args.scale, args.wrap
    )
    return args.rows or list(ROWS), options


async def _measure(rows: Sequence[str], options: BenchOptions) -> None:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    report_rows: list[ReportRow] = []
    async with open_testbed(options) as testbed:
        machine = report.describe_machine(await testbed.postgres.version() if testbed.postgres else None)
        try:
            for name in rows:
                print(name, file=sys.stderr, flush=True)
                began = time.monotonic()
                report_rows += await ROWS[name](testbed)
                log_progress(f"Took {time.monotonic() - began:.0f} s")
        finally:
            if report_rows:
                print(report.render(report_rows, machine), flush=True)


def main() -> int:
    try:
        uvloop.run(_measure(*_parse_arguments()))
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
