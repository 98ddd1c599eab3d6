"""Probes merge into shapes, which set the return types of generated functions and convert their results."""

import json
from typing import get_type_hints

import pytest

from app.wrappers.definitions import ToolDefinition
from app.wrappers.embedded.results import decode
from app.wrappers.errors import UnusableFile
from app.wrappers.probes import merge_probes, probe
from app.wrappers.shapes import Probe, Shape, ShapeCase, Shapes
from tests.wrappers.helpers import INTEGER, STRING, RecordingCaller, module_of, object_schema, text_result

FIND = ToolDefinition("find", "", object_schema(kind={"enum": ["user", "team"], "default": "user"}, query=STRING))


def result_of(*values):
    return text_result(*map(json.dumps, values))


def probe_of(*values, by=None, **arguments):
    return Probe.read(probe("notes", FIND, arguments, result_of(*values), by=by).write())


def shape_of(*probes):
    assert merge_probes(probes) == merge_probes(probes[::-1])
    return Shapes.read(Shapes(tools=merge_probes(probes)).write()).tools["find"]


async def call_with_result(shape, *values):
    return await module_of(FIND, shapes={"find": shape}).find(RecordingCaller(decode(result_of(*values))))


def test_a_probe_holds_no_values():
    value = {
        "name": "secret-name",
        "pin": 987654,
        "inner": json.dumps({"token": "secret-token"}),
        "by_email": {"secret@example.com": {"n": 987654}},
        "by_id": {"U987654": True},
        "by_issue": {"SECRET-12": True},
    }
    written = probe_of(value, query="secret-query", kind="team").write()
    assert "secret" not in written.lower()
    assert "987654" not in written
    assert json.loads(written)["choices"] == {"kind": "team"}


def test_merging_finds_optional_and_nullable_fields():
    shape = shape_of(
        probe_of({"id": 1, "due": None, "tags": []}), probe_of({"id": 1.5, "due": "x", "tags": ["a"], "n": 1})
    )
    declared = module_of(FIND, shapes={"find": shape}).FindResult
    assert get_type_hints(declared) == {"id": float, "due": str | None, "tags": list[str], "n": int}
    assert declared.__optional_keys__ == {"n"}


async def test_json_inside_text_is_parsed_and_its_envelope_unwrapped():
    value = {"result": json.dumps([{"id": 1, "meta": '{"a": 2}'}])}
    shape = shape_of(probe_of(value))
    assert await call_with_result(shape, value) == [{"id": 1, "meta": {"a": 2}}]
    module = module_of(FIND, shapes={"find": shape})
    assert get_type_hints(module.find)["return"] == list[module.FindResultItem]


async def test_an_envelope_with_other_keys_is_unwrapped_only_when_asked():
    value = {"data": {"id": 1}, "cursor": "c"}
    shape = shape_of(probe_of(value))
    assert await call_with_result(shape, value) == value
    assert await call_with_result(shape.model_copy(update={"unwrap": ["data"]}), value) == {"id": 1}


async def test_a_missing_envelope_is_an_error_that_keeps_the_result():
    module = module_of(FIND, shapes={"find": Shape(unwrap=["data"])})
    with pytest.raises(module.UnexpectedResult, match="no 'data'") as raised:
        await module.find(RecordingCaller({"error": "x"}))
    assert raised.value.value == {"error": "x"}


@pytest.mark.parametrize("count", [0, 1, 3])
async def test_a_tool_that_sends_one_block_per_item_always_returns_a_list(count):
    shape = shape_of(probe_of({"id": 1}, {"id": 2}), probe_of({"id": 1, "n": "[1]"}), probe_of())
    assert shape.returns["items"]["required"] == ["id"]
    assert await call_with_result(shape, *[{"id": 1, "n": "[2]"}] * count) == [{"id": 1, "n": [2]}] * count


def test_an_argument_that_decides_the_shape_gives_cases():
    shape = shape_of(probe_of([{"email": "a"}]), probe_of([{"size": 2}], kind="team"), probe_of([], kind="team"))
    assert shape.by == "kind"
    assert {case.when: case.returns["items"]["required"] for case in shape.cases} == {
        "team": ["size"],
        "user": ["email"],
    }


def test_an_extra_field_alone_gives_no_cases_unless_asked():
    assert shape_of(probe_of({"a": 1}), probe_of({"a": 1, "b": 2}, kind="team")).by is None
    asked = shape_of(probe_of({"a": 1}, query="x", by="query"), probe_of({"a": 1, "b": 2}, query="y", by="query"))
    assert [case.when for case in asked.cases] == ["x", "y"]


@pytest.mark.parametrize(
    ("shape", "expected_error"),
    [
        (Shape(returns=object_schema(a=INTEGER), unwrap=["b"]), "unwraps `b`"),
        (Shape(by="nothing", cases=[ShapeCase(when="a", returns=STRING)]), "naming an argument"),
        (Shape(by="kind", cases=[ShapeCase(when="robot", returns=STRING)]), "not a value of `kind`"),
        (Shape(by="kind", cases=[ShapeCase(when="user", returns=STRING)] * 2), "repeated"),
    ],
)
def test_a_shape_that_does_not_fit_its_tool_is_refused(shape, expected_error):
    with pytest.raises(UnusableFile, match=expected_error):
        module_of(FIND, shapes={"find": shape})


def test_an_unknown_key_in_a_shapes_file_is_named_in_the_error():
    with pytest.raises(UnusableFile, match=r"tools\.find\.unwarp"):
        Shapes.read('{"tools": {"find": {"unwarp": ["data"]}}}')
