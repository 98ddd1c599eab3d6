"""Version 1 stored the paths of connections' and webhooks' URLs in the clear."""

import json
import sqlite3
from contextlib import closing

import asyncpg
import pytest

from app.core import rotation
from tests.connections.helpers import everything_stored
from tests.support.databases import POSTGRES_URL, new_encryption_key
from tests.support.waiting import until
from tests.upgrade.releases import ENCRYPTION_KEY, PATH_KEY

pytestmark = pytest.mark.empty_database

WEBHOOK_PATH = "/hooks/T0/B0/u7Gq2LxW9sKe4Vb1"


async def test_keys_in_urls_are_hidden_and_still_work_after_a_key_rotation(v1):
    new_key = new_encryption_key()
    async with v1.deployment.running(
        **v1.vendors.settings | {"encryption_keys": f"{new_key},{ENCRYPTION_KEY}"}
    ) as first:
        stored = await everything_stored(first)
        stored += repr([file.read_bytes() for file in v1.deployment.folder.glob("data/deputize.db*")])
        assert PATH_KEY not in stored
        assert WEBHOOK_PATH[-16:] not in stored
        assert (await rotation.reseal_all(first.services)).remaining == 0

    admin = (await v1.start(encryption_keys=new_key)).admin
    assert (await admin.as_user("ada").call("hosted.echo"))["status"] == "succeeded"
    [webhook] = await admin.list("/v1/webhooks")
    await admin.post(f"/v1/webhooks/{webhook['id']}/test")
    await until(lambda: any(seen.path == WEBHOOK_PATH for seen in v1.vendors.files.requests))


async def execute(deployment, script):
    if POSTGRES_URL:
        connection = await asyncpg.connect(deployment.environ["DEPUTIZE_DATABASE_URL"])
        await connection.execute(script)
        await connection.close()
    else:
        with closing(sqlite3.connect(deployment.folder / "data" / "deputize.db")) as connection:
            connection.executescript(script)


async def test_stored_errors_and_delivery_logs_lose_the_keys_that_they_echoed(v1):
    at, [webhook] = "2026-01-01 00:00:00", v1.manifest["replies"]["admin"]["webhooks"]
    failure = json.dumps({"code": "server_error", "detail": f"No /s/{PATH_KEY}/mcp", "at": at})
    attempts = json.dumps([{"at": at, "duration_ms": 1, "response": text} for text in (f"No {WEBHOOK_PATH}", None)])
    await execute(
        v1.deployment,
        f"""UPDATE connections SET last_error = '{failure}', last_failure = '{failure}' WHERE name = 'hosted';
        INSERT INTO webhook_deliveries (id, created_at, webhook_id, event_id, type, event, status, failures, attempts)
        VALUES ('dlv_1', '{at}', '{webhook["id"]}', 'evt_1', 'webhook.test', '{{}}', 'failed', 0, '{attempts}');""",
    )
    admin = (await v1.start(worker=False)).admin
    [hosted] = [each for each in await admin.list("/v1/connections") if each["name"] == "hosted"]
    assert hosted["last_error"]["detail"] == hosted["breaker"]["last_failure"]["detail"] == "No /s/***/mcp"
    delivery = await admin.get(f"/v1/webhooks/{webhook['id']}/deliveries/dlv_1")
    assert [each["response"] for each in delivery["attempts"]] == ["No /hooks/***/***/***", None]


async def test_agents_rules_lose_the_keys_in_their_servers_urls(v1):
    rules = [{"server": f"https://mcp.example.com/s/{PATH_KEY}/mcp", "tool": "send", "effect": "deny"}]
    definition = json.dumps({"description": "", "fields": {}, "rules": rules})
    await execute(
        v1.deployment,
        f"UPDATE agents SET rules = '{json.dumps(rules)}'; UPDATE agent_versions SET definition = '{definition}';",
    )
    running = await v1.start(worker=False)
    [first, *_] = await running.admin.as_user("ada").list("/v1/agents/scribe/versions")
    assert first["rules"][0]["server"] == "https://mcp.example.com"
    assert PATH_KEY not in await everything_stored(running)
