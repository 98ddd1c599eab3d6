"""The API shape of a model request."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from app.agent.prompt import ModelSettings
from app.core.schemas import MAY_BE_ABSENT, Problem, Public, Stored
from app.usage.schemas import Usage

RequestStatus = Literal["running", "completed", "failed", "interrupted"]

Purpose = Literal["turn", "summary"]


class SentTool(BaseModel):
    name: str
    description: str
    input_schema: dict[str, Any]


class SentMessage(BaseModel):
    position: int | None = Field(description="In the session's transcript. Null if it was added or changed.")
    role: Literal["user", "assistant", "tool"]
    content: list[dict[str, Any]] | None = Field(description="Null if it is hidden with the instructions.")
    origin: str | None = Field(
        default=None, description="Such as `reminder`, `summary` or `notice`.", json_schema_extra=MAY_BE_ABSENT
    )
    model: str | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    stop_reason: str | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    tool_call_id: str | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    name: str | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    is_error: bool | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)


class ModelRequestPublic(Public):
    """Its `id` is that of its usage record, and the `attempt_id` in events."""

    number: int = Field(description="Counts the run's requests from 1.")
    run_id: str
    model: str
    purpose: Purpose | None = Field(default=None, description="Null unless it is `recorded`.")
    status: RequestStatus
    error: Problem | None = None
    usage: Usage = Field(description="An estimate while it runs.")
    duration_ms: int | None
    recorded: bool = Field(description="False if an earlier release made it, which kept only its usage and time.")
    instructions_hidden: bool = Field(description="Whether they are those of an agent that the caller cannot read.")
    instructions: str | None = None
    variables: dict[str, str] | None = None
    tools: Stored[list[SentTool] | None] = None
    messages: Stored[list[SentMessage] | None] = None
    settings: ModelSettings | None = None
    output_schema: dict[str, Any] | None = None
