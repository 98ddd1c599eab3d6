import pytest

from app.runs.features.tool_search import overview
from tests.providers import Call, Say

pytestmark = pytest.mark.one_database


def search(query, limit=1):
    return Call("search_tools", {"query": query, "limit": limit})


async def test_a_few_small_tools_are_all_sent(notes, user, model):
    model.script(Say("Done."))

    await user.run()

    assert list(model.requests[0].tools) == [f"notes__{name}" for name in sorted(notes.tools)]


@pytest.mark.parametrize(("count", "words"), [(10, 1000), (101, 1)], ids=["long", "many"])
async def test_past_the_threshold_the_model_gets_an_index_unless_the_agent_refuses(vendor, user, model, count, words):
    for n in range(count):
        vendor.add_tool(f"get_{n}", lambda *_: "ok", description="word " * words)
    await user.connect(vendor.url)
    model.script(Say("Done."), Say("Done."))

    await user.run()
    await user.run(tool_search=False)

    searching, plain = model.requests
    assert list(searching.tools) == ["search_tools"]
    assert f"notes ({len(vendor.tools)}): " in searching.tools["search_tools"]["description"]
    assert len(plain.tools) == len(vendor.tools)


async def test_loaded_tools_keep_their_order_across_a_wait_and_into_the_next_run(vendor, user, model):
    vendor.add_tool("archive", lambda *_: "ok", description="Moves old papers to the cellar.")
    await user.connect(vendor.url)
    model.script(
        search("write a note"),
        search("cellar"),
        Call("notes__write_note", {"key": "a", "text": "b"}),
        Say("Done."),
        Say("Again."),
    )

    run = await user.run(tool_search=True)
    await user.approve(run["waiting_on"][0]["approval_id"])
    assert (await user.settled(run))["output"] == "Done."
    await user.run(tool_search=True, session_id=run["session_id"])

    everything = ["search_tools", "notes__write_note", "notes__archive"]
    assert [list(seen.tools) for seen in model.requests] == [everything[:n] for n in (1, 2, 3, 3, 3)]
    assert len({str((seen.instructions, seen.tools["search_tools"])) for seen in model.requests}) == 1
    assert model.requests[1].tools["notes__write_note"]["schema"]["required"] == ["key", "text"]


async def test_a_denied_tool_cannot_be_found_and_does_not_stay_loaded(notes, user, model):
    model.script(search("write_note"), Say("Done."), search("notes__write_note", 20), Say("Done."))
    run = await user.run(tool_search=True)
    await user.post("/v1/policies", {"tool": "notes.write_note", "effect": "deny"})

    await user.run(tool_search=True, session_id=run["session_id"])

    before, after = model.requests[1], model.requests[-1]
    assert "notes__write_note" in before.tools
    assert "write_note" not in str((after.tools, after.tool_results[-1]))


async def test_a_tool_that_is_called_unseen_is_loaded(notes, user, model):
    model.script(Call("notes__write_note", {"guess": 1}), Say("Done."))

    await user.run(tool_search=True)

    assert list(model.requests[-1].tools) == ["search_tools", "notes__write_note"]


async def test_the_earliest_tools_make_room_for_later_ones(vendor, user, model):
    for kind in ("apple", "pear", "plum"):
        for n in range(20):
            vendor.add_tool(f"{kind}_{n}", lambda *_: "ok")
    await user.connect(vendor.url)
    model.script(search("apple", 20), search("pear", 20), search("plum", 20), search("zebra"), Say("Done."))

    await user.run(tool_search=True)

    last = model.requests[-1]
    assert [sum(kind in name for name in last.tools) for kind in ("apple", "pear", "plum")] == [10, 20, 20]
    assert last.tool_results[-1].startswith("No tool matches.")


async def test_a_host_tool_cannot_take_the_name_that_searching_may_need(user):
    refused = await user.post("/v1/runs", {"input": "Go.", "host_tools": [{"name": "search_tools"}]}, expect=422)

    assert refused["code"] == "invalid_host_tool"


def test_the_index_stays_short_and_small_connections_keep_all_their_names():
    many = [f"tool_number_{n}" for n in range(5000)]

    assert overview({"big": many, "small": ["a", "b"]}).endswith(", ...\nsmall (2): a, b")
    assert len(overview({f"connection-{n}": many for n in range(200)})) < 2_600
