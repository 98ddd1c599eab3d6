"""Pages are bounded in bytes, and stored JSON is passed through unparsed."""

import re

import pytest
from sqlalchemy import Boolean, Engine, Float, Integer, Numeric, String, event
from sqlmodel import AutoString, UTCDateTime

from app.api.application import ROUTERS, describe
from app.core.db.sizes import large_columns
from app.core.db.statements import table_of
from app.core.ids import new_id
from app.notices.models import Mail
from app.runs.models import Compaction, Conversation
from app.tables import ALL_TABLES
from tests.accounts.helpers import PASSWORD, new_email, token_of
from tests.api.samples import NOTE, respond
from tests.gateway.helpers import OAuthClient
from tests.support.client import Client, http_client
from tests.support.databases import POSTGRES_URL
from tests.support.large import MB, many_lists, store_calls, traced_memory
from tests.usage.helpers import owner_of, store

BOUNDED_OTHERWISE = {
    "/v1/servers": "A team's list comes whole, within its limits. tests/servers pages the operator's.",
    "/v1/tools": "It is for one user alone. tests/runs/test_user_tools.py pages it.",
    "/v1/model-providers": "There is one for each provider that the operator has set up.",
    "/v1/teams/{team}/model-keys": "There is at most one for each provider.",
    "/v1/ledger/keys": "There is one for each rotation by an admin.",
    "/v1/sessions/{id}/files": "An entry is a path of at most 512 bytes, and a few numbers.",
}


def paged_paths():
    spec = describe(ROUTERS).openapi()
    for path, methods in spec["paths"].items():
        content = methods.get("get", {}).get("responses", {}).get("200", {}).get("content", {})
        name = content.get("application/json", {}).get("schema", {}).get("$ref", "").rpartition("/")[2]
        if name and "next_cursor" in spec["components"]["schemas"][name]["properties"]:
            yield path


async def walk(client, path, **params):
    pages = [await client.get(path, **params)]
    while pages[-1].get("has_more", pages[-1]["next_cursor"]):
        pages.append(await client.get(path, cursor=pages[-1]["next_cursor"], **params))
    return [page["data"] for page in pages]


async def fill_every_list(service, vendor):
    """Gives each list two rows or more. Returns the ids that the lists' paths need."""
    admin, db = service.admin, service.services.db
    for team in ("a", "b"):
        user = admin.as_user(team=team)
        connection = await user.connect(vendor.url)
        await user.call("notes.write_note", NOTE)
        await user.allow("notes.read_note")
        run = await user.run("remember", memory=True)
        session_id = run["session_id"]
        agent = await user.post("/v1/agents", {"name": "scribe"})
        await user.patch("/v1/agents/scribe", {"description": "New."})
        await user.post("/v1/schedules", {"agent": "scribe", "cron": "0 0 1 7 *", "input": "Go.", "paused": True})
        await user.post("/v1/skills", {"content": "---\nname: notes\ndescription: Notes.\n---\nKeep notes."})
        await user.post("/v1/keys", {"name": "a key"})
        await OAuthClient(service).sign_in(user)
        await admin.post("/v1/quotas", {"user": user.name, "metric": "cost_usd", "period": "day", "limit": 5})
        await admin.post("/v1/quotas", {"user": user.name, "metric": "tokens", "period": "day", "limit": 0})
        _, invitation = [await admin.post("/v1/invitations", {"email": new_email()}) for _ in range(2)]
        async with http_client(base_url=service.url) as http:
            await Client(http, {}).post("/v1/invitations/accept", {"token": token_of(invitation), "password": PASSWORD})
    webhook, _ = [await admin.post("/v1/webhooks", {"url": f"{vendor.origin}/hook"}) for _ in range(2)]
    owner = (await db.get(Conversation, session_id)).owner
    for position in (1, 2):
        await admin.post(f"/v1/webhooks/{webhook['id']}/test")
        fields = {"run_id": "", "turns": 1, "reason": "request", "tokens_before": 2, "tokens_after": 1, "summary": "."}
        fields |= {"id": new_id("cmp"), "session_id": session_id, "position": position, **owner.columns}
        await db.write_for(owner.user_id, lambda tx, fields=fields: tx.add(Compaction(**fields)))
        mail = {"id": new_id("mail"), "user": owner.user, "email": new_email(), "subject_ids": [], "status": "failed"}
        await db.write_for(owner.user_id, lambda tx, mail=mail: tx.add(Mail(**mail)))
    ids = {"sessions": session_id, "runs": run["id"], "agents": agent["id"]}
    return ids | {"connections": connection["id"], "webhooks": webhook["id"]}


async def test_every_list_ends_early_at_the_byte_limit_and_loses_no_row(deployment, vendor, model):
    def names(rows):
        return [(row.get("id"), row.get("name"), row.get("version")) for row in rows]

    model.respond = respond
    usual, tight = await deployment.start(), await deployment.start(worker=False, max_page_bytes=1)
    ids, paths = await fill_every_list(usual, vendor), set(paged_paths())
    assert paths > BOUNDED_OTHERWISE.keys()
    for pattern in sorted(paths - BOUNDED_OTHERWISE.keys()):
        path = pattern.format(id=ids.get(pattern.split("/")[2]))
        [whole] = await walk(usual.admin, path, limit=1000)
        assert len(whole) > 1, f"Add rows for {pattern} to fill_every_list."
        assert [names(page) for page in await walk(tight.admin, path, limit=1000)] == [names([r]) for r in whole], path


