import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.ledger.format import hash_of
from tests.ledger.helpers import chain_of, download, entries_in, fault_in, needs_node, node_verdict

pytestmark = pytest.mark.one_database

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.text(), SCALARS, max_size=2)
DROP = object()


def paths_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, child in children:
        yield (*path, name), child
        yield from paths_in(child, (*path, name))


def changed(lines, path, value):
    parent = lines = copy.deepcopy(lines)
    for name in path[:-1]:
        parent = parent[name]
    if value is DROP:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return lines


def place_of(sample, step):
    chain = chain_of(sample.first)
    return next(at for at, line in enumerate(sample.lines) if (line.get("chain"), line.get("step")) == (chain, step))


def test_the_sample_verifies(sample):
    assert [line["part"] for line in sample.lines if line["type"] == "checkpoint"] == [1, 1, 2, 2]
    assert len({entry["key_id"] for entry in entries_in(sample.lines)}) == 2
    assert fault_in(sample.lines, sample.keys, sample.saved) is None
    assert fault_in(sample.lines, sample.keys, sample.lines) is None


def test_removing_any_field_or_line_is_caught(sample):
    for path, _ in paths_in(sample.lines):
        assert fault_in(changed(sample.lines, path, DROP), sample.keys), path


@seeded
@given(st.data())
def test_changing_or_adding_any_field_is_caught(sample, data):
    fields = list(paths_in(sample.lines))
    path, old = fields[data.draw(st.integers(0, len(fields) - 1))]
    nearly = [old.upper(), f"{old} ", old[:-1]] if isinstance(old, str) else [[old], json.dumps(old)]
    nearly += [old | {"added": None}] if isinstance(old, dict) else []
    new = data.draw((VALUES | st.sampled_from(nearly)).filter(lambda new: new != old))

    assert fault_in(changed(sample.lines, path, new), sample.keys)


@seeded
@given(st.data())
def test_dropping_repeating_or_swapping_lines_is_caught(sample, data):
    lines, places = list(sample.lines), st.integers(0, len(sample.lines) - 1)
    one, other = sorted(data.draw(st.lists(places, min_size=2, max_size=2, unique=True)))
    swapped = [*lines[:one], lines[other], *lines[one + 1 : other], lines[one], *lines[other + 1 :]]

    assert fault_in(swapped, sample.keys)
    assert fault_in(lines[:one] + lines[other:], sample.keys)
    assert fault_in(lines[:other], sample.keys)
    assert fault_in([*lines[: other + 1], lines[one], *lines[other + 1 :]], sample.keys)


def test_damage_to_a_saved_checkpoint_is_caught(sample):
    for path, _ in paths_in(sample.saved):
        assert fault_in(sample.lines, sample.keys, changed(sample.saved, path, DROP)), path


def rehashed(entry):
    forged = entry | {"actor": "someone else"}
    return [forged | {"hash": hash_of("entry", forged)}]


EDITS = {
    "gap": lambda entry: [],
    "wrong_previous_hash": lambda entry: [entry | {"prev_hash": "0" * 64}],
    "changed_content": lambda entry: [entry | {"actor": "someone else"}],
    "bad_signature": rehashed,
    "unknown_key": lambda entry: [entry | {"key_id": "lk_other"}],
    "malformed": lambda entry: ['{"actor": "someone else", ' + json.dumps(entry)[1:]],
}


def edited(sample, reason):
    at = place_of(sample, 3)
    return [*sample.lines[:at], *EDITS[reason](sample.lines[at]), *sample.lines[at + 1 :]]


@pytest.mark.parametrize("reason", EDITS)
def test_the_scan_names_the_first_bad_step_and_why(sample, reason):
    lines = edited(sample, reason)
    del lines[-2]

    assert fault_in(lines, sample.keys) == (reason, chain_of(sample.first), 3)


def test_a_cut_file_names_the_step_that_is_missing(sample):
    assert fault_in(sample.lines[: place_of(sample, 4)], sample.keys) == ("missing_tail", chain_of(sample.first), 4)
    assert fault_in(sample.lines[:-1], sample.keys) == ("missing_tail", None, None)


async def test_parts_of_two_exports_cannot_be_joined(sample, admin):
    other = await download(admin, user=sample.first.user)
    end_of_first_part = [at for at, line in enumerate(sample.lines) if line["type"] == "checkpoint"][1]

    assert fault_in([*sample.lines[:end_of_first_part], other[-1]], sample.keys) == ("gap", None, None)


@needs_node
async def test_the_node_verifier_accepts_good_exports(sample, admin, tmp_path):
    middle = sample.lines[place_of(sample, 4)]["time"]
    periods = [await download(admin, team=sample.first.team, **{bound: middle}) for bound in ("from", "to")]

    for lines in (sample.lines, *periods, await download(admin, user=sample.second.user)):
        code, output = await node_verdict(tmp_path, lines, sample.keys, sample.saved)
        assert (code, output.partition(",")[0]) == (0, f"Intact: {len(entries_in(lines))} entries")


@needs_node
async def test_the_node_verifier_refuses_tampered_exports(sample, tmp_path):
    lines = sample.lines
    for reason in EDITS:
        code, output = await node_verdict(tmp_path, edited(sample, reason), sample.keys)
        assert code == 1
        assert ("repeats a name" if reason == "malformed" else f"step 3: {reason.replace('_', ' ')}") in output
    for tampered in (lines[1:], lines[:-1], [*lines, lines[1]], changed(lines, (0, "scope", "to"), "2000")):
        assert (await node_verdict(tmp_path, tampered, sample.keys))[0] == 1
