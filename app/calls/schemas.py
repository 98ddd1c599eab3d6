from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlencode

from msgspec import Raw
from pydantic import BaseModel, Field, StringConstraints

from app.calls.models import WAITING, Approval, CallData
from app.core import jsontext
from app.core.schemas import Body, Label, Metadata, Note, Problem, Public, Stored
from app.dataflow.schemas import AddressOrigin
from app.policy.schemas import Remember
from app.work.events import EventData

CallStatus = Literal[
    "queued",
    "running",
    "awaiting_approval",
    "awaiting_authorization",
    "awaiting_input",
    "succeeded",
    "failed",
    "denied",
    "cancelled",
    "unknown",
]
ApprovalStatus = Literal["pending", "approved", "denied", "expired", "cancelled"]
WaitSeconds = Annotated[int, Field(ge=1, le=365 * 86_400, description="How long each wait for a person may last.")]

MAX_ARGUMENTS_IN_WAIT = 16 * 1024
MAX_ARGUMENTS_IN_ALL_WAITS = 1024 * 1024


class CallCreate(Body):
    tool: Annotated[str, StringConstraints(max_length=1024, pattern=r"^[^\x00]*$")] = Field(
        description="`CONNECTION.TOOL`, or an `alias` from GET /v1/tools with arguments that fit its `input_schema`."
    )
    arguments: dict[str, Any] = {}
    metadata: Metadata = {}
    expires_in: WaitSeconds | None = None
    wait_for_task: bool = Field(
        default=True, description="If false, the reply comes as soon as the server runs the call as a task."
    )


class InputAnswer(Body):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, Any] | None = None
    key: str | None = Field(default=None, description="Which request this answers. Default: the first that is open.")


class HostResult(Body):
    content: str | dict[str, Any] = Field(description="What the model reads.")
    is_error: bool = False
    ui: Any = Field(default=None, description="For the application alone. It is kept in the result's `_meta.ui`.")


class RequestingClient(BaseModel):
    """The gateway client or key that asked for a call, or for the run that it is in."""

    id: str = Field(description="The gateway client's or the key's. A token or session has that of the key behind it.")
    kind: Literal["gateway", "key", "token", "session", "jwt"]
    name: str | None = Field(description="Chosen by the client, or by the key's maker. Show it as plain text.")


class ScheduleRef(BaseModel):
    id: str
    name: str | None


class RunRequestSummary(BaseModel):
    """What was asked of the run that makes a call. A long text has only its first and last 1,000 characters."""

    text: str = Field(description="The person's message, or the schedule's input. Show it as plain text.")
    follow_ups: list[str] = Field(description="The last three messages with which the run was steered, oldest first.")
    agent: str | None = Field(description="The saved agent that it was sent to.")
    schedule: ScheduleRef | None = Field(description="Set if a schedule started the run.")
    sub_agent: str | None = Field(description="The saved agent that makes the call, if the work was delegated to one.")
    task: str | None = Field(description="For a sub-agent's call: its task, which a model wrote.")


class Wait(BaseModel):
    type: Literal["approval", "authorization", "input"]
    call_id: str | None
    run_id: str | None = Field(default=None, description="The run that waits, which may be a sub-agent's.")
    tool: str | None = None
    tool_call_id: str | None = None
    arguments: dict[str, Any] | None = Field(
        default=None, description="Null when they are over 16 KiB, or the list already has 1 MiB. The call has them."
    )
    by_host: bool = Field(
        default=False, description="Whether it waits for the result of one of the run's `host_tools`."
    )
    approval_id: str | None = None
    approver: Literal["user", "team"] | None = Field(default=None, description="As on the approval.")
    reason: str | None = Field(default=None, description="As on the approval.")
    server: str | None = Field(default=None, description="As on the approval, or one of the run's `servers`.")
    tool_description: str | None = Field(default=None, description="As on the approval.")
    client: RequestingClient | None = Field(default=None, description="As on the approval.")
    connection_id: str | None = None
    needs_team_admin: bool = Field(
        default=False, description="Whether it waits for a team's connection, which only the team's admins reconnect."
    )
    key: str | None = None
    prompt: str | None = None
    schema_: dict[str, Any] | None = Field(default=None, alias="schema")
    url: str | None = Field(
        default=None, description="For an authorization, our page where the person connects. For input, the server's."
    )
    expires_at: datetime | None

    model_config = {"serialize_by_alias": True}


