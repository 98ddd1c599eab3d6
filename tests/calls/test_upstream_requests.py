"""What a call's request carries to its server, and what a modern server's odd answers make of the call."""

import pytest
from starlette.responses import JSONResponse

from tests.gateway.helpers import Mcp
from tests.providers import Call, Say

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
OTHER_TRACE = TRACE.replace("0af7", "1111")
NOTE = {"key": "k", "text": "t"}
MISMATCH = {"jsonrpc": "2.0", "id": None, "error": {"code": -32020, "message": "Mcp-Param-Key is missing"}}


def traces(vendor):
    return [seen.message["params"]["_meta"].get("traceparent") for seen in vendor.received("tools/call")]


async def test_a_callers_traceparent_goes_upstream_and_is_lent_to_no_other_call(user, notes, model):
    read, mcp = {"tool": "notes.read_note", "arguments": {"key": "k"}}, await Mcp(user).begin()
    for headers in ({"traceparent": TRACE}, {}, {"traceparent": "nonsense"}):
        await user.send("POST", "/v1/calls", headers, json=read)
    for meta in ({}, {"traceparent": OTHER_TRACE}, {"traceparent": 5}):
        message = mcp.message("tools/call", {"name": "notes__read_note", "arguments": {"key": "k"}})
        message["params"]["_meta"] |= meta
        await mcp.post(message, traceparent=TRACE)
    assert traces(notes) == [TRACE, None, None, TRACE, OTHER_TRACE, TRACE]

    notes.requests.clear()
    model.script(Call("notes__write_note", NOTE), Say("Done."))
    run = (await user.send("POST", "/v1/runs?wait=60", {"traceparent": TRACE}, json={"input": "Go."})).json()
    await user.send(
        "POST", f"/v1/approvals/{run['waiting_on'][0]['approval_id']}/approve", {"traceparent": OTHER_TRACE}, json={}
    )
    await user.finished(run)
    assert traces(notes) == [TRACE]


async def test_a_write_with_an_unknown_type_of_result_is_unknown(user, vendor):
    vendor.add_tool("later", lambda arguments, ctx: {"resultType": "deferred", "content": []})
    await user.connect(vendor.url)
    await user.allow("notes.later")
    assert ((await user.call("notes.later"))["status"], len(vendor.calls)) == ("unknown", 1)


async def test_a_header_mismatch_lists_again_and_the_call_is_sent_with_the_new_header(user, notes):
    await user.allow("notes.write_note")
    await user.call("notes.read_note", {"key": "k"})
    notes.tools["write_note"]["inputSchema"]["properties"]["key"] = {"type": "string", "x-mcp-header": "Key"}
    notes.fail_next(JSONResponse(MISMATCH, 400))
    call = await user.call("notes.write_note", NOTE)
    assert call["status"] == "awaiting_approval"  # The tool no longer matches its pin.
    await user.approve(call["approval_id"])
    assert (await user.finished(call))["status"] == "succeeded"
    assert [each.headers.get("mcp-param-key") for each in notes.calls] == [None, "k"]


@pytest.mark.parametrize(("status", "sent"), [(400, 2), (200, 1)])
async def test_a_header_mismatch_is_retried_once_and_only_if_no_tool_ran(user, notes, status, sent):
    await user.allow("notes.write_note")
    notes.fail_next(JSONResponse(MISMATCH, status), times=3)
    assert "Mcp-Param-Key is missing" in (await user.call("notes.write_note", NOTE))["error"]["detail"]
    assert len(notes.received("tools/call")) == sent
