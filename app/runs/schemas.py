"""The API shapes of runs, sessions and run features, and a run's stored `Plan`."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.agent.budget import Budget
from app.agent.compaction import CompactionSettings
from app.agent.prompt import ModelSettings
from app.agent.reminders import Reminder
from app.calls.schemas import Wait, WaitSeconds
from app.core.edits import Edit
from app.core.schemas import Body, Label, Metadata, Note, Problem, Public, Stored
from app.sandbox.programs import CodeLimits
from app.usage.schemas import Usage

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
MAX_VARIABLES = 200
Variables = Annotated[
    dict[Label, str], Field(max_length=MAX_VARIABLES, description="Values for the instructions' `{placeholders}`.")
]
_Patterns = Annotated[list[Label], Field(max_length=1000)]
MAX_SERVERS = 50
VersionNumber = Annotated[int, Field(ge=1, lt=2**31)]
CompactionReason = Literal["threshold", "overflow", "request"]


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


class AgentFields(Body):
    code_mode: bool = Field(default=False, description="The model calls tools from Python programs that it writes.")
    code_limits: CodeLimits = CodeLimits()
    tool_search: bool | None = Field(
        default=None,
        description="The model loads tools' definitions as it needs them. Default: when there are too many to send.",
    )
    workspace: bool = Field(default=False, description="Gives the model tools for the session's files.")
    memory: bool = Field(default=False, description="Lets the agent keep notes on this user across sessions.")
    skills: list[Label] = Field(
        default=[], max_length=200, description="By name or id, or `*` for all that the user has."
    )
    compaction: CompactionSettings = CompactionSettings()
    reminders: list[Reminder] = Field(default=[], max_length=20)
    model: Label | None = Field(default=None, description="Such as `anthropic:ID`. Default: DEPUTIZE_DEFAULT_MODEL.")
    fallback_models: list[Label] = Field(default=[], max_length=5, description="Tried in order when a model fails.")
    model_settings: ModelSettings = ModelSettings()
    instructions: str = ""
    connections: list[Label] | None = Field(
        default=None, max_length=1000, description="Default: all that are connected."
    )
    servers: list[Label] = Field(
        default=[],
        max_length=MAX_SERVERS,
        description="Listed servers that it needs, besides `connections`. It waits for the user to connect each.",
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
    agent_version: VersionNumber | None = Field(
        default=None, description="Default: the live one. Only those who may edit the agent can run a draft."
    )
    variables: Variables = {}
    session_id: Label | None = None
    metadata: Metadata = {}
    on_wait: Literal["wait", "deny"] = "wait"
    expires_in: WaitSeconds | None = None


class Steer(Body):
    input: Input


ListField = Literal["connections", "allow_tools", "deny_tools", "tool_options"]


class ListNames(BaseModel):
    """What the names in one tool list mean."""

    shared: bool = False
    """An admin wrote the list, so it names servers."""
    team_id: str | None = None
    """The agent's team, whose own servers it may name too."""
    server_ids: list[str] | None = None
    """The stored servers that its names meant when it was saved. None where the names alone decide."""
    connection_ids: dict[str, str] = {}
    """By name, the team's connections that it names, as they were named when it was saved."""
    version: int = 0
    """The version of the user's connection names that it was written in."""
    versions: dict[str, int] = {}
    """The same by entry, for a saved agent, whose entries were written at different times."""


class ServerRef(BaseModel, frozen=True):
    """The listed server that a name in `servers` meant when it was written."""

    name: str
    id: str | None
    """None for an entry of the operator's file."""


class Ancestor(BaseModel):
    """A run above a sub-agent's, and the limits that it passes down."""

    run_id: str
    session_id: str
    agent: str | None
    agent_id: str | None = None
    budget: Budget
    allow_tools: list[str] | None
    deny_tools: list[str]
    connections: list[str] | None = None
    server_refs: list[ServerRef] = []
    list_names: dict[ListField, ListNames] = {}


ReferenceField = Literal["sub_agents", "skills"]


class References(BaseModel):
    """What the names in one of a saved agent's lists mean."""

    shared: bool = False
    """An admin wrote the list, so no name in it means a user's own agent or skill."""
    team_id: str | None = None
    """The team that the agent is shared with. Its agents and skills may be meant too."""
    ids: dict[str, str] = {}


