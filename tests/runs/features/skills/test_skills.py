import pytest

from app.core.errors import SetupError
from app.runs.features.skills import service as skills
from tests.providers import Call, Say
from tests.runs.features.context.helpers import ASKS, across_a_restart, results_of
from tests.runs.features.skills.helpers import SKILL, zipped
from tests.runs.helpers import WRITE, approve_first

READ = Call("read_skill", {"name": "refunds"})
SMALL_LIMIT = "[skills]\nmax_total_bytes = 150\n"
FOLDERS = '[skills]\nfolders = ["skills"]\n'


def read(path):
    return Call("read_skill", {"name": "refunds", "path": path})


async def upload(client, content, expect=200):
    return await client.post("/v1/skills/upload", content=content, expect=expect)


async def test_the_description_is_in_the_prompt_and_the_rest_is_read_on_demand(user, model):
    await upload(user, zipped({"refunds/SKILL.md": SKILL, "refunds/docs/limits.md": "At most €50.".encode("utf-16")}))
    await user.post("/v1/skills", {"content": SKILL.replace("refunds", "other")}, expect=201)
    calls = READ, read("./docs/limits.md"), read("gone.md"), Call("read_skill", {"name": "other"})
    body, file, missing, unoffered = await results_of(user, model, *calls, skills=["refunds"])

    prompt = model.requests[0].instructions
    assert prompt.endswith("\n- refunds: Use when a café asks for its money back.")
    assert "Check the order" not in prompt
    assert body == "# Refunds\n\nCheck the order.\n\n[Read its other files by giving `path`: docs/limits.md]"
    assert file == "1\tAt most €50."
    assert "has no file `gone.md`" in missing
    assert "Yours are: refunds." in unoffered


async def test_a_skill_is_replaced_by_upload_and_seen_by_its_owner_alone(user, stranger):
    first = await upload(user, zipped({"SKILL.md": SKILL, "old.html": "<script>alert(1)</script>"}))
    path = f"/v1/skills/{first['id']}"
    page = await user.send("GET", f"{path}/files/old.html")
    assert (page.text, page.headers["content-type"]) == ("<script>alert(1)</script>", "application/octet-stream")
    assert (await user.post("/v1/skills", {"content": SKILL}, expect=409))["code"] == "name_taken"
    assert (await upload(user, b"Not a skill.", expect=422))["code"] == "invalid_skill"

    await user.post("/v1/skills/upload", files={"file": ("SKILL.md", SKILL.replace("order", "receipt").encode())})
    skill = await user.get(path)
    assert (skill["files"], skill["body"]) == (["SKILL.md"], "# Refunds\n\nCheck the receipt.")
    await user.get(f"{path}/files/old.html", expect=404)

    await user.post("/v1/skills", {"content": SKILL, "shared": True}, expect=403)
    assert await stranger.list("/v1/skills") == []
    await stranger.get(f"{path}/files/SKILL.md", expect=404)
    await stranger.delete(path, expect=404)
    await user.delete(path)
    assert (await user.post("/v1/runs", {"input": "Go.", "skills": ["refunds"]}, expect=422))["code"] == "unknown_skill"


async def test_the_operators_and_shared_skills_serve_everyone_and_replace_no_users_own(deployment, model):
    folder = deployment.folder / "skills" / "billing" / "refunds"
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_bytes(SKILL.replace("\n", "\r\n").encode("utf-8-sig"))
    (folder / "form.txt").write_text("A form.")
    (folder / ".env").write_text("KEY=1")
    (folder / "outside.toml").symlink_to(deployment.folder / "deputize.toml")
    admin = (await deployment.start(config=FOLDERS)).admin
    user, tone = admin.as_user(), SKILL.replace("refunds", "tone")
    await upload(user, tone.replace("café", "user").encode())
    shared = await upload(admin, tone.encode())

    listed, cursor = [], ""
    while cursor is not None:
        page = await user.get("/v1/skills", limit=1, cursor=cursor)
        listed, cursor = listed + page["data"], page["next_cursor"]
    assert [skill["source"] for skill in listed] == ["shared", "user", "operator"]
    assert listed[-1]["files"] == ["SKILL.md", "form.txt"]
    assert await results_of(user, model, read("form.txt"), skills=["*"]) == ["1\tA form."]
    assert "- tone: Use when a user" in model.requests[0].instructions
    await upload(user, SKILL.encode(), expect=409)
    await user.delete(f"/v1/skills/{shared['id']}", expect=403)
    await admin.delete(f"/v1/skills/{listed[-1]['id']}", expect=403)
    await admin.delete(f"/v1/skills/{shared['id']}")


