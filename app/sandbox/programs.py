"""A program between two steps, and the limits that it runs under."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.core.shapes import Body


class CodeLimits(Body):
    """Each covers one whole program, however often it waits and resumes."""

    seconds: float = Field(default=10, gt=0, le=30, description="Of computing. Waiting for a tool is free.")
    memory_mb: int = Field(default=128, ge=16, le=256)
    output_chars: int = Field(default=20_000, ge=100, le=100_000, description="Printed, and again returned.")
    calls: int = Field(default=100, ge=1, le=1_000)


class HostCall(BaseModel):
    number: int
    """From 1, in the order in which the program made its calls."""
    future: int
    """The interpreter's own id for it."""
    function: str
    arguments: dict[str, Any]


class Printed(BaseModel):
    text: str = ""
    left_out: int = 0

    def plus(self, more: str, limit: int) -> "Printed":
        kept = more[: max(limit - len(self.text), 0)]
        return Printed(text=self.text + kept, left_out=self.left_out + len(more) - len(kept))


class Paused(BaseModel):
    """A program that can go no further until one of its calls is answered. A stored format.

    The interpreter trusts a snapshot, so keep this where nobody can change it.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    snapshot: bytes
    """Compressed with zlib."""
    functions: list[str]
    pending: list[HostCall]
    calls_made: int
    printed: Printed


@dataclass(frozen=True)
class Ended:
    printed: Printed
    value: Any = None
    """JSON."""
    error: str | None = None
    abandoned: tuple[HostCall, ...] = ()
    """Calls that it made and ended without an answer to."""


@dataclass(frozen=True)
class Raise:
    """An answer that the program meets as an exception. Its interpreter has only Python's own kinds."""

    kind: Literal["PermissionError", "RuntimeError", "TimeoutError"]
    message: str


@dataclass(frozen=True)
class Return:
    value: Any


Answer = Return | Raise
Step = Paused | Ended