class Plan(AgentFields):
    """The settings of a run, fixed when it is accepted. A stored format: add fields with defaults."""

    model_config = ConfigDict(extra="ignore", validate_by_name=True, serialize_by_alias=True)

    model: str
    wait_seconds: float = Field(validation_alias="patience", serialization_alias="patience")
    """How long each wait for a person may last. Zero for an unattended run."""
    agent: str | None = None
    agent_id: str | None = None
    agent_version: int | None = None
    references: dict[ReferenceField, References] = {}
    """For the lists that came from the saved agent, and not from the request."""
    list_names: dict[ListField, ListNames] = {}
    server_refs: list[ServerRef] = []
    names_version: int = 0
    """The version of the user's connection names that the run calls its tools by."""
    variables: dict[str, str] = {}
    warnings: list[dict[str, str]] = []
    """Those that only accepting the run could find."""
    ancestors: list[Ancestor] = []
    """From the root down."""
    job: str | None = Field(default=None, validation_alias="chore", serialization_alias="chore")
    """A feature's work, such as compacting, that the run does in place of taking turns."""
    pinned: dict[str, Any] = {}
    """Values that features stored when the run was accepted, each under its own key."""


class Delay(Problem):
    """Why a run's next model request waits. The run goes on by itself."""

    until: datetime | None = Field(description="When the provider is next tried. Null for a quota or a team.")


class RunPublic(Public):
    session_id: str
    agent: str | None
    agent_id: str | None = None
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
    delay: Delay | None = Field(default=None, description="Set while it waits for a busy provider or a quota's holds.")
    skipped_connections: list[str]
    warnings: list[Problem] = Field(description="Such as a write whose outcome is unknown, or a skipped connection.")
    started_at: datetime | None
    finished_at: datetime | None
    metadata: dict[str, str]


class SessionCreate(Body):
    title: Label | None = None
    metadata: Metadata = {}


class SessionUpdate(Body):
    title: Label


class SnippetPart(BaseModel):
    text: str
    is_match: bool


class Snippet(BaseModel):
    position: int = Field(description="Of the message that it is from.")
    role: Literal["user", "assistant"]
    parts: list[SnippetPart] = Field(description="Plain text. Joined, they are the passage.")


class Fullness(BaseModel):
    tokens: int = Field(description="As the provider counted the latest turn, or estimated after a compaction.")
    window: int
    compactions: int


class SessionPublic(Public):
    context: Fullness | None = Field(default=None, description="How full the model's window is. Null before any turn.")
    title: str | None
    active_run_id: str | None
    parent_run_id: str | None
    status: RunStatus | None = Field(description="Of its latest run.")
    updated_at: datetime = Field(description="When its latest run started or ended.")
    metadata: dict[str, str]
    snippet: Snippet | None = Field(default=None, description="In a search, unless only the title matches.")


class MessagePublic(Public):
    position: int
    run_id: str
    role: Literal["user", "assistant", "tool"]
    content: Stored[list[dict[str, Any]]]
    origin: str | None = Field(default=None, description="For a user message that is no run's input: why it is there.")
    model: str | None = None
    stop_reason: str | None = Field(default=None, description="Why an assistant's message ended.")
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool | None = None


class CompactRequest(Body):
    instructions: Note = Field(default="", description="What the summary must take care to keep.")
    keep_tokens: int | None = Field(default=None, ge=0, le=10_000_000, description="Default: as in the latest run.")


class CompactionFields(BaseModel):
    position: int = Field(description="The summary stands in for every message before this one.")
    reason: CompactionReason
    tokens_before: int
    tokens_after: int


class CompactionPublic(Public, CompactionFields):
    session_id: str
    run_id: str
    summary: str


class MemoryUpdate(Edit):
    text: str


class MemoryPublic(Public):
    agent: str | None = Field(description="Null for the memory of runs that name no saved agent.")
    agent_id: str | None = Field(description="Only this agent reads it, and no later one of the same name.")
    text: str
    updated_at: datetime


class FilePublic(Public):
    session_id: str
    path: str
    size: int
    sha256: str = Field(description="In quotes, it is the file's ETag.")
    updated_at: datetime


class Sharing(Body):
    shared: bool = Field(default=False, description="For an admin: everyone can use it. A team's admin: their team.")
    team: Label | None = Field(default=None, description="For an admin: shares it with this team only.")


class SharingUpdate(Edit):
    shared: bool | None = Field(default=None, description="For an admin: shares it, or gives it back to one user.")
    team: Label | None = Field(
        default=None, description="Shares it with this team only. Null, with `shared: true`, means everyone."
    )
    user: Label | None = Field(
        default=None, description="With `shared: false`: who gets it. Default: its author, or else the caller."
    )


class SkillCreate(Sharing):
    content: str = Field(description="The text of SKILL.md.")
    files: dict[str, str] = Field(default={}, description="Other text files, by path.")


class SkillPublic(Public):
    name: str
    description: str
    source: Literal["user", "shared", "operator"]
    shared: bool = Field(description="With its `team` if it has one, or else with everyone.")
    files: list[str]
    version: int = Field(description="Rises with each upload. An operator's skill stays at 1.")
    hidden_by: str | None = Field(
        default=None, description="The id of another skill of this name, if the name means that one to the caller."
    )
    updated_at: datetime


class SkillDetail(SkillPublic):
    body: str
