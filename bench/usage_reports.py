"""Times usage reports and quota checks on a large SQLite database.

    python bench/usage_reports.py --records 10000000

One day's records and rollups are made in SQL, and copied to the other days. Ten million need about 8 GB in the
temporary folder.
"""

import argparse
import asyncio
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.dialects import sqlite

from app.auth.models import Team, User
from app.auth.principal import ALL_SCOPES, Principal
from app.core.db.lists import ListQuery
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.ids import now
from app.core.settings import Settings
from app.main import open_storage
from app.usage import quotas, reports, rollups
from app.usage.amounts import RECORD_SUMS, Amounts
from app.usage.models import Quota

DAYS, USERS, TEAMS, UNROLLED_RECORDS = 90, 1000, 50, 500
ADMIN = Principal("bench", "service_key", "admin", None, ALL_SCOPES)

# Each report's number of days, dimensions, time zone and filters.
REPORTS = [
    (30, "day", "UTC", ListQuery()),
    (90, "day", "UTC", ListQuery()),
    (90, "day", "Asia/Kathmandu", ListQuery()),
    (90, "day,model", "America/New_York", ListQuery()),
    (90, "user", "America/New_York", ListQuery()),
    (90, "tool", "America/New_York", ListQuery()),
    (90, "day,model", "Asia/Kathmandu", ListQuery(user="user-7")),
    (90, "day,model", "Asia/Kathmandu", ListQuery(team="team-7")),
    (30, "day,user", "America/New_York", ListQuery()),
    (30, "day,team,model", "Asia/Kathmandu", ListQuery()),
]

# A run is five model requests and five calls. A user has two of ten agents, and an agent a model and four tools.
_RECORDS = f"""
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < :count - 1),
runs AS (SELECT i, i % 2 AS calls, (i / 10 * 2654435761 >> 8) % {USERS} AS u, (i * 40503 >> 3) % 1000 AS noise FROM n),
agents AS (SELECT *, (u / {TEAMS} + i / 10 % 2) % 10 AS a FROM runs)
INSERT INTO usage_records (
    id, created_at, user_id, user, team_id, team, run_id, call_id, agent, model, tool, meta, input_tokens,
    output_tokens, cache_read_tokens, cache_write_tokens, cost_pico_usd, estimated, duration_ms, outcome, position
)
SELECT printf('use_%030x', i), strftime('%Y-%m-%d %H:%M:%f000', :first + i * :step, 'unixepoch'),
    'usr_' || u, 'user-' || u, 'team_' || (u % {TEAMS}), 'team-' || (u % {TEAMS}), printf('run_%030x', i / 10),
    iif(calls, printf('call_%030x', i), NULL), 'agent-' || a, iif(calls, NULL, 'model-' || (a % 5)),
    iif(calls, 'server.tool-' || (a * 4 + noise % 4), NULL), '{{}}', iif(calls, 0, 500 + noise), iif(calls, 0, noise),
    0, 0, iif(calls, NULL, noise * 3333337), 0, noise, iif(noise < 20, 'failed', iif(calls, 'succeeded', 'completed')),
    i + 1
FROM agents
"""

_COLUMNS_SHIFTED_PER_DAY = {
    "usage_records": {
        "id": "printf('use_%02x', :day) || substr(id, 7)",
        "run_id": "printf('run_%02x', :day) || substr(run_id, 7)",
        "created_at": f"(SELECT date('now', (:day - {DAYS}) || ' days')) || substr(created_at, 11)",
        "position": "position + :day * :count",
    },
    "usage_rollups": {"start": f"start + :day * {rollups.DAY}"},
}


def add_users_and_teams(tx: Transaction) -> None:
    for index in range(TEAMS):
        tx.add(Team(id=f"team_{index}", name=f"team-{index}"))
    for index in range(USERS):
        tx.add(User(id=f"usr_{index}", user=f"user-{index}"))


