from datetime import datetime

from pydantic import Field

from app.core.shapes import Body, Public


class MemoryUpdate(Body):
    text: str


class MemoryPublic(Public):
    agent: str | None = Field(description="Null for the memory of runs that name no saved agent.")
    text: str
    updated_at: datetime
