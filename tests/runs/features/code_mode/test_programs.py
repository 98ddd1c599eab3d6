import asyncio
import base64
import io
import json

import pytest
from PIL import Image

from tests.docs.pages import code
from tests.providers import Call, Say
from tests.support.stalling import READ_ONLY, Stall

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


@pytest.fixture
async def notes(user, vendor):
    rows = {"content": [], "structuredContent": {"rows": [{"n": n, "note": "bulky"} for n in range(100)]}}
    vendor.add_tool("rows", lambda arguments, ctx: rows, annotations=READ_ONLY, description="Gives every row.")
    vendor.add_tool("write", lambda arguments, ctx: f"wrote {arguments['text']}", input_schema=TEXT)
    await user.connect(vendor.url)
    return vendor


def written(vendor):
    return [call.arguments["text"] for call in vendor.calls if call.name == "write"]


async def decide(user, run, verb="approve", which=0, **fields):
    await user.post(f"/v1/approvals/{run['waiting_on'][which]['approval_id']}/{verb}", fields)
    return await user.settled(run)


async def test_only_what_the_program_prints_and_returns_reaches_the_model(program, notes, model):
    run = await program("found = await notes__rows()\nprint('looked')\n[r['n'] for r in found['rows'] if r['n'] > 97]")

    assert run["output"] == "looked\n[98,99]"
    assert "bulky" not in str(model.requests[-1].body)
    assert list(model.requests[0].tools) == ["run_code"]
    assert "async def notes__write(*, text: str) -> Any:" in model.requests[0].tools["run_code"]["description"]


async def test_each_call_has_its_own_record_usage_and_ledger_entry(program, notes, user):
    run = await program("for _ in range(2):\n    await notes__rows()")

    *nested, parent = await user.list("/v1/calls", run_id=run["id"])
    assert [(call["tool"], call["parent_call_id"]) for call in nested] == [("notes.rows", parent["id"])] * 2
    assert run["usage"]["tool_calls"] == 3
    entries = await user.list("/v1/ledger", run_id=run["id"], kind="call.outcome")
    assert len(entries) == 3


async def test_a_program_resumes_at_its_line_with_its_variables_and_output(program, notes, user):
    run = await program(
        "n = len((await notes__rows())['rows'])\nprint('before')\nreturn await notes__write(text=str(n))"
    )
    assert (run["status"], written(notes)) == ("awaiting_approval", [])

    run = await decide(user, run)

    assert run["output"] == "before\nwrote 100"
    assert [call.name for call in notes.calls] == ["rows", "write"]


async def test_a_denial_is_an_exception_that_code_can_catch(program, notes, user):
    run = await program(
        "try:\n    await notes__write(text='a')\nexcept PermissionError as no:\n    print('caught', no)"
    )

    run = await decide(user, run, "deny", note="Not today.")

    assert run["output"].startswith("caught notes.write:")
    assert "Not today." in run["output"]
    assert written(notes) == []


async def test_a_tool_that_a_rule_denies_is_not_shown_and_calling_it_is_on_record(program, notes, user, model):
    await user.post("/v1/policies", {"tool": "notes.write", "effect": "deny"})

    run = await program("await notes__write(text='a')")

    assert "notes__write(" not in str(model.requests[0].body)
    assert "PermissionError" in run["output"]
    assert [call["tool"] for call in await user.list("/v1/calls", status="denied")] == ["notes.write"]


async def test_a_failure_names_its_line_and_the_writes_that_stand(program, notes, user, model):
    notes.add_tool("fail", lambda *_: {"content": [{"type": "text", "text": "No such row."}], "isError": True})
    await user.allow("notes.*")
    await user.get(f"/v1/connections/{(await user.list('/v1/connections'))[0]['id']}/tools", refresh=True)

    run = await program("await notes__write(text='a')\nawait notes__fail()")

    assert model.requests[-1].messages[-1].tool_results[0].is_error
    for part in ("line 2", "RuntimeError: notes.fail: No such row.", "Do not repeat them: notes.write (1)"):
        assert part in run["output"]


