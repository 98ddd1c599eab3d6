from dataclasses import replace

import pytest

from app.wrappers import fingerprints
from app.wrappers.definitions import ToolDefinition
from app.wrappers.drift import Drift, compare
from app.wrappers.module import generate
from app.wrappers.shapes import Unusable
from tests.wrappers.modules import INTEGER, STRING, record

FIELDS = {"state": {"enum": ["a", "b"]}, "description": STRING}
TOOL = ToolDefinition("edit", "Edits.", record(["state"], **FIELDS), None, {"readOnlyHint": True})
SOURCE = generate("notes", [TOOL])


def drift(**changes):
    return compare(fingerprints.read(SOURCE), [replace(TOOL, **changes)])


def test_order_means_nothing():
    assert drift(input_schema=record(["state"], description=STRING, state={"enum": ["b", "a"]})) == Drift(
        [], [], {}, []
    )


def test_a_renamed_tool_is_added_and_removed():
    assert drift(name="change") == Drift(["change"], ["edit"], {}, [])


@pytest.mark.parametrize(
    "changes",
    [
        {"description": "Changes."},
        {"input_schema": record(["state"], **FIELDS | {"description": STRING | {"description": "New."}})},
    ],
)
def test_wording_is_advisory(changes):
    assert drift(**changes) == Drift([], [], {}, ["edit"])
    assert drift(**changes).is_clean


@pytest.mark.parametrize(
    ("changes", "report"),
    [
        ({"input_schema": record(["state"], **FIELDS | {"description": INTEGER})}, "`description` has another schema"),
        ({"input_schema": record(["state"], state=FIELDS["state"])}, "`description` was removed"),
        ({"input_schema": record(["state", "id"], id=STRING, **FIELDS)}, "`id` is new and required"),
        ({"input_schema": record(**FIELDS)}, "`state` is now optional"),
        ({"input_schema": TOOL.input_schema | {"additionalProperties": False}}, "the input schema changed"),
        ({"output_schema": record()}, "the output schema changed"),
        ({"annotations": {}}, "its hints, such as readOnlyHint, changed"),
    ],
)
def test_a_change_is_named(changes, report):
    assert drift(**changes).changed == {"edit": [report]}
    assert not drift(**changes).is_clean


@pytest.mark.parametrize("source", ["print(1)\n", SOURCE[:-20], SOURCE.rstrip().rpartition("\n")[0]], ids=range(3))
def test_a_file_without_whole_fingerprints_is_refused(source):
    with pytest.raises(Unusable):
        fingerprints.read(source)
