from datetime import datetime
from itertools import zip_longest
from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field

from app.connections.models import TEAM_PREFIX
from app.core.db.columns import FreeText, JsonText, Sealed
from app.core.db.detached import Detached
from app.core.db.models import Actor, Owned, Row, where_set
from app.core.ids import now
from app.policy.engine import AgentRef
from app.upstream.messages import STRUCTURED
from app.work.events import Source
from app.work.models import Work, work_indexes

TOOLS_CALL = "tools/call"
BUILT_IN = "deputize"
"""The reserved connection name of the tools that the service runs itself."""
WAITING = ("awaiting_approval", "awaiting_authorization", "awaiting_input")
UNFINISHED = ("queued", "running", *WAITING)

_RESULT: Any = JsonText(large_member=STRUCTURED)


class CallData(Work):
    """A call's fields."""

    __tablename__ = "calls"

    run_id: str | None = None
    session_id: str | None = None
    slot: str | None = None
    """The call's place in the transcript. It is the key, since a model's own call ids can repeat."""
    tool_call_id: str | None = Field(default=None, sa_type=FreeText)
    parent_call_id: str | None = None
    """The built-in call, such as a program, that made this one."""
    agent: str | None = None
    agent_id: str | None = None
    agents_above: list[str | None] | None = Field(default=None, sa_type=JsonText)
    """For a sub-agent's call, the agents of the runs above it. Their rules bind it too."""
    agent_ids_above: list[str | None] | None = Field(default=None, sa_type=JsonText)
    origin: dict[str, str | None] | None = Field(default=None, sa_type=JsonText)
    """For a sub-agent's call, the runs above it, as its events show them."""
    patience: float
    """The timeout, in seconds, of each wait for a person. Zero for an unattended run."""

    connection_id: str | None = None
    method: str = TOOLS_CALL
    tool: str = Field(sa_type=FreeText)
    arguments: dict[str, Any] = Field(sa_type=JsonText)
    edited: bool = False
    """Whether an approver changed the arguments."""
    approval_id: str | None = None
    approval_details: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """The fields of its pending approval that a wait shows, so that showing one needs no query."""

    attempts: int = 0
    in_flight: bool = False
    """Set before the call is sent, and cleared with its outcome. If it is found set, the call may have run."""
    read_only: bool = False
    repeatable: bool = False
    """Whether it may be sent again after an attempt that got no reply."""
    maybe_ran: bool = False
    """An earlier attempt at a write was lost."""

    questions: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """The server's requests for input, by its own keys."""
    answers: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    server_state: str | None = Field(default=None, sa_type=JsonText)
    waits_until: datetime | None = None
    progress: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """A `Progress`. It is set for as long as the server runs the call as a task."""

    built_in: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """A built-in tool's definition, which an approver's edit is checked against."""
    state: str | None = Field(default=None, sa_type=Sealed)
    """What a built-in tool needs to go on from where it stopped."""
    unfiltered: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """A built-in tool's result, committed with its effect, that the operator's hooks have yet to see."""

    result: dict[str, Any] | None = Field(default=None, sa_type=_RESULT)
    """Its `structuredContent` may be a `LargeJson`."""
    error: dict[str, str] | None = Field(default=None, sa_type=JsonText)
    refusal: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """The server's JSON-RPC error, which the gateway passes on."""
    duration_ms: int | None = None
    erased_at: datetime | None = None
    """When retention blanked its arguments, result and error."""

    @property
    def owning_run_id(self) -> str | None:
        return self.run_id

    @property
    def agent_ref(self) -> AgentRef | None:
        return AgentRef.of(self.agent, self.agent_id)

    @property
    def agent_refs_above(self) -> list[AgentRef | None]:
        """From the root run down."""
        return [AgentRef.of(*each) for each in zip_longest(self.agents_above or (), self.agent_ids_above or ())]

    @property
    def may_wait(self) -> bool:
        """Whether it may wait for a person. If not, whatever needs one is refused."""
        return self.patience > 0

    @property
    def on_team_connection(self) -> bool:
        return self.tool.startswith(TEAM_PREFIX)

    @property
    def own_name(self) -> str:
        """The tool's name on its server."""
        return self.tool.partition(".")[2]

    @property
    def by_host(self) -> bool:
        """Whether it is a host tool, which the embedding application runs."""
        return bool(self.built_in and self.built_in["by_host"])

    @property
    def is_underway(self) -> bool:
        """Whether it is neither ended nor parked. A call that holds a request open for input is not parked."""
        return self.finished_at is None and self.parked_on is None

    @property
    def needs_finished_event(self) -> bool:
        """Whether it is outside a run, and has waited or was requeued. Its request may then not get the outcome."""
        return self.run_id is None and (self.epoch > 0 or self.waits_until is not None)

    @property
    def is_task(self) -> bool:
        return self.progress is not None

    @property
    def has_begun(self) -> bool:
        """Whether it is a built-in tool that has started, and so may be half done."""
        return self.built_in is not None and self.attempts > 0

    @property
    def actor(self) -> Actor:
        return Actor(self.run_id, "agent") if self.run_id else Actor(self.user_id, "user")

    @property
    def source(self) -> Source:
        return Source(self.owner, self.run_id, self.session_id, self.meta, self.origin)

    @property
    def column_values(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in _CALL_COLUMNS}


