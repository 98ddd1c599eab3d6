"""The limits of a sandboxed program, and its state after each step.

A step runs a program until it ends, or until it has to wait for the result of a tool call.
"""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.core.schemas import Body

SNAPSHOT_LOAD_ERROR = "The program's saved state could not be loaded, so it was stopped. It was not started again."


class CodeLimits(Body):
    """Each covers one whole program, however often it waits and resumes."""

    seconds: float = Field(default=10, gt=0, le=30, description="Of computing. Waiting for a tool is free.")
    memory_mb: int = Field(default=128, ge=16, le=256)
    output_chars: int = Field(default=20_000, ge=100, le=100_000, description="Printed, and again returned.")
    calls: int = Field(default=100, ge=1, le=1_000)


class HostCall(BaseModel):
    """A call that the program made to one of the functions that we gave it."""

    number: int
    """Counts from 1, in the order in which the program made its calls."""
    future: int
    """Monty's id for the call."""
    function: str
    arguments: dict[str, Any]


class PrintedOutput(BaseModel):
    """What the program has printed. `left_out` counts the characters that were dropped at the output limit."""

    text: str = ""
    left_out: int = 0

    def appended(self, more: str, limit: int) -> "PrintedOutput":
        kept = more[: max(limit - len(self.text), 0)]
        return PrintedOutput(text=self.text + kept, left_out=self.left_out + len(more) - len(kept))


class PausedProgram(BaseModel):
    """A program that is waiting for the result of a call. A stored format.

    Monty does not validate a snapshot, so store this where nobody can modify it.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    snapshot: bytes
    """Compressed with zlib."""
    functions: list[str]
    pending: list[HostCall]
    calls_made: int
    printed: PrintedOutput


@dataclass(frozen=True)
class EndedProgram:
    printed: PrintedOutput
    value: Any = None
    """The program's result, as JSON."""
    error: str | None = None
    abandoned: tuple[HostCall, ...] = ()
    """The calls that still had no result when the program ended."""


@dataclass(frozen=True)
class RaiseError:
    """Makes a call raise an exception in the program. Monty supports only Python's built-in exception types."""

    kind: Literal["MemoryError", "PermissionError", "RuntimeError", "TimeoutError"]
    message: str


@dataclass(frozen=True)
class ReturnValue:
    """Makes a call return this value in the program."""

    value: Any


HostCallAnswer = ReturnValue | RaiseError
StepResult = PausedProgram | EndedProgram
