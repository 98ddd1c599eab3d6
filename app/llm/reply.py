from dataclasses import dataclass

from app.agent.prompt import Tokens
from app.agent.transcript import AssistantEntry


@dataclass(frozen=True)
class Reply:
    entry: AssistantEntry
    tokens: Tokens
