import json
import random

from app.core.ids import new_id
from tests.ledger.helpers import (
    OutsideActor,
    download,
    entries_in,
    export_in_parts,
    fault_in,
    fault_online,
    new_owner,
    owner_of,
    public_keys,
    record,
)


async def steps(client, **filters):
    return [entry["step"] for entry in await client.list("/v1/ledger", **filters)]


async def auditor_of(admin, team):
    return admin.as_user(
        (await admin.post("/v1/users", {"user": new_id("a"), "team": team, "role": "auditor"}))["user"]
    )


async def test_entries_are_filtered_and_paged(service, admin):
    owner, session_id, run_id = new_owner(), new_id("sess"), new_id("run")
    await record(service.services, owner, tool="notes.add", session_id=session_id)
    await record(service.services, owner, tool="notes.list", session_id=session_id, run_id=run_id)
    await record(service.services, owner, kind="run.finished", run_id=run_id)
    await record(service.services, new_owner(), tool="notes.add")
    third, second, _ = await admin.list("/v1/ledger", user=owner.user)

    assert await steps(admin, user=owner.user_id) == await steps(admin, team=owner.team) == [3, 2, 1]
    assert await steps(admin, session_id=session_id) == [2, 1]
    assert await steps(admin, run_id=run_id) == [3, 2]
    assert await steps(admin, user=owner.user, tool="notes.add") == [1]
    assert await steps(admin, user=owner.user, kind="run.finished") == [3]
    assert await steps(admin, user=owner.user, **{"from": second["time"], "to": third["time"]}) == [2]
    assert await steps(admin, user="nobody at all") == []
    page = await admin.get("/v1/ledger", user=owner.user, limit=2)
    assert await steps(admin, user=owner.user, cursor=page["next_cursor"]) == [1]


async def test_a_bad_period_or_name_is_refused_rather_than_exported_empty(admin):
    backwards = {"from": "2026-02-01", "to": "2026-01-01T00:00:00Z"}
    assert (await admin.get("/v1/ledger/export", expect=422, **backwards))["code"] == "invalid_range"
    assert (await admin.get("/v1/ledger", expect=422, to="0001-01-01T00:00:00+05:00"))["code"] == "invalid_range"
    await admin.get("/v1/ledger/export", expect=404, team="a misspelt team")
    await admin.post("/v1/ledger/verify", {"user": "a misspelt user"}, expect=404)
    await admin.post("/v1/ledger/verify", {"checkpoint": {"detail": "an error"}}, expect=422)


async def test_a_user_reads_only_their_own_chains(service, admin):
    team = new_id("customer")
    user, colleague = admin.as_user(team=team), admin.as_user(team=team)
    owner, other = await owner_of(service, user), await owner_of(service, colleague)

    assert {entry["user"] for entry in await user.list("/v1/ledger", team=team)} == {user.name}
    assert await steps(user, user=other.user_id) == []
    assert (await user.post("/v1/ledger/verify"))["chains"] == 1
    for what in ("export", "checkpoint"):
        text = json.dumps(await download(user, what))
        assert owner.user_id in text
        assert other.user_id not in text
        assert await user.get(f"/v1/ledger/{what}", user=colleague.name, expect=404) == await user.get(
            f"/v1/ledger/{what}", user="nobody at all", expect=404
        )
    token = await user.post("/v1/tokens", {"scopes": ["tools"]})
    await user.with_key(token["token"]).get("/v1/ledger", expect=403)


async def test_a_user_who_moves_leaves_each_team_only_its_own_entries(service, admin, user):
    acme, globex = new_id("acme"), new_id("globex")
    owners = [await owner_of(service, user)]
    for team in (acme, globex, acme):
        await admin.patch(f"/v1/users/{user.name}", {"team": team})
        owners.append(await owner_of(service, user))
        await record(service.services, owners[-1], run_id=f"run_in_{owners[-1].team_id}")
    keys, auditor = await public_keys(admin), await auditor_of(admin, acme)

    for lines in (await download(admin, team=acme, user=user.name), await download(auditor, user=user.name)):
        assert [entry["step"] for entry in entries_in(lines)] == [1, 2, 3, 4]
        assert owners[2].team_id not in json.dumps(lines)
        assert fault_in(lines, keys) is None
    own = await download(user)
    assert len(entries_in(own)) == 7
    assert fault_in(own, keys) is None


async def test_auditors_read_their_team_or_everyone_and_change_nothing(service, admin):
    inside, outside = await owner_of(service, admin.as_user(team=new_id("customer"))), new_owner()
    await record(service.services, outside)
    of_team, of_all = await auditor_of(admin, inside.team), await auditor_of(admin, None)
    by_key = admin.with_key((await admin.post("/v1/keys", {"role": "auditor"}))["key"])
    actor = await OutsideActor(admin).register()

    assert {entry["team"] for entry in await of_team.list("/v1/ledger")} == {inside.team}
    assert await steps(of_team, user=outside.user) == []
    await of_team.get("/v1/ledger/export", team=outside.team, expect=404)
    for auditor in (of_all, by_key):
        assert await steps(auditor, user=outside.user) == [1]
    for auditor in (of_team, of_all, by_key):
        assert await fault_online(auditor, user=inside.user) is None
        assert fault_in(await download(auditor, user=inside.user), await public_keys(auditor)) is None
        await auditor.post("/v1/ledger/keys", expect=403)
        await auditor.post("/v1/ledger/actors", {"public_key": "ab" * 32}, expect=403)
        await auditor.post(actor.path, actor.signed({}), expect=403)


async def test_any_period_exports_exactly_its_entries_and_agrees_with_earlier_checkpoints(service, admin):
    chance, first = random.Random(4), new_owner()
    owners, checkpoints = [first, *(new_owner(first) for _ in range(4))], []
    for _ in range(12):
        await record(service.services, chance.choice(owners), chance.randint(1, 3))
        checkpoints.append(await export_in_parts(service.services, first.team_id, "checkpoint"))
    everything, keys = entries_in(await download(admin, team=first.team)), await public_keys(admin)
    times = ["2000-01-01T00:00:00.000000Z", *(entry["time"] for entry in everything), "2999-01-01T00:00:00.000000Z"]

    for start, end in [(times[0], times[0]), *(sorted(chance.sample(times, 2)) for _ in range(10))]:
        lines = await export_in_parts(service.services, first.team_id, start=start, end=end)

        assert entries_in(await download(admin, team=first.team, **{"from": start, "to": end})) == entries_in(lines)
        assert entries_in(lines) == [entry for entry in everything if start <= entry["time"] < end]
        assert not any(fault_in(lines, keys, saved) for saved in (None, *checkpoints[::3]))
        assert all(fault_in(lines[:at] + lines[at + 1 :], keys) for at in range(len(lines)))


async def test_a_scan_can_stream_its_progress(service, admin):
    owner = new_owner()
    await record(service.services, owner, 1001)

    headers = {"Accept": "application/x-ndjson"}
    response = await admin.send("POST", "/v1/ledger/verify", headers, json={"user": owner.user})

    reports = [json.loads(line) for line in response.text.splitlines()]
    assert [(r["intact"], r["entries"], r["total"]) for r in reports] == [(None, 1000, 1001), (True, 1001, 1001)]
