"""Streams the script's next turn as a model's reply."""

import asyncio
import json
import re
import secrets
from collections.abc import Callable
from decimal import Decimal

from app.agent.prompt import Delta, Prompt, Tokens
from app.agent.transcript import AssistantEntry, Text, ToolCall
from app.core.config.prices import Price
from app.demo.scripted.script import next_turn
from app.llm.estimate import estimate_content, estimate_input
from app.llm.models import Reply

MODEL = "demo:scripted"
PRICE = Price(input=Decimal(1), output=Decimal(5), context_window=None)
"""Made up, so that the demo has a cost to show. Nobody is charged."""

# Slow enough to be seen streaming, and bounded however long the text is.
SECONDS_PER_WORD = 0.01
MAX_SECONDS = 0.5


async def respond(prompt: Prompt, on_delta: Callable[[Delta], None]) -> Reply:
    turn = next_turn(prompt)
    words = re.split(r"(?<=\s)(?=\S)", turn.text)
    for word in words:
        on_delta(Delta("text", word))
        await asyncio.sleep(min(SECONDS_PER_WORD, MAX_SECONDS / len(words)))

    entry = AssistantEntry(content=[Text(text=turn.text)], model=MODEL)
    if turn.tool is not None:
        on_delta(Delta("tool_call", json.dumps(turn.arguments), turn.tool))
        entry.content.append(ToolCall(id=f"scripted_{secrets.token_hex(8)}", name=turn.tool, arguments=turn.arguments))
        entry.stop_reason = "tool_calls"
    return Reply(entry, Tokens(input=estimate_input(prompt), output=estimate_content(entry.content), estimated=True))
