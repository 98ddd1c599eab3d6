"""Transcript entries. These are a stored format: add optional fields, and never change what one means."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter


class Text(BaseModel):
    type: Literal["text"] = "text"
    text: str


class Image(BaseModel):
    type: Literal["image"] = "image"
    media_type: str
    data: str = Field(description="Base64.")


class Thinking(BaseModel):
    type: Literal["thinking"] = "thinking"
    text: str


class ToolCall(BaseModel):
    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: dict[str, Any] | str = Field(description="The model's own text, when that was not a JSON object.")


Content = Annotated[Text | Image, Field(discriminator="type")]

StopReason = Literal["end", "tool_calls", "length", "refusal", "incomplete", "stopped"]
"""`incomplete` is any other reason of a provider's. `stopped` means that the run ended in mid-turn."""


class Opaque(BaseModel):
    """What a provider needs back unchanged, such as thinking signatures. Only that provider is sent it."""

    provider: str
    data: dict[str, Any]


class UserEntry(BaseModel):
    role: Literal["user"] = "user"
    content: list[Content]
    origin: str | None = None
    """Set when it is not a run's input: `steer`, `repair` or `child`."""
    previous_run_status: str | None = Field(default=None, exclude=True)
    """Set on a run's input as it is loaded, if the run before it did not complete. It is not stored."""


class AssistantEntry(BaseModel):
    role: Literal["assistant"] = "assistant"
    content: list[Annotated[Text | Thinking | ToolCall, Field(discriminator="type")]]
    model: str
    stop_reason: StopReason = "end"
    opaque: Opaque | None = None

    @property
    def is_complete(self) -> bool:
        return self.stop_reason in ("end", "tool_calls")

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content if isinstance(part, Text))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.content if isinstance(part, ToolCall)]


class ToolEntry(BaseModel):
    role: Literal["tool"] = "tool"
    tool_call_id: str
    name: str
    content: list[Content]
    is_error: bool = False


TranscriptEntry = UserEntry | AssistantEntry | ToolEntry
ENTRY: TypeAdapter[TranscriptEntry] = TypeAdapter(Annotated[TranscriptEntry, Field(discriminator="role")])
