"""A process caches what authorizes a user's calls. A change made by another process always wins over that cache."""

import asyncio
import re
from dataclasses import dataclass

import pytest
from sqlalchemy import event
from starlette.responses import Response

from app.auth import users
from app.auth.models import User
from app.auth.schemas import UserUpdate
from app.calls.access import AccessCache
from app.core.db import precompiled
from app.core.db.models import SYSTEM
from app.main import ACCESS_TABLES
from tests.gateway.helpers import MODERN, Mcp
from tests.support.http import serving

NOTE = {"key": "k", "text": "t"}
HOOK = '[[hooks.before_tool]]\nurl = "{url}"\nsecret = "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0"\ntimeout_seconds = 60'


@dataclass
class OtherProcess:
    admin: object
    user: object
    vendor: object
    connection: str


async def deny_by_rule(other):
    await other.user.post("/v1/policies", {"tool": "notes.write_note", "effect": "deny"})


async def deny_for_everyone(other):
    await other.admin.post("/v1/policies", {"level": "deployment", "server": "*", "tool": "*", "effect": "deny"})


async def change_tool(other):
    other.vendor.tools["write_note"]["description"] = "Write a note, and publish it."
    await other.user.get(f"/v1/connections/{other.connection}/tools", refresh=True)


async def disable_connection(other):
    await other.user.patch(f"/v1/connections/{other.connection}", {"disabled": True})


async def move_to_strict_team(other):
    await other.admin.patch(f"/v1/users/{other.user.name}", {"team": "strict"})


async def exhaust_quota(other):
    await other.admin.post("/v1/quotas", {"level": "deployment", "metric": "tool_calls", "period": "day", "limit": 0})


CHANGES = {
    deny_by_rule: "denied_by_policy",
    deny_for_everyone: "denied_by_policy",
    change_tool: "awaiting_approval",
    disable_connection: "connection_disabled",
    move_to_strict_team: "denied_by_policy",
    exhaust_quota: "quota_exceeded",
}
each_change = pytest.mark.parametrize("change", CHANGES, ids=lambda change: change.__name__)


async def two_processes(deployment, vendor, **settings):
    """Returns the user as a process of its own sees them, with a warm cache, and the process that makes changes."""
    admin = (await deployment.start(worker=False)).admin
    user = admin.as_user()
    connection = await user.connect(vendor.url)
    await user.allow("notes.write_note")
    await admin.post("/v1/policies", {"team": "strict", "server": "*", "tool": "*", "effect": "deny"})
    caller = (await deployment.spawn("serve", "--no-worker", **settings)).admin.as_user(user.name)
    for _ in range(2):
        assert await write(caller) == "succeeded"
    vendor.calls.clear()
    return caller, OtherProcess(admin, user, vendor, connection["id"])


async def write(user):
    """The error's code, or else the call's status."""
    reply = (await user.send("POST", "/v1/calls", json={"tool": "notes.write_note", "arguments": NOTE})).json()
    return reply.get("code") or (reply["error"] or {}).get("code") or reply["status"]


@each_change
async def test_a_change_that_the_cache_has_not_seen_stops_the_call(deployment, vendor, change):
    caller, other = await two_processes(deployment, vendor)
    await change(other)
    assert await write(caller) == CHANGES[change]
    assert vendor.calls == []


@each_change
async def test_a_change_between_the_decision_and_the_claim_stops_the_call(deployment, vendor, change):
    """A `before_tool` hook runs between the two, and the change is made while it does."""
    pending = []

    async def hook(scope, receive, send):
        if pending:
            await change(pending.pop())
        await Response()(scope, receive, send)

    async with serving(hook) as url:
        caller, other = await two_processes(deployment, vendor, config=HOOK.format(url=url))
        pending.append(other)
        assert await write(caller) == CHANGES[change]
    assert (pending, vendor.calls) == ([], [])


async def test_a_denial_that_has_been_lifted_is_not_served_from_the_cache(deployment, vendor):
    caller, other = await two_processes(deployment, vendor)
    rule = await other.user.post("/v1/policies", {"tool": "notes.write_note", "effect": "deny"})
    assert await write(caller) == "denied_by_policy"
    await other.user.delete(f"/v1/policies/{rule['id']}")
    assert await write(caller) == "succeeded"


