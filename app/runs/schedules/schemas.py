from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from app.calls.schemas import WaitSeconds
from app.core.edits import Edit
from app.core.schemas import Body, Label, Metadata, Problem, Public
from app.runs.schemas import RunStatus, Variables, VersionNumber
from app.usage.periods import TimeZone

Cron = Annotated[Label, Field(description="Five fields, as in `30 9 * * 1-5`, or a short form such as `@daily`.")]
_InputText = Annotated[str, StringConstraints(pattern=r"\S")]
OnWait = Literal["wait", "deny"]
ScheduleHealth = Literal["ok", "waiting", "failing", "paused"]


class RunRequest(BaseModel):
    """What each run is started with, besides the agent and the metadata."""

    input: _InputText
    variables: Variables = {}
    session_id: Label | None = Field(default=None, description="Default: a new session for each run.")
    on_wait: OnWait = "wait"
    expires_in: WaitSeconds | None = None


class ScheduleCreate(Body, RunRequest):
    name: Label | None = None
    agent: Label = Field(description="A saved agent's name or id.")
    agent_version: VersionNumber | None = Field(default=None, description="Default: the one that is live at each run.")
    cron: Cron
    tz: TimeZone = "UTC"
    metadata: Metadata = {}
    paused: bool = False


class ScheduleUpdate(Edit):
    """A null clears `name`, `agent_version`, `session_id` or `expires_in`."""

    name: Label | None = None
    agent: Label | None = None
    agent_version: VersionNumber | None = Field(default=None, description="Naming another `agent` clears it.")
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
    agent_version: int | None
    cron: str
    tz: str
    metadata: dict[str, str]
    paused: bool
    next_run_at: datetime | None
    last_run_id: str | None
    last_run_status: RunStatus | None
    last_tick: Tick | None
    health: ScheduleHealth = Field(
        description="`failing`: no run can start, or the last one failed. `waiting`: the last run waits for a person."
    )
    problem: Problem | None = Field(description="Why no run can start, or else why the last one failed.")
