"""The protocol's request. Unknown fields pass, since frontends are on many versions of it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from app.core.shapes import Label


class _Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")


class AguiMessage(_Shape):
    id: Label
    role: str
    content: Any = None
    tool_call_id: str | None = None
    error: str | None = None


class AguiTool(_Shape):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None


class AguiContext(_Shape):
    description: str
    value: str


class AguiResume(_Shape):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class RunAgentInput(_Shape):
    thread_id: Label
    run_id: Label
    messages: list[AguiMessage] = []
    tools: list[AguiTool] = []
    context: list[AguiContext] = []
    forwarded_props: Any = None
    resume: list[AguiResume] | None = None
