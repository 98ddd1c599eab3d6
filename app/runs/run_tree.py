"""Reads a run together with its sub-agents: their rows, total usage and warnings."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, case, select
from sqlmodel import Session

from app.calls.models import Call
from app.calls.reading import bytes_of_waits
from app.core.db.statements import table_of
from app.core.schemas import Problem
from app.runs import store
from app.runs.models import Run, RunData
from app.usage import meter
from app.usage.schemas import Usage

UNKNOWN_OUTCOME = "unknown_outcome"

_MAX_NAMED_CALLS = 5
_RUNS = table_of(Run).c
_MEMBERS = select(*_RUNS["id", "parent_run_id", "status", "started_at", "parked_on", "connection_wait"])
_BELOW = table_of(Run).alias("below").c
_IDS_BELOW = select(_BELOW.id).where(_BELOW.root_run_id == _RUNS.id).correlate(table_of(Run))
_CALL_RUN_ID = table_of(Call).c.run_id

BYTES_OF_WAITS = case(
    (_RUNS.finished_at.is_not(None), 0),
    else_=bytes_of_waits(_RUNS.id == _CALL_RUN_ID) + bytes_of_waits(_CALL_RUN_ID.in_(_IDS_BELOW)),
)
"""In a query of runs, about how large each one's `waiting_on` is."""


class RunWithTotals(NamedTuple):
    run: RunData
    usage: Usage
    warnings: list[Problem]


def children(session: Session, run: RunData, *where: ColumnElement[bool]) -> list[Run]:
    if not run.has_children:
        return []
    return sorted(session.scalars(select(Run).where(_RUNS.parent_run_id == run.id, *where)), key=lambda child: child.id)


def unfinished_children(session: Session, run: RunData) -> list[Run]:
    return children(session, run, _RUNS.finished_at.is_(None)) if run.has_children else []


def with_descendants(session: Session, run: RunData) -> list[RunData | Row[Any]]:
    """From the run down. Only the state of the others is loaded, and not their plans and outputs."""
    members: list[RunData | Row[Any]] = [run]
    if run.has_children:
        tree = session.execute(_MEMBERS.where(_RUNS.root_run_id == (run.root_run_id or run.id))).all()
        for member in members:  # Grows meanwhile.
            members += [other for other in tree if other.parent_run_id == member.id]
    return members


def usage_of(session: Session, runs: Sequence[RunData]) -> dict[str, Usage]:
    """Each run's usage, with that of every run below it."""
    trees = _started_ids(session, runs)
    ids = list(chain(*trees.values()))
    own = meter.of_runs(session, ids) if ids else {}
    return {run_id: total(own[id] for id in tree) if tree else Usage() for run_id, tree in trees.items()}


def with_totals(session: Session, runs: Sequence[RunData]) -> list[RunWithTotals]:
    usage, warnings = usage_of(session, runs), warnings_of(session, runs)
    return [RunWithTotals(run, usage[run.id], warnings[run.id]) for run in runs]


def load_with_totals(id: str, session: Session) -> RunWithTotals | None:
    """One statement, unless the run has sub-agents or an unknown outcome."""
    if (found := store.load_run_with_sums(session, id)) is None:
        return None
    run, has_unknown_calls, amounts = found
    if run.has_children or has_unknown_calls:
        return with_totals(session, [run])[0]
    return RunWithTotals(run, amounts.usage, [Problem(**each) for each in run.warnings])


def _started_ids(session: Session, runs: Sequence[RunData]) -> dict[str, list[str]]:
    """By run id, its own and its descendants' ids. A run that has not started has no calls or usage to look up."""
    return {run.id: [each.id for each in with_descendants(session, run) if each.started_at] for run in runs}


def total(usages: Iterable[Usage]) -> Usage:
    summed, *others = usages
    for other in others:
        counts = {name: value + getattr(other, name) for name, value in summed if type(value) is int}
        costs = [usage.cost_usd for usage in (summed, other) if usage.cost_usd is not None]
        cost = sum(costs, Decimal(0)) if costs else None
        summed = Usage(**counts, cost_usd=cost, estimated=summed.estimated or other.estimated)
    return summed


def warnings_of(session: Session, runs: Sequence[RunData]) -> dict[str, list[Problem]]:
    """By run id. `unknown_outcome` is read from the calls and never stored, since a late reply can settle a call."""
    trees = _started_ids(session, runs)
    unknown: dict[str, list[str]] = {}
    for run_id, id, tool in store.unknown_calls(session, list(chain(*trees.values()))):
        unknown.setdefault(run_id, []).append(f"{id} (`{tool}`)")
    found = {}
    for run in runs:
        calls = sorted(call for id in trees[run.id] for call in unknown.get(id, ()))
        found[run.id] = ([_unknown_outcome(calls)] if calls else []) + [Problem(**each) for each in run.warnings]
    return found


def _unknown_outcome(calls: Sequence[str]) -> Problem:
    count = "A write was" if len(calls) == 1 else f"{len(calls):,} writes were"
    more = f" and {len(calls) - _MAX_NAMED_CALLS:,} more" if len(calls) > _MAX_NAMED_CALLS else ""
    detail = (
        f"{count} sent with no reply, and may have run: {', '.join(calls[:_MAX_NAMED_CALLS])}{more}. "
        "Check on the server before you repeat anything."
    )
    return Problem(code=UNKNOWN_OUTCOME, detail=detail)
