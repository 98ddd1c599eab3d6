from contextlib import aclosing
from functools import partial

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from starlette.responses import JSONResponse

from app.core import jsontext
from app.core.errors import Invalid
from app.core.process_pool import ProcessPool, TooComplex
from app.core.regexes import Pattern
from app.core.schema_checks import BrokenSchema, CompiledSchema
from app.core.settings import Settings
from app.core.validation import Validator
from tests.support.http import serving

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
SLOW, SLOW_INPUT = "^(a|aa)+$", "a" * 80 + "!"
ENDLESS = r"^(a|aa)+\1$(?<!b)"


class CountingPool(ProcessPool):
    runs = 0

    async def run(self, *arguments, **options):
        self.runs += 1
        return await super().run(*arguments, **options)


@pytest.fixture(scope="module")
async def pool():
    async with aclosing(CountingPool(Settings(validation_seconds=0.4))) as pool:
        yield pool


@pytest.fixture
def validator(pool):
    pool.runs = 0
    return Validator(pool)


@pytest.fixture
def problems(validator):
    return partial(validator.problems, "ann")


@pytest.fixture
def check_schema(validator):
    return partial(validator.check_schema, "ann")


async def test_each_problem_names_its_key_and_leaves_the_value_out(problems):
    schema = {
        "properties": {"to": {"items": {"properties": {"age": {"type": "integer"}}}}, "admin": False},
        "required": ["subject", "body"],
        "additionalProperties": False,
    }
    assert await problems(schema, {"to": [{"age": 1}, {"age": "a secret"}], "admin": 1, "cc": 1}) == [
        "`subject` is required",
        "`body` is required",
        "`to[1].age` is not of type 'integer'",
        "`admin` is not allowed",
        "`cc` is not allowed",
    ]
    assert await problems(schema, {"subject": 1, "body": 1}) == ["`subject` is not allowed", "`body` is not allowed"]
    assert await problems({"type": "object"}, {}) == []


async def test_a_flood_of_problems_is_cut_short(problems):
    assert len(await problems({"items": {"type": "string"}}, list(range(10_000)))) == 10


async def test_an_optional_value_reports_the_branch_that_was_meant(problems):
    schema = {"anyOf": [{"type": "object", "properties": {"n": {"maximum": 5}}}, {"type": "null"}]}
    assert await problems(schema, {"n": 9}) == ["`n` is greater than the maximum of 5"]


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
        ({"patternProperties": {r"^(?!x)\w+$": {"type": "string"}}}, {"x": 1, "é.": 1}, {"é": 1}),
        ({"patternProperties": {"a": {"minimum": 1}, "^a": {"maximum": 1}}}, {"a.(\n": 1, "": 0}, {"a.(\n": 0}),
        ({"patternProperties": {"^x": {}}, "unevaluatedProperties": False}, {"x": 1}, {"y": 1}),
        ({"properties": {"patternProperties": {"type": "string"}}}, {"t": 1}, {"patternProperties": 1}),
        ({"const": {"$schema": "a"}}, {"$schema": "a"}, {}),
        ({"$defs": {"Page<é b>": {"type": "string"}}, "$ref": "#/$defs/Page<é b>"}, "a", 1),
        ({"$schema": DRAFT_7, "$id": "#/root", "items": {"$id": "#/items", "type": "string"}}, ["a"], [1]),
        ({"$schema": "https://json-schema.org/schema", "items": {"$schema": "urn:a", "minimum": 1}}, [1], [0]),
        ({"type": "array", "items": {"$ref": "#"}}, [[[]]], [[1]]),
        ({"$schema": DRAFT_7, "pattern": r"^[\w-.]{1,255}\Z"}, "é-.", "!"),
        ({"$schema": DRAFT_4, "pattern": r"^[\w-.]{1,255}\Z"}, "é-.", "!"),
        ({"maximum": 10**30}, 10**30, 10**30 + 1),
        ({"not": {"maxLength": 1}}, "\ud800a", "\ud800"),
        ({"pattern": SLOW}, "a" * 80, SLOW_INPUT),
        ({"pattern": SLOW}, "a" * 1_000_000, "a" * 1_000_000 + "\n"),
        ({"not": {"pattern": SLOW}}, SLOW_INPUT, "a"),
        ({"not": {"pattern": SLOW + "|!"}}, "b", SLOW_INPUT),
        ({"additionalProperties": False, "patternProperties": {SLOW: {}}}, {"aaa": 1}, {SLOW_INPUT: 1}),
        ({"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": False}, {"a": 1}, {"b": 1}),
    ],
    ids=lambda each: ascii(each)[:40],
)
async def test_schemas_mean_what_their_draft_says(problems, check_schema, schema, good, bad):
    await check_schema(schema)
    assert await problems(schema, good) == []
    assert await problems(schema, bad)


