"""`deputize check` finds how a server's tools differ from those of a generated module."""

from dataclasses import replace

import pytest

from app.wrappers.codegen import generate
from app.wrappers.definitions import ToolDefinition
from app.wrappers.drift import Drift, compare, read_fingerprints
from app.wrappers.errors import UnusableFile
from tests.wrappers.helpers import INTEGER, STRING, object_schema

FIELDS = {"state": {"enum": ["a", "b"]}, "description": STRING}
TOOL = ToolDefinition("edit", "Edits.", object_schema(["state"], **FIELDS), None, {"readOnlyHint": True})
SOURCE = generate("notes", [TOOL])


def drift(**changes):
    return compare(read_fingerprints(SOURCE), [replace(TOOL, **changes)])


def test_reordering_keys_or_enum_values_is_not_drift():
    assert drift(input_schema=object_schema(["state"], description=STRING, state={"enum": ["b", "a"]})) == Drift(
        [], [], {}, []
    )


def test_a_renamed_tool_is_added_and_removed():
    assert drift(name="change") == Drift(["change"], ["edit"], {}, [])


@pytest.mark.parametrize(
    "changes",
    [
        {"description": "Changes."},
        {"input_schema": object_schema(["state"], **FIELDS | {"description": STRING | {"description": "New."}})},
    ],
)
def test_a_changed_description_is_reported_but_is_not_drift(changes):
    assert drift(**changes) == Drift([], [], {}, ["edit"])
    assert drift(**changes).is_clean


@pytest.mark.parametrize(
    ("changes", "report"),
    [
        (
            {"input_schema": object_schema(["state"], **FIELDS | {"description": INTEGER})},
            "`description` has another schema",
        ),
        ({"input_schema": object_schema(["state"], state=FIELDS["state"])}, "`description` was removed"),
        ({"input_schema": object_schema(["state", "id"], id=STRING, **FIELDS)}, "`id` is new and required"),
        ({"input_schema": object_schema(**FIELDS)}, "`state` is now optional"),
        ({"input_schema": TOOL.input_schema | {"additionalProperties": False}}, "the input schema changed"),
        ({"output_schema": object_schema()}, "the output schema changed"),
        ({"annotations": {}}, "its hints, such as readOnlyHint, changed"),
    ],
)
def test_each_kind_of_change_is_described(changes, report):
    assert drift(**changes).changed == {"edit": [report]}
    assert not drift(**changes).is_clean


@pytest.mark.parametrize("source", ["print(1)\n", SOURCE[:-20], SOURCE.rstrip().rpartition("\n")[0]], ids=range(3))
def test_a_file_with_missing_or_truncated_fingerprints_is_refused(source):
    with pytest.raises(UnusableFile):
        read_fingerprints(source)
