"""A run's or an agent's `servers`: the run waits for the user to connect them."""

import secrets

import pytest

from app.runs import runner
from tests.connections.helpers import path
from tests.providers import MODELS, Call, Say
from tests.runs.helpers import READ, WRITE, approve_first, reaches
from tests.servers.helpers import add, new_team, pick
from tests.support.deployment import new_deployment
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth
from tests.vendor.oauth_flow import RETURN_URL, finish, reconnect

pytestmark = pytest.mark.one_database


@pytest.fixture(scope="module")
async def service(tmp_path_factory, model_server):
    """Apart from the suite's, since the operator's servers reach every user."""
    async with new_deployment(tmp_path_factory.mktemp("needed"), model_server.environ) as deployment:
        yield await deployment.start(default_model=MODELS["anthropic"])


@pytest.fixture
async def acme(admin):
    return await new_team(admin)


@pytest.fixture
async def crm(admin, vendor):
    return await listed(admin, vendor.url)


@pytest.fixture
async def guarded():
    async with Vendor(auth=OAuth()) as vendor:
        yield vendor


async def listed(admin, url, **fields):
    return (await add(admin, f"crm-{secrets.token_hex(4)}", url, **fields))["name"]


def waits(run):
    assert run["status"].startswith("awaiting_"), run
    return [(wait["server"], wait["connection_id"]) for wait in run["waiting_on"]]


def connections_offered(request):
    return {name.partition("__")[0] for name in request.tools if "__" in name}


async def test_a_run_waits_with_a_link_and_then_uses_the_connection_under_the_usual_rules(
    service, admin, user, guarded, model
):
    crm = await listed(admin, guarded.url)
    model.script(WRITE, Say("Saved."))

    run = await user.run(servers=[crm])
    [wait] = run["waiting_on"]
    assert (run["status"], wait["url"]) == ("awaiting_authorization", f"{service.url}/connect?server={crm}")
    assert (await user.list("/v1/runs"))[0]["waiting_on"] == [wait]
    assert model.requests == []
    await finish(user, guarded, await pick(user, crm, return_url=RETURN_URL))

    ended = await approve_first(user, await reaches(user, run, "awaiting_approval"))
    assert (ended["output"], ended["warnings"], guarded.notes) == ("Saved.", [], {"a": "hello"})
    announced = [each["data"]["waiting_on"] for each in await user.events(run) if each["type"] == "run.waiting"]
    assert (announced[0], len(announced)) == ([wait], 2)


async def test_all_that_is_missing_shows_at_once_and_has_one_deadline(admin, user, crm, vendor, guarded, model):
    other = await listed(admin, f"{vendor.url}?account=2")
    named = await user.connect(guarded.url, "named", return_url=RETURN_URL)
    await user.connect(vendor.url + "?account=3", "unnamed")
    model.script(Say("Done."))

    run = await user.run(servers=[crm, other, crm], connections=["named", crm])
    assert waits(run) == [(crm, None), (other, None), (None, named["id"])]
    await pick(user, other, "second")
    assert (await user.settled(run))["waiting_on"] == [run["waiting_on"][0], run["waiting_on"][2]]
    await finish(user, guarded, named)
    await pick(user, crm, "first")

    assert (await user.finished(run))["output"] == "Done."
    assert connections_offered(model.requests[0]) == {"first", "second", "named"}


async def test_an_unrelated_connection_neither_wakes_the_run_nor_stands_in(user, stranger, crm, guarded):
    run = await user.run(servers=[crm])
    await finish(user, guarded, await user.connect(guarded.url, crm, return_url=RETURN_URL))
    await pick(stranger, crm)

    assert waits(await user.settled(run)) == [(crm, None)]
    await user.post(f"/v1/runs/{run['id']}/cancel")
    assert [each["type"] for each in await user.events(run)].count("run.waiting") == 1


async def test_a_url_that_was_typed_before_it_was_listed_counts(admin, user, guarded, model):
    await finish(user, guarded, await user.connect(guarded.url, return_url=RETURN_URL))
    model.script(Say("Done."))
    assert (await user.run(servers=[await listed(admin, guarded.url)]))["output"] == "Done."


async def test_the_teams_connection_counts(admin, acme, crm, model):
    newcomer, outsider = admin.as_user(), (await new_team(admin)).member
    model.respond = lambda request: Say("Done.")
    runs = [await each.run(servers=[crm]) for each in (acme.member, newcomer, outsider)]

    await pick(acme.admin, crm, "bot", shared=True)
    assert (await acme.member.finished(runs[0]))["output"] == "Done."
    await admin.patch(f"/v1/users/{newcomer.name}", {"team": acme.name})
    assert (await newcomer.finished(runs[1]))["output"] == "Done."
    assert waits(await outsider.settled(runs[2])) == [(crm, None)]
    assert connections_offered(model.requests[0]) == {"team-bot"}


