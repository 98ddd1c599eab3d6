"""The options that are the same for every agent framework."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, TypedDict

from deputize_client._outcomes import WaitType


class ToolOptions(TypedDict, total=False):
    connections: Sequence[str]
    """Only the tools of the connections with these names."""
    metadata: Mapping[str, str]
    """Goes on each call, and from there on its approval, events and usage."""
    pause_for: Collection[WaitType]
    """The waits that pause the agent. Default: all. The model is told of any other."""
    expires_in: int
    """How many seconds a wait for a person may last."""
    max_result_chars: int
    """A longer result is cut, and the model is told so. Default: 100,000."""


class UsageOptions(TypedDict, total=False):
    agent: str
    """Your name for the agent, for reports."""
    billed_to: Literal["deployment", "team"]
    metadata: dict[str, str]
