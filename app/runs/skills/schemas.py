from datetime import datetime
from typing import Literal

from pydantic import Field

from app.core.shapes import Body, Public


class SkillCreate(Body):
    content: str = Field(description="The text of SKILL.md.")
    files: dict[str, str] = Field(default={}, description="Other text files, by path.")
    shared: bool = Field(default=False, description="For an admin: offer it to all users.")


class SkillPublic(Public):
    name: str
    description: str
    source: Literal["user", "shared", "operator"]
    files: list[str]
    version: int = Field(description="Rises with each upload. An operator's skill stays at 1.")
    updated_at: datetime


class SkillDetail(SkillPublic):
    body: str
