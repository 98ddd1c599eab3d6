from pydantic import Field

from app.core.shapes import Body, Label


class SkillFields(Body):
    skills: list[Label] = Field(default=[], max_length=200, description="By name, or `*` for all that the user has.")
