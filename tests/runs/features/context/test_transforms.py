import json
import re
from itertools import pairwise
from pathlib import Path

import pytest

from app.core.errors import SetupError
from tests.providers import Call, Say
from tests.runs.features.context.helpers import ASKS, across_a_restart, is_summary, play, turns

pytestmark = pytest.mark.one_database

PAGE = Call("notes__page")


def transforms(*names, seconds=30):
    entry = '[[context.transforms]]\npython = "tests.runs.features.context.operators:{}"\ntimeout_seconds = {}\n'
    return "".join(entry.format(name, seconds) for name in names)


async def transcript(user, run):
    return json.dumps(await user.list(f"/v1/sessions/{run['session_id']}/messages"))


async def test_reminders_keep_time_and_the_prompts_start_through_compaction_and_a_restart(deployment, vendor, model):
    play(model, [*[PAGE] * 7, ASKS, PAGE, Say("Done.")])
    fields = {"reminders": [{"every": 3, "text": "Be brief."}], "compaction": {"window": 4_000}}
    async with across_a_restart(deployment, vendor, **fields) as (user, run):
        assert "Be brief" not in await transcript(user, run)
    sent = turns(model)
    assert [number for number, each in enumerate(sent, 1) if "Be brief" in each.messages[-1].text] == [3, 6, 9]
    extends = [new.messages[: len(old.messages)] == old.messages for old, new in pairwise(sent)]
    assert extends.count(False) == sum(map(is_summary, model.requests)) == 1


async def test_the_operators_transforms_shape_every_request_in_order_but_no_transcript(deployment, vendor, model):
    play(model, [*[PAGE] * 7, ASKS, Say("Done.")])
    config = transforms("hide_pages", "sign")
    async with across_a_restart(deployment, vendor, config=config, compaction={"window": 4_000}) as (user, run):
        stored = await transcript(user, run)
    assert (stored.count("Page 0."), "Leaf" in stored) == (7, False)
    assert not any("Page" in json.dumps(request.body) for request in model.requests)
    assert model.requests[2].instructions.strip() == f"[turn of {user.name}, 2]"
    [summary] = filter(is_summary, model.requests)
    assert f"[summary of {user.name}," in summary.instructions


async def test_a_faulty_transform_fails_the_run_before_anything_is_sent(deployment, vendor, model):
    user = (await deployment.start(config=transforms("misbehave", seconds=0.3))).admin.as_user()
    await user.connect(vendor.url)
    model.script(PAGE, Say("Done."))
    session = (await user.run())["session_id"]
    causes = {"raise": "failed", "hang": "timed out", "answer": "other than a Prompt", "unpair": "parted a tool call"}
    for fault, cause in causes.items():
        error = (await user.run(session_id=session, metadata={"fault": fault}))["error"]
        assert error["code"] == "transform_failed"
        assert cause in error["detail"]
        assert "secret" not in error["detail"]
    assert len(model.requests) == 2


async def test_a_transform_that_cannot_be_loaded_stops_the_start(deployment):
    with pytest.raises(
        SetupError, match=r"context\.transforms\.0 names tests\.runs\.features\.context\.operators:missing"
    ):
        await deployment.start(config=transforms("missing"))


async def test_the_manuals_transform_works(deployment, model, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[4] / "docs" / "context.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL))
    (tmp_path / "our_transforms.py").write_text(blocks["python"])
    monkeypatch.syspath_prepend(tmp_path)
    user = (await deployment.start(config=blocks["toml"])).admin.as_user()
    await user.post("/v1/skills", {"content": blocks["markdown"]})
    model.script(Say("Done."))
    await user.run("Refund 4242424242424242.", skills=["refunds"])
    assert model.requests[0].messages[0].text == "Refund [card]."
