"""Reads every page of a list, and always ends."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from mcp.shared.inbound import find_invalid_x_mcp_header

from app.upstream.exchange import Json, Lost, Outcome, Refused, Replied, Request, SendAgain
from app.upstream.messages import encode

# The key of each list's items, and the field that names one.
_LISTS = {
    "tools/list": ("tools", "name"),
    "prompts/list": ("prompts", "name"),
    "resources/list": ("resources", "uri"),
    "resources/templates/list": ("resourceTemplates", "uriTemplate"),
}
_MOST_PAGES_WITH_NOTHING_NEW = 25

Send = Callable[[Request], Awaitable[Outcome]]


async def read_all(send: Send, method: str, *, timeout: float, max_items: int, max_bytes: int) -> Outcome:
    """A cursor may die with its session, so a second try starts from the top."""
    deadline = time.monotonic() + timeout
    outcome = await _read_pages(send, method, deadline, max_items, max_bytes)
    if isinstance(outcome, SendAgain) or (isinstance(outcome, Lost) and outcome.code == "disconnected"):
        return await _read_pages(send, method, deadline, max_items, max_bytes)
    return outcome


def without_unusable_tools(listed: Json) -> Json:
    """Modern HTTP forbids calling a tool whose header annotations are invalid. `setAside` says which, and why."""
    reasons = {tool["name"]: find_invalid_x_mcp_header(tool.get("inputSchema")) for tool in listed["tools"]}
    usable = [tool for tool in listed["tools"] if reasons[tool["name"]] is None]
    set_aside = [{"name": name, "reason": reason} for name, reason in reasons.items() if reason is not None]
    return {"tools": usable} | ({"setAside": set_aside} if set_aside else {})


async def _read_pages(send: Send, method: str, deadline: float, max_items: int, max_bytes: int) -> Outcome:
    key, name = _LISTS[method]
    items: dict[str, Json] = {}
    params: Json = {}
    followed: list[object] = []
    barren = size = 0
    while barren < _MOST_PAGES_WITH_NOTHING_NEW:
        outcome = await send(Request(method, params, max(deadline - time.monotonic(), 0)))
        if isinstance(outcome, Refused) and params.get("cursor") == "" and outcome.code in (-32602, 400):
            break  # For this server, the empty cursor meant the end.
        if not isinstance(outcome, Replied):
            return outcome
        page = outcome.result.get(key) or []
        if not isinstance(page, list):
            return Lost("bad_reply", f"The server's answer to {method} holds no list of {key}.")
        known = len(items)
        for item in page:
            if isinstance(item, dict) and isinstance(item.get(name), str) and item[name] not in items:
                with suppress(RecursionError):  # Nested too deeply to be stored, which makes it malformed too.
                    size += len(encode(item))
                    items[item[name]] = item
        cursor = outcome.result.get("nextCursor")
        size += len(str(cursor or ""))  # They are kept too.
        if len(items) > max_items or size > max_bytes:
            limit = f"{max_items:,} {key}" if len(items) > max_items else f"{max_bytes:,} bytes"
            return Lost("reply_too_large", f"The server lists more than the limit of {limit}. Have it offer fewer.")
        barren = barren + 1 if len(items) == known else 0
        if cursor is None or (barren and cursor in followed):
            break
        followed.append(cursor)
        params = {"cursor": cursor}
    return Replied({key: list(items.values())})