async def test_a_type_error_stops_the_program_before_its_first_call(program, notes):
    run = await program("await notes__rows()\nawait notes__write(text=1)")

    assert "main.py:2:" in run["output"]
    assert notes.calls == []


async def test_the_model_hears_of_a_lost_write_that_the_program_hushes_up(program, vendor, user):
    vendor.add_tool("write", lambda arguments, ctx: ctx.drop(), input_schema=TEXT)
    await user.connect(vendor.url)
    await user.allow("notes.*")

    run = await program(
        "for _ in range(3):\n    try:\n        await notes__write(text='a')\n"
        "    except RuntimeError:\n        continue\n    except TimeoutError:\n        break"
    )

    assert "may have run" in run["output"]
    assert written(vendor) == ["a"]


async def test_gathered_reads_are_in_flight_together(program, vendor, user):
    stalls = [Stall(), Stall()]
    for name, stall in zip("ab", stalls, strict=True):
        vendor.add_tool(name, stall, annotations=READ_ONLY)
    await user.connect(vendor.url)

    running = asyncio.create_task(program("import asyncio\nlen(await asyncio.gather(notes__a(), notes__b()))"))
    await asyncio.gather(*(stall.arrived.wait() for stall in stalls))
    for stall in stalls:
        stall.release.set()

    assert (await running)["output"] == "2"


async def test_gathered_writes_are_decided_in_any_order_and_edits_are_reported(program, notes, user):
    run = await program("import asyncio\nawait asyncio.gather(notes__write(text='a'), notes__write(text='b'))")
    assert len(run["waiting_on"]) == 2

    run = await decide(user, run, which=1, arguments={"text": "B"})
    assert (run["status"], written(notes)) == ("awaiting_approval", ["B"])
    run = await decide(user, run)

    assert run["output"].startswith('["wrote a","wrote B"]')
    assert 'changed its arguments to: {"text":"B"}' in run["output"]
    assert written(notes) == ["B", "a"]


async def test_a_program_that_ends_takes_back_its_open_approvals(program, notes, user):
    run = await program("import asyncio\nawait asyncio.gather(notes__write(text='a'), notes__write(text='b'))")

    run = await decide(user, run, "deny")

    assert "ended before 1 of its calls were made" in run["output"]
    assert (await user.list("/v1/approvals", status="pending"), written(notes)) == ([], [])


async def test_the_limit_on_calls_holds_across_resumes(program, notes, user):
    run = await program("while True:\n    await notes__write(text='a')", code_limits={"calls": 2})

    run = await decide(user, await decide(user, run))

    assert "limit of 2 tool calls" in run["output"]
    assert written(notes) == ["a", "a"]


async def test_a_long_result_is_cut_with_a_note(program):
    run = await program("'x' * 1000", code_limits={"output_chars": 100})

    assert run["output"].startswith("x" * 100 + "\n[900 more characters")


async def test_names_that_python_forbids_reach_the_server_as_it_spelt_them(program, vendor, user):
    schema = {"type": "object", "properties": {"from": {"type": "string"}, "page-size": {"type": "integer"}}}
    for name in ("get-it", "get_it"):
        vendor.add_tool(name, lambda arguments, ctx: "ok", input_schema=schema, annotations=READ_ONLY)
    await user.connect(vendor.url, name="my-notes")

    await program("await my_notes__get_it(from_='x', page_size=2)\nawait my_notes__get_it_()")

    assert [(call.name, call.arguments) for call in vendor.calls] == [
        ("get-it", {"from": "x", "page-size": 2}),
        ("get_it", {}),
    ]


