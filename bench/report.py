"""The figures, as Markdown."""

import os
import platform
import re
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    text: str
    met: bool | None
    """None when the peer that the target names did not run."""

    def __str__(self) -> str:
        return self.text + {True: ": met", False: ": **missed**", None: ""}[self.met]


@dataclass(frozen=True)
class Finding:
    work: str
    target: str
    ours: Mapping[str, Figure]
    """By database."""
    peers: str = ""
    details: Sequence[Mapping[str, str]] = field(default_factory=list)

    def cells(self) -> dict[str, str]:
        ours = {database: str(figure) for database, figure in self.ours.items()}
        return {"Work": self.work, "Target": self.target, **ours, "Peers": self.peers}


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


def render(findings: Sequence[Finding], setting: str) -> str:
    details = [f"### {finding.work}\n\n{_table(finding.details)}" for finding in findings if finding.details]
    return "\n\n".join([setting, _table([finding.cells() for finding in findings]), *details])
