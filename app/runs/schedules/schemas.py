from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from app.calls.schemas import WaitSeconds
from app.core.edits import Edit
from app.core.schemas import Body, Label, Metadata, Problem, Public
from app.runs.schemas import Variables
from app.usage.periods import TimeZone

Cron = Annotated[Label, Field(description="Five fields, as in `30 9 * * 1-5`, or a short form such as `@daily`.")]
_InputText = Annotated[str, StringConstraints(pattern=r"\S")]
OnWait = Literal["wait", "deny"]


class RunRequest(BaseModel):
    """What each run is started with, besides the agent and the metadata."""

    input: _InputText
    variables: Variables = {}
    session_id: Label | None = Field(default=None, description="Default: a new session for each run.")
    on_wait: OnWait = "wait"
    expires_in: WaitSeconds | None = None


class ScheduleCreate(Body, RunRequest):
    name: Label | None = None
    agent: Label = Field(description="A saved agent's name or id. Each run uses its latest version.")
    cron: Cron
    tz: TimeZone = "UTC"
    metadata: Metadata = {}
    paused: bool = False


class ScheduleUpdate(Edit):
    """A null clears `name`, `session_id` or `expires_in`."""

    name: Label | None = None
    agent: Label | None = None
    cron: Cron | None = None
    tz: TimeZone | None = None
    input: _InputText | None = None
    variables: Variables | None = None
    session_id: Label | None = None
    on_wait: OnWait | None = None
    expires_in: WaitSeconds | None = None
    metadata: Metadata | None = None
    paused: bool | None = None


class Tick(BaseModel):
    due_at: datetime
    outcome: Literal["started", "skipped", "failed"] = Field(description="Skipped: the last run was unfinished.")
    error: Problem | None = None


class SchedulePublic(RunRequest, Public):
    name: str | None
    agent: str
    agent_id: str | None = Field(default=None, description="Only this agent is run, and no later one of the same name.")
    cron: str
    tz: str
    metadata: dict[str, str]
    paused: bool
    next_run_at: datetime | None
    last_run_id: str | None
    last_tick: Tick | None
