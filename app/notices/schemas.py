from datetime import datetime
from typing import Literal

from pydantic import Field

from app.core.schemas import Public

MailStatus = Literal["pending", "sent", "failed"]


class MailPublic(Public):
    email: str
    subject_ids: list[str] = Field(
        description="The approvals, calls and connections that it is about, or an invitation."
    )
    status: MailStatus
    attempts: int
    next_attempt_at: datetime | None
    error: str | None = Field(description="Why it failed, or why it still waits.")
