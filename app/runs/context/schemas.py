from typing import ClassVar, Literal

from pydantic import BaseModel, Field

from app.core.shapes import Body, Note, Public
from app.work.events import EventData

Reason = Literal["threshold", "overflow", "request"]


class CompactRequest(Body):
    instructions: Note = Field(default="", description="What the summary must take care to keep.")
    keep_tokens: int | None = Field(default=None, ge=0, le=10_000_000, description="Default: as in the latest run.")


class _Compacted(BaseModel):
    position: int = Field(description="The summary stands in for every message before this one.")
    reason: Reason
    tokens_before: int
    tokens_after: int


class CompactionPublic(Public, _Compacted):
    session_id: str
    run_id: str
    summary: str


class CompactionDone(EventData, _Compacted):
    type: ClassVar[str] = "compaction"
    compaction_id: str
