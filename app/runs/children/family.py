"""Finds the runs below a run, and sums what they have used."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from sqlmodel import col, select

from app.core.db.session import Session
from app.runs.models import Run
from app.usage import meter
from app.usage.schemas import Usage


def children(session: Session, run: Run) -> list[Run]:
    found = session.exec(select(Run).where(Run.parent_run_id == run.id)) if run.has_children else ()
    return sorted(found, key=lambda child: child.id)


def unfinished_children(session: Session, run: Run) -> list[Run]:
    return [child for child in children(session, run) if child.finished_at is None]


def with_descendants(session: Session, run: Run) -> list[Run]:
    if not run.has_children:
        return [run]
    members = {run.id: run}
    tree = session.exec(select(Run).where(col(Run.root_run_id) == (run.root_run_id or run.id)))
    for other in sorted(tree, key=lambda other: len(other.plan["ancestors"])):
        if other.parent_run_id in members:
            members[other.id] = other
    return list(members.values())


def usage_of(session: Session, runs: Sequence[Run]) -> dict[str, Usage]:
    """Each run's usage, with that of every run below it."""
    families = {run.id: [member.id for member in with_descendants(session, run)] for run in runs}
    own = meter.of_runs(session, [id for ids in families.values() for id in ids])
    return {run_id: _total(own[id] for id in ids) for run_id, ids in families.items()}


def _total(usages: Iterable[Usage]) -> Usage:
    total, *others = usages
    for other in others:
        counts = {name: value + getattr(other, name) for name, value in total if type(value) is int}
        costs = [usage.cost_usd for usage in (total, other) if usage.cost_usd is not None]
        cost = sum(costs, Decimal(0)) if costs else None
        total = Usage(**counts, cost_usd=cost, estimated=total.estimated or other.estimated)
    return total
