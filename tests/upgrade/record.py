"""Has a released version write a database, and saves it for the upgrade tests.

    python -m tests.upgrade.record NAME PATH_TO_THE_RELEASES_DEPUTIZE_COMMAND

Run it once more under `python -m tests.support.servers` for PostgreSQL. A saved release is never recorded again.
"""

import asyncio
import json
import re
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from tests.providers import MODELS, ModelServer
from tests.support.databases import POSTGRES_URL
from tests.support.deployment import new_deployment
from tests.support.obedient_model import obey, orders
from tests.support.waiting import until
from tests.upgrade.releases import DATABASE, running_vendors
from tests.vendor.oauth import connect_with_consent

TEN_YEARS = 10 * 365 * 86_400
LISTS = ("connections", "policies", "agents", "skills", "memories", "schedules", "sessions", "runs", "calls")
PROGRAM = """\
await myfiles__write_note(key="program", text="before the wait")
kept = 6 * 7
await notes__write_note(key="program", text=f"after the wait: {kept}")
kept
"""


def write(connection, key):
    return f"{connection}__write_note", {"key": key, "text": "hello"}


def remember(text):
    return orders(("remember", {"text": text}))


def skill(text):
    return {"content": f"---\nname: refunds\ndescription: Use when a customer asks for money back.\n---\n{text}\n"}


async def save_definitions(admin, ada, bob, vendors):
    made = {
        "ada notes": await connect_with_consent(ada, vendors.notes),
        "ada myfiles": await ada.connect(vendors.files.url, "myfiles"),
        "ada hosted": await ada.connect(vendors.hosted.url, "hosted"),
        "bob files": await bob.post("/v1/connections", {"name": "files", "server": "files"}),
    }
    rules = {
        "allow myfiles": {"tool": "myfiles.write_note", "effect": "allow"},
        "deny notes": {"tool": "notes.echo", "effect": "deny"},
        "allow no connection": {"tool": "future.write_note", "effect": "allow"},
        "deny no connection": {"tool": "future.echo", "effect": "deny"},
        "allow no agent": {"agent": "future", "tool": "notes.write_note", "effect": "allow"},
        "deny no agent": {"agent": "future", "tool": "notes.read_note", "effect": "deny"},
    }
    made |= {name: await ada.post("/v1/policies", rule) for name, rule in rules.items()}
    made["team deny"] = await admin.post(
        "/v1/policies", {"team": "acme", "server": "files", "tool": "echo", "effect": "deny"}
    )

    # Bob's agent and skill come first, so the shared ones take names that he already has.
    made["bob skill"] = await bob.post("/v1/skills", skill("Bob's own steps."))
    made["bob helper"] = await bob.post("/v1/agents", {"name": "helper", "instructions": "Bob's own.", "memory": True})
    made["shared skill"] = await admin.post("/v1/skills", skill("The company's steps."))
    shared = {
        "helper": {"memory": True, "rules": [{"server": "files", "tool": "write_note", "effect": "allow"}]},
        "reader": {"deny_tools": ["files.write_*"], "skills": ["refunds"]},
    }
    for name, fields in shared.items():
        made[f"shared {name}"] = await admin.post("/v1/agents", {"name": name, "shared": True, **fields})
    own = {
        "scribe": {
            "instructions": "You keep notes.",
            "memory": True,
            "allow_tools": ["notes.*"],
            "rules": [{"tool": "notes.write_note", "effect": "allow"}],
        },
        "clerk": {},
        "retired": {"memory": True},
    }
    for name, fields in own.items():
        made[f"ada {name}"] = await ada.post("/v1/agents", {"name": name, **fields})
    for name in ("scribe", "retired"):
        body = {"agent": name, "input": orders(write("notes", "scheduled")), "cron": "@yearly", "paused": True}
        made[f"schedule {name}"] = await ada.post("/v1/schedules", body)
    made["schedule helper"] = await bob.post("/v1/schedules", {"agent": "helper", "input": orders(), "cron": "@yearly"})
    made["quota"] = await admin.post(
        "/v1/quotas", {"team": "acme", "metric": "tokens", "period": "month", "limit": 10**9}
    )
    hook = {"url": f"{vendors.files.origin}/hooks/T0/B0/u7Gq2LxW9sKe4Vb1", "types": ["quota.reached"]}
    made["webhook"] = await admin.post("/v1/webhooks", hook)
    return made


