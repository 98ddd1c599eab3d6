from pydantic import BaseModel, Field

from app.agent.compaction import CompactionSettings
from app.agent.reminders import Reminder
from app.core.shapes import Body


class ContextFields(Body):
    compaction: CompactionSettings = CompactionSettings()
    reminders: list[Reminder] = Field(default=[], max_length=20)


class Fullness(BaseModel):
    tokens: int = Field(description="As the provider counted the latest turn, or estimated after a compaction.")
    window: int
    compactions: int


class SessionContext(BaseModel):
    context: Fullness | None = Field(default=None, description="How full the model's window is. Null before any turn.")
