import asyncio

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from starlette.responses import JSONResponse

from app.core.errors import Invalid
from app.core.schema_fast_path import compile_fast_check
from app.core.schema_limits import DRAFTS, Unusable
from app.core.validation import check_schema, problems
from tests.support.http import serving

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
SLOW, SLOW_INPUT = "^(a|aa)+$", "a" * 80 + "!"


def test_each_problem_names_its_key_and_leaves_the_value_out():
    schema = {
        "properties": {"to": {"items": {"properties": {"age": {"type": "integer"}}}}, "admin": False},
        "required": ["subject", "body"],
        "additionalProperties": False,
    }
    assert problems(schema, {"to": [{"age": 1}, {"age": "a secret"}], "admin": 1, "cc": 1}) == [
        "`to[1].age` is not of type 'integer'",
        "`admin` is not allowed",
        "`subject` is required",
        "`body` is required",
        "`cc` is not allowed",
    ]
    assert problems(schema, {"subject": 1, "body": 1}) == ["`subject` is not allowed", "`body` is not allowed"]
    assert problems({"type": "object"}, {}) == []


def test_a_flood_of_problems_is_cut_short():
    assert len(problems({"items": {"type": "string"}}, list(range(10_000)))) == 10


def test_an_optional_value_reports_the_branch_that_was_meant():
    schema = {"anyOf": [{"type": "object", "properties": {"n": {"maximum": 5}}}, {"type": "null"}]}
    assert problems(schema, {"n": 9}) == ["`n` is greater than the maximum of 5"]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"$schema": DRAFT_4, "maximum": 5, "exclusiveMaximum": True}, 4, 5),
        ({"maximum": 5, "exclusiveMaximum": True}, 4, 5),
        ({"$schema": DRAFT_7, "dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        ({"items": [{"type": "string"}]}, ["a", 1], [1]),
        ({"prefixItems": [{"type": "string"}]}, ["a", 1], [1]),
        ({"$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}}, [1], ["1"]),
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"uniqueItems": True}, [1, True, {"a": 1}, {"a": 2}], [{"a": 1}, {"a": 1.0}]),
        ({"pattern": "^[a-z$]+$"}, "a$", "abc\n"),
        ({"pattern": r"^\p{L}{2,}\$$"}, "Zoë$", "R2$"),
        ({"pattern": r"^\w+\d$"}, "Zoë٣", "a-1"),
        ({"pattern": r"^(?!admin)(.)\1"}, "aab", "admin"),
        ({"$schema": DRAFT_4, "type": "integer"}, 1, 1.0),
        ({"$schema": DRAFT_7, "contentEncoding": "base64", "format": "email", "type": "string"}, "!", 1),
        ({"patternProperties": {"^x-": {}}, "additionalProperties": False}, {"x-a": 1}, {"y": 1}),
        ({"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": False}, {"a": 1}, {"b": 1}),
    ],
)
def test_schemas_mean_what_their_draft_says(schema, good, bad):
    check_schema(schema)
    assert problems(schema, good, strict=True) == []
    assert problems(schema, bad, strict=True)


