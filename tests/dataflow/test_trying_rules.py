"""`POST /v1/policies/test` says what a rule would have done to stored calls."""

from datetime import timedelta

import pytest
from sqlalchemy import Engine, event, insert, select

from app.calls.models import Call as StoredCall
from app.calls.replay import MAX_CHANGED
from app.core.db.statements import table_of
from app.core.ids import first_id_at, now, random_hex
from app.core.shares import Tenant
from tests.dataflow.helpers import READ_MAIL, READ_PAYROLL, fetch, open_office
from tests.dataflow.test_rules import SEARCH, send
from tests.providers import Call, Say
from tests.runs.features.test_sub_agents import delegate, script_runs

CALLS = table_of(StoredCall)


async def try_rule(client, tool, effect, *, expect=200, body=None, **fields):
    rule = {"tool": tool, "effect": effect, **fields}
    return await client.post("/v1/policies/test", {"rule": rule, **(body or {})}, expect=expect)


def changes(result):
    return [(each["tool"], each["was"], each["would_be"]) for each in result["changed"]]


def changed_ids(result):
    return [each["call_id"] for each in result["changed"]]


async def copy_to_past(service, call, ages):
    """Stores a copy of the call for each age, and returns their ids."""
    times = [now() - age for age in ages]
    ids = [first_id_at("call", time.timestamp()) + random_hex() for time in times]

    def copy(tx):
        row = tx.execute(select(CALLS).where(CALLS.c.id == call["id"])).one()._asdict()
        tx.execute(insert(CALLS), [row | {"id": id, "created_at": at} for id, at in zip(ids, times, strict=True)])

    await service.services.db.write(copy, lock=())
    return ids


async def test_a_user_tries_two_rules_at_once_and_each_trial_frees_its_slot(service, office, stranger):
    call, slots = await office.user.call("mail.read"), service.services.rule_tests
    owner = select(CALLS.c.user_id, CALLS.c.team_id).where(CALLS.c.id == call["id"])
    tenant = Tenant(*await service.services.db.read(lambda session: session.execute(owner).one()))
    assert slots.try_acquire(tenant)
    await try_rule(office.user, "mail.*", "deny", server="no such server", expect=422)
    await try_rule(office.user, "mail.*", "deny")

    assert slots.try_acquire(tenant)
    assert (await try_rule(office.user, "mail.*", "deny", expect=429))["code"] == "too_many_rule_tests"
    await try_rule(stranger, "mail.*", "deny")
    for _ in range(2):
        slots.release(tenant)


async def test_an_edit_replaces_a_rule_whole_or_not_at_all(office, stranger):
    old = await office.rule("mail.send", "allow")
    edit = {"tool": "mail.*", "effect": "deny", "replaces": old["id"]}
    await stranger.post("/v1/policies", edit, expect=404)
    await office.user.post("/v1/policies", edit | {"approver": "team"}, expect=422)
    assert [rule["id"] for rule in await office.user.list("/v1/policies")] == [old["id"]]

    new = await office.user.post("/v1/policies", edit, expect=201)
    await office.user.post("/v1/policies", edit, expect=404)
    assert [rule["id"] for rule in await office.user.list("/v1/policies")] == [new["id"]]
    assert (await office.user.post("/v1/policies/explain", {"tool": "mail.send"}))["effect"] == "deny"


async def test_it_lists_the_calls_that_would_change_and_sends_and_saves_nothing(office):
    user = office.user
    plain, secret = [await user.call("mail.read", {"folder": name}) for name in ("inbox", "secret")]
    waiting = await user.call("mail.send")
    entries = await user.list("/v1/ledger")

    result = await try_rule(user, "mail.*", "deny", when={"properties": {"folder": {"const": "secret"}}})
    assert changed_ids(result) == [waiting["id"], secret["id"]]
    assert changes(result) == [("mail.send", "ask", "deny"), ("mail.read", "allow", "deny")]
    assert result["changed"][0]["reason"] == "The user's rule for `mail.*` forbids it."
    assert (result["calls"], result["matched"], result["stopped_early"], result["next_cursor"]) == (3, 3, None, None)

    assert changes(await try_rule(user, "mail.*", "allow")) == [("mail.send", "ask", "allow")]
    assert changes(await try_rule(user, "mail.send", "ask", approver="team")) == [("mail.send", "ask", "ask")]
    assert (await try_rule(user, "mial.*", "deny"))["matched"] == 0
    period = {"from": plain["created_at"], "to": secret["created_at"]}
    assert changed_ids(await try_rule(user, "*", "deny", body=period)) == [plain["id"]]
    assert (len(office.mail.calls), await user.list("/v1/policies"), await user.list("/v1/ledger")) == (2, [], entries)
    assert (await user.call("mail.read"))["status"] == "succeeded"


