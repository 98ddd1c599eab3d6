"""Servers with very many tools, or very large ones."""

import pytest

from app.core.spelling import closest
from app.llm.json_schema import expands_within, output_constraint
from app.upstream import header_params
from tests.gateway.helpers import Mcp
from tests.providers import Call, Say


def wide(count, each=None):
    return {"type": "object", "properties": {f"p{n}": each or {"type": "string"} for n in range(count)}}


def done(arguments, ctx):
    return "Done."


MULTIPLYING = wide(1000, {"$ref": "#/$defs/many"}) | {"$defs": {"many": {"enum": ["x" * 50_000]}}}


async def test_a_tool_over_the_limit_is_set_aside_and_the_others_work(user, vendor):
    vendor.add_tool("huge", done, description="x" * 2 * 1024 * 1024)
    vendor.add_tool("wide", done, input_schema=wide(4000))
    path = f"/v1/connections/{(await user.connect(vendor.url))['id']}"

    listing = await user.get(f"{path}/tools")

    assert {tool["name"]: tool["schema_fault"] for tool in listing["data"]} == dict.fromkeys(
        vendor.tools.keys() - {"huge"}
    )
    assert [each["name"] for each in listing["set_aside"]] == ["huge"]
    assert "DEPUTIZE_MAX_SINGLE_TOOL_BYTES" in listing["set_aside"][0]["reason"]
    refusal = await user.post("/v1/calls", {"tool": "notes.wide", "arguments": {"p3999": 1}}, expect=422)
    assert "`p3999` is not of type 'string'" in refusal["detail"]


async def test_a_run_uses_a_wide_tool_and_sets_aside_one_that_multiplies(user, vendor, model):
    vendor.add_tool("wide", done, input_schema=wide(2000), annotations={"readOnlyHint": True})
    vendor.add_tool("multiplying", done, input_schema=MULTIPLYING)
    await user.connect(vendor.url)
    model.script(Call("notes__wide", {"p1": "a"}), Say("Over."))

    run = await user.run("Go.", tool_search=False)

    assert (run["status"], [call.name for call in vendor.calls]) == ("completed", ["wide"])
    assert [each["code"] for each in run["warnings"] if "multiplying" in each["detail"]] == ["unusable_schema"]


async def test_a_large_listing_is_searched(user, vendor):
    for n in range(200):
        vendor.add_tool(f"tool_{n}", done, description="Filler words. " * 20 + "Bakes bread." * (n == 77))
    await user.connect(vendor.url)

    found = await Mcp(user, path="/mcp?tools=search").call("search_tools", {"query": "baking"})

    assert [tool["name"] for tool in found["structuredContent"]["tools"]] == ["notes__tool_77"]


@pytest.mark.parametrize(
    "schema", [wide(10_000), MULTIPLYING, wide(1, {"$ref": "#"}), wide(1, {"pattern": "a" * 20_000})], ids=range(4)
)
def test_a_schema_that_would_be_slow_to_rewrite_is_known_beforehand(schema):
    assert expands_within(wide(100), 2000)
    assert not expands_within(schema, 10_000)
    assert output_constraint("openai", schema) is None


def test_only_marked_arguments_are_kept_for_checking_headers():
    marked = {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    schema = wide(100)
    assert header_params.only(schema) == {}
    schema["properties"]["where"] = marked | {"description": "A place."}
    assert header_params.only(schema) == {"properties": {"where": marked}}
    assert header_params.only(schema | {"items": marked}) == {}


def test_a_misspelt_name_is_found_among_thousands():
    names = [f"{verb}_{n}_issues" for verb in ("list", "close") for n in range(2500)] + ["list_issues", "a" * 500]
    assert closest("lsit_issues", names) == "list_issues"
    assert closest("weather", names) is None
