from datetime import datetime
from decimal import Decimal
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, Field, PlainSerializer, model_validator

from app.core.shapes import Body, Label, Public
from app.usage.periods import TimeZone
from app.usage.schemas import plain_digits
from app.work.events import EventData

Level = Literal["user", "team", "deployment", "each_user", "each_team"]
Metric = Literal["cost_usd", "tokens", "tool_calls"]
Period = Literal["day", "month"]

Amount = Annotated[Decimal, PlainSerializer(plain_digits, return_type=str, when_used="json")]
Limit = Annotated[Decimal, Field(ge=0, le=10**15, decimal_places=12, description="0 allows nothing.")]
WarnAt = Annotated[float, Field(gt=0, le=1, description="The share of the limit at which `quota.warning` is sent.")]


class QuotaCreate(Body):
    level: Level | None = Field(default=None, description="Needed only when neither `user` nor `team` is given.")
    user: Label | None = None
    team: Label | None = Field(default=None, description="Beside `user`, this is only the team of a new user.")
    metric: Metric
    period: Period
    limit: Limit
    tz: TimeZone = "UTC"
    warn_at: WarnAt = 0.8

    @model_validator(mode="after")
    def _binds_one_subject(self) -> Self:
        named: Level | None = "user" if self.user else "team" if self.team else None
        self.level = self.level or named
        if (self.level != named and (named or self.level in ("user", "team"))) or not self.level:
            raise ValueError("give `user`, or `team`, or else a `level` of deployment, each_user or each_team")
        return self


class QuotaUpdate(Body):
    limit: Limit | None = None
    tz: TimeZone | None = None
    warn_at: WarnAt | None = None


class QuotaPublic(Public):
    """Amounts are decimal strings. A default for each user or team has progress only when one of them reads it."""

    level: Level
    metric: Metric
    period: Period
    limit: Amount
    tz: str
    warn_at: float
    used: Amount | None = None
    held: Amount | None = Field(default=None, description="Set aside for the model requests in flight.")
    remaining: Amount | None = Field(default=None, description="The limit less what is used, and at least 0.")
    period_start: datetime
    resets_at: datetime


class _QuotaNews(BaseModel):
    quota_id: str
    level: Level
    metric: Metric
    period: Period
    limit: Amount
    used: Amount
    resets_at: datetime


class QuotaWarning(EventData, _QuotaNews):
    type: ClassVar[str] = "quota.warning"


class QuotaReached(EventData, _QuotaNews):
    type: ClassVar[str] = "quota.reached"
