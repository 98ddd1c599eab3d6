from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PlainSerializer

from app.core.shapes import Public

Dimension = Literal["day", "user", "team", "model", "agent", "tool"]


def plain_digits(amount: Decimal) -> str:
    return format(amount.normalize(), "f")


Usd = Annotated[Decimal, PlainSerializer(plain_digits, return_type=str, when_used="json")]


class Usage(BaseModel):
    """The four token counts do not overlap."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    model_requests: int = 0
    tool_calls: int = 0
    cost_usd: Usd | None = Field(default=None, description="The known cost. Null when nothing was priced.")
    unpriced_requests: int = 0
    estimated: bool = Field(default=False, description="Whether any count is an estimate.")

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens


class UsageGroup(Usage):
    """Only the dimensions in `group_by` are present."""

    day: str | None = None
    user: str | None = None
    team: str | None = None
    model: str | None = None
    agent: str | None = None
    tool: str | None = None
    tool_errors: int = Field(default=0, description="When grouped by tool: the calls that ended failed or unknown.")
    tool_mean_ms: float | None = Field(default=None, description="When grouped by tool: a call's mean duration.")


class UsageReport(BaseModel):
    data: list[UsageGroup]
    total: Usage


class UsageRecordPublic(Usage, Public):
    kind: Literal["model", "tool"]
    run_id: str | None
    session_id: str | None
    call_id: str | None
    agent: str | None
    model: str | None
    tool: str | None
    outcome: str
    duration_ms: int | None
    metadata: dict[str, str]


class UsageFeed(BaseModel):
    data: list[UsageRecordPublic]
    next_cursor: str = Field(description="Store it with the records. It stays good when the feed has run dry.")
    has_more: bool
