"""The protocol's request. Unknown fields pass, since frontends are on many versions of it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from app.core.schemas import Label


class _AguiModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")


class AguiMessage(_AguiModel):
    id: Label
    role: str
    content: Any = None
    tool_call_id: str | None = None
    error: str | None = None


class AguiTool(_AguiModel):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None


class AguiContext(_AguiModel):
    description: str
    value: str


class AguiResume(_AguiModel):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class RunAgentInput(_AguiModel):
    thread_id: Label
    run_id: Label
    messages: list[AguiMessage] = []
    tools: list[AguiTool] = []
    context: list[AguiContext] = []
    forwarded_props: Any = None
    resume: list[AguiResume] | None = None
