import asyncio

import pytest

from tests.providers import MODELS, Say
from tests.runs.helpers import READ, WRITE, approve_first, picture, said, transcript


async def steer(user, run, text, **options):
    return await user.post(f"/v1/runs/{run['id']}/steer", {"input": text}, **options)


@pytest.mark.parametrize("provider", MODELS)
async def test_an_image_reaches_the_model_under_its_true_type(user, model, provider):
    model.script(Say("Teal."))
    parts = [
        {"type": "text", "text": "Which colour?"},
        {"type": "image", "data": picture(), "media_type": "image/jpeg"},
    ]

    assert (await user.run(parts, model=MODELS[provider]))["output"] == "Teal."
    assert [kind for kind, _ in model.requests[0].messages[0].images] == ["image/png"]


async def test_the_ledger_can_confirm_a_runs_images(user, model):
    model.script(Say("Teal."))
    run = await user.run([{"type": "text", "text": "Look."}, *[{"type": "image", "data": picture()}] * 2])
    [entry] = await user.list("/v1/ledger", run_id=run["id"], kind="run.started")

    for count, matches in ((2, True), (1, False)):
        content = {"input": "Look.", "images": [picture()] * count}
        checked = await user.post(f"/v1/ledger/{entry['id']}/check", {"content": content})
        assert checked["matches"] == {"input": True, "images": matches}


async def test_a_damaged_image_is_refused_and_nothing_is_stored(user):
    refused = await user.post("/v1/runs", {"input": [{"type": "image", "data": "bm90IGFuIGltYWdl"}]}, expect=422)

    assert (refused["code"], "input[0]" in refused["detail"]) == ("invalid_image", True)
    assert await user.list("/v1/sessions") == []


async def test_a_steer_is_read_once_after_the_turns_results(user, notes, model):
    model.script(WRITE, READ, Say("Done."))
    run = await user.run()

    for _ in range(2):
        await steer(user, run, "Also check it.", headers={"Idempotency-Key": "one"})
    run = await approve_first(user, run)

    assert [said(request).count("Also check it.") for request in model.requests] == [0, 1, 1]
    assert [(each["role"], each["origin"]) for each in await transcript(user, run)][2:4] == [
        ("tool", None),
        ("user", "steer"),
    ]
    assert [event["data"]["text"] for event in await user.events(run) if event["type"] == "run.steered"] == [
        "Also check it."
    ]


async def test_a_steer_during_the_final_answer_extends_the_run(user, model):
    model.script(Say("In English.", hold=(hold := asyncio.Event())), Say("En français."))
    run = await user.start()
    await model.received(1)

    await steer(user, run, "In French, please.")
    hold.set()

    assert (await user.settled(run))["output"] == "En français."
    assert (await steer(user, run, "Too late.", expect=409))["code"] == "run_finished"


async def test_a_steer_that_was_never_read_stays_in_the_session(user, stranger, notes, model):
    model.script(WRITE, Say("Noted."))
    run = await user.run()
    await steer(stranger, run, "Not mine.", expect=404)
    await steer(user, run, "Use the blue notebook.")

    await user.post(f"/v1/runs/{run['id']}/cancel")
    await user.run("Go on.", session_id=run["session_id"])

    assert said(model.requests[-1]).count("blue notebook") == 1
