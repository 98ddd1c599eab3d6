import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from app.agent.prompt import ToolSpec
from app.llm.errors import ModelError
from app.llm.json_schema import UnusableSchema, fit_schema
from app.llm.property_aliases import alias_properties
from tests.llm.prompts import ignore, prompt, result, stored, user
from tests.providers import MODELS, Call, Say
from tests.providers.requests import Message, Request, check

STRING = {"type": "string"}


def taking(**properties):
    return {"type": "object", "properties": properties}


# Each schema, with arguments that it is meant to allow and arguments that it is meant to refuse.
CASES = {
    "root-any-of": (
        {
            "anyOf": [
                taking(mode={"const": "page"}, page=STRING) | {"required": ["mode", "page"]},
                taking(mode={"const": "db"}, db=STRING) | {"required": ["mode", "db"]},
                {"type": "null"},
            ]
        },
        {"mode": "db", "db": "x"},
        {"db": "x"},
    ),
    "root-all-of": ({"allOf": [taking(a=STRING), taking(b=STRING) | {"required": ["b"]}]}, {"b": "x"}, {"a": "x"}),
    "root-ref": ({"$ref": "#/$defs/A", "$defs": {"A": taking(a=STRING)}}, {"a": "x"}, {"a": 1}),
    "no-properties": ({"type": "object"}, {"any": 1}, []),
    "empty": ({}, {}, []),
    "no-items": (taking(tags={"type": "array"}), {"tags": [1, "a"]}, {"tags": 1}),
    "recursive": (taking(name=STRING, child={"$ref": "#"}), {"child": {"child": {"name": "x"}}}, {"child": 1}),
    "ref-to-sibling": (taking(a=STRING, b={"$ref": "#/properties/a"}), {"b": "x"}, {"b": 1}),
    "anchor": (taking(a={"$ref": "#s"}) | {"$defs": {"s": STRING | {"$anchor": "s"}}}, {"a": "x"}, {"a": 1}),
    "draft-07": (
        taking(pair={"type": "array", "items": [{"$ref": "#/definitions/a~1b"}, {"type": "integer"}]})
        | {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"a/b": STRING}},
        {"pair": ["x", 1]},
        {"pair": [None]},
    ),
    "draft-04": (taking(n={"type": "number", "minimum": 0, "exclusiveMinimum": True}), {"n": 1}, {"n": 0}),
    "draft-03": (taking(a=STRING | {"required": True}), {"a": "x"}, {}),
    "nullable": (taking(a=STRING | {"nullable": True}), {"a": None}, {"a": 1}),
    "undeclared-required": ({"type": "object", "required": ["a"]}, {"a": 1}, {}),
    "sloppy": (taking(a={"type": "int", "description": None, "enum": []}, b="string", c=True), {"a": 1}, {"b": 1}),
    "unicode-pattern": (taking(a=STRING | {"pattern": r"^\p{L}+$"}), {"a": "é"}, {"a": 1}),
    "keywords-as-names": (taking(type=STRING, items=STRING, required=STRING), {"type": "x"}, {"items": 1}),
    "odd-names": (
        taking(**{"$filter": STRING, "top": STRING}) | {"required": ["$filter"]},
        {"$filter": "x"},
        {"top": 1},
    ),
}


@pytest.mark.parametrize(("schema", "good", "bad"), CASES.values(), ids=CASES)
def test_a_repair_keeps_what_the_schema_means(model, schema, good, bad):
    original = copy.deepcopy(schema)

    validator = Draft202012Validator(fit_schema(model, schema))

    assert validator.is_valid(good)
    assert not validator.is_valid(bad)
    assert schema == original


async def test_every_repaired_schema_is_accepted_where_the_originals_are_not(server, models, model):
    server.script(Say("Accepted."))
    fitted = [ToolSpec(name, "", fit_schema(model, case[0])) for name, case in CASES.items()]

    with pytest.raises(ModelError, match="HTTP 400"):
        await models.stream(model, prompt(tools=[ToolSpec("raw", "", CASES["root-any-of"][0])]), ignore)
    await models.stream(model, prompt(tools=fitted), ignore)

    assert list(server.requests[-1].tools) == list(CASES)


