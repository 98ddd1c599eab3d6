import asyncio
import io
import re
import threading

import pytest
from PIL import Image

from app.runs.features.workspace import feature as workspace
from tests.providers import Call, Say
from tests.runs.features.context.helpers import ASKS, across_a_restart


def editing(old, new, path="a.txt"):
    return Call("edit_file", {"path": path, "old_text": old, "new_text": new})


def searching(pattern, **options):
    return Call("search_files", {"pattern": pattern, **options})


async def test_the_model_writes_lists_searches_reads_and_deletes(files):
    await files.put("data.csv", b"name,price\r\nTea (green),3\r\n")
    results = await files.use(
        Call("write_file", {"path": "/notes/plan.md", "content": "Buy tea.\nRest.\n"}),
        Call("list_files"),
        searching("TEA", ignore_case=True),
        searching("(green)"),
        searching(r",\d$", regex=True, path="*.csv"),
        Call("read_file", {"path": "notes/plan.md", "limit": 1}),
        Call("read_file", {"path": "plan.md"}),
        Call("delete_file", {"path": "data.csv"}),
    )
    assert results == [
        "Wrote 15 bytes to notes/plan.md.",
        "data.csv (27 bytes)\nnotes/plan.md (15 bytes)",
        "data.csv:2: Tea (green),3\nnotes/plan.md:1: Buy tea.",
        "data.csv:2: Tea (green),3",
        "data.csv:2: Tea (green),3",
        "1\tBuy tea.\n[Lines 1 to 1 of 2. Read on with line=2.]",
        "There is no file `plan.md`. Did you mean `notes/plan.md`?",
        "Deleted data.csv.",
    ]
    assert [file["path"] for file in await files.user.list(files.path)] == ["notes/plan.md"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_an_edit_keeps_the_encoding_and_line_endings(files, encoding):
    await files.put("a.txt", "café\r\nthé €2\r\n".encode(encoding))
    assert await files.use(editing("café\nthé", "crème\nlait\neau")) == ["Edited a.txt at line 1."]
    assert await files.get("a.txt") == "crème\r\nlait\r\neau €2\r\n".encode(encoding)


async def test_a_refused_edit_says_why_and_changes_nothing(files):
    content = "café one\ncafé two\n".encode("cp1252")
    await files.put("a.txt", content)
    calls = editing("café", "x"), editing("cafe two", "x"), editing("one", "一")
    ambiguous, miss, unencodable = await files.use(*calls)
    assert "lines 1, 2" in ambiguous
    assert "2\tcafé two" in miss
    assert "saved as cp1252" in unencodable
    assert await files.get("a.txt") == content


async def test_an_edit_keeps_a_change_that_came_while_it_was_being_made(files, monkeypatch):
    began, go_on, real = threading.Event(), threading.Event(), workspace.edit

    def slow_edit(*arguments, **options):
        began.set()
        go_on.wait(30)
        return real(*arguments, **options)

    monkeypatch.setattr(workspace, "edit", slow_edit)
    await files.put("a.txt", b"one\n")
    run = asyncio.create_task(files.use(editing("one", "1")))
    await asyncio.to_thread(began.wait, 30)
    await files.put("a.txt", b"one\ntwo\n")
    go_on.set()
    await run
    assert await files.get("a.txt") == b"1\ntwo\n"


async def test_a_runaway_or_faulty_pattern_is_refused(files):
    await files.put("a.txt", b"a" * 200 + b"!")
    slow, faulty, huge = await files.use(
        *(searching(pattern, regex=True) for pattern in ("(a|aa)+$", "(", "((a{999}){999}){999}"))
    )
    assert "Simplify the pattern" in slow
    assert "faulty or too large" in faulty
    assert huge == faulty


async def test_an_image_is_shown_and_other_binary_files_are_named(files, model):
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    await files.put("a.png", picture.getvalue())
    await files.put("a.pdf", b"%PDF-1.7\n")
    _, refusal = await files.use(Call("read_file", {"path": "a.png"}), Call("read_file", {"path": "a.pdf"}))
    assert [kind for message in model.requests[-1].messages for kind, _ in message.images] == ["image/png"]
    assert "neither text nor an image" in refusal


def test_following_the_notes_reads_every_character_of_long_lines():
    text, window, read = f"short\n{'x' * 100_000}y\nlast", workspace.LineRange(), ""
    while window:
        page, _, note = workspace._page_of_lines(text, window).partition("\n[")
        assert len(page) < 50_000
        read += re.sub(r"(?m)^\d+\t", "", page).replace("\n", "")
        window = note and workspace.LineRange(**dict(re.findall(r"(line|column)=(\d+)", note)))
    assert read == text.replace("\n", "")


async def test_files_outlast_a_restart_and_each_edit_happens_once(deployment, vendor, model, open_workspace):
    write = Call("write_file", {"path": "a.txt", "content": "one"})
    model.script([write, editing("one", "one two"), ASKS, editing("two", "two three")], Say("Done."))
    async with across_a_restart(deployment, vendor, workspace=True) as (user, run):
        assert await (await open_workspace(user, run["session_id"])).get("a.txt") == b"one two three"


async def test_a_rule_can_hold_a_change_of_a_file_for_approval(user, files, model):
    await files.put("a.txt", b"one")
    await user.post("/v1/policies", {"tool": "deputize.edit_file", "effect": "ask"})
    model.script(editing("one", "1"), Say("Done."))
    run = await user.run(session_id=files.id, workspace=True)
    await files.put("a.txt", b"one, and more")
    await user.approve(run["waiting_on"][0]["approval_id"])
    await user.settled(run)
    assert await files.get("a.txt") == b"1, and more"


async def test_sub_agents_share_the_files_and_their_edits_at_once_lose_nothing(user, files, model):
    words = ["one", "two", "three"]

    def respond(request):
        if request.tool_results:
            return Say("Done.")
        if (task := request.messages[0].text) in words:
            return editing(task, task.upper())
        return [Call("delegate", {"task": word}) for word in words]

    model.respond = respond
    await files.put("a.txt", b"one two three")
    run = await user.run(session_id=files.id, workspace=True, spawn_agents=True)
    assert (run["status"], await files.get("a.txt")) == ("completed", b"ONE TWO THREE")
