from datetime import datetime

from sqlalchemy import JSON, BigInteger, Index, false, text
from sqlmodel import Field, SQLModel

from app.core.db.columns import FreeText
from app.core.db.models import Owned, Row, where_set

_UNFED, _FED = text("position IS NULL"), text("position IS NOT NULL")
_FED_OF_TEAM = text("team_id IS NOT NULL AND position IS NOT NULL")

REPORTED = "reported"
"""The `outcome` of a model request that the host made itself."""
ERASED = ""
"""Stands for the name of an erased user."""


class UsageRecord(Owned, table=True):
    """One model attempt or one tool call. Once settled, its amounts never change."""

    __tablename__ = "usage_records"
    __table_args__ = (
        Index(None, "user_id", "created_at"),
        Index(None, "created_at"),
        where_set("usage_records", "run_id"),
        # A record enters these when it gets its position, so they cost a call nothing.
        Index(None, "user_id", "position", sqlite_where=_FED, postgresql_where=_FED),
        *(
            Index(None, "team_id", column, sqlite_where=_FED_OF_TEAM, postgresql_where=_FED_OF_TEAM)
            for column in ("position", "created_at")
        ),
        Index("ix_usage_records_unfed", "id", sqlite_where=_UNFED, postgresql_where=_UNFED),
    )

    run_id: str | None = None
    session_id: str | None = None
    call_id: str | None = None
    agent: str | None = None
    model: str | None = None
    tool: str | None = Field(default=None, sa_type=FreeText)
    billed_to: str = Field(default="deployment", sa_column_kwargs={"server_default": "deployment"})
    meta: dict[str, str] = Field(sa_type=JSON)

    input_tokens: int = Field(default=0, sa_type=BigInteger)
    output_tokens: int = Field(default=0, sa_type=BigInteger)
    cache_read_tokens: int = Field(default=0, sa_type=BigInteger)
    cache_write_tokens: int = Field(default=0, sa_type=BigInteger)
    cost_pico_usd: int | None = Field(default=None, sa_type=BigInteger)
    """Whole units, since SQLite has no decimals. None when the price is unknown."""
    estimated: bool = False
    duration_ms: int | None = None
    outcome: str | None = None
    """None until the record is settled."""
    position: int | None = Field(default=None, sa_type=BigInteger, unique=True)
    """The record's place in the billing feed. It has one exactly when it is in the rollups."""
    feed_batch: str | None = None
    """Names the transaction that gave it its position. None for a position from version 1."""

    holder: str | None = None
    """The process that makes an open attempt. While it lives, the attempt holds these amounts against quotas."""
    held_tokens: int | None = Field(default=None, sa_type=BigInteger)
    held_micro_usd: int | None = Field(default=None, sa_type=BigInteger)


class Rollup(SQLModel, table=True):
    """The sums of the records that share a span of time and the columns that the series keeps."""

    __tablename__ = "usage_rollups"
    __table_args__ = tuple(where_set("usage_rollups", owner, "series", "start") for owner in ("user_id", "team_id"))

    series: str = Field(primary_key=True)
    start: int = Field(primary_key=True, sa_type=BigInteger)
    """Seconds since the epoch."""
    key: str = Field(primary_key=True)
    """A digest of the next eight columns, which cannot be in a key themselves, since they may be null."""

    team_id: str | None = None
    team: str | None = None
    user_id: str | None = None
    user: str | None = None
    model: str | None = None
    agent: str | None = None
    tool: str | None = Field(default=None, sa_type=FreeText)
    billed_to: str = Field(default="deployment", sa_column_kwargs={"server_default": "deployment"})

    input_tokens: int = Field(sa_type=BigInteger)
    output_tokens: int = Field(sa_type=BigInteger)
    cache_read_tokens: int = Field(sa_type=BigInteger)
    cache_write_tokens: int = Field(sa_type=BigInteger)
    model_requests: int = Field(sa_type=BigInteger)
    tool_calls: int = Field(sa_type=BigInteger)
    priced_requests: int = Field(sa_type=BigInteger)
    micro_usd: int = Field(sa_type=BigInteger)
    pico_usd: int = Field(sa_type=BigInteger)
    estimates: int = Field(sa_type=BigInteger)
    tool_errors: int = Field(sa_type=BigInteger)
    timed_calls: int = Field(sa_type=BigInteger)
    tool_ms: int = Field(sa_type=BigInteger)


class Quota(Row, table=True):
    """A limit only. What counts against it is always read from the rollups and records."""

    __tablename__ = "quotas"
    __table_args__ = (Index(None, "subject"),)

    level: str
    subject: str
    """The id of its user or team, or else its level."""
    user_id: str | None = None
    user: str | None = None
    team_id: str | None = None
    team: str | None = None
    """If set, it binds only users who are in that team."""
    by_team: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    """Whether that team's admin set it. It then binds beside the operator's quotas, and replaces none of them."""
    metric: str
    period: str
    limit: str
    """A decimal."""
    tz: str
    warn_at: float


class QuotaAllowance(SQLModel, table=True):
    """Tool calls that a user may make without the shared quotas' locks. See allowances.py."""

    __tablename__ = "quota_allowances"

    user_id: str = Field(primary_key=True)
    team_id: str | None = Field(default=None, index=True)
    remaining: int
    access_version: str
    """The deployment's and the team's, when this was granted. A change to a shared quota renews one, and voids this."""
    expires_at: datetime


class QuotaNotice(SQLModel, table=True):
    """The last event sent about a quota to one payer, so that each event is sent once in a period."""

    __tablename__ = "quota_notices"

    quota_id: str = Field(primary_key=True)
    payer_id: str = Field(primary_key=True)
    user_id: str | None = None
    period_start: datetime
    reached: bool
