from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.agent.budget import Budget
from app.agent.prompt import ModelSettings
from app.calls.schemas import Wait, WaitSeconds
from app.core.shapes import Body, Label, Metadata, Problem, Public
from app.runs.codemode.fields import CodeModeFields
from app.runs.context.fields import ContextFields, SessionContext
from app.runs.memory.fields import MemoryFields
from app.runs.skills.fields import SkillFields
from app.runs.toolsearch.fields import ToolSearchFields
from app.runs.workspace.fields import WorkspaceFields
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


Variables = Annotated[
    dict[Label, str], Field(max_length=200, description="Values for the instructions' `{placeholders}`.")
]
_Patterns = Annotated[list[Label], Field(max_length=1000)]


class TextPart(Body):
    type: Literal["text"]
    text: Annotated[str, StringConstraints(pattern=r"\S")]


class ImagePart(Body):
    type: Literal["image"]
    data: str = Field(description="Base64, or a `data:` URL.")
    media_type: str | None = Field(default=None, description="Optional. The type is read from the data.")


Input = (
    Annotated[str, StringConstraints(pattern=r"\S")]
    | Annotated[list[Annotated[TextPart | ImagePart, Field(discriminator="type")]], Field(min_length=1, max_length=50)]
)


class HostTool(Body):
    """A tool that the application carries out. Its call waits for POST /v1/calls/{id}/result."""

    name: Label
    description: str = ""
    input_schema: dict[str, Any] = {"type": "object"}
    read_only: bool = False
    ends_turn: bool = False


class ToolOptions(Body):
    timeout_seconds: float | None = Field(default=None, gt=0, le=86_400, description="At most the operator's limit.")
    ends_turn: bool = Field(default=False, description="Once the tool succeeds, the run ends with no further turn.")


class AgentFields(ContextFields, SkillFields, MemoryFields, WorkspaceFields, ToolSearchFields, CodeModeFields):
    model: Label | None = Field(default=None, description="Such as `anthropic:ID`. Default: DEPUTIZE_DEFAULT_MODEL.")
    fallback_models: list[Label] = Field(default=[], max_length=5, description="Tried in order when a model fails.")
    model_settings: ModelSettings = ModelSettings()
    instructions: str = ""
    connections: list[Label] | None = Field(
        default=None, max_length=1000, description="Default: all that are connected."
    )
    allow_tools: _Patterns | None = Field(default=None, description="CONNECTION.TOOL, with `*`. Default: all.")
    deny_tools: _Patterns = []
    tool_options: dict[Label, ToolOptions] = Field(
        default={}, max_length=1000, description="By CONNECTION.TOOL, with `*`."
    )
    max_parallel_calls: int = Field(default=4, ge=1, le=32, description="How many read-only calls run at a time.")
    host_tools: list[HostTool] = Field(default=[], max_length=128)
    ask_user: bool = Field(default=False, description="Lets the model put a question to the user.")
    sub_agents: list[Label] = Field(default=[], max_length=50, description="Saved agents that it may delegate to.")
    spawn_agents: bool = Field(default=False, description="Lets it delegate to copies of itself.")
    output_schema: dict[str, Any] | None = None
    output_repairs: int = Field(default=1, ge=0, le=5, description="Further passes for an answer that does not fit.")
    budget: Budget = Budget()


class RunCreate(AgentFields):
    input: Input
    agent: Label | None = Field(
        default=None, description="A saved agent's name or id. Fields given here replace its own."
    )
    variables: Variables = {}
    session_id: Label | None = None
    metadata: Metadata = {}
    on_wait: Literal["wait", "deny"] = "wait"
    expires_in: WaitSeconds | None = None


class Steer(Body):
    input: Input


class Ancestor(BaseModel):
    """A run above a sub-agent's, and the limits that it passes down."""

    run_id: str
    session_id: str
    agent: str | None
    budget: Budget
    allow_tools: list[str] | None
    deny_tools: list[str]


class Plan(AgentFields):
    """What a run keeps of its request. A stored format: add fields with defaults."""

    model_config = ConfigDict(extra="ignore")

    model: str
    patience: float
    """Seconds that each wait for a person may last. Zero for an unattended run."""
    agent: str | None = None
    agent_version: int | None = None
    variables: dict[str, str] = {}
    ancestors: list[Ancestor] = []
    """From the root down."""
    chore: str | None = None
    """A feature's work, such as compacting, that the run does in place of taking turns."""
    pinned: dict[str, Any] = {}
    """What features fixed when the run was accepted, each under its own key."""


class RunPublic(Public):
    session_id: str
    agent: str | None
    agent_version: int | None
    parent_run_id: str | None
    parent_call_id: str | None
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


class SessionPublic(Public, SessionContext):
    title: str | None
    active_run_id: str | None
    parent_run_id: str | None
    status: RunStatus | None = Field(description="Of its latest run.")
    updated_at: datetime
    metadata: dict[str, str]


class MessagePublic(Public):
    position: int
    run_id: str
    role: Literal["user", "assistant", "tool"]
    content: list[dict[str, Any]]
    origin: str | None = Field(default=None, description="For a user message that is no run's input: why it is there.")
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
