"""How long a search of sessions takes among a million messages."""

import random
import statistics
import string
import time
from itertools import accumulate

from bench.client import BenchClient, parse
from bench.database import open_sql
from bench.load import WrongReply, expect
from bench.report import ReportRow, TargetResult
from bench.testbed import POSTGRES, ServiceStorage, Testbed, log_progress

_MESSAGES_PER_SESSION, _WORDS_PER_MESSAGE = 10, 25
_VOCABULARY, _SENTENCES, _USERS, _TEAMS = 20_000, 20_011, 1000, 50
_PAGE_SIZE, _SAMPLES, _TARGET_MS = 50, 7, 100
_QUERIES = {
    "the": "in every session, and starts others",
    "invoice": "in a third of them",
    "the+invoice+refund": "together in one in twenty",
    "oldest": "only in the oldest fiftieth",
    "ticket0x": "in one",
    "the+nowhere": "in none",
}


def _sentences() -> list[tuple[int, str]]:
    """Words by Zipf's law."""
    choose = random.Random(1)
    words = ["".join(choose.choices(string.ascii_lowercase, k=choose.randint(3, 9))) for _ in range(_VOCABULARY)]
    words[0], words[20], words[30], words[40], words[60], words[150] = (
        "the",
        "they",
        "there",
        "then",
        "invoice",
        "refund",
    )
    weights = list(accumulate(1 / rank for rank in range(1, _VOCABULARY + 1)))
    return [(n, " ".join(choose.choices(words, cum_weights=weights, k=_WORDS_PER_MESSAGE))) for n in range(_SENTENCES)]


async def _fill(storage: ServiceStorage, sessions: int) -> None:
    """Stores sessions as an upgrade leaves them, with nothing indexed. `user-0` has a tenth, and `team-0` a fifth."""
    async with open_sql(storage) as sql:
        real = await sql.run('SELECT id, team_id, "user", team FROM users ORDER BY "user"')
        made_up = [(f"usr_{n}", f"team_{n % _TEAMS}", f"other-{n}", f"others-{n % _TEAMS}") for n in range(_USERS)]
        owners = [tuple(row.values()) for row in real] + made_up
        await sql.run(
            'CREATE TEMP TABLE owners (o INTEGER PRIMARY KEY, user_id TEXT, team_id TEXT, "user" TEXT, team TEXT)'
        )
        await sql.insert("owners", [(n, *owner) for n, owner in enumerate(owners)])
        await sql.run("CREATE TEMP TABLE sentences (s INTEGER PRIMARY KEY, sentence TEXT)")
        await sql.insert("sentences", _sentences())
        await sql.run("CREATE TEMP TABLE places (p INTEGER, role TEXT)")
        await sql.insert("places", [(p, "assistant" if p % 2 else "user") for p in range(_MESSAGES_PER_SESSION)])
        await sql.run("CREATE TEMP TABLE numbers (n BIGINT, digits TEXT, o INTEGER)")
        await sql.insert(
            "numbers", [(n, f"{n:030x}", n % 10 if n % 10 < 2 else 2 + n // 10 % _USERS) for n in range(sessions)]
        )
        async with sql.bulk_load("sessions"):
            await sql.run(
                'INSERT INTO sessions (id, created_at, user_id, team_id, "user", team, title, meta, length, '
                "context_start, state, activity_id, unindexed_change) "
                """SELECT 'sess_' || digits, CURRENT_TIMESTAMP, user_id, team_id, "user", team, """
                f"'ticket' || n || 'x', '{{}}', {_MESSAGES_PER_SESSION}, 0, '{{}}', 'act_' || digits, 'act_' || digits "
                "FROM numbers JOIN owners USING (o) ORDER BY n"
            )
        async with sql.bulk_load("messages"):
            await sql.run(
                "INSERT INTO messages (id, created_at, user_id, session_id, position, run_id, format, entry) "
                "SELECT 'msg_' || digits || p, CURRENT_TIMESTAMP, user_id, 'sess_' || digits, p, 'run_' || digits, 1, "
                """'{"role":"' || role || '","content":[{"type":"text","text":"' || sentence || """
                f"CASE WHEN n < {sessions // 50} THEN ' oldest' ELSE '' END || '\"}}]}}' "
                "FROM numbers CROSS JOIN places JOIN owners USING (o) "
                f"JOIN sentences ON s = (n * (7919 + p * 101) + p * (n / {_SENTENCES} + 1)) % {_SENTENCES}"
            )


async def _wait_for_index(admin: BenchClient) -> None:
    while True:
        try:
            await admin.get("/v1/sessions?q=nowhere")
        except WrongReply as error:
            if "search_not_ready" not in str(error):
                raise
        else:
            return


async def _milliseconds(client: BenchClient, query: str) -> list[float]:
    samples = []
    for _ in range(_SAMPLES):
        began = time.perf_counter()
        reply = await client.send("GET", f"/v1/sessions?order=updated&q={query}")
        samples.append((time.perf_counter() - began) * 1000)
    found = parse(reply)["data"]
    if query in ("ticket0x", "the+nowhere"):
        expect(len(found), int(query == "ticket0x"), f"The sessions found by {query}")
    else:
        expect(bool(found) and all(each["snippet"] for each in found), True, f"Whether {query} gave snippets")
    return samples


async def measure(testbed: Testbed) -> list[ReportRow]:
    sessions = max(testbed.scaled(1_000_000 // _MESSAGES_PER_SESSION), 20 * _PAGE_SIZE)
    ours, details = {}, dict[tuple[str, str], dict[str, str]]()
    for database in testbed.options.databases:
        async with testbed.new_storage(database) as storage:
            async with testbed.start_service(storage) as service:
                user = await service.new_user("user-0", team="team-0")
                await service.new_user("user-1", team="team-0")
                key = await storage.admin.post("/v1/keys", {"team": "team-0"})
            await _fill(storage, sessions)
            callers = {
                "A user": user,
                "A team's admin": storage.admin.with_headers({"Authorization": f"Bearer {key['key']}"}),
                "The operator": storage.admin,
            }
            async with testbed.start_service(storage):
                began = time.monotonic()
                await _wait_for_index(storage.admin)
                log_progress(f"Indexed on {database} in {time.monotonic() - began:.0f} s")
                if database == POSTGRES:
                    async with open_sql(storage) as sql:
                        await sql.run("VACUUM ANALYZE sessions, session_words")  # As autovacuum soon would.
                times = []
                for name, client in callers.items():
                    for query, spread in _QUERIES.items():
                        times.append(statistics.median(samples := await _milliseconds(client, query)))
                        cells = details.setdefault((name, query), {"Caller": name, "Query": f"`{query}`, {spread}"})
                        cells[f"{database}, median and fastest ms"] = f"{times[-1]:.0f}, {min(samples):.0f}"
        text = f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms"
        ours[database] = TargetResult(text, max(times) < _TARGET_MS)
    title = f"A search among {sessions * _MESSAGES_PER_SESSION:,} messages"
    return [ReportRow(title, f"Under {_TARGET_MS} ms", ours, details=list(details.values()))]
