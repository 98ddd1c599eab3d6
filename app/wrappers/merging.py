"""Joins probes into shapes."""

from collections.abc import Sequence
from itertools import combinations

from app.wrappers.definitions import Json
from app.wrappers.observing import EVERY, join, options_of
from app.wrappers.shapes import Case, Probe, Shape, Unusable
from app.wrappers.text import literal

_ENVELOPES = (["result"], ["data"])


def merge(probes: Sequence[Probe]) -> dict[str, Shape]:
    """By tool. The order of the probes does not matter."""
    if len(servers := sorted({probe.server for probe in probes})) > 1:
        raise Unusable(f"These probes are of several servers ({', '.join(servers)}). Merge each server's apart.")
    tools = sorted({probe.tool for probe in probes})
    try:
        return {tool: _shape([probe for probe in probes if probe.tool == tool]) for tool in tools}
    except (AttributeError, TypeError):
        raise Unusable("A probe's `returns` has been edited. Probe again, and edit the merged file instead.") from None


def _shape(probes: list[Probe]) -> Shape:
    many_blocks = any(probe.blocks > 1 for probe in probes)
    if many_blocks:
        probes = [_as_list(probe) for probe in probes]
    returns = join(probe.returns for probe in probes)
    by = _deciding_argument(probes)
    cases = [] if by is None else _cases(probes, by)
    return Shape(
        many_blocks=many_blocks,
        json_in_text=sorted(map(list, {tuple(path) for probe in probes for path in probe.json_in_text})),
        unwrap=_envelope(returns),
        returns=None if cases else returns,
        by=by,
        cases=cases,
    )


def _as_list(probe: Probe) -> Probe:
    """As the generated function will, when a tool that sends a block for each item sends one or none."""
    if probe.returns.get("type") == "array":
        return probe
    items = {} if probe.returns.get("type") == "null" else probe.returns
    paths = [[EVERY, *path] for path in probe.json_in_text]
    return probe.model_copy(update={"returns": {"type": "array", "items": items}, "json_in_text": paths})


def _envelope(schema: Json) -> list[str]:
    """Only a lone key that every probe had, so that unwrapping loses nothing."""
    keys = list(schema.get("properties", ()))
    if schema.get("type") == "object" and keys in _ENVELOPES and schema["required"] == keys:
        return keys + _envelope(schema["properties"][keys[0]])
    return []


def _deciding_argument(probes: list[Probe]) -> str | None:
    if len(named := sorted({probe.by for probe in probes if probe.by is not None})) > 1:
        raise Unusable(f"The probes of `{probes[0].tool}` differ in --by ({', '.join(named)}). Only one can decide.")
    shared = [name for name in probes[0].choices if all(name in probe.choices for probe in probes)]
    if named and named[0] not in shared:
        raise Unusable(f"A probe of `{probes[0].tool}` does not record `{named[0]}`. Repeat it with --by {named[0]}.")
    deciding = named or [name for name in shared if _differ(_cases(probes, name))]
    return deciding[0] if len(deciding) == 1 else None


def _cases(probes: list[Probe], by: str) -> list[Case]:
    groups: dict[str, list[Probe]] = {}
    for probe in probes:
        groups.setdefault(literal(probe.choices[by]), []).append(probe)
    return [
        Case(when=group[0].choices[by], returns=join(probe.returns for probe in group))
        for _, group in sorted(groups.items())
    ]


def _differ(cases: list[Case]) -> bool:
    return any(_conflict(one.returns, other.returns) for one, other in combinations(cases, 2))


def _conflict(one: Json, other: Json) -> bool:
    """Whether they differ by more than chance would: in type, or each always having a key that the other never has."""
    kinds = [
        {option["type"].replace("integer", "number") for option in options_of(each)} - {"null"} for each in (one, other)
    ]
    if all(kinds) and kinds[0].isdisjoint(kinds[1]):
        return True
    if "items" in one and "items" in other:
        return _conflict(one["items"], other["items"])
    ours, theirs = one.get("properties", {}), other.get("properties", {})
    if set(one.get("required", ())) - set(theirs) and set(other.get("required", ())) - set(ours):
        return True
    return any(_conflict(ours[key], theirs[key]) for key in ours if key in theirs)
