from datetime import datetime
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field

from app.core.schemas import Body, Page
from app.work.events import EventData


class Difference(BaseModel):
    path: str = Field(description="A JSON Pointer into the tool, such as `/input_schema/properties/cc`.")
    change: Literal["added", "removed", "replaced"]
    before: Any
    after: Any


class ToolPublic(BaseModel):
    name: str
    title: str | None
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None
    annotations: dict[str, Any]
    app_only: bool = Field(description="Whether it is for the server's MCP App alone. Do not offer it to a model.")
    task_support: Literal["optional", "required"] | None = Field(
        description="Set if a 2025-11-25 server runs it as a task. A later server decides for each call."
    )
    schema_fault: str | None = Field(
        description="Why `input_schema` cannot be used in full, if so. The server then judges a call's arguments."
    )
    digest: str
    changed: bool = Field(description="Whether it differs from the accepted definition.")
    difference: list[Difference] = Field(description="From the accepted definition to this one.")
    effect: Literal["allow", "ask", "deny"] = Field(
        description="`deny` if every call is denied, `ask` if some call may need approval, otherwise `allow`."
    )


class SetAside(BaseModel):
    name: str
    reason: str


class ToolPage(Page[ToolPublic]):
    listed_at: datetime
    set_aside: list[SetAside] = Field(description="Entries of the server's listing that cannot be used.")


class Acceptance(Body):
    digest: str = Field(max_length=64, description="The digest of the definition that you reviewed.")


class ToolChanged(EventData):
    """Tools of a connection now differ from their accepted definitions."""

    type: ClassVar[str] = "tool.changed"

    connection_id: str
    connection: str
    tools: list[str]