def doubling(levels, keyword="allOf", last=True):
    steps = {f"d{n}": {keyword: [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": steps | {f"d{levels}": last}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    "broken",
    [
        {"type": "strng"},
        {"required": True},
        {"$ref": "#/$defs/missing"},
        {"pattern": "("},
        {"not": {"pattern": "("}},
        {"pattern": "((a{999}){999}){999}"},
        {"pattern": "(" * 40 + "a" + "+)" * 40},
    ],
)
async def test_of_a_servers_broken_schema_only_the_outline_is_checked(validator, broken):
    schema = {"properties": {"a": broken, "n": {"type": "integer"}}, "required": ["n"]}
    with pytest.raises(BrokenSchema):
        await validator.problems("ann", schema, {"a": "a", "n": 1})
    assert await validator.fault("ann", schema, "digest")
    assert await validator.problems_for_server("ann", schema, {"a": "a", "n": 1}) == []
    assert await validator.problems_for_server("ann", schema, {"a": "a"}) == ["`n` is required"]
    assert await validator.problems_for_server("ann", schema, {"a": "a", "n": ""}) == ["`n` is not of type 'integer'"]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"not": {"pattern": ENDLESS}}, SLOW_INPUT),
        ({"oneOf": [{"patternProperties": {ENDLESS: False}}, False]}, {SLOW_INPUT: 1}),
        (doubling(40, "oneOf", {"minimum": 1}) | {"items": {"$ref": "#"}}, [0]),
        ({"items": {"anyOf": [{"minimum": 500 - n} for n in range(501)]}}, [0] * 1_000_000),
        ({"uniqueItems": True}, [2**70 + n for n in range(10_000)]),
    ],
    ids=["pattern", "key pattern", "references", "long value", "long numbers"],
)
async def test_a_check_that_cannot_finish_never_passes(validator, schema, value):
    with pytest.raises(TooComplex, match="DEPUTIZE_VALIDATION_SECONDS"):
        await validator.problems_for_server("ann", schema, value)


async def test_only_work_that_may_be_long_leaves_the_loop(problems, pool, monkeypatch):
    # On a busy machine, the patterns' deadline could pass while this process waits for a core.
    monkeypatch.setattr("app.core.schema_checks.monotonic", lambda: 0)
    email = {"type": "string", "pattern": r"^(?!\.)[\w.]+@[a-z.]+$"}
    usual = {"$defs": {"email": email}, "properties": {"to": {"$ref": "#/$defs/email"}, "n": {"maximum": 2**63}}}
    assert await problems(usual, {"to": "a@b.c", "n": 1.5, "body": "Hello, you. " * 20}) == []
    assert await problems(usual, {"to": "a"}) == [f"`to` does not match {email['pattern']!r}"]
    assert pool.runs == 0

    wide = {"properties": {f"p{n}": {"type": "string"} for n in range(4000)}}
    assert await problems(wide, {"p1": "a"}) == []
    assert pool.runs == 1
    assert await problems(wide, {"p3999": 1}) == ["`p3999` is not of type 'string'"]


async def test_thousands_of_keys_are_matched_against_a_pattern(validator):
    schema, value = {"patternProperties": {"^k": {"type": "integer"}}}, {f"k{n}": n for n in range(3000)}
    assert await validator.fits("ann", schema, value)
    assert not await validator.fits("ann", schema, value | {"k": ""})


@pytest.mark.parametrize(
    ("pattern", "text"), [("^[a&&b]+$", "&"), ("^a++a$", "a"), (r"^\w+$", "é"), ("(?m)^a+$", "a"), (r"^\<+$", "<")]
)
def test_a_pattern_means_the_same_to_both_engines(pattern, text):
    for end in ("", "\n"):
        assert Pattern(pattern).matches(text * 20_000 + end) == Pattern(pattern).matches_quickly(text * 2 + end)


async def test_a_remote_reference_is_never_fetched(validator, check_schema):
    asked = []

    async def server(scope, receive, send):
        asked.append(scope["path"])
        await JSONResponse({"type": "string"})(scope, receive, send)

    async with serving(server) as url:
        schema = {"properties": {"a": {"$ref": f"{url}/a.json"}}}
        assert await validator.problems_for_server("ann", schema, {"a": 1}) == []
        with pytest.raises(Invalid, match="nothing is fetched"):
            await check_schema(schema)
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
async def test_checking_a_schema_names_its_fault(check_schema, schema, named):
    with pytest.raises(Invalid, match=named):
        await check_schema(schema)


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
async def test_a_strict_check_refuses_keywords_that_check_nothing(check_schema, schema, named):
    await check_schema(schema)
    with pytest.raises(Invalid, match=named):
        await check_schema(schema, strict=True)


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
    st.builds(dict, pattern=st.sampled_from([r"^\w$", r"\W", "^a"])),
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
def test_verdicts_agree_with_another_library(part, values):
    schema = {"$ref": "#/$defs/part", "$defs": {"part": part}}
    compiled = CompiledSchema(jsontext.encode(schema))
    for value in values:
        if "\\n" not in repr(value):  # Python's `$` matches before a last newline.
            assert (
                compiled.fits(value) == (not compiled.problems(value)) == Draft202012Validator(schema).is_valid(value)
            )


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"items": {"not": {"enum": [0.5 + n for n in range(30)]}}}, [10**17] * 700),
        ({"properties": {"k" * 1000: {"allOf": [{"type": "string"}] * 100}}}, {}),
        ({"items": {"not": {"enum": list(range(30))}}}, [0.123] * 700),
        ({"$id": "urn:" + "a" * 1000}, {}),
        ({"pattern": "(?fi)a"}, "a"),
        ({"pattern": "a"}, "a" * 20_000),
        ({"items": {"$ref": "#"}}, []),
        ({"maximum": 1}, [1e300]),
    ],
    ids=range(8),
)
async def test_what_the_libraries_are_slow_at_leaves_the_loop(validator, pool, schema, value):
    assert await validator.fits("ann", schema, value)
    assert pool.runs == 1


def test_a_message_that_quotes_the_schema_spells_pattern_as_its_author_did():
    [problem] = CompiledSchema(b'{"not": {"pattern": "^x"}}').problems("x")
    assert '{"pattern":"^x"}' in problem
