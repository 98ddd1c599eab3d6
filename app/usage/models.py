from sqlalchemy import JSON, BigInteger, Index, text
from sqlmodel import Field

from app.core.db.columns import FreeText
from app.core.db.models import Owned

_UNFED = text("position IS NULL")


class UsageRecord(Owned, table=True):
    """One model attempt or one tool call. Once settled, its amounts never change."""

    __tablename__ = "usage_records"
    __table_args__ = (
        Index(None, "user_id", "created_at"),
        Index(None, "created_at"),
        Index("ix_usage_records_unfed", "id", sqlite_where=_UNFED, postgresql_where=_UNFED),
    )

    day: str
    run_id: str | None = Field(default=None, index=True)
    session_id: str | None = None
    call_id: str | None = None
    agent: str | None = None
    model: str | None = None
    tool: str | None = Field(default=None, sa_type=FreeText)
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
    """Its place in the billing feed."""
