"""Arguments against a tool's own schema, when that is slow or broken."""

import asyncio

import pytest

from app.calls import approvals

pytestmark = pytest.mark.one_database

SLOW_TEXT = "a" * 80 + "!"


async def with_text_schema(notes, text):
    schema = {"type": "object", "properties": {"key": {"type": "string"}, "text": text}, "required": ["key"]}
    tool = await notes.redefine("write_note", inputSchema=schema)
    return await notes.user.post(f"{notes.tools}/write_note/accept", {"digest": tool["digest"]})


def write(notes, expect, **arguments):
    return notes.user.post("/v1/calls", {"tool": "notes.write_note", "arguments": arguments}, expect=expect)


async def test_a_pattern_that_backtracks_gets_its_true_verdict(notes):
    assert (await with_text_schema(notes, {"pattern": "^(a|aa)+$"}))["schema_fault"] is None

    refusal = await write(notes, 422, key="k", text=SLOW_TEXT)

    assert refusal["code"] == "invalid_arguments"
    assert "`text` does not match" in refusal["detail"]


async def test_arguments_that_cannot_be_checked_in_time_are_refused_and_hold_no_lock(notes):
    await with_text_schema(notes, {"pattern": r"^(a|aa)+\1$"})
    call = await notes.write(text="aa")
    edit = {"arguments": {"key": "k", "text": SLOW_TEXT}}
    approving = asyncio.create_task(notes.user.post(f"/v1/approvals/{call['approval_id']}/approve", edit, expect=422))

    for _ in range(3):
        assert (await notes.read())["status"] == "succeeded"

    assert not approving.done()
    for refusal in (await approving, await write(notes, 422, **edit["arguments"])):
        assert refusal["code"] == "too_complex"
        assert "DEPUTIZE_VALIDATION_SECONDS" in refusal["detail"]
    assert (await notes.approve(call))["status"] == "succeeded"


async def test_a_tool_with_a_broken_schema_says_so_and_can_be_called(notes):
    await notes.rule("*", "allow")

    await with_text_schema(notes, {"$ref": "#/$defs/missing"})

    assert "/$defs/missing" in (await notes.tool("write_note"))["schema_fault"]
    assert (await notes.write())["status"] == "succeeded"
    assert "`key` is required" in (await write(notes, 422, text="t"))["detail"]


async def test_an_edit_is_judged_again_if_a_rule_is_added_during_its_check(notes, monkeypatch):
    call, judge = await notes.write(), approvals._judge

    async def judge_then_add_a_rule(services, review):
        monkeypatch.undo()
        judged = await judge(services, review)
        await notes.rule("notes.write_note", "deny", when={"properties": {"text": {"const": "edited"}}})
        return judged

    monkeypatch.setattr(approvals, "_judge", judge_then_add_a_rule)
    edit = {"arguments": {"key": "k", "text": "edited"}}

    refusal = await notes.user.post(f"/v1/approvals/{call['approval_id']}/approve", edit, expect=422)

    assert refusal["code"] == "denied_by_policy"
