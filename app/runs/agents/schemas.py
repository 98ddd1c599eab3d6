from datetime import datetime
from typing import Annotated, Any

from pydantic import ConfigDict, Field, StringConstraints

from app.core.schemas import Note, Public
from app.policy.schemas import RuleCreate
from app.runs.schemas import AgentFields, Sharing, SharingUpdate

Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")]
_Rules = Annotated[
    list[RuleCreate],
    Field(
        max_length=200, description="As for POST /v1/policies, at the agent level. A shared agent's name a `server`."
    ),
]


class AgentDefinition(AgentFields):
    description: Note = Field(default="", description="What it is for. An agent that can delegate to it reads this.")
    rules: _Rules = []


class AgentUpdate(SharingUpdate, AgentDefinition):
    """Only what is given changes. A name is for good, since rules, tokens and usage refer to it."""


class AgentCreate(Sharing, AgentDefinition):
    name: Name


class AgentImport(Sharing):
    markdown: str = Field(description="Front matter with the agent's fields, then its instructions.")
    name: Name | None = Field(default=None, description="Default: `name` in the front matter.")


class AgentPublic(Public, AgentFields):
    model_config = ConfigDict(extra="ignore", json_schema_serialization_defaults_required=True)

    name: str
    description: str
    shared: bool = Field(description="With its `team` if it has one, or else with everyone.")
    version: int
    rules: list[dict[str, Any]]
    placeholders: list[str] = Field(description="What a run must give in `variables`.")
    updated_at: datetime