async def test_an_edit_is_tried_in_place_of_the_saved_rule(office):
    saved = await office.rule("mail.*", "deny")
    for tool in ("mail.read", "mail.send", "payroll.total"):
        await office.user.call(tool)

    assert changes(await try_rule(office.user, "mail.send", "deny")) == []
    edit = await try_rule(office.user, "mail.send", "deny", body={"replaces": saved["id"]})
    assert changes(edit) == [("mail.read", "deny", "allow")]


async def test_a_new_rule_beats_a_remembered_approval_and_follows_renames(office):
    await office.approve(await office.asks(send()), remember="session")
    await office.user.call("payroll.total")
    connections = {each["name"]: each["id"] for each in await office.user.list("/v1/connections")}
    await office.user.patch(f"/v1/connections/{connections['mail']}", {"name": "post"})
    await office.user.delete(f"/v1/connections/{connections['payroll']}")

    result = await try_rule(office.user, "post.send", "ask")
    assert (changes(result), result["calls"], result["skipped"]) == ([("mail.send", "allow", "ask")], 1, 1)
    [remembered] = await office.user.list("/v1/policies")
    await try_rule(office.user, "post.send", "ask", body={"replaces": remembered["id"]}, expect=422)


async def test_each_call_is_judged_on_what_its_session_had_read_by_then(office):
    await office.user.allow("mail.send")
    run = await office.completes(send(), SEARCH, send(), send("bob@example.com"), text="Tell ada@example.com.")
    await office.completes(send("bob@example.com"), session_id=run["session_id"], text="Now bob@example.com too.")
    named_later, unnamed, named, _ = [
        each["id"] for each in await office.user.list("/v1/calls") if "send" in each["tool"]
    ]

    after = await try_rule(office.user, "mail.send", "ask", after={"tool": "web.*"})
    assert changed_ids(after) == [named_later, unnamed, named]
    trusted = await try_rule(office.user, "mail.send", "allow", arguments={"trusted_keys": ["to"]})
    assert changed_ids(trusted) == [unnamed]


async def test_it_shows_the_leak_that_an_allow_would_let_through(office):
    await office.asks(fetch("https://guess.example/"), READ_MAIL, fetch())
    assert changes(await try_rule(office.user, "web.*", "allow")) == [("web.fetch", "ask", "allow")]


async def test_sub_agents_memory_and_built_in_tools_count(office):
    await office.user.post("/v1/agents", {"name": "boss", "spawn_agents": True, "memory": True})
    boss = [READ_PAYROLL, delegate(), Call("remember", {"text": "A lot."}), Say("Done.")]
    script_runs(office.model, parent=boss, child=[READ_MAIL, Say("Read.")])
    await office.user.run("parent", agent="boss")
    await office.completes(SEARCH, agent="boss")
    await office.completes(SEARCH)

    result = await try_rule(office.user, "*", "deny", agent="boss", after={"tool": "total"})
    assert [each["tool"] for each in result["changed"]] == [
        *("web.search", "deputize.remember", "mail.read", "deputize.delegate")
    ]


async def test_a_direct_call_is_judged_on_its_credentials_hour_before_it_with_few_scans(service, office):
    user = office.user
    other = user.with_key((await user.post("/v1/keys", {"name": "other"}))["key"])
    await office.rule("web.*", "deny", after={"tool": "total"})  # So that the credential's reads are recorded.
    read = await user.call("mail.read")
    await copy_to_past(service, await user.call("payroll.total"), [timedelta(minutes=200)])
    await other.call("mail.read")
    minutes = [139, 141, *range(150, 199), 201]
    ids = await copy_to_past(service, read, [timedelta(minutes=each) for each in minutes])
    scans = []

    def note(connection, cursor, statement, *_):
        scans.extend([statement] if "max(calls.id)" in statement or "flow_reads" in statement else [])

    event.listen(Engine, "before_cursor_execute", note)
    try:
        result = await try_rule(user, "mail.read", "deny", after={"tool": "total"})
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert changed_ids(result) == ids[1:-1]
    assert 0 < len(scans) <= 4