class DetachedCall(Detached, CallData):
    pass


_CALL_COLUMNS = frozenset(CallData.model_fields)


class Call(CallData, table=True):
    __tablename__ = "calls"
    __table_args__ = (
        *work_indexes("calls"),
        where_set("calls", "run_id", "slot", unique=True),
        where_set("calls", "run_id", "status"),
        where_set("calls", "session_id", "id"),
    )


class UpstreamTask(Row, table=True):
    """A server's task for a call. It outlives a call that ends first, until the server has been asked to cancel it."""

    __tablename__ = "upstream_tasks"

    user_id: str = Field(index=True)
    call_id: str = Field(index=True)
    attempt: int
    connection_id: str = Field(index=True)
    flow_session_id: str | None = None
    """The session whose data-flow records get the result."""
    handle: str = Field(default="", sa_type=Sealed)
    """A `TaskHandle`. A task's id or its session's may be all that the server asks for."""
    process_id: str
    """The process that polls it while it lives, since a stdio server or a socket is that process's alone."""
    poll_at: datetime = Field(default_factory=now, index=True)
    expires_at: datetime
    failures: int = 0
    answered: list[str] = Field(default_factory=list, sa_type=JsonText)
    """The keys of the questions whose answers the server has."""


class Approval(Owned, table=True):
    """Covers one call: its connection, its tool's definition, and its exact arguments."""

    __tablename__ = "approvals"
    __table_args__ = (
        *(Index(None, column, "id") for column in ("user_id", "user", "team", "status", "run_id", "approver_team_id")),
        *(Index(None, column, "status", "id") for column in ("user_id", "user", "team", "approver_team_id")),
        where_set("approvals", "decider_id"),
    )

    call_id: str = Field(index=True)
    run_id: str | None = None
    session_id: str | None = None
    meta: dict[str, str] = Field(sa_type=JSON)
    tool: str = Field(sa_type=FreeText)
    tool_digest: str
    server: str | None = None
    tool_description: str | None = Field(default=None, sa_type=FreeText)
    client: dict[str, str | None] | None = Field(default=None, sa_type=JsonText)
    request: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """A `RunRequestSummary`."""
    arguments: dict[str, Any] = Field(sa_type=JsonText)
    requested_arguments: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """What was asked for, when the approver changed it."""
    reason: str = Field(sa_type=FreeText)
    approver: str
    approver_team_id: str | None = None
    can_remember: bool
    new_hosts: list[str] | None = Field(default=None, sa_type=JsonText)
    origins: list[dict[str, Any]] | None = Field(default=None, sa_type=JsonText)
    expires_at: datetime

    status: str = "pending"
    decider_id: str | None = None
    decided_by: str | None = None
    decided_at: datetime | None = None
    note: str | None = Field(default=None, sa_type=FreeText)
    remember: str | None = None
    outcome: str | None = None
    """The call's status, once it has ended."""
