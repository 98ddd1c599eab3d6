import pytest
from markdown_it import MarkdownIt
from sqlmodel import select

from app.core.ids import new_id
from app.runs.models import Conversation
from app.runs.search import indexing
from tests.providers import Call, Say
from tests.runs.features.test_sub_agents import delegate, script_runs
from tests.runs.helpers import READ, approve_first, reaches


async def talk(user, model, said, answer="Noted.", **fields):
    model.script(Say(answer))
    return (await user.run(said, **fields))["session_id"]


async def found(client, query, **params):
    return [each["id"] for each in await client.list("/v1/sessions", q=query, **params)]


def marked(session):
    return "".join(f"[{part['text']}]" if part["is_match"] else part["text"] for part in session["snippet"]["parts"])


async def test_every_word_must_be_in_the_title_or_in_some_message(user, model):
    trip = await talk(user, model, "Plan a trip.", "Where to?")
    assert await found(user, "trip") == [trip]
    await talk(user, model, f"{'Well, ' * 30}to ZÜRICH, by train. {'Soon. ' * 60}", session_id=trip)
    bills = await talk(user, model, "Plan the invoices.")
    await user.patch(f"/v1/sessions/{bills}", {"title": "Accounts"})

    assert await found(user, "plan") == [bills, trip]
    assert await found(user, "zurich where") == [trip]
    assert await found(user, "zurich invoice") == await found(user, "in") == []
    [session] = await user.list("/v1/sessions", q="zurich trai")
    assert marked(session).startswith("…Well, Well,")
    assert "to [ZÜRICH], by [train]. Soon." in marked(session)
    assert (session["snippet"]["position"], session["snippet"]["role"]) == (2, "user")
    assert [(each["id"], each["snippet"]) for each in await user.list("/v1/sessions", q="accounts")] == [(bills, None)]
    await user.patch(f"/v1/sessions/{bills}", {"title": "Money"})
    assert await found(user, "accounts") == []


async def test_any_script_is_found_and_no_text_is_syntax(user, model):
    id = await talk(user, model, "Hello.", f"請把發票寄到東京。 Straße नमस्ते \0 O'Neil's a_b NOT \"this\" {'é' * 3000}")
    for query in ("發票", "寄到東京", "京", "STRASSE", "नमस्ते", "o'neil", 'NOT "this', "a_b*", "é" * 200, "(hello:*)\\"):
        [session] = await user.list("/v1/sessions", q=query)
        assert (session["id"], "[" in marked(session)) == (id, True), query
    for query in ("發東", "hello OR nothing", "hello | nothing", "*", "'", "usr", "_usr", "%", "-nothing"):
        assert await found(user, query) == [], query
    assert await found(user, " ") == [id]
    await user.get("/v1/sessions", q="a" * 201, expect=422)


async def test_a_search_stays_with_its_owner_and_sees_a_run_that_still_waits(admin, user, stranger, notes, model):
    word = f"w{user.name.encode().hex()}"
    notes.notes["a"] = "fromatool"
    write = Call("notes__write_note", {"key": "a", "text": "b"})
    script_runs(model, **{word: [READ, delegate(), [Say("Halfway."), write], Say("Finished.")]}, child=[Say("Below.")])
    run = await user.run(word, spawn_agents=True)
    run = await reaches(user, run, "awaiting_approval")

    assert await found(user, "halfway") == await found(admin, word) == [run["session_id"]]
    assert await found(stranger, word) == await found(user, "fromatool") == await found(user, "below") == []
    await approve_first(user, run)
    assert await found(user, "finished halfway") == [run["session_id"]]


@pytest.mark.parametrize("query", ["", "hello"])
async def test_the_order_of_last_activity_pages_and_a_renaming_is_no_activity(user, model, query):
    first, second, third = [await talk(user, model, "Hello.") for _ in range(3)]
    await talk(user, model, "Again.", session_id=first)
    assert (await user.patch(f"/v1/sessions/{second}", {"title": " New "}))["title"] == "New"

    page = await user.get("/v1/sessions", q=query, order="updated", limit=2)
    rest = await user.get("/v1/sessions", q=query, order="updated", cursor=page["next_cursor"])
    assert [each["id"] for each in page["data"] + rest["data"]] == [first, third, second]
    await user.get("/v1/sessions", cursor=page["next_cursor"], expect=422)


async def test_many_matches_and_long_sessions_take_several_batches(deployment, model):
    service = await deployment.start()
    ada, bob = service.admin.as_user(), service.admin.as_user()
    long = await talk(ada, model, "First.", " ".join(f"w{number}x" for number in range(25_000)))
    for answer in ("filler " * 25_000, "Last."):
        await talk(ada, model, "More.", answer, session_id=long)
    await ada.post("/v1/sessions", {"title": "Common"})
    await service.services.db.write(copy_the_session_titled_common, lock=())
    await bob.post("/v1/sessions", {"title": "Common"})
    await indexing.index_all(service.services.db)

    assert await service.services.db.all(select(Conversation.id).where(Conversation.unindexed_change > "")) == []
    assert await found(ada, "last w24999x filler") == [long]
    assert len(set(await found(ada, "common", limit=1000))) == 601
    assert len(await found(service.admin, "common", limit=1000, order="updated")) == 602


def copy_the_session_titled_common(tx):
    original = tx.exec(select(Conversation).filter_by(title="Common")).one().model_dump()
    tx.add_all(Conversation(**original | {"id": new_id("sess"), "activity_id": new_id("act")}) for _ in range(600))


async def test_an_export_has_the_whole_transcript_and_no_live_markup(user, stranger, notes, model):
    model.script(READ, Say("```\n![x](http://example.com/x.png)"), Say("x" * 300_000), Say("End."))
    id = (await user.run("Read <b>it</b>."))["session_id"]
    for _ in range(2):
        await user.run(session_id=id)
    path = f"/v1/sessions/{id}"

    messages = await user.list(f"{path}/messages", order="asc")
    assert await user.get(f"{path}/export") == {"session": await user.get(path), "messages": messages}
    reply = await user.send("GET", f"{path}/export?format=markdown")
    assert reply.headers["content-disposition"] == f'attachment; filename="{id}.md"'
    html = MarkdownIt().render(reply.text)
    assert "<h1>Read &lt;b&gt;it&lt;/b&gt;.</h1>" in html
    assert "<h2>Result of notes__read_note</h2>" in html
    assert ("<img" in html, "<b>" in html, "End." in html) == (False, False, True)
    await stranger.get(f"{path}/export", expect=404)


async def test_a_session_that_another_task_indexes_meanwhile_is_passed_over(service, user, monkeypatch):
    id = (await user.post("/v1/sessions", {"title": "Raced"}))["id"]
    assert await found(user, "raced") == [id]
    picked_too_early, first_batch = [[(id,)]], indexing.first_batch

    def pick(*arguments, **options):
        return picked_too_early.pop() if picked_too_early else first_batch(*arguments, **options)

    monkeypatch.setattr(indexing, "first_batch", pick)
    assert await found(user, "raced") == [id]
