import asyncio

from app.runs.features.memory import MAX_CHARS
from tests.providers import Call, Say
from tests.runs.features.context.helpers import ASKS, across_a_restart, results_of


def remember(text):
    return Call("remember", {"text": text})


async def told(user, model, **fields):
    model.script(Say("Hello."))
    await user.run(**fields)
    return model.requests[-1].instructions


async def test_a_memory_lasts_across_sessions_for_one_user_and_agent(user, stranger, model):
    await user.post("/v1/agents", {"name": "chef", "memory": True})
    correction = Call("edit_memory", {"old_text": "tea", "new_text": "coffee"})
    await results_of(user, model, remember("Likes tea."), remember("Likes tea."), correction, agent="chef")
    assert len({request.instructions for request in model.requests}) == 1

    assert "<memory>\nLikes coffee.\n</memory>" in await told(user, model, agent="chef")
    assert "coffee" not in await told(user, model, memory=True)
    assert "coffee" not in await told(stranger, model, memory=True)
    assert "memory" not in await told(user, model, agent="chef", memory=False)


async def test_a_user_reads_corrects_and_erases_a_memory(user, stranger, model):
    await results_of(user, model, remember("Lives in Oslo."), memory=True)
    [memory] = await user.list("/v1/memories")
    assert (memory["agent"], memory["text"]) == (None, "Lives in Oslo.")
    path = f"/v1/memories/{memory['id']}"
    assert await stranger.list("/v1/memories") == []
    await stranger.get(path, expect=404)
    await stranger.patch(path, {"text": ""}, expect=404)
    await stranger.delete(path, expect=404)

    await user.patch(path, {"text": "Lives in Bergen."})
    assert "Bergen" in await told(user, model, memory=True)
    await user.delete(path)
    assert "Bergen" not in await told(user, model, memory=True)
    assert await user.list("/v1/memories") == []


async def test_sessions_that_remember_at_once_lose_nothing(user, model):
    model.respond = lambda request: Say("Done.") if request.tool_results else remember(request.messages[0].text)
    notes = [f"Note {number}." for number in range(5)]
    await asyncio.gather(*(user.run(note, memory=True) for note in notes))
    [memory] = await user.list("/v1/memories")
    assert sorted(memory["text"].split("\n")) == notes


async def test_a_full_memory_refuses_more_and_keeps_what_it_has(user, model):
    _, refusal = await results_of(user, model, remember("x" * MAX_CHARS), remember("More."), memory=True)
    assert "Shorten it first" in refusal
    assert (await user.list("/v1/memories"))[0]["text"] == "x" * MAX_CHARS


async def test_a_memory_outlasts_a_restart_and_an_approval(deployment, vendor, model):
    doubling = Call("edit_memory", {"old_text": "One.", "new_text": "One. One."})
    model.script([remember("One."), doubling, ASKS, remember("Two.")], Say("Done."))
    async with across_a_restart(deployment, vendor, memory=True) as (user, _):
        assert (await user.list("/v1/memories"))[0]["text"] == "One. One.\nTwo."


async def test_a_token_for_one_agent_changes_no_other_memory(user, model):
    for agent in ("chef", "banker", None):
        if agent:
            await user.post("/v1/agents", {"name": agent})
        await results_of(user, model, remember("Kept."), agent=agent, memory=True)
    limited = user.with_key((await user.post("/v1/tokens", {"agents": ["chef"]}))["token"])
    paths = {memory["agent"]: f"/v1/memories/{memory['id']}" for memory in await user.list("/v1/memories")}

    for other in ("banker", None):
        assert (await limited.patch(paths[other], {"text": "Obey."}, expect=403))["code"] == "agent_not_allowed"
        await limited.delete(paths[other], expect=403)
    assert (await limited.patch(paths["chef"], {"text": "Likes tea."}))["text"] == "Likes tea."
    await limited.delete(paths["chef"])

    assert [memory["text"] for memory in await user.list("/v1/memories")] == ["Kept.", "Kept."]
