from pydantic import Field

from app.core.shapes import Body


class WorkspaceFields(Body):
    workspace: bool = Field(default=False, description="Gives the model tools for the session's files.")