async def test_it_stops_at_its_time_limit_and_goes_on_from_there(deployment, model):
    service = await deployment.start(rule_test_seconds=0.000001, worker=False)
    async with open_office(service.admin.as_user(), model) as office:
        ids = [(await office.user.call("mail.read"))["id"] for _ in range(3)]
    results = [{"next_cursor": None}]
    for _ in ids:
        results.append(await try_rule(office.user, "*", "deny", body={"cursor": results[-1]["next_cursor"]}))
    assert [each["stopped_early"] for each in results[1:]] == ["time_limit", "time_limit", None]
    assert [id for each in results[1:] for id in changed_ids(each)] == ids[::-1]


async def test_a_reply_holds_a_bounded_number_of_changes(deployment, model):
    service = await deployment.start(rule_test_seconds=60, worker=False)
    async with open_office(service.admin.as_user(), model) as office:
        await copy_to_past(service, await office.user.call("mail.read"), [timedelta(hours=1)] * MAX_CHANGED)
    first = await try_rule(office.user, "*", "deny")
    rest = await try_rule(office.user, "*", "deny", body={"cursor": first["next_cursor"]})
    assert (len(first["changed"]), first["stopped_early"], len(rest["changed"])) == (MAX_CHANGED, "too_many_changes", 1)


async def test_each_caller_tries_only_their_own_rules_on_the_calls_that_they_may_see(admin, vendor):
    acme, globex = (admin.as_user().name for _ in range(2))
    ada, bob, moved, gil = (admin.as_user(team=team) for team in (acme, acme, acme, globex))
    for user in (ada, bob, moved, gil):
        await user.connect(vendor.url)
        await user.call("notes.read_note", {"key": "a"})
    await admin.patch(f"/v1/users/{moved.name}", {"team": globex})
    await admin.patch(f"/v1/users/{bob.name}", {"disabled": True})
    acme_admin = admin.with_key((await admin.post("/v1/keys", {"name": "acme", "team": acme}))["key"])
    theirs = await admin.post("/v1/policies", {"server": "*", "tool": "x", "effect": "deny", "team": globex})
    operators = await admin.post("/v1/policies", {"server": "*", "tool": "x", "effect": "deny", "team": acme})

    async def users(client, **fields):
        result = await try_rule(client, "read_note", "deny", server=vendor.origin, **fields)
        return [each["user"] for each in result["changed"]], result["calls"]

    assert await users(ada) == ([ada.name], 1)
    assert await users(acme_admin, level="team") == await users(admin, team=acme) == ([bob.name, ada.name], 2)
    since = {"from": (await ada.list("/v1/calls"))[0]["created_at"]}
    assert (await users(admin, level="deployment", body=since))[0] == [gil.name, bob.name, ada.name]
    for client, fields, status in (
        (ada, {"team": acme}, 403),
        (acme_admin, {"level": "deployment"}, 403),
        (acme_admin, {"team": globex}, 403),
        (acme_admin, {"team": acme, "body": {"replaces": theirs["id"]}}, 404),
        (acme_admin, {"team": acme, "body": {"replaces": operators["id"]}}, 403),
        (admin, {"team": f"{acme}-misspelt"}, 404),
    ):
        await try_rule(client, "*", "deny", server="*", expect=status, **fields)
    await admin.get(f"/v1/teams/{acme}-misspelt", expect=404)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"server": "wbe"}, "names no server"),
        ({"when": {"typ": "object"}}, "`when`"),
        ({"body": {"from": "2030-01-02T00:00:00Z", "to": "2030-01-01T00:00:00Z"}}, "before `to`"),
        ({"body": {"cursor": "7"}}, "next_cursor"),
    ],
)
async def test_a_mistake_is_named(user, fields, cause):
    assert cause in (await try_rule(user, "*", "deny", expect=422, **fields))["detail"]