async def finish_work(ada, bob):
    made = {
        "ada scribe memory": await ada.run(remember("Ada likes tea."), agent="scribe"),
        "ada helper memory": await ada.run(remember("Ada works late."), agent="helper"),
        "ada retired memory": await ada.run(remember("The old vault code is 1234."), agent="retired"),
        "ada unnamed memory": await ada.run(remember("Ada lives in Lyon."), memory=True),
        "bob helper memory": await bob.run(remember("Bob likes coffee."), agent="helper"),
    }
    assert {run["status"] for run in made.values()} == {"completed"}, made
    await ada.delete("/v1/agents/retired")
    session = made["ada scribe memory"]["session_id"]
    assert (await ada.send("PUT", f"/v1/sessions/{session}/files/plan.txt", content=b"Step one.")).is_success
    call = await ada.call("hosted.write_note", {"key": "remembered", "text": "hello"})
    await ada.approve(call["waiting_on"][0]["approval_id"], remember="always")
    assert (await ada.settled(call))["status"] == "succeeded"
    return made


async def start_waiting_work(ada):
    delegation = ("delegate", {"agent": "clerk", "task": orders(write("notes", "child"))})
    made = {
        "waiting run": await ada.run(orders(write("myfiles", "run"), write("notes", "run"), write("myfiles", "later"))),
        "waiting program": await ada.run(orders(("run_code", {"code": PROGRAM})), code_mode=True),
        "waiting parent": await ada.run(orders(delegation), sub_agents=["clerk"]),
        "waiting question": await ada.run(orders(("ask_user", {"question": "Which colour?"})), ask_user=True),
        "waiting call": await ada.call("notes.write_note", {"key": "call", "text": "hello"}),
    }
    assert all(work["status"].startswith("awaiting_") for work in made.values()), made

    async def all_ask():
        return len(await ada.list("/v1/approvals", status="pending")) == 4

    await until(all_ask)
    return made


async def use(admin, vendors):
    ada, bob = admin.as_user("ada", "acme"), admin.as_user("bob", "acme")
    made = await save_definitions(admin, ada, bob, vendors) | await finish_work(ada, bob)
    made |= await start_waiting_work(ada)
    key = await ada.post("/v1/keys", {"name": "laptop"})
    messages = [f"sessions/{session['id']}/messages" for session in await ada.list("/v1/sessions")]
    paths = {
        ada: (*LISTS, "approvals", "keys", *messages),
        bob: LISTS,
        admin: ("users", "teams", "quotas", "webhooks", "usage/records"),
    }
    return {
        "origins": vendors.origins,
        "oauth": {"clients": vendors.notes.auth.clients, "grants": list(map(asdict, vendors.notes.auth.grants))},
        "ids": {name: thing["id"] for name, thing in made.items()},
        "key": key["key"],
        "feed_cursor": (await admin.get("/v1/usage/records"))["next_cursor"],
        "checkpoint": await admin.get("/v1/ledger/checkpoint"),
        "replies": {
            client.name or "admin": {path: await client.list(f"/v1/{path}") for path in wanted}
            for client, wanted in paths.items()
        },
    }


async def dump(deployment):
    if not POSTGRES_URL:
        with closing(sqlite3.connect(Path(deployment.environ["DEPUTIZE_DATA_DIR"], "deputize.db"))) as connection:
            return "\n".join(connection.iterdump()) + "\n"
    options = ("--inserts", "--no-owner", "--no-privileges", deployment.environ["DEPUTIZE_DATABASE_URL"])
    process = await asyncio.create_subprocess_exec("pg_dump", *options, stdout=asyncio.subprocess.PIPE)
    text = (await process.communicate())[0].decode()
    assert process.returncode == 0
    return re.sub(r"(?m)^(--.*|\\\w*restrict .*)\n+", "", text)  # Comments, and commands that only psql knows.


async def record(folder, command):
    async with ModelServer() as model, running_vendors() as vendors:
        model.respond = obey
        environ = model.environ | {"DEPUTIZE_DEFAULT_MODEL": MODELS["anthropic"]}
        async with new_deployment(folder, environ, is_migrated=False) as deployment:
            service = await deployment.spawn(command=command, approval_seconds=TEN_YEARS, **vendors.settings)
            manifest = await use(service.admin, vendors)
            await service.kill(signal.SIGTERM)
            return manifest, await dump(deployment)


def main(name, command):
    with tempfile.TemporaryDirectory() as folder:
        manifest, sql = asyncio.run(record(Path(folder), command))
    target = Path(__file__).with_name(name)
    target.mkdir(exist_ok=True)
    (target / f"{DATABASE}.json").write_text(json.dumps(manifest) + "\n")
    (target / f"{DATABASE}.sql").write_text(sql)


if __name__ == "__main__":
    main(*sys.argv[1:])
