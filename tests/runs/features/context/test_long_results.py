import re

from tests.providers import Call, Say
from tests.runs.features.context.helpers import ASKS, across_a_restart, results_of

LONG = Call("notes__page", {"size": 120_000})


def directions(text):
    call_id, offset = re.search(r'read_result with call_id "(\w+)" and offset (\d+)', text).groups()
    return {"call_id": call_id, "offset": int(offset)}


async def test_the_model_can_read_all_of_a_long_result_across_a_restart_and_an_approval(deployment, vendor, model):
    text = "".join(f"{number} é😀\n" for number in range(12_000))
    vendor.add_tool("dump", lambda arguments, ctx: text, annotations={"readOnlyHint": True})

    def read_on(request):
        if "That is the end" in request.tool_results[-1]:
            return Say("Done.")
        asked = directions(request.tool_results[0])
        onward = re.search(r"Read on with offset (\d+)", request.tool_results[-1])
        return Call("read_result", asked | {"limit": 40_000} | ({"offset": int(onward[1])} if onward else {}))

    model.script(Call("notes__dump"), ASKS)
    model.respond = read_on
    async with across_a_restart(deployment, vendor):
        start, _, *rest = model.requests[-1].tool_results
    assert start.partition("\n[Truncated")[0] + "".join(page.rpartition("\n[")[0] for page in rest) == text
    assert ["read_result" in request.tools for request in model.requests] == [False, True, True, True, True]


async def test_a_long_result_is_searched_and_only_from_its_own_session(user, notes, model):
    session = (await user.post("/v1/sessions"))["id"]
    asked = directions((await results_of(user, model, LONG, session_id=session))[0])
    ways = ({"find": "END."}, {"find": "absent"}, {"offset": 120_000})
    calls = [Call("read_result", asked | way) for way in ways]
    found, absent, past = await results_of(user, model, *calls, session_id=session)
    assert found.endswith("xEND.\n[Characters 119796 to 120000 of 120000. That is the end.]")
    assert "does not occur" in absent
    assert "only 120000 characters" in past

    [elsewhere] = await results_of(user, model, calls[0])
    assert "This session has no result" in elsewhere
