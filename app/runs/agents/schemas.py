from datetime import datetime
from typing import Annotated, Any

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from app.core.edits import Edit
from app.core.schemas import Note, Problem, Public
from app.policy.schemas import RuleCreate
from app.runs.schemas import AgentFields, Sharing, SharingUpdate, VersionNumber
from app.usage.schemas import Usage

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

    draft: bool = Field(
        default=False,
        description="Saves a version that nobody gets until it is published. It builds on the agent's draft, if any.",
    )

    @model_validator(mode="before")
    @classmethod
    def _from_reply(cls, body: Any) -> Any:
        if not _is_reply(body):
            return body
        return _without(body, (_READ_ONLY | {"name", "shared", "team"}) - {"draft"})


class AgentCreate(Sharing, AgentDefinition):
    """An agent as a GET gives it is accepted too."""

    name: Name

    @model_validator(mode="before")
    @classmethod
    def _from_reply(cls, body: Any) -> Any:
        if not _is_reply(body):
            return body
        # In a reply, the `team` of a user's agent is only the team that the user is in.
        return _without(body, _READ_ONLY if body.get("shared") else _READ_ONLY | {"team"})


class AgentPublish(Edit):
    version: VersionNumber = Field(description="A draft, or an earlier version to roll back to.")


class AgentImport(Sharing):
    markdown: str = Field(description="Front matter with the agent's fields, then its instructions.")
    name: Name | None = Field(default=None, description="Default: `name` in the front matter.")


class AgentPublic(Public, AgentFields):
    model_config = ConfigDict(extra="ignore", json_schema_serialization_defaults_required=True)

    name: str
    description: str
    shared: bool = Field(description="With its `team` if it has one, or else with everyone.")
    version: int
    draft: bool = Field(default=False, description="Whether this version has never been published.")
    live_version: int = Field(description="The version that a run gets by default.")
    draft_version: int | None = Field(description="The draft that waits to be published. Shown only to editors.")
    rules: list[dict[str, Any]]
    placeholders: list[str] = Field(description="What a run must give in `variables`.")
    updated_at: datetime


class AgentDetail(AgentPublic):
    warnings: list[Problem] = Field(description="Why this version cannot run, or may not do what was meant.")


class AgentVersionPublic(AgentPublic):
    """The figures count the runs that the caller can see."""

    usable: bool = Field(description="False if the agent has been shared or unshared since. It then cannot be run.")
    runs: int
    failures: int = Field(description="Runs that failed, or ran out of budget.")
    usage: Usage = Field(description="A sub-agent's usage counts for its own version.")


_READ_ONLY = (AgentDetail.model_fields | AgentVersionPublic.model_fields).keys() - AgentCreate.model_fields.keys()


def _is_reply(body: Any) -> bool:
    """In any other body, a field such as `user` is a mistake, and is refused."""
    return isinstance(body, dict) and not body.keys().isdisjoint({"id", "updated_at"})


def _without(body: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if name not in names}