async def test_a_disabled_connection_does_not_count_until_it_is_enabled(user, crm, model):
    await user.patch(path(connection := await pick(user, crm)), {"disabled": True})
    model.script(Say("Done."))

    run = await user.run(servers=[crm])
    assert waits(run) == [(crm, None)]
    await user.patch(path(connection), {"disabled": False})
    assert (await user.finished(run))["output"] == "Done."


async def test_a_dead_connection_is_reconnected_and_a_call_has_the_same_link(service, admin, user, guarded, model):
    crm = await listed(admin, guarded.url)
    connection = await finish(user, guarded, await pick(user, crm, return_url=RETURN_URL))
    await user.get(path(connection, "tools"))
    guarded.auth.revoke_grants()
    guarded.auth.expire_tokens()
    model.script(Say("Done."))

    call, run = await user.call("notes.read_note", {"key": "a"}), await user.run(servers=[crm])
    assert (waits(run), run["skipped_connections"]) == ([(crm, connection["id"])], [])
    shown = [call, await user.get(f"/v1/calls/{call['id']}", wait=1), *await user.list("/v1/calls"), run]
    assert {each["waiting_on"][0]["url"] for each in shown} == {f"{service.url}/connect?connection={connection['id']}"}
    await reconnect(user, guarded, connection)
    assert (await user.finished(run))["output"] == "Done."


async def test_a_pending_connection_may_be_deleted_and_made_again_under_its_name(admin, user, guarded, model):
    crm = await listed(admin, guarded.url)
    pending = await pick(user, crm)
    model.script(WRITE, READ, Say("Done."))

    run = await user.run(servers=[crm])
    assert waits(run) == [(crm, pending["id"])]
    await user.delete(path(pending))
    assert waits(await user.settled(run)) == [(crm, None)]
    await finish(user, guarded, await pick(user, crm, return_url=RETURN_URL))

    ended = await approve_first(user, await reaches(user, run, "awaiting_approval"))
    assert (ended["warnings"], [call.name for call in guarded.calls]) == ([], ["write_note", "read_note"])


@pytest.mark.parametrize("change", ["own", "team's", "deletion"])
async def test_a_change_while_the_run_is_parking_is_not_missed(admin, acme, crm, model, monkeypatch, change):
    build_toolbox = runner.build_toolbox

    async def build_and_then_change(*arguments):
        toolbox = await build_toolbox(*arguments)
        monkeypatch.undo()
        if change == "deletion":
            await admin.delete(f"/v1/servers/{crm}")
        else:
            await pick(acme.member if change == "own" else acme.admin, crm, shared=change != "own")
        return toolbox

    monkeypatch.setattr(runner, "build_toolbox", build_and_then_change)
    model.script(Say("Done."))
    assert (await acme.member.run(servers=[crm]))["status"] == ("failed" if change == "deletion" else "completed")


async def test_a_wait_outlives_its_process_and_another_replica_ends_it(deployment, vendor, model):
    config = f'[servers.crm]\nurl = "{vendor.url}"'
    async with deployment.running(config=config) as first:
        run = await first.admin.as_user("ada").run(servers=["crm"])
    assert waits(run) == [("crm", None)]
    model.script(Say("Done."))

    ada = (await deployment.start(config=config)).admin.as_user("ada")
    await pick(ada, "crm")
    assert (await ada.finished(run))["output"] == "Done."


@pytest.mark.parametrize("limit", [{"on_wait": "deny"}, {"expires_in": 1}])
async def test_a_run_that_may_wait_no_longer_fails_with_the_link(service, user, crm, limit):
    error = (await user.finished(await user.start(servers=[crm], **limit)))["error"]
    assert error["code"] == "needs_authorization"
    assert f"`{crm}` is not connected. Connect it at {service.url}/connect?server={crm}," in error["detail"]


async def test_another_teams_server_is_refused_as_an_unknown_one(admin, user, acme, vendor):
    theirs = await listed(admin, vendor.url, teams=[acme.name])
    for route, body in ("/v1/runs", {"input": "Go."}), ("/v1/agents", {"name": "a"}):
        hidden, unknown = [await user.post(route, body | {"servers": [name]}, expect=422) for name in (theirs, "nope")]
        assert (hidden["code"], hidden["detail"].replace(theirs, "nope")) == ("unknown_server", unknown["detail"])
    assert await user.list("/v1/runs") == await user.list("/v1/agents") == []