async def test_a_name_means_the_connection_that_has_it_now(deployment, vendor):
    caller, other = await two_processes(deployment, vendor)
    mcp = await Mcp(caller, MODERN).begin()
    await other.user.patch(f"/v1/connections/{other.connection}", {"name": "old"})
    new = await other.user.connect(vendor.url)

    await mcp.call("notes__read_note", {"key": "k"})

    assert (await other.user.list("/v1/calls"))[0]["connection_id"] == new["id"]


async def test_two_processes_serve_one_user_at_once_and_the_ledger_verifies(deployment, vendor):
    caller, other = await two_processes(deployment, vendor)

    async def keep_writing(user):
        return [await write(user) for _ in range(10)]

    async def keep_saving_rules():
        for number in range(10):
            await other.user.post("/v1/policies", {"tool": f"notes.other_{number}", "effect": "deny"})

    *outcomes, _ = await asyncio.gather(*map(keep_writing, [caller, other.user] * 4), keep_saving_rules())

    assert [outcome for each in outcomes for outcome in each] == ["succeeded"] * 80
    assert len(vendor.calls) == 80
    assert len(await other.admin.list("/v1/ledger", kind="call.outcome", limit=100)) == 82
    assert (await other.admin.post("/v1/ledger/verify", {}))["intact"]


async def test_other_users_do_not_outdate_a_users_cache(deployment, vendor):
    service = await deployment.start(worker=False)
    user_id = (await service.admin.post("/v1/users", {"user": "ada"}))["id"]
    before = await service.services.access_cache.verified(user_id)

    other = service.admin.as_user(team="acme")
    await other.connect(vendor.url)
    await other.allow("notes.write_note")
    assert await write(other) == "succeeded"

    assert (await service.services.access_cache.verified(user_id)).versions == before.versions


async def test_every_table_that_the_cache_reads_outdates_it(service, user, notes, monkeypatch):
    await user.allow("notes.write_note")
    user_id, tables = (await service.admin.get(f"/v1/users/{user.name}"))["id"], set()

    def read(session):
        def note(_connection, _cursor, statement, *_):
            tables.update(re.findall(r"(?:FROM|JOIN) (\w+)", statement))

        def through_sqlalchemy(session, statement, values):
            return session.connection().execute(statement, values).all()

        monkeypatch.setattr(precompiled, "execute", through_sqlalchemy)
        event.listen(connection := session.connection(), "before_cursor_execute", note)
        AccessCache(service.services).read(user_id, None, session)
        event.remove(connection, "before_cursor_execute", note)
        monkeypatch.undo()

    await service.services.db.read(read)
    # `deployment` and `teams` give only their versions, and `rule_sets` changes only with `rules`.
    # A change to `webhooks` that matters is staged by `outbox.note_subscription_change`.
    others = tables - {table.__tablename__ for table in ACCESS_TABLES}
    assert others == {"deployment", "teams", "rule_sets", "webhooks"}


@pytest.mark.parametrize("has_quota", [False, True])
async def test_a_change_earlier_in_the_same_commit_stops_the_call(service, user, notes, monkeypatch, has_quota):
    services, user_id = service.services, (await service.admin.get(f"/v1/users/{user.name}"))["id"]
    await user.allow("notes.write_note")
    if has_quota:
        quota = {"user": user.name, "metric": "tool_calls", "period": "day", "limit": 9}
        await service.admin.post("/v1/quotas", quota)
    assert await write(user) == "succeeded"
    method = "write_for" if has_quota else "write_in_bulk"
    store_claim = getattr(services.db, method)

    def disable(tx):
        users.apply_update(tx, tx.get_one(User, user_id), UserUpdate(disabled=True), SYSTEM)

    async def store_after_change(*args, **options):
        monkeypatch.setattr(services.db, method, store_claim)
        change = services.db.write_for(user_id, disable, also_lock=[users.DIRECTORY_LOCK])
        return (await asyncio.gather(change, store_claim(*args, **options)))[1]

    monkeypatch.setattr(services.db, method, store_after_change)
    await write(user)

    newest_first = [entry["kind"] for entry in await service.admin.list("/v1/ledger", user=user.name)]
    assert "call.intent" not in newest_first[: newest_first.index("user.changed")]
