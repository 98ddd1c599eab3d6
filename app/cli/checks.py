"""One finding of `deputize doctor`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    """What was found and, unless the status is ok, how to fix it."""
