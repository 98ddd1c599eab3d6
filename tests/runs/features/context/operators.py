"""Transforms, as an operator would write them."""

import asyncio
from dataclasses import replace

from app.agent.transcript import Text


def hide_pages(prompt, context):
    for entry in prompt.entries:
        for part in entry.content:
            if isinstance(part, Text):
                part.text = part.text.replace("Page", "Leaf")


async def sign(prompt, context):
    leaves = repr(prompt.entries).count("Leaf")
    return replace(prompt, instructions=f"{prompt.instructions} [{context.purpose} of {context.user}, {leaves}]")


async def misbehave(prompt, context):
    match context.metadata.get("fault"):
        case "raise":
            raise ValueError("A secret.")
        case "hang":
            await asyncio.Event().wait()
        case "answer":
            return prompt.entries
        case "unpair":
            return replace(prompt, entries=[entry for entry in prompt.entries if entry.role != "tool"])
    return prompt
