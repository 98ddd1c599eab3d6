"""Formats the results as Markdown tables."""

import os
import platform
import re
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class TargetResult:
    """Our result on one database."""

    text: str
    met: bool | None
    """Whether the target was met. None if the target refers to a peer that did not run."""

    def __str__(self) -> str:
        return self.text + {True: ": met", False: ": **missed**", None: ""}[self.met]


@dataclass(frozen=True)
class ReportRow:
    """One row of the summary table, and the table of details that goes with it."""

    title: str
    target: str
    ours: Mapping[str, TargetResult]
    """Keyed by database."""
    peers: str = ""
    details: Sequence[Mapping[str, str]] = field(default_factory=list)

    def cells(self) -> dict[str, str]:
        ours = {database: str(figure) for database, figure in self.ours.items()}
        return {"Work": self.title, "Target": self.target, **ours, "Peers": self.peers}


def _table(rows: Sequence[Mapping[str, str]]) -> str:
    columns = [
        name for name in dict.fromkeys(name for row in rows for name in row) if any(row.get(name) for row in rows)
    ]
    lines = [f"| {' | '.join(row.get(column, '') for column in columns)} |" for row in rows]
    return "\n".join([f"| {' | '.join(columns)} |", "|---" * len(columns) + "|", *lines])


def describe_machine(postgres: str | None) -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, {gigabytes:.0f} GB, "
        f"Linux, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
        f"{f', PostgreSQL {postgres}' if postgres else ''}. The load average at the start was {os.getloadavg()[0]:.1f}."
    )


def render(report_rows: Sequence[ReportRow], machine: str) -> str:
    details = [
        f"### {report_row.title}\n\n{_table(report_row.details)}" for report_row in report_rows if report_row.details
    ]
    return "\n\n".join([machine, _table([report_row.cells() for report_row in report_rows]), *details])
