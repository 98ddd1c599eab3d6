"""What one model request carries, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.agent.transcript import AssistantEntry, TranscriptEntry


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    input_schema: dict[str, Any]


class ModelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", protected_namespaces=())

    max_tokens: int | None = Field(default=None, ge=1)
    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    thinking: Literal["off", "low", "medium", "high"] | None = None


@dataclass(frozen=True)
class Prompt:
    instructions: str
    entries: Sequence[TranscriptEntry]
    tools: Sequence[ToolSpec] = ()
    settings: ModelSettings = field(default_factory=ModelSettings)
    output_schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class Delta:
    kind: Literal["text", "thinking", "tool_call"]
    text: str
    tool_name: str | None = None


@dataclass(frozen=True)
class Tokens:
    """The four counts do not overlap."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    estimated: bool = False

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


@dataclass(frozen=True)
class ModelReply:
    entry: AssistantEntry
    tokens: Tokens
    ignored_thinking: bool = False
    """Whether the `thinking` setting was left out, because the model is not known to take it."""