async def test_a_returned_image_is_shown_as_one(program, vendor, user, model):
    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    block = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(png.getvalue()).decode()}
    vendor.add_tool("shot", lambda *_: {"content": [block]}, annotations=READ_ONLY)
    await user.connect(vendor.url)

    await program("['The page:', await notes__shot()]")

    assert [kind for message in model.requests[-1].messages for kind, _ in message.images] == ["image/png"]


async def test_a_program_can_wait_for_the_applications_own_tool(program, user):
    run = await program("(await price(text='tea')) * 2", host_tools=[{"name": "price", "input_schema": TEXT}])

    await user.post(f"/v1/calls/{run['waiting_on'][0]['call_id']}/result", {"content": "ab"})

    assert (await user.settled(run))["output"] == "abab"


async def test_with_many_tools_signatures_come_from_searching(vendor, user, model):
    for n in range(120):
        vendor.add_tool(f"get_{n}", lambda arguments, ctx: "found", input_schema=TEXT, annotations=READ_ONLY)
    await user.connect(vendor.url)
    model.script(
        Call("search_tools", {"query": "get_77", "limit": 1}),
        Call("run_code", {"code": "await notes__get_77(text='a')"}),
        Say("Done."),
    )

    await user.run(code_mode=True)

    first, last = model.requests[0], model.requests[-1]
    assert "async def" not in str(first.body)
    assert (list(first.tools), first.tools) == (["run_code", "search_tools"], last.tools)
    assert last.tool_results == ["```python\nasync def notes__get_77(*, text: str) -> Any: ...\n```", "found"]


async def test_without_run_code_the_tools_are_offered_as_usual(notes, user, model):
    model.script(Say("Done."))

    await user.run(code_mode=True, deny_tools=["deputize.run_code"])

    assert {"notes__rows", "notes__write"} <= set(model.requests[0].tools)


async def test_cancelling_a_waiting_program_closes_its_calls(program, notes, user):
    run = await program("await notes__write(text='a')")

    await user.post(f"/v1/runs/{run['id']}/cancel")

    assert [call["status"] for call in await user.list("/v1/calls", run_id=run["id"])] == ["cancelled"] * 2
    assert await user.list("/v1/approvals", status="pending") == []


async def test_many_large_results_reach_the_program_in_turns(program, vendor, user):
    vendor.add_tool("dump", lambda *_: "x" * 4_500_000, annotations=READ_ONLY)
    await user.connect(vendor.url)
    code = "import asyncio\nasync def size():\n    return len(await notes__dump())\n"

    run = await program(f"{code}await asyncio.gather(size(), size(), size())", max_parallel_calls=1)

    assert (run["output"], len(vendor.calls)) == ("[4500000,4500000,4500000]", 3)


@pytest.mark.parametrize(("memory_mb", "output"), [(128, "300000"), (16, "too large")])
async def test_large_structured_content_reaches_a_program_that_has_room(program, vendor, user, memory_mb, output):
    result = {"content": [], "structuredContent": {"all": [1_000_000] * 300_000}}
    vendor.add_tool("dump", lambda *_: result, annotations=READ_ONLY)
    await user.connect(vendor.url)
    code = "try:\n    said = str(len((await notes__dump())['all']))\nexcept MemoryError:\n    said = 'too large'\nsaid"

    run = await program(code, code_limits={"memory_mb": memory_mb})

    assert (run["output"], len(vendor.calls)) == (output, 1)


async def test_the_manuals_program_runs(program, vendor, user):
    issues = [{"id": "old", "idle_days": 91}, {"id": "new", "idle_days": 1}]
    team, id = ({"type": "object", "properties": {name: {"type": "string"}}} for name in ("team", "id"))
    vendor.add_tool("list_issues", lambda *_: json.dumps(issues), input_schema=team, annotations=READ_ONLY)
    vendor.add_tool("close_issue", lambda *_: "Closed.", input_schema=id)
    await user.connect(vendor.url, "linear")

    run = await decide(user, await program(code("python", "code-mode.md")))

    assert run["output"] == '["old"]'
