"""Decodes an MCP result. The service uses this too, so probes and code mode see what a generated function returns."""

import json
from typing import Any


def decode(result: dict[str, Any]) -> Any:
    """The value in an MCP result: its structured content, or else its blocks.

    No block gives None, one gives its value, and several give a list. Text that is a
    JSON object or array is parsed, and other text is a str. An image or any other
    block stays the dict that it is.
    """
    if result.get("structuredContent") is not None:
        return result["structuredContent"]
    blocks = result.get("content")
    if not isinstance(blocks, list) or not blocks:
        return None
    values = [_block_value(block) for block in blocks]
    return values[0] if len(values) == 1 else values


def _block_value(block: Any) -> Any:
    is_text = isinstance(block, dict) and block.get("type") == "text"
    return _parsed(block.get("text")) if is_text else block


def _parsed(value: Any) -> Any:
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value
