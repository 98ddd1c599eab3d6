from datetime import datetime
from decimal import Decimal
from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, Field, PlainSerializer, model_validator

from app.core.edits import Edit
from app.core.schemas import MAY_BE_ABSENT, Body, Label, Metadata, Problem, Public, SetBy, UnknownName
from app.usage.periods import TimeZone
from app.work.events import EventData

UsagePart = Literal["models", "tools"]
Dimension = Literal["day", "user", "team", "model", "agent", "tool", "billed_to"]
BilledTo = Literal["deployment", "team"]


Level = Literal["user", "team", "deployment", "each_user", "each_team"]
Metric = Literal["cost_usd", "tokens", "tool_calls"]
Period = Literal["day", "month"]

Limit = Annotated[Decimal, Field(ge=0, le=10**15, decimal_places=12, description="0 allows nothing.")]
TokenCount = Annotated[int, Field(ge=0, le=10**8)]
WarnAt = Annotated[float, Field(gt=0, le=1, description="The share of the limit at which `quota.warning` is sent.")]


def plain_digits(amount: Decimal) -> str:
    return format(amount.normalize(), "f")


Amount = Annotated[Decimal, PlainSerializer(plain_digits, return_type=str, when_used="json")]


class Usage(BaseModel):
    """The four token counts do not overlap."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    model_requests: int = 0
    tool_calls: int = 0
    cost_usd: Amount | None = Field(default=None, description="The known cost. Null when nothing was priced.")
    unpriced_requests: int = 0
    estimated: bool = Field(default=False, description="Whether any count is an estimate.")

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens


class UsageGroup(Usage):
    """Only the dimensions in `group_by` are present."""

    day: str | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    user: str | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    team: str | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    model: str | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    agent: str | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    tool: str | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    billed_to: BilledTo | None = Field(default=None, json_schema_extra=MAY_BE_ABSENT)
    tool_errors: int = Field(
        default=0,
        description="When grouped by tool: the calls that ended failed or unknown.",
        json_schema_extra=MAY_BE_ABSENT,
    )
    tool_mean_ms: float | None = Field(
        default=None, description="When grouped by tool: a call's mean duration.", json_schema_extra=MAY_BE_ABSENT
    )


class UsageReport(BaseModel):
    data: list[UsageGroup]
    total: Usage


class UsageRecordPublic(Usage, Public):
    kind: Literal["model", "tool", "reported"]
    run_id: str | None
    session_id: str | None
    call_id: str | None
    agent: str | None
    model: str | None
    tool: str | None
    billed_to: BilledTo = Field(description="`team` when the team's own model key paid.")
    outcome: str
    duration_ms: int | None
    metadata: dict[str, str]


class UsageRecordCreate(Body):
    """One model request, or the sum of several. The four token counts must not overlap."""

    model: Label = Field(description="`PROVIDER:MODEL`, by which it is priced.")
    input_tokens: TokenCount = Field(description="Without the cached ones, which OpenAI's own count includes.")
    output_tokens: TokenCount
    cache_read_tokens: TokenCount = 0
    cache_write_tokens: TokenCount = 0
    estimated: bool = False
    agent: Label | None = Field(default=None, description="Your name for the agent, for reports.")
    billed_to: BilledTo = Field(default="deployment", description="`team` when the team's own model key paid.")
    duration_ms: int | None = Field(default=None, ge=0, le=86_400_000)
    metadata: Metadata = {}


class QuotaCheck(BaseModel):
    """Whether the quotas on cost and tokens allow the user another model request."""

    allowed: bool
    error: Problem | None = Field(default=None, description="`quota_exceeded`, or `unpriced_model` under a cost quota.")
    quota_id: str | None = None
    resets_at: datetime | None = None


class UsageRecordCreated(UsageRecordPublic):
    quota: QuotaCheck = Field(description="With this record counted.")
    warnings: list[Problem]


class UsageFeed(BaseModel):
    data: list[UsageRecordPublic]
    next_cursor: str = Field(description="Store it with the records. It stays good when the feed has run dry.")
    has_more: bool


class QuotaCreate(Body):
    level: Level | None = Field(default=None, description="Needed only when neither `user` nor `team` is given.")
    user: Label | None = None
    team: Label | None = Field(
        default=None, description="Beside `user`, only the team of a new user. With `each_user`, whose users."
    )
    metric: Metric
    period: Period
    limit: Limit
    tz: TimeZone = "UTC"
    warn_at: WarnAt = 0.8

    @model_validator(mode="after")
    def _binds_one_subject(self) -> Self:
        named: Level | None = "user" if self.user else "team" if self.team else None
        self.level = self.level or named
        # A team admin may leave the team out.
        allowed = {"user": ["user"], "team": ["team", "each_user"], None: set(get_args(Level)) - {"user"}}
        if self.level not in allowed[named]:
            raise ValueError("give `user`, or `team`, or else a `level` of deployment, each_user or each_team")
        return self


class QuotaUpdate(Edit):
    limit: Limit | None = None
    tz: TimeZone | None = None
    warn_at: WarnAt | None = None


class QuotaPublic(Public):
    """Amounts are decimal strings. A default for each user or team has progress only when it is read for one."""

    level: Level
    set_by: SetBy
    metric: Metric
    period: Period
    limit: Amount
    tz: str
    warn_at: float
    used_by: str | None = Field(default=None, description="For a default: the user or team whose progress this is.")
    used: Amount | None = None
    held: Amount | None = Field(default=None, description="Set aside for the model requests in flight.")
    remaining: Amount | None = Field(default=None, description="The limit less what is used, and at least 0.")
    period_start: datetime
    resets_at: datetime


class QuotaCreated(QuotaPublic):
    warnings: list[UnknownName] = []


class _QuotaEvent(BaseModel):
    quota_id: str
    level: Level
    metric: Metric
    period: Period
    limit: Amount
    used: Amount
    resets_at: datetime


class QuotaWarning(EventData, _QuotaEvent):
    type: ClassVar[str] = "quota.warning"


class QuotaReached(EventData, _QuotaEvent):
    type: ClassVar[str] = "quota.reached"
