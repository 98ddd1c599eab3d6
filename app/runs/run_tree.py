"""Reads a run together with its sub-agents: their rows, total usage and warnings."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain

from sqlmodel import Session, col, select

from app.core.schemas import Problem
from app.runs import store
from app.runs.models import Run
from app.usage import meter
from app.usage.schemas import Usage

UNKNOWN_OUTCOME = "unknown_outcome"

_MAX_NAMED_CALLS = 5


def children(session: Session, run: Run) -> list[Run]:
    found = session.exec(select(Run).where(Run.parent_run_id == run.id)).all() if run.has_children else ()
    return sorted(found, key=lambda child: child.id)


def unfinished_children(session: Session, run: Run) -> list[Run]:
    return [child for child in children(session, run) if child.finished_at is None]


def with_descendants(session: Session, run: Run) -> list[Run]:
    if not run.has_children:
        return [run]
    members = {run.id: run}
    tree = session.exec(select(Run).where(col(Run.root_run_id) == (run.root_run_id or run.id))).all()
    for other in sorted(tree, key=lambda other: len(other.plan["ancestors"])):
        if other.parent_run_id in members:
            members[other.id] = other
    return list(members.values())


def usage_of(session: Session, runs: Sequence[Run]) -> dict[str, Usage]:
    """Each run's usage, with that of every run below it."""
    trees = _started_ids(session, runs)
    ids = list(chain(*trees.values()))
    own = meter.of_runs(session, ids) if ids else {}
    return {run_id: _total(own[id] for id in tree) if tree else Usage() for run_id, tree in trees.items()}


def _started_ids(session: Session, runs: Sequence[Run]) -> dict[str, list[str]]:
    """By run id, its own and its descendants' ids. A run that has not started has no calls or usage to look up."""
    return {run.id: [each.id for each in with_descendants(session, run) if each.started_at] for run in runs}


def _total(usages: Iterable[Usage]) -> Usage:
    total, *others = usages
    for other in others:
        counts = {name: value + getattr(other, name) for name, value in total if type(value) is int}
        costs = [usage.cost_usd for usage in (total, other) if usage.cost_usd is not None]
        cost = sum(costs, Decimal(0)) if costs else None
        total = Usage(**counts, cost_usd=cost, estimated=total.estimated or other.estimated)
    return total


def warnings_of(session: Session, runs: Sequence[Run]) -> dict[str, list[Problem]]:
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
