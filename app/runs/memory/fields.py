from pydantic import Field

from app.core.shapes import Body


class MemoryFields(Body):
    memory: bool = Field(default=False, description="Lets the agent keep notes on this user across sessions.")
