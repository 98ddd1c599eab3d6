"""A user's tool lists stay with the connections that they named, and an admin's name servers."""

import secrets

import pytest

from tests.providers import Call, Say
from tests.support.obedient_model import obey, orders
from tests.vendor import Vendor

pytestmark = pytest.mark.one_database

NOTE = {"key": "k", "text": "t"}


@pytest.fixture
async def other():
    async with Vendor() as vendor:
        yield vendor


@pytest.fixture
def offered(model):
    async def offered(user, **fields):
        """Which connections a run is offered `write_note` on."""
        model.script(Say("Done."))
        assert (await user.run(**fields))["status"] == "completed"
        return sorted(name.partition("__")[0] for name in model.requests[-1].tools if name.endswith("__write_note"))

    return offered


@pytest.fixture
async def files(deployment, vendor):
    """The admin of a deployment that lists the vendor as `files`."""
    return (await deployment.start(config=f'servers.files.url = "{vendor.url}"')).admin


async def rename(user, connection, name):
    await user.patch(f"/v1/connections/{connection['id']}", {"name": name})


async def delete(user, connection):
    await user.delete(f"/v1/connections/{connection['id']}")


async def share(admin, expect=201, **fields):
    name = f"shared-{secrets.token_hex(4)}"
    return await admin.post("/v1/agents", {"name": name, "shared": True, **fields}, expect=expect)


async def test_an_agents_deny_list_follows_a_rename_and_a_new_connection(user, vendor, other, offered):
    await user.post("/v1/agents", {"name": "a", "deny_tools": ["notes.write_*"]})
    await user.connect(other.url, "unrelated")
    await rename(user, first := await user.connect(vendor.url), "moved")
    assert await offered(user, agent="a") == ["unrelated"]

    await delete(user, first)
    await user.connect(vendor.url, "again")
    await user.patch("/v1/agents/a", {"deny_tools": ["notes.write_*", "*.delete_*"]})
    assert await offered(user, agent="a") == ["unrelated"]
    assert await offered(user, agent="a", deny_tools=["unrelated.*"]) == ["again"]


@pytest.mark.parametrize("lists", [{"allow_tools": ["notes.*"]}, {"connections": ["notes"]}])
async def test_an_agents_allow_list_stays_with_its_connection(user, vendor, other, offered, lists):
    first = await user.connect(vendor.url)
    await user.post("/v1/agents", {"name": "a", **lists})
    await rename(user, first, "moved")
    await user.connect(other.url)
    await user.connect(vendor.url, "twin")
    assert await offered(user, agent="a") == ["moved"]

    await user.patch("/v1/agents/a", lists)
    assert await offered(user, agent="a") == ["notes"]


async def test_an_agent_saved_first_takes_its_connection_and_only_a_like_replacement(user, vendor, other, offered):
    await user.post("/v1/agents", {"name": "a", "connections": ["notes"]})
    await user.post("/v1/agents", {"name": "b", "allow_tools": ["notes.*"]})
    for _ in range(2):
        connection = await user.connect(vendor.url)
        assert await offered(user, agent="a") == await offered(user, agent="b") == ["notes"]
        await delete(user, connection)

    await user.connect(other.url)
    problem = await user.post("/v1/runs", {"input": "Go.", "agent": "a"}, expect=422)
    assert (problem["code"], "Save that list again" in problem["detail"]) == ("unknown_connection", True)
    assert await offered(user, agent="b") == []
    assert [each["code"] for each in (await user.list("/v1/runs"))[0]["warnings"]] == ["name_reused"]


async def test_an_agents_rules_keep_their_meaning_through_an_edit(user, vendor, other):
    async def effects(name):
        questions = ({"tool": f"{name}.{tool}", "agent": "a"} for tool in ("write_note", "read_note"))
        return [(await user.post("/v1/policies/explain", question))["effect"] for question in questions]

    first = await user.connect(vendor.url)
    rules = [{"tool": "notes.write_note", "effect": "allow"}, {"tool": "notes.read_note", "effect": "deny"}]
    await user.post("/v1/agents", {"name": "a", "rules": rules})
    await rename(user, first, "moved")
    await user.connect(other.url)
    rules.append({"tool": "*.delete_*", "effect": "deny"})
    await user.patch("/v1/agents/a", {"rules": rules})
    assert [await effects("moved"), await effects("notes")] == [["allow", "deny"], ["ask", "deny"]]

    await delete(user, first)
    token = user.with_key((await user.post("/v1/tokens"))["token"])
    await token.patch("/v1/agents/a", {"rules": rules})
    assert await effects("notes") == ["ask", "deny"]
    await user.patch("/v1/agents/a", {"rules": rules})
    assert await effects("notes") == ["allow", "deny"]


async def test_tool_options_follow_a_rename(user, vendor, model):
    first = await user.connect(vendor.url)
    await user.post("/v1/agents", {"name": "a", "tool_options": {"notes.read_note": {"ends_turn": True}}})
    await rename(user, first, "moved")
    vendor.notes["k"] = "t"
    model.script(Call("moved__read_note", {"key": "k"}), Say("One turn too many."))
    run = await user.run(agent="a")
    assert (run["status"], len(model.requests)) == ("completed", 1)


