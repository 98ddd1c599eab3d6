from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from app.core.schemas import MAY_BE_ABSENT, Body, Label, Public, SetBy
from app.dataflow.schemas import AddressOrigin

Effect = Literal["allow", "ask", "deny"]
Level = Literal["deployment", "team", "user", "agent"]
Approver = Literal["user", "team"]
Remember = Literal["session", "always", "host"]

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=r"^[^\x00]*$")]
_Keys = Annotated[list[Annotated[str, StringConstraints(max_length=256)]], Field(max_length=500)]


class ArgumentLimits(Body):
    """A call that breaks these is denied, except that one which breaks `trusted_keys` asks."""

    model_config = ConfigDict(serialize_by_alias=True)

    allowed_keys: _Keys | None = None
    required_keys: _Keys | None = None
    values: dict[str, Any] | None = Field(None, alias="schema", description="A JSON Schema for the arguments.")
    trusted_keys: _Keys | None = Field(
        None,
        exclude_if=lambda keys: keys is None,
        json_schema_extra=MAY_BE_ABSENT,
        description="For an `allow`: these keys' values must come from a person's own text, or the call asks.",
    )


class After(Body):
    """The tools whose results switch a rule on. With neither field, any."""

    server: _Name | None = Field(None, description="As a rule's `server`.")
    tool: _Name | None = Field(None, description="The tool's own name, or CONNECTION.TOOL. May hold `*`.")


class RuleCreate(Body):
    tool: _Name = Field(description="CONNECTION.TOOL, or with `server` the tool's own name. May hold `*`.")
    effect: Effect
    server: _Name | None = Field(None, description="A listed server's name, a URL, or `*`.")
    level: Level | None = Field(None, description="`user`, unless `agent` or `team` is given.")
    team: Label | None = None
    agent: Label | None = Field(None, description="A saved agent's name or id.")
    arguments: ArgumentLimits | None = None
    when: dict[str, Any] | None = Field(None, description="The rule applies only to arguments that fit this schema.")
    after: After | None = Field(None, description="The rule applies only once the session has read from such a tool.")
    approver: Approver = Field("user", description="`team`: an approver of the requester's team, not the requester.")


class RuleSave(RuleCreate):
    replaces: Label | None = Field(None, description="The id of a saved rule, which is deleted in the same step.")


class RulePublic(Public):
    level: Level
    set_by: SetBy | Literal["user"]
    agent: str | None
    agent_id: str | None = Field(None, description="The agent that the name meant when the rule was saved, if any.")
    server: str | None
    tool: str = Field(description="With the name that its connection has now.")
    effect: Effect
    lapsed: bool = Field(
        False, description="An `allow` whose connection or server was deleted, or did not exist. It allows nothing."
    )
    arguments: ArgumentLimits | None
    when: dict[str, Any] | None
    after: After | None = None
    approver: Approver
    remember: Remember | None = Field(None, description="Set on a remembered approval.")
    host: str | None = Field(None, description="For `remember: host`: addresses on it no longer ask.")
    connection_id: str | None
    digest: str | None = Field(description="The definition that a remembered approval is bound to.")
    session_id: str | None


class RuleWarning(BaseModel):
    code: Literal[
        "matches_no_tool",
        "matches_no_agent",
        "unknown_argument",
        "loose_condition",
        "overridden",
        "duplicate",
        "no_approver",
        "always_denies",
        "unknown_team",
    ]
    detail: str


class RuleCreated(RulePublic):
    warnings: list[RuleWarning]


class RuleTest(Body):
    rule: RuleCreate
    replaces: Label | None = Field(None, description="The id of a saved rule that this one would take the place of.")
    start: AwareDatetime | None = Field(None, alias="from")
    end: AwareDatetime | None = Field(None, alias="to", description="Exclusive.")
    cursor: Label | None = Field(None, description="An earlier reply's `next_cursor`, to go on to older calls.")

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.start and self.end and self.start >= self.end:
            raise ValueError("`from` must be before `to`")
        return self


class ChangedCall(BaseModel):
    call_id: str
    was: Effect = Field(description="Under the rules that are saved now.")
    would_be: Effect = Field(description="With the rule. Both are `ask` if only the approver changes.")
    reason: str = Field(description="For `would_be`.")
    tool: str
    user: str
    session_id: str | None
    created_at: datetime


class RuleTestResult(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    calls: int = Field(0, description="How many were tried.")
    matched: int = Field(0, description="How many of those are of a tool that the rule names.")
    skipped: int = Field(0, description="Not tried: the connection or tool is gone, or the user has changed teams.")
    changed: list[ChangedCall] = Field([], description="Newest first.")
    stopped_early: Literal["time_limit", "too_many_changes"] | None = Field(
        None, description="Set if there are older calls that were not tried."
    )
    next_cursor: str | None = None


class ToolRef(Body):
    tool: _Name = Field(description="CONNECTION.TOOL, or with `server` the tool's own name.")
    server: _Name | None = Field(None, description="A listed server's name or a URL, in place of a connection.")


class Question(ToolRef):
    arguments: dict[str, Any] = Field(default_factory=dict)
    agent: Label | None = None
    session_id: Label | None = Field(None, description="What it has read, and remembered for it, counts.")
    after: ToolRef | None = Field(None, description="Suppose that the session has read from this tool.")
    user: Label | None = Field(None, description="For an admin: the user who makes the call.")
    team: Label | None = Field(None, description="For an admin: a member of this team with no rules of their own.")


class MatchedRule(BaseModel):
    id: str
    level: Level
    agent: str | None
    agent_id: str | None
    server: str | None
    tool: str
    effect: Effect
    after: After | None
    after_holds: bool | None = Field(description="Whether such a tool has been read. Null without `after`.")
    trusted_keys: list[str]


class Explanation(BaseModel):
    effect: Effect
    reason: str
    rule_id: str | None = Field(description="Null when no rule decides.")
    level: Level | None
    approver: Approver
    can_remember: bool
    new_hosts: list[str] = Field(description="As on an approval.")
    origins: list[AddressOrigin] = Field(description="As on an approval. Empty without `session_id`.")
    changed: bool = Field(description="Whether the tool differs from its accepted definition.")
    tool_known: bool = Field(description="False if no connection to `server` lists it. It then counts as a write.")
    matched: list[MatchedRule] = Field(description="Every rule that names the tool, whether or not it decides.")
    argument_problems: list[str] = Field(description="Where the arguments break the tool's own schema.")
