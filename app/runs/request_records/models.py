"""A request's row refers to its content, so that storage grows with the transcript and not with its square."""

from typing import Any, TypedDict

from sqlalchemy import BigInteger, Index
from sqlmodel import Field, SQLModel

from app.core.db.columns import JsonText

Reference = str | tuple[int, int]
"""A `PromptPart`'s id, `PLAN`, or a range of transcript positions that excludes its end."""
PLAN = "plan"
"""Stands for the same field of the run's plan."""
GROUP_PREFIX = "group_"
"""Of a part that holds references. Any other holds content."""


class StoredPrompt(TypedDict):
    """A stored format: add keys that may be absent."""

    instructions: list[Reference]
    tools: list[Reference]
    messages: list[Reference]
    output_schema: list[Reference]
    settings: dict[str, Any]


class ModelRequest(SQLModel, table=True):
    """The id is that of its usage record, which has its model, time, outcome and cost."""

    __tablename__ = "model_requests"
    __table_args__ = (Index(None, "user_id", "run_id"),)

    id: str = Field(primary_key=True)
    user_id: str
    run_id: str
    purpose: str
    size: int = Field(sa_type=BigInteger)
    """About how many bytes its content takes in a reply."""
    error: dict[str, str] | None = Field(default=None, sa_type=JsonText)
    prompt: dict[str, Any] = Field(sa_type=JsonText)
    """A `StoredPrompt`."""


class PromptPart(SQLModel, table=True):
    """Content that is in neither the transcript nor the plan. The id is a digest of the other columns."""

    __tablename__ = "prompt_parts"
    __table_args__ = (Index(None, "user_id", "session_id"),)

    id: str = Field(primary_key=True)
    user_id: str
    team_id: str | None = None
    session_id: str | None = None
    """None for tools' definitions, which the user's sessions share."""
    items: list[Any] = Field(sa_type=JsonText)