@pytest.mark.parametrize("in_code", [False, True])
async def test_a_waiting_runs_names_keep_their_meaning(user, vendor, other, model, in_code):
    model.respond = obey
    first = await user.connect(vendor.url)
    program = "\n".join(f"await notes__write_note(key='{key}', text='t')" for key in "ab")
    writes = [("notes__write_note", NOTE | {"key": key}) for key in "ab"]
    run = await user.run(orders(("run_code", {"code": program})) if in_code else orders(*writes), code_mode=in_code)
    await rename(user, first, "moved")
    await user.connect(other.url)
    await user.allow("*.write_note")
    await user.approve(run["waiting_on"][0]["approval_id"])

    run = await user.finished(run)
    assert ([call.arguments["key"] for call in vendor.calls], other.calls) == (["a", "b"], [])
    assert run["skipped_connections"] == ["notes"]


@pytest.mark.parametrize(
    "lists", [{"deny_tools": ["mail.*"]}, {"allow_tools": ["notes.*"]}, {"connections": ["notes"]}]
)
async def test_a_parents_lists_bind_a_child_that_starts_after_a_name_is_reused(user, vendor, other, model, lists):
    model.respond = obey
    notes, mail = await user.connect(vendor.url), await user.connect(other.url, "mail")
    await user.post("/v1/agents", {"name": "child"})
    task = orders(*((f"{name}__write_note", NOTE | {"key": name}) for name in ("notes", "mail")))
    steps = orders(("notes__write_note", NOTE), ("delegate", {"agent": "child", "task": task}))
    run = await user.run(steps, sub_agents=["child"], **lists)
    for connection, name in ((notes, "spare"), (mail, "notes")):
        await rename(user, connection, name)
    await user.allow("*.write_note")
    await user.approve(run["waiting_on"][0]["approval_id"])

    assert (await user.finished(run))["status"] == "completed"
    assert ([call.arguments["key"] for call in vendor.calls], other.calls) == (["k", "notes"], [])


async def test_a_shared_deny_list_names_a_listed_server(files, vendor, other, offered):
    agent = await share(files, deny_tools=["files.write_*"])
    member = files.as_user()
    await member.post("/v1/connections", {"name": "myfiles", "server": "files"})
    await member.connect(f"{vendor.url}?by=url", "pasted")
    await member.connect(other.url, "unrelated")
    await member.post("/v1/agents", {"name": "parent", "sub_agents": [agent["name"]]})
    assert await offered(member, agent=agent["name"]) == ["unrelated"]


async def test_a_shared_sub_agents_lists_name_servers_too(files, vendor, model):
    model.respond = obey
    agent, member = await share(files, deny_tools=["files.write_*"]), files.as_user()
    await member.connect(vendor.url, "myfiles")
    await member.allow("*")
    task = orders(("myfiles__read_note", {"key": "k"}), ("myfiles__write_note", NOTE))
    await member.finished(
        await member.start(orders(("delegate", {"agent": agent["name"], "task": task})), sub_agents=[agent["name"]])
    )
    assert [call.name for call in vendor.calls] == ["read_note"]


@pytest.mark.parametrize("lists", [{"allow_tools": ["files.*"]}, {"allow_tools": ["f*"]}, {"connections": ["files"]}])
async def test_a_shared_allow_list_is_not_met_by_a_name(files, vendor, other, offered, lists):
    member = files.as_user()
    await member.connect(other.url, "files")
    agent = await share(files, **lists)
    if "connections" in lists:
        problem = await member.post("/v1/runs", {"input": "Go.", "agent": agent["name"]}, expect=422)
        assert "the server `files`" in problem["detail"]
    await member.connect(vendor.url, "myfiles")
    assert await offered(member, agent=agent["name"]) == ["myfiles"]


async def test_a_shared_list_names_an_unlisted_server_by_url(admin, user, vendor, other, offered):
    await user.connect(vendor.url)
    await user.connect(other.url, "unrelated")
    denying = await share(admin, deny_tools=[f"{vendor.url.replace('http', 'HTTP')}?key=secret#write_*"])
    using = await share(admin, connections=[vendor.url])

    assert denying["deny_tools"] == [f"{vendor.origin}#write_*"]
    assert await offered(user, agent=denying["name"]) == ["unrelated"]
    assert await offered(user, agent=using["name"]) == ["notes"]


@pytest.mark.parametrize("field", ["connections", "allow_tools", "deny_tools", "tool_options"])
async def test_a_shared_list_with_no_known_server_is_refused(admin, field):
    entries = {"connections": ["crm"], "tool_options": {"crm.*": {}}}.get(field, ["crm.*"])
    problem = await share(admin, expect=422, **{field: entries})
    assert problem["code"] == "unknown_server"
    assert all(text in problem["detail"] for text in ("`crm`", f"`{field}`", "https://"))
    await admin.patch(f"/v1/agents/{(await share(admin))['name']}", {field: entries}, expect=422)


async def test_a_copy_gets_the_tools_that_its_parent_names_after_a_rename(user, vendor, model):
    model.respond = obey
    connection = await user.connect(vendor.url)
    task = orders(("notes__write_note", NOTE | {"key": "copy"}))
    steps = orders(("notes__write_note", NOTE), ("delegate", {"task": task, "tools": ["notes__write_note"]}))
    run = await user.run(steps, spawn_agents=True, allow_tools=["notes.*"])
    await rename(user, connection, "moved")
    await user.allow("moved.write_note")
    await user.approve(run["waiting_on"][0]["approval_id"])
    await user.finished(run)
    assert [call.arguments["key"] for call in vendor.calls] == ["k", "copy"]
