import pytest

from tests.providers import Call, Say
from tests.support.stalling import READ_ONLY
from tests.support.waiting import until
from tests.vendor import Vendor

FORM = {
    "type": "object",
    "properties": {"size": {"type": "integer"}, "colour": {"type": "string", "default": "red"}},
    "required": ["size"],
}


async def order(arguments, ctx):
    answer = await ctx.elicit("Which size?", FORM)
    return f"{answer['action']} {sorted(answer.get('content', {}).items())}"


@pytest.fixture(params=["modern", "legacy"])
async def shop(request):
    async with Vendor(generation=request.param) as vendor:
        vendor.add_tool("order", order, annotations=READ_ONLY)
        yield vendor


def text_of(call):
    return call["result"]["content"][0]["text"]


async def test_a_form_parks_the_call_until_it_is_filled_in_properly(user, shop):
    await user.connect(shop.url)
    call = await user.call("notes.order")
    [wait] = call["waiting_on"]
    assert (call["status"], wait["prompt"], wait["schema"]) == ("awaiting_input", "Which size?", FORM)
    path = f"/v1/calls/{call['id']}/input"

    problem = await user.post(path, {"action": "accept", "content": {"size": "large"}}, expect=422)
    assert "size" in problem["detail"]
    await user.post(path, {"action": "accept", "content": {"size": 3}})

    assert text_of(await user.settled(call)) == "accept [('colour', 'red'), ('size', 3)]"
    assert (await user.post(path, {"action": "decline"}, expect=409))["code"] == "not_awaiting_input"


async def test_a_run_shows_the_question_and_goes_on_after_a_refusal(user, shop, model):
    await user.connect(shop.url)
    model.script(Call("notes__order"), Say("No order, then."))
    run = await user.run()
    [wait] = run["waiting_on"]
    assert (run["status"], wait["type"]) == ("awaiting_input", "input")

    await user.post(f"/v1/calls/{wait['call_id']}/input", {"action": "decline"})

    assert (await user.settled(run))["status"] == "completed"
    assert model.requests[-1].tool_results == ["decline []"]
    assert "run.waiting" in [event["type"] for event in await user.events(run)]


async def test_an_unattended_run_never_waits_for_input(user, shop, model):
    await user.connect(shop.url)
    model.script(Call("notes__order"), Say("Nobody is there."))
    assert (await user.run(on_wait="deny"))["status"] == "completed"


async def test_an_older_servers_request_is_held_open_for_a_bounded_time(deployment):
    user = (await deployment.start(held_input_seconds=0.2)).admin.as_user()
    async with Vendor(generation="legacy") as vendor:
        vendor.add_tool("order", order, annotations=READ_ONLY)
        await user.connect(vendor.url)
        await user.call("notes.order")

        [call] = await until(lambda: user.list("/v1/calls", status="succeeded"))

    assert text_of(call) == "cancel []"


@pytest.mark.parametrize(("action", "status"), [("accept", "succeeded"), ("decline", "cancelled")])
async def test_a_page_that_the_server_wants_visited_is_shown(user, action, status):
    async with Vendor(generation="legacy") as vendor:

        def pay(arguments, ctx):
            return "Paid." if len(vendor.calls) > 1 else ctx.require_url("Add a card.", "https://pay.example/card")

        vendor.add_tool("pay", pay, annotations=READ_ONLY)
        await user.connect(vendor.url)
        call = await user.call("notes.pay")
        assert call["waiting_on"][0]["url"] == "https://pay.example/card"

        await user.post(f"/v1/calls/{call['id']}/input", {"action": action})

        assert (await user.settled(call))["status"] == status


async def test_a_link_that_is_not_a_web_page_is_never_shown(user, vendor):
    vendor.add_tool("pay", lambda _, ctx: ctx.elicit("Click.", url="javascript:alert(1)"), annotations=READ_ONLY)
    await user.connect(vendor.url)
    call = await user.call("notes.pay")
    assert (call["status"], call["error"]["code"], call["waiting_on"]) == ("failed", "unsupported_input", [])


async def test_answering_one_held_question_leaves_the_other_in_sight(user, model):
    async with Vendor(generation="legacy") as vendor:
        vendor.add_tool("order", order, annotations=READ_ONLY)
        await user.connect(vendor.url)
        model.script([Call("notes__order"), Call("notes__order")], Say("No orders."))
        run = await user.start()

        async def both_ask():
            waits = (await user.settled(run))["waiting_on"]
            return len(waits) == 2 and waits

        first, second = await until(both_ask)
        await user.post(f"/v1/calls/{first['call_id']}/input?wait=30", {"action": "decline"})

        assert (await user.get(f"/v1/runs/{run['id']}"))["waiting_on"] == [second]
        await user.post(f"/v1/calls/{second['call_id']}/input", {"action": "decline"})
        assert (await user.settled(run))["status"] == "completed"