class Progress(BaseModel):
    message: str | None = Field(description="What the server last said of its task. Show it as plain text.")
    updated_at: datetime


class CallPublic(Public):
    tool: str
    arguments: Stored[dict[str, Any]]
    edited: bool = Field(description="Whether an approver changed its arguments.")
    status: CallStatus
    result: Stored[dict[str, Any] | None] = Field(description="The MCP result, as the server sent it.")
    error: Problem | None
    approval_id: str | None
    duration_ms: int | None
    waiting_on: list[Wait]
    progress: Progress | None = Field(description="Set while the server runs the call as a task.")
    connection_id: str | None
    run_id: str | None
    session_id: str | None
    tool_call_id: str | None = Field(description="The model's id for it in the transcript.")
    parent_call_id: str | None = Field(description="The built-in call, such as a program, that made this one.")
    attempts: int
    finished_at: datetime | None
    erased_at: datetime | None = Field(description="When retention blanked its arguments, result and error.")
    metadata: dict[str, str]

    @classmethod
    def of(cls, public_url: str, call: CallData) -> "CallPublic":
        """Needs `json_reply`, since pydantic could not encode a `LargeJson` in the result."""
        result = Raw(jsontext.encode(call.result)) if isinstance(call.result, dict) else call.result
        waits = with_links(public_url, waits_of(call))
        return cls(metadata=call.meta, waiting_on=waits, **vars(call) | {"result": result})


def connect_url(public_url: str, connection_id: str | None, server: str | None) -> str:
    return f"{public_url}/connect?{urlencode({'connection': connection_id} if connection_id else {'server': server})}"


def with_links(public_url: str, waits: list[Wait]) -> list[Wait]:
    for wait in waits:
        if wait.type == "authorization":
            wait.url = connect_url(public_url, wait.connection_id, wait.server)
    return waits


def waits_of(call: CallData) -> list[Wait]:
    if call.status not in WAITING:
        return []
    arguments = call.arguments if isinstance(call.arguments, Raw) else jsontext.encode(call.arguments)
    common = call.model_dump(include={"run_id", "tool", "tool_call_id", "connection_id"}) | {
        "call_id": call.id,
        "arguments": jsontext.loads(arguments) if len(arguments) <= MAX_ARGUMENTS_IN_WAIT else None,
        "by_host": call.by_host and call.status == "awaiting_input",
        "expires_at": call.waits_until,
    }
    match call.status:
        case "awaiting_approval":
            details = (call.approval_details or {}) | {"client": call.client}
            return [Wait(type="approval", approval_id=call.approval_id, **details, **common)]
        case "awaiting_authorization":
            return [Wait(type="authorization", needs_team_admin=call.on_team_connection, **common)]
        case "awaiting_input":
            return [
                Wait(type="input", key=key, **question, **common)
                for key, question in (call.questions or {}).items()
                if key not in (call.answers or {})
            ]
    return []


class Denial(Body):
    note: Note | None = Field(default=None, description="Why. The model reads it.")


class Consent(Denial):
    arguments: dict[str, Any] | None = Field(default=None, description="Run with these instead.")
    remember: Remember | None = Field(default=None, description="`host` is for an approval with `new_hosts`.")


class Decision(Consent):
    id: Label
    decision: Literal["approve", "deny"]


class Decisions(Body):
    decisions: list[Decision] = Field(min_length=1, max_length=200)


