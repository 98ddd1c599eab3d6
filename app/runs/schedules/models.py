from datetime import datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, Index
from sqlmodel import Field

from app.core.db.columns import JsonText
from app.core.db.models import Owned, where_set


class Schedule(Owned, table=True):
    __tablename__ = "schedules"
    __table_args__ = (Index(None, "user_id", "id"), where_set("schedules", "next_run_at"))

    follows_user: ClassVar[bool] = True

    name: str | None = None
    agent: str
    cron: str
    tz: str
    request: dict[str, Any] = Field(sa_type=JsonText)
    """The rest of each run's body."""
    meta: dict[str, str] = Field(sa_type=JSON)
    version: int = 0
    """Rises with each change and each tick, so that of the workers who saw a tick due, one takes it."""
    next_run_at: datetime | None = None
    """None while it is paused."""
    last_run_id: str | None = None
    last_tick: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