async def test_odd_property_names_get_aliases_that_only_the_provider_sees(server, models, model):
    odd = ["filter[id]", "filter{id}", "filter_id", "$top", "名前", "", "x" * 65, "x" * 66]
    schema = taking(**dict.fromkeys(odd, STRING), rows={"type": "array", "items": taking(**{"@type": STRING})})
    tools = [ToolSpec("crm__find", "", fit_schema(model, schema | {"required": odd}))]

    def call_as_offered(request):
        offered = request.tools["crm__find"]["schema"]
        [nested] = offered["properties"]["rows"]["items"]["properties"]
        return Call("crm__find", dict(zip(offered["required"], odd, strict=True)) | {"rows": [{nested: "a"}]})

    server.respond = call_as_offered
    entry = stored((await models.stream(model, prompt(tools=tools), ignore)).entry)
    await models.stream(model, prompt(user("Go"), entry, result(entry.tool_calls[0]), tools=tools), ignore)

    assert entry.tool_calls[0].arguments == {name: name for name in odd} | {"rows": [{"@type": "a"}]}
    first, second = server.requests
    assert second.messages[1].tool_calls[0].arguments == call_as_offered(first).arguments
    assert "`filter[id]`" in json.dumps(first.tools)
    assert "filter_id" in first.tools["crm__find"]["schema"]["properties"]


async def test_a_schema_is_rewritten_once_and_not_for_each_request(server, models, model):
    class Counted(dict):
        reads = 0

        def items(self):
            Counted.reads += 1
            return super().items()

    tools = [ToolSpec("tool", "", {"type": "object", "properties": Counted(a=STRING | {"title": "A"})})]
    server.respond = lambda request: Say("Fine.")

    for _ in range(3):
        await models.stream(model, prompt(tools=tools), ignore)

    assert Counted.reads == 1
    assert server.requests[-1].tools["tool"]["schema"] == taking(a=STRING)


def test_a_valid_schema_is_unchanged(model):
    schema = taking(n={"type": "integer", "minimum": 1, "default": 5, "description": "How many."}) | {
        "required": ["n"],
        "additionalProperties": False,
    }

    assert fit_schema(model, schema) == schema


def test_what_a_schema_cannot_say_moves_into_its_description():
    described = {name: json.dumps(fit_schema(MODELS["anthropic"], case[0])) for name, case in CASES.items()}

    assert "(mode, page) or (mode, db)" in described["root-any-of"]
    assert "Must match the pattern" in described["unicode-pattern"]


def test_references_that_multiply_stay_small(model):
    levels = {f"d{n}": taking(**{f"p{i}": {"$ref": f"#/$defs/d{n + 1}"} for i in range(10)}) for n in range(30)}

    fitted = fit_schema(model, {"$ref": "#/$defs/d0", "$defs": levels | {"d30": STRING}})

    assert len(fitted["properties"]) == 10
    assert len(json.dumps(fitted)) < 200_000


def test_a_remote_reference_sets_the_tool_aside(server):
    with pytest.raises(UnusableSchema, match="never fetched"):
        fit_schema(MODELS["openai"], taking(a={"$ref": f"{server.url}/v1/messages"}))


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (taking(a={"$ref": "#/$defs/missing"}), "does not define"),
        (STRING, "does not describe an object"),
        ({"anyOf": [STRING]}, "does not describe an object"),
        ([], "not a JSON object"),
        (taking(**{f"p{n}": STRING for n in range(6_000)}), "more than 5,000 parts"),
    ],
)
def test_a_schema_beyond_repair_says_why(schema, reason):
    with pytest.raises(UnusableSchema, match=reason):
        fit_schema(MODELS["openai"], schema)


KEYWORDS = st.sampled_from(
    ["type", "properties", "items", "required", "anyOf", "oneOf", "allOf", "$ref", "enum", "const", "pattern", "a b"]
)
LEAVES = st.sampled_from([None, True, False, -1, 0.5, float("nan"), "object", "array", "#", "#/items", "(", "\ud800"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner, max_size=4))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(MODELS)), st.dictionaries(KEYWORDS, VALUES, max_size=5))
def test_any_json_is_either_repaired_or_set_aside(provider, schema):
    try:
        fitted = fit_schema(MODELS[provider], schema)
    except UnusableSchema:
        return

    request = Request(provider, "any", {}, {}, messages=[Message("user", "Hi")])
    request.add_tool(
        "tool", "", json.loads(json.dumps(alias_properties(fitted, {}), allow_nan=False, ensure_ascii=False).encode())
    )
    check(request)
