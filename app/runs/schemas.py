from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.agent.budget import Budget
from app.agent.prompt import ModelSettings
from app.calls.schemas import Wait, WaitSeconds
from app.core.shapes import Body, Label, Metadata, Problem, Public
from app.usage.schemas import Usage
from app.work.events import EventData

RunStatus = Literal[
    "queued",
    "running",
    "awaiting_approval",
    "awaiting_authorization",
    "awaiting_input",
    "awaiting_children",
    "completed",
    "failed",
    "cancelled",
    "budget_exceeded",
]


class AgentFields(Body):
    model: Label | None = Field(default=None, description="Such as `anthropic:ID`. Default: DEPUTIZE_DEFAULT_MODEL.")
    model_settings: ModelSettings = ModelSettings()
    instructions: str = ""
    connections: list[Label] | None = Field(
        default=None, max_length=1000, description="Default: all that are connected."
    )
    budget: Budget = Budget()


class RunCreate(AgentFields):
    input: Annotated[str, StringConstraints(pattern=r"\S")]
    session_id: Label | None = None
    metadata: Metadata = {}
    on_wait: Literal["wait", "deny"] = "wait"
    expires_in: WaitSeconds | None = None


class Plan(AgentFields):
    """What a run keeps of its request. A stored format: add fields with defaults."""

    model_config = ConfigDict(extra="ignore")

    model: str
    patience: float
    """Seconds that each wait for a person may last. Zero for an unattended run."""


class RunPublic(Public):
    session_id: str
    agent: str | None
    model: str
    status: RunStatus
    output: Any
    error: Problem | None
    usage: Usage
    budget: Budget
    waiting_on: list[Wait]
    skipped_connections: list[str]
    warnings: list[Problem] = Field(description="Why each connection was skipped, and each tool set aside.")
    started_at: datetime | None
    finished_at: datetime | None
    metadata: dict[str, str]


class SessionCreate(Body):
    title: Label | None = None
    metadata: Metadata = {}


class SessionPublic(Public):
    title: str | None
    active_run_id: str | None
    metadata: dict[str, str]


class MessagePublic(Public):
    position: int
    run_id: str
    role: Literal["user", "assistant", "tool"]
    content: list[dict[str, Any]]
    model: str | None = None
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool | None = None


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


class RunFinished(EventData):
    type: ClassVar[str] = "run.finished"
    status: RunStatus
    output: Any
    error: Problem | None
    usage: Usage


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
