"""What the gateway makes of faulty schemas and results. test_official_clients.py shows that clients take it."""

import pytest
from jsonschema import Draft202012Validator

from app.gateway.portable_schemas import repair
from tests.gateway.awkward import SCHEMAS, add_awkward_tools, holding
from tests.gateway.helpers import Mcp, first_text
from tests.vendor import Vendor


@pytest.mark.parametrize("flat", [False, True])
def test_every_repaired_schema_is_valid_and_allows_what_was_meant(flat):
    for name, schema in SCHEMAS.items():
        input_schema, output_schema, _ = repair(schema, schema, flat)
        assert input_schema["type"] == "object", name
        assert all(isinstance(each, dict) for each in input_schema["properties"].values()), name
        for each in (input_schema, output_schema or {}):
            Draft202012Validator.check_schema(each)
            Draft202012Validator(each).validate({"value": "a"})


@pytest.mark.parametrize(
    ("name", "value", "has_output"),
    [
        ("true_property", {}, True),
        ("array_without_items", {"type": ["array", "string"], "items": {}}, True),
        ("draft_4", {"exclusiveMinimum": 0}, True),
        ("tuple", {"prefixItems": [{"type": "string"}], "items": {"not": {}}}, False),
        ("dangling_reference", {}, False),
        ("pattern_1", {"type": "string", "description": "Must match the pattern (?P<name>a)"}, False),
    ],
)
def test_a_repair_keeps_what_it_can(name, value, has_output):
    input_schema, output_schema, _ = repair(SCHEMAS[name], SCHEMAS[name], True)
    assert (input_schema, output_schema is not None) == (holding(value), has_output)


def test_a_sound_schema_is_unchanged():
    schema = {
        "type": "object",
        "properties": {
            "id": {"type": "string", "pattern": r"^(?!-)[\w\-.]{1,8}(?:\.\d+)?$", "default": {"type": True}},
            "type": {"anyOf": [{"$ref": "#/$defs/kind"}, {"type": "null"}]},
        },
        "additionalProperties": False,
        "$defs": {"kind": {"enum": ["a"]}},
    }
    assert repair(schema, schema, True) == (schema, schema, {})


async def test_alternatives_are_flattened_only_among_all_connections(user, tools_user):
    async with Vendor(generation="legacy") as vendor:
        add_awkward_tools(vendor)
        await user.connect(vendor.url)
        every, one = Mcp(tools_user), Mcp(tools_user, path="/mcp/notes")
        listed = {tool["name"]: tool for mcp in (every, one) for tool in (await mcp.result("tools/list"))["tools"]}
        assert listed["root_alternatives"]["inputSchema"]["oneOf"] == SCHEMAS["root_alternatives"]["oneOf"]
        flat = listed["notes__root_alternatives"]["inputSchema"]
        assert ("oneOf" in flat, len(flat["properties"])) == (False, 2)
        [alias] = listed["notes__odd_property"]["inputSchema"]["properties"].keys() - {"value"}
        assert alias.isidentifier()
        for key in (alias, "$filter[id]"):
            await every.call("notes__odd_property", {key: 7})
            assert vendor.calls.pop().arguments == {"$filter[id]": 7}
        assert "do not fit" in first_text(await every.call("notes__root_alternatives", {}))
        assert listed["odd_fields"]["icons"] == [{"src": "data:,", "sizes": ["48x48"]}]
        assert (await every.call("notes__odd_fields"))["content"][1:5] == [
            {"type": "text", "text": "Bare text."},
            {"type": "text", "text": "No type.", "annotations": {"audience": ["user"]}},
            {"type": "text", "text": '{"type":"json","json":{"a":1}}'},
            {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        ]