@pytest.mark.parametrize("how", ["deleted", "moved", "for_others"])
async def test_a_server_that_is_withdrawn_fails_the_runs_that_wait_for_it(admin, user, acme, crm, vendor, how):
    run, kept = await user.run(servers=[crm]), await acme.member.run(servers=[crm])
    change = {"moved": {"url": f"{vendor.origin}/other"}, "for_others": {"teams": [acme.name]}}.get(how)
    await (admin.patch(f"/v1/servers/{crm}", change) if change else admin.delete(f"/v1/servers/{crm}"))

    assert (await user.finished(run))["error"]["code"] == "server_not_listed"
    if how == "for_others":
        assert await acme.member.settled(kept) == kept


async def test_an_agents_server_is_not_replaced_by_a_later_one_of_its_name(admin, user, crm, vendor, model):
    await user.post("/v1/agents/import", {"markdown": f"---\nname: seller\nservers: {crm}\n---\nSell."})
    await admin.delete(f"/v1/servers/{crm}")
    await add(admin, crm, vendor.url)
    await pick(user, crm)
    await user.patch("/v1/agents/seller", {"description": "Sells."})
    model.script(Say("Done."))

    assert (await user.post("/v1/runs", {"agent": "seller", "input": "Go."}, expect=422))["code"] == "unknown_server"
    assert (await user.patch("/v1/agents/seller", {"servers": [crm]}))["version"] == 3
    assert (await user.run(agent="seller"))["output"] == "Done."


async def test_a_teams_server_never_stands_in_for_a_shared_agents(admin, acme, vendor, guarded):
    globex = await new_team(admin)
    crm = await listed(admin, vendor.url, teams=[acme.name])
    await add(globex.admin, crm, guarded.url)
    await admin.post("/v1/agents", {"name": crm, "shared": True, "servers": [crm]})
    own = await globex.member.post("/v1/agents", {"name": "own", "servers": [crm]})

    assert waits(await acme.member.run(agent=crm)) == [(crm, None)]
    refused = await globex.member.post("/v1/runs", {"agent": crm, "input": "Go."}, expect=422)
    widened = await admin.patch(f"/v1/agents/{own['id']}", {"shared": True}, expect=422)
    assert refused["code"] == widened["code"] == "unknown_server"
    await globex.admin.patch(f"/v1/agents/{own['id']}", {"shared": True})
    assert waits(await globex.member.run(agent="own")) == [(crm, None)]
    await admin.delete(f"/v1/agents/{crm}")


async def test_tool_lists_name_the_server_whatever_the_connection_is_called(user, crm, model):
    model.script(Say("Done."))
    run = await user.run(servers=[crm], allow_tools=[f"{crm}.*_note"], deny_tools=[f"{crm}.write_*"])
    await pick(user, crm, "work")

    assert (await user.finished(run))["warnings"] == []
    assert "work__read_note" in model.requests[0].tools
    assert "work__write_note" not in model.requests[0].tools


async def test_a_schedules_run_waits(user, crm):
    await user.post("/v1/agents", {"name": "seller", "servers": [crm]})
    schedule = await user.post("/v1/schedules", {"agent": "seller", "cron": "@yearly", "input": "Go."})
    assert waits(await user.settled(await user.post(f"/v1/schedules/{schedule['id']}/run"))) == [(crm, None)]


async def test_a_sub_agents_wait_shows_on_its_parent(service, user, crm, model):
    await user.post("/v1/agents", {"name": "seller", "servers": [crm]})
    model.script(Call("delegate", {"agent": "seller", "task": "Sell."}), Say("Sold."), Say("Done."))

    run = await user.run(sub_agents=["seller"])
    [wait], [child] = run["waiting_on"], await user.list("/v1/runs", parent_run_id=run["id"])
    assert (wait["run_id"], wait["url"]) == (child["id"], f"{service.url}/connect?server={crm}")
    await pick(user, crm)

    assert (await user.finished(run))["output"] == "Done."
    assert [wait] in [each["data"]["waiting_on"] for each in await user.events(run) if each["type"] == "run.waiting"]


async def test_a_sub_agent_gets_its_parents_servers_and_no_others(user, crm, model):
    await pick(user, crm)
    await user.post("/v1/agents", {"name": "seller", "servers": [crm]})
    await user.post("/v1/agents", {"name": "plain"})

    model.script(Call("delegate", {"agent": "seller", "task": "Sell."}), Say("It failed."))
    run = await user.run(sub_agents=["seller"], connections=[])
    [child] = await user.list("/v1/runs", parent_run_id=run["id"])
    assert child["error"]["code"] == "server_not_allowed"

    model.script(Call("delegate", {"agent": "plain", "task": "Sell."}), Say("Sold."), Say("Done."))
    assert (await user.run(sub_agents=["plain"], connections=[], servers=[crm]))["output"] == "Done."
    assert connections_offered(model.requests[-2]) == {"notes"}
