"""The data of each event that a run emits."""

from typing import Any, ClassVar

from pydantic import BaseModel, Field

from app.core.schemas import MAY_BE_ABSENT, Problem
from app.runs.schemas import CompactionFields, RunStatus
from app.usage.schemas import Usage
from app.work.events import EventData


class RunStarted(EventData):
    type: ClassVar[str] = "run.started"
    model: str


class MessageCompleted(EventData):
    type: ClassVar[str] = "message.completed"
    attempt_id: str
    text: str
    content: list[dict[str, Any]]
    stop_reason: str


class Retry(EventData):
    """The attempt failed. Discard its partial text."""

    type: ClassVar[str] = "retry"
    attempt_id: str
    error: Problem
    delay_seconds: float


class RunSteered(EventData):
    """A message that came while the run was busy has joined its transcript."""

    type: ClassVar[str] = "run.steered"
    message_id: str
    origin: str | None
    text: str


class RunFinished(EventData):
    type: ClassVar[str] = "run.finished"
    status: RunStatus
    output: Any
    error: Problem | None
    usage: Usage
    warnings: list[Problem] = Field(default=[], json_schema_extra=MAY_BE_ABSENT)  # Version 1 stored none.


class _Live(BaseModel):
    attempt_id: str
    text: str


class TextSnapshot(EventData, _Live):
    """The turn's text so far. It replaces what the client has."""

    type: ClassVar[str] = "text.snapshot"
    thinking: str


class TextDelta(EventData, _Live):
    type: ClassVar[str] = "text.delta"


class ThinkingDelta(EventData, _Live):
    type: ClassVar[str] = "thinking.delta"


class ToolCallDelta(EventData, _Live):
    type: ClassVar[str] = "tool_call.delta"
    tool_name: str | None


class ChildStarted(EventData):
    """The child's own events are in its own stream, and in the user's."""

    type: ClassVar[str] = "child.started"
    child_run_id: str
    call_id: str
    agent: str | None
    background: bool


class ChildFinished(EventData):
    type: ClassVar[str] = "child.finished"
    child_run_id: str
    status: str


class CompactionDone(EventData, CompactionFields):
    type: ClassVar[str] = "compaction"
    compaction_id: str
