"""Version 1's rules and tool lists mean the connections that had their names at the upgrade."""

import pytest

from tests.upgrade.releases import model_request_of

pytestmark = pytest.mark.empty_database


async def effect(user, tool, **fields):
    return (await user.post("/v1/policies/explain", {"tool": tool, **fields}))["effect"]


async def test_rules_stay_with_the_connections_that_they_named(v1):
    ada, ids = (await v1.start(worker=False)).admin.as_user("ada"), v1.manifest["ids"]
    await ada.patch(f"/v1/connections/{ids['ada myfiles']}", {"name": "drive"})
    await ada.patch(f"/v1/connections/{ids['ada notes']}", {"name": "pad"})
    await ada.connect(v1.vendors.hosted.url, "myfiles")

    assert [await effect(ada, f"{name}.write_note") for name in ("drive", "myfiles")] == ["allow", "ask"]
    assert [await effect(ada, "pad.echo"), await effect(ada, "pad.write_note", agent="scribe")] == ["deny", "allow"]
    assert (await ada.get(f"/v1/policies/{ids['deny notes']}"))["tool"] == "pad.echo"


async def test_where_a_name_matched_nothing_a_denial_applies_and_an_allow_lapses(v1):
    ada, ids = (await v1.start(worker=False)).admin.as_user("ada"), v1.manifest["ids"]
    await ada.connect(v1.vendors.hosted.url, "future")

    assert [await effect(ada, "future.echo"), await effect(ada, "future.write_note")] == ["deny", "ask"]
    assert [rule["id"] for rule in await ada.list("/v1/policies") if rule["lapsed"]] == [ids["allow no connection"]]


async def test_tool_lists_follow_connections_and_a_shared_one_names_the_server(v1, model):
    ada = (await v1.start()).admin.as_user("ada")

    async def writable(agent):
        tools = (await model_request_of(ada, model, agent)).tools
        return sorted(name.partition("__")[0] for name in tools if name.endswith("__write_note"))

    await ada.patch(f"/v1/connections/{v1.manifest['ids']['ada notes']}", {"name": "pad"})
    await ada.connect(v1.vendors.hosted.url, "notes")
    assert await writable("scribe") == ["pad"]
    assert await writable("reader") == ["hosted", "notes", "pad"]