class ApprovalPublic(Public):
    run_id: str | None
    session_id: str | None
    call_id: str
    tool: str
    server: str | None = Field(description="The listed server or the origin, whatever the connection is called.")
    tool_description: str | None = Field(description="What the tool says that it does. Show it as plain text.")
    client: RequestingClient | None = Field(description="Null for a schedule's run.")
    request: RunRequestSummary | None = Field(description="What led to the call. Null for a call outside a run.")
    arguments: Stored[dict[str, Any]]
    requested_arguments: Stored[dict[str, Any] | None] = Field(
        description="What was asked for, if the approver changed it."
    )
    reason: str = Field(description="Why it asks, in a plain sentence.")
    origins: list[AddressOrigin] = Field(
        description="Where each address in the arguments came from. Empty outside a run."
    )
    approver: Literal["user", "team"]
    can_remember: bool = Field(description="Whether `remember` may be `session` or `always`.")
    new_hosts: list[str] = Field(description="The hosts that make it ask. `remember: host` ends that for them.")
    status: ApprovalStatus
    outcome: CallStatus | None = Field(description="The call's status, once it has ended.")
    expires_at: datetime
    decided_by: str | None = Field(description="The user who decided, or the id of an admin's key.")
    decided_at: datetime | None
    note: str | None
    remember: str | None
    metadata: dict[str, str]

    @classmethod
    def of(cls, approval: Approval) -> "ApprovalPublic":
        lists = {"origins": approval.origins or [], "new_hosts": approval.new_hosts or []}
        return cls(metadata=approval.meta, **vars(approval) | lists)


class ApprovalSchema(BaseModel):
    input_schema: dict[str, Any] = Field(description="The JSON Schema that edited `arguments` must fit.")


class DecisionResult(BaseModel):
    id: str
    approval: ApprovalPublic | None = Field(
        default=None, description="Null after an error, and once the reply holds as much as a page of a list may."
    )
    error: Problem | None = None


class DecisionResults(BaseModel):
    data: list[DecisionResult]


class ToolStarted(EventData):
    type: ClassVar[str] = "tool.started"
    call_id: str
    tool_call_id: str | None
    parent_call_id: str | None = None
    tool: str
    arguments: dict[str, Any]


class ToolProgress(EventData):
    """The server has begun to run the call as a task, or has said something new of it."""

    type: ClassVar[str] = "tool.progress"
    call_id: str
    tool_call_id: str | None
    parent_call_id: str | None = None
    tool: str
    message: str | None


class ToolResult(EventData):
    type: ClassVar[str] = "tool.result"
    call_id: str
    tool_call_id: str | None
    parent_call_id: str | None = None
    tool: str
    status: CallStatus
    result: dict[str, Any] | None = Field(description="Null when it is over 64 KiB. The call has it whole.")
    error: Problem | None
    duration_ms: int | None


class ApprovalRequested(EventData, ApprovalPublic):
    type: ClassVar[str] = "approval.requested"
    approval_id: str


class ApprovalDecided(EventData, ApprovalPublic):
    type: ClassVar[str] = "approval.decided"
    approval_id: str


class ApprovalFinished(EventData):
    """A call that a second person approved has ended. It comes again if a late reply replaces `unknown`."""

    type: ClassVar[str] = "approval.finished"
    approval_id: str
    call_id: str
    outcome: CallStatus


class CallFinished(EventData):
    """A call outside a run has ended. It comes again if a late reply replaces `unknown`.

    A webhook gets it for every such call. A stream has it only for one that waited, was restarted or is `unknown`.
    """

    type: ClassVar[str] = "call.finished"
    call_id: str
    connection_id: str | None
    approval_id: str | None
    tool: str
    status: CallStatus
    error: Problem | None
    duration_ms: int | None


class RunWaiting(EventData):
    type: ClassVar[str] = "run.waiting"
    status: str
    waiting_on: list[Wait]