def test_every_column_is_measured_or_of_a_small_type():
    small = {AutoString, String, Boolean, Float, Numeric, UTCDateTime}
    for table in map(table_of, ALL_TABLES):
        for column in set(table.c) - set(large_columns(table)):
            assert type(column.type) in small or isinstance(column.type, Integer), column


async def test_a_page_holds_as_many_rows_as_fit(service, user):
    ids = await store_calls(service, user, 10, result={"text": "é" * (MB // 2)})
    pages = await walk(user, "/v1/calls")
    assert [len(page) for page in pages] == [4, 4, 2]
    assert [call["id"] for page in pages for call in page] == ids[::-1]


@pytest.mark.parametrize(("limit", "lengths"), [(100, [100, 100, 50]), (101, [101, 101, 48]), (250, [250])])
async def test_a_page_of_many_small_rows_is_whole(service, user, limit, lengths):
    ids = await store_calls(service, user, 250)
    pages = await walk(user, "/v1/calls", limit=limit)
    assert [len(page) for page in pages] == lengths
    assert [call["id"] for page in pages for call in page] == ids[::-1]


@pytest.mark.parametrize("request_line", ["GET ", "GET /{}", "GET /{}?wait=1", "POST /{}/cancel"])
async def test_a_large_call_is_not_parsed_and_no_other_is_loaded(service, user, request_line):
    result = many_lists(3 * MB)
    ids = await store_calls(service, user, 10, result=result)
    method, _, rest = request_line.format(ids[0]).partition(" ")
    with traced_memory() as memory:
        response = await user.send(method, f"/v1/calls{rest}")
    assert response.content.count(bytes(result)) == 1
    assert memory.peak < 20 * MB


async def test_stored_json_comes_back_as_it_went_in(user, vendor):
    odd = {"z": ["\0", "é😀", '\\"', 2**70, 1.5, None, {}], "a": False}
    result = {"content": [], "structuredContent": odd}
    vendor.add_tool("odd", lambda arguments, ctx: result, annotations={"readOnlyHint": True})
    await user.connect(vendor.url)
    key = {"Idempotency-Key": "once"}
    call = await user.post("/v1/calls", {"tool": "notes.odd", "arguments": odd}, headers=key)
    assert call["arguments"] == call["result"]["structuredContent"] == odd
    assert await user.post("/v1/calls", {"tool": "notes.odd", "arguments": odd}, headers=key) == call
    assert await user.list("/v1/calls") == [await user.get(f"/v1/calls/{call['id']}")] == [call]


async def test_a_runs_waits_carry_a_bounded_amount_of_arguments_which_counts_in_its_page(deployment, model):
    service = await deployment.start(max_page_bytes=MB)
    user = service.admin.as_user()
    model.respond = respond
    await user.run()
    run = await user.run("input", ask_user=True)
    waiting = {"run_id": run["id"], "status": "awaiting_authorization", "finished_at": None}
    await store_calls(service, user, 1, arguments=many_lists(MB), **waiting)
    await store_calls(service, user, 100, arguments={"text": "x" * 16_000}, **waiting)
    [[listed], [_]] = await walk(user, "/v1/runs")
    assert listed == await user.get(f"/v1/runs/{run['id']}")
    assert [bool(wait["arguments"]) for wait in listed["waiting_on"]] == [True, False] + [True] * 65 + [False] * 35


async def test_deciding_many_approvals_returns_a_page_of_them_at_most(deployment, vendor):
    user = (await deployment.start(max_page_bytes=1500)).admin.as_user()
    await user.connect(vendor.url)
    calls = [await user.call("notes.write_note", {"key": "a", "text": "x" * 1000}) for _ in range(3)]
    decisions = [{"id": call["approval_id"], "decision": "deny"} for call in calls]
    results = (await user.post("/v1/approvals/decide", {"decisions": decisions}))["data"]
    assert [(bool(each["approval"]), each["error"]) for each in results] == [(True, None), (True, None), (False, None)]
    assert await user.list("/v1/approvals", status="pending") == []


@pytest.mark.skipif(bool(POSTGRES_URL), reason="it reads SQLite's plans")
async def test_a_later_page_is_loaded_by_its_keys_and_not_by_a_scan_from_its_cursor(service, user):
    await store_calls(service, user, 120)
    await store(service, await owner_of(service, user), *[{"model": "m"}] * 120)
    plans = []

    def explain(connection, cursor, statement, parameters, *_):
        if re.search(r"(calls\.id|usage_records\.position) IN \(\?, \?", statement):
            plans.append(connection.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters).fetchone()[-1])

    for path in ("/v1/calls", "/v1/usage/records"):
        cursor = (await user.get(path))["next_cursor"]
        event.listen(Engine, "before_cursor_execute", explain)
        try:
            assert len(await user.list(path, cursor=cursor)) == 50
        finally:
            event.remove(Engine, "before_cursor_execute", explain)

    assert [plan.endswith(("id=?)", "position=?)")) for plan in plans] == [True, True], plans