async def test_a_faulty_skill_in_the_operators_folder_stops_the_start(deployment):
    (folder := deployment.folder / "skills" / "broken").mkdir(parents=True)
    (folder / "SKILL.md").write_text("No front matter.")
    with pytest.raises(SetupError, match=r"broken cannot be used\. SKILL\.md must begin"):
        await deployment.start(config=FOLDERS)


async def test_a_skill_outlasts_a_restart_and_an_approval(deployment, vendor, model):
    model.script(ASKS, READ, Say("Done."))
    async with across_a_restart(deployment, vendor, lambda user: upload(user, SKILL.encode()), skills=["refunds"]):
        assert model.requests[-1].tool_results[-1] == "# Refunds\n\nCheck the order."
    assert len({request.instructions for request in model.requests}) == 1


async def test_a_run_keeps_the_skills_that_it_started_with(user, notes, model):
    await upload(user, zipped({"SKILL.md": SKILL, "old.md": "Old."}))
    model.script(WRITE, READ, read("old.md"), Say("Done."))
    run = await user.run(skills=["*"])

    changed = await upload(user, SKILL.replace("order", "receipt").replace("café", "shop").encode())
    await upload(user, SKILL.replace("refunds", "later").encode())
    await approve_first(user, run)

    body, file = model.requests[-1].tool_results[1:]
    assert (changed["version"], "Check the order" in body, "old.md" in body, file) == (2, True, True, "1\tOld.")
    assert len({request.instructions for request in model.requests}) == 1
    assert await results_of(user, model, READ, skills=["refunds"]) == ["# Refunds\n\nCheck the receipt."]


@pytest.mark.parametrize(("config", "uploads"), [("", skills.KEPT_VERSIONS + 1), (SMALL_LIMIT, 1)])
async def test_a_run_whose_version_was_dropped_warns_and_uses_the_newest(deployment, vendor, model, config, uploads):
    user = (await deployment.start(config=config)).admin.as_user()
    await user.connect(vendor.url)
    await upload(user, SKILL.encode())
    model.script(WRITE, READ, Say("Done."))
    run = await user.run(skills=["refunds"])

    for _ in range(uploads):
        await upload(user, SKILL.replace("order", "receipt").encode())
    run = await approve_first(user, run)

    assert [warning["code"] for warning in run["warnings"]] == ["skill_changed"]
    assert "receipt" in model.requests[-1].tool_results[-1]


async def test_a_deleted_skill_is_withdrawn_from_runs_under_way(user, notes, model):
    skill = await upload(user, SKILL.encode())
    model.script(WRITE, READ, Say("Done."))
    run = await user.run(skills=["refunds"])

    await user.delete(f"/v1/skills/{skill['id']}")
    run = await approve_first(user, run)

    assert [warning["code"] for warning in run["warnings"]] == ["skill_gone"]
    assert "no such skill" in model.requests[-1].tool_results[-1]


async def test_an_upload_past_the_owners_limit_is_refused_and_changes_nothing(deployment):
    user = (await deployment.start(config=SMALL_LIMIT)).admin.as_user()
    skill = await upload(user, SKILL.encode())
    assert (await upload(user, SKILL.encode() + b"." * 100, expect=413))["code"] == "too_many_skills"
    assert (await user.get(f"/v1/skills/{skill['id']}"))["body"] == "# Refunds\n\nCheck the order."