def doubling(levels, keyword="allOf", last=True):
    steps = {f"d{n}": {keyword: [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": steps | {f"d{levels}": last}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "strng"}, "a"),
        ({"required": "name"}, {}),
        ({"$ref": "#/$defs/missing"}, {}),
        ({"$ref": "#"}, {}),
        ({"pattern": "("}, "a"),
        ({"pattern": SLOW}, SLOW_INPUT),
        ({"pattern": "((a{999}){999}){999}"}, "a"),
        ({"pattern": "(" * 40 + "a" + "+)" * 40}, "a"),
        ({"additionalProperties": False, "patternProperties": {SLOW: {}}}, {SLOW_INPUT: 1}),
        ({"unevaluatedProperties": False, "allOf": [{"patternProperties": {SLOW: {}}}]}, {SLOW_INPUT: 1}),
        ({"$schema": DRAFT_2020, "pattern": SLOW, "items": {"$ref": "#"}}, [SLOW_INPUT]),
        ({"not": {"pattern": SLOW}}, SLOW_INPUT),
        (doubling(40), {}),
        (doubling(40, "anyOf", {"type": "string"}), {}),
        ({"items": {"anyOf": [{"const": n} for n in range(500)]}}, [499] * 1_000_000),
    ],
)
def test_a_schema_that_cannot_be_evaluated_blocks_nothing_unless_strict(schema, value):
    assert problems(schema, value) == []
    with pytest.raises(Unusable):
        problems(schema, value, strict=True)


async def test_a_remote_reference_is_never_fetched():
    asked = []

    async def server(scope, receive, send):
        asked.append(scope["path"])
        await JSONResponse({"type": "string"})(scope, receive, send)

    async with serving(server) as url:
        schema = {"properties": {"a": {"$ref": f"{url}/a.json"}}}
        assert await asyncio.to_thread(problems, schema, {"a": 1}) == []
        with pytest.raises(Invalid, match="nothing is fetched"):
            await asyncio.to_thread(check_schema, schema)
    assert asked == []


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"properties": {"a": {"type": "strng"}}}, "properties.a.type"),
        ({"properties": {"a": {"pattern": "[z-a]"}}}, "z-a"),
        ({"anyOf": [{"$ref": "#/nowhere"}]}, "nowhere"),
        ({"$ref": "#"}, "itself"),
    ],
)
def test_checking_a_schema_names_its_fault(schema, named):
    with pytest.raises(Invalid, match=named):
        check_schema(schema)


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"properties": {"amount": {"maximun": 100}}}, "maximun"),
        ({"amount": {"maximum": 100}}, "properties"),
        ({"properties": {"to": {"format": "email"}}}, "pattern"),
        ({"then": {"required": ["a"]}}, "then"),
        ({"$schema": DRAFT_7, "definitions": {"a": {}}, "$ref": "#/definitions/a", "required": ["b"]}, "allOf"),
    ],
)
def test_a_strict_check_refuses_keywords_that_check_nothing(schema, named):
    check_schema(schema)
    with pytest.raises(Invalid, match=named):
        check_schema(schema, strict=True)


KEYS = st.sampled_from(["a", "b"])
NUMBERS = st.sampled_from([0, 1, 1.0, 1.5, -1, 2**53 + 1, 2.0**53, 10**30])
SCALARS = st.none() | st.booleans() | NUMBERS | st.sampled_from(["", "a", "é", "😀", "a\n", "1"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=3)
ASSERTIONS = st.one_of(
    st.dictionaries(st.just("type"), st.sampled_from(["integer", "number", "string", "object", "array", "null"])),
    st.dictionaries(st.sampled_from(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]), NUMBERS),
    st.dictionaries(st.sampled_from(["minLength", "maxLength", "maxItems", "minProperties"]), st.integers(0, 2)),
    st.builds(dict, const=VALUES),
    st.builds(dict, enum=st.lists(VALUES, min_size=1, max_size=2)),
    st.builds(dict, pattern=st.sampled_from([r"^\w$", r"\W", "^a$"])),
    st.builds(dict, required=st.lists(KEYS, unique=True)),
)
SCHEMAS = st.recursive(
    ASSERTIONS | st.booleans(),
    lambda inner: st.one_of(
        st.dictionaries(st.sampled_from(["items", "propertyNames", "not"]), inner, max_size=1),
        st.dictionaries(st.sampled_from(["allOf", "anyOf"]), st.lists(inner, min_size=1, max_size=2), max_size=1),
        st.builds(dict, properties=st.dictionaries(KEYS, inner), additionalProperties=inner),
    ),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
@example({"maximum": 2.0**53}, [2**53 + 1, 2**53])
@example({"enum": [1, [0]]}, [True, 1.0, [False]])
def test_the_fast_path_agrees_with_the_full_validator(part, values):
    schema, draft = {"$ref": "#/$defs/part", "$defs": {"part": part}}, DRAFTS["2020-12"]
    accepts = compile_fast_check(schema, draft.VALIDATORS)
    assert (accepts is None) == ("'not'" in repr(part))
    for value in values if accepts else ():
        assert accepts(value) == draft(schema).is_valid(value)