def fill(path: Path, count: int, *, minutes: float) -> None:
    deadline, per_day = time.monotonic() + minutes * 60, -(-count // DAYS)
    first = rollups.floor(now(), rollups.DAY) - DAYS * rollups.DAY
    with closing(sqlite3.connect(path)) as db:
        db.set_progress_handler(lambda: time.monotonic() > deadline, 1_000_000)
        db.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-1000000;")
        db.execute(_RECORDS, {"count": per_day, "first": first, "step": rollups.DAY / per_day})
        _roll_up(db)
        for table in _COLUMNS_SHIFTED_PER_DAY:
            _repeat_first_day(db, table, per_day)
        _add_unrolled_records(db, per_day)
        db.commit()


def _repeat_first_day(db: sqlite3.Connection, table: str, per_day: int) -> None:
    db.execute(f"CREATE TEMP TABLE first_{table} AS SELECT * FROM {table}")
    for day in range(1, DAYS):
        db.execute(_copy_statement(db, table, _COLUMNS_SHIFTED_PER_DAY[table]), {"day": day, "count": per_day})


def _add_unrolled_records(db: sqlite3.Connection, per_day: int) -> None:
    """Adds today's first records, which are not in the rollups yet."""
    unrolled = _COLUMNS_SHIFTED_PER_DAY["usage_records"] | {"position": "NULL"}
    db.execute(
        f"{_copy_statement(db, 'usage_records', unrolled)} LIMIT {UNROLLED_RECORDS}", {"day": DAYS, "count": per_day}
    )


def _copy_statement(db: sqlite3.Connection, table: str, changed: dict[str, str]) -> str:
    """An INSERT that copies the first day's rows, with the expressions in `changed` in place of those columns."""
    columns = [changed.get(name, name) for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
    return f"INSERT INTO {table} SELECT {', '.join(columns)} FROM first_{table}"


def _roll_up(db: sqlite3.Connection) -> None:
    named = select(*(amount.label(name) for amount, name in zip(RECORD_SUMS, Amounts._fields, strict=True)))
    of_records = str(named.compile(dialect=sqlite.dialect(), compile_kwargs={"literal_binds": True}))
    columns, amounts = ", ".join(rollups.GROUP_COLUMNS), ", ".join(Amounts._fields)
    db.execute(
        f"CREATE TEMP TABLE finest AS SELECT unixepoch(substr(created_at, 1, 19)) / 900 * 900 AS start, {columns}, "
        f"{of_records.removeprefix('SELECT')} GROUP BY 1, {columns}"
    )
    sums = ", ".join(f"coalesce(sum({name}), 0)" for name in Amounts._fields)
    for cube in rollups.CUBES:
        source, kept = "finest", "".join(f", {name}" for name in cube.columns)
        for span in reversed(cube.spans):
            db.execute(
                f"INSERT INTO usage_rollups (series, start, key{kept}, {amounts}) SELECT '{cube.series(span)}', "
                f"start / {span} * {span}, hex(randomblob(12)){kept}, {sums} FROM {source} GROUP BY 2{kept}"
            )
            source = f"usage_rollups WHERE series = '{cube.series(span)}'"


async def print_timing(label: str, work: Callable[[], Awaitable[object]], *, times: int = 3) -> None:
    wall, cpu = [], []
    for _ in range(times):
        began, used = time.perf_counter(), time.process_time()
        await work()
        wall.append(time.perf_counter() - began)
        cpu.append(time.process_time() - used)
    print(f"{statistics.median(wall) * 1000:9.1f} ms {statistics.median(cpu) * 1000:9.1f} ms CPU  {label}", flush=True)


async def measure(services: CoreServices) -> None:
    for days, by, tz, list_query in REPORTS:
        start, dimensions = now() - timedelta(days=days), reports.parse_dimensions([by])
        report = partial(reports.report, services.db, ADMIN, list_query, start=start, end=now(), by=dimensions, tz=tz)
        await print_timing(
            f"{days} days by {by} in {tz}, for {list_query.user or list_query.team or 'everyone'}", report
        )

    quota = Quota(id="", level="", subject="", metric="cost_usd", period="month", limit="1", tz="Asia/Tokyo", warn_at=1)
    check = partial(quotas.measure, quota=quota, payer=quotas.Payer("deployment", "deployment"))
    await print_timing("one check of a deployment's monthly quota", partial(services.db.read, check), times=51)

    total = (
        await reports.report(services.db, ADMIN, ListQuery(), start=None, end=None, by=["day"], tz="Asia/Kathmandu")
    ).total

    async def compare() -> None:
        sums = await services.db.scan(lambda session: session.connection().execute(select(*RECORD_SUMS)).one())
        if Amounts.of(sums).usage != total:
            raise SystemExit("The report differs from the records.")

    await print_timing(
        f"all {total.model_requests + total.tool_calls:,} records summed, and found equal", compare, times=1
    )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--records", type=int, default=10_000_000)
    parser.add_argument("--minutes", type=float, default=25, help="Stop if making the database takes longer.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings, path = Settings.load({"DEPUTIZE_DATA_DIR": folder}), Path(folder, "deputize.db")
        async with open_storage(settings) as services:
            await services.db.write(add_users_and_teams, lock="people")
        await asyncio.to_thread(fill, path, options.records, minutes=options.minutes)
        print(f"The database is {(await asyncio.to_thread(path.stat)).st_size / 1e9:.1f} GB. Medians:", flush=True)
        async with open_storage(settings) as services:
            await measure(services)


if __name__ == "__main__":
    asyncio.run(main())
