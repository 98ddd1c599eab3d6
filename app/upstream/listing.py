"""Reads all the pages of a server's list, within limits, however the server pages it."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from app.core.jsontext import Json
from app.core.tasks import sliced
from app.upstream import header_params
from app.upstream.jsonrpc import encode
from app.upstream.messages import Lost, Refused, Replied, RequestOutcome, SendAgain, UpstreamRequest

# The key of each list's items, and the field that names one.
_LISTS = {
    "tools/list": ("tools", "name"),
    "prompts/list": ("prompts", "name"),
    "resources/list": ("resources", "uri"),
    "resources/templates/list": ("resourceTemplates", "uriTemplate"),
}
_MAX_EMPTY_PAGES = 25

_Send = Callable[[UpstreamRequest], Awaitable[RequestOutcome]]


async def read_all_pages(send: _Send, method: str, *, timeout: float, max_items: int, max_bytes: int) -> RequestOutcome:
    """A cursor may expire with its session, so the one retry starts from the first page."""
    deadline = time.monotonic() + timeout
    outcome = await _read_pages(send, method, deadline, max_items, max_bytes)
    if isinstance(outcome, SendAgain) or (isinstance(outcome, Lost) and outcome.code == "disconnected"):
        return await _read_pages(send, method, deadline, max_items, max_bytes)
    return outcome


async def without_unusable_tools(listed: Json, max_bytes: int | None, mirrors_headers: bool) -> Json:
    """Modern HTTP forbids calling a tool whose header annotations are invalid. `setAside` says which, and why."""

    def why_unusable(tool: Json) -> str | None:
        if max_bytes and len(encode(tool)) > max_bytes:
            return f"Its definition is over {max_bytes:,} bytes (DEPUTIZE_MAX_SINGLE_TOOL_BYTES)."
        return header_params.fault(tool.get("inputSchema")) if mirrors_headers else None

    reasons = {tool["name"]: why_unusable(tool) async for tool in sliced(listed["tools"])}
    usable = [tool for tool in listed["tools"] if reasons[tool["name"]] is None]
    set_aside = [{"name": name, "reason": reason} for name, reason in reasons.items() if reason is not None]
    return {"tools": usable} | ({"setAside": set_aside} if set_aside else {})


async def _read_pages(send: _Send, method: str, deadline: float, max_items: int, max_bytes: int) -> RequestOutcome:
    key, name = _LISTS[method]
    items: dict[str, Json] = {}
    params: Json = {}
    followed: list[object] = []
    empty_pages = size = 0
    while empty_pages < _MAX_EMPTY_PAGES:
        outcome = await send(UpstreamRequest(method, params, max(deadline - time.monotonic(), 0)))
        if isinstance(outcome, Refused) and params.get("cursor") == "" and outcome.code in (-32602, 400):
            break  # For this server, the empty cursor meant the end.
        if not isinstance(outcome, Replied):
            return outcome
        page = outcome.result.get(key) or []
        if not isinstance(page, list):
            return Lost("bad_reply", f"The server's answer to {method} holds no list of {key}.")
        known = len(items)
        async for item in sliced(page):
            if isinstance(item, dict) and isinstance(item.get(name), str) and item[name] not in items:
                with suppress(RecursionError):  # Nested too deeply to be stored, which makes it malformed too.
                    size += len(encode(item))
                    items[item[name]] = item
        cursor = outcome.result.get("nextCursor")
        size += len(str(cursor or ""))  # Cursors are kept in memory too.
        if len(items) > max_items or size > max_bytes:
            limit = f"{max_items:,} {key}" if len(items) > max_items else f"{max_bytes:,} bytes"
            return Lost("reply_too_large", f"The server lists more than the limit of {limit}. Have it offer fewer.")
        empty_pages = empty_pages + 1 if len(items) == known else 0
        if cursor is None or (empty_pages and cursor in followed):
            break
        followed.append(cursor)
        params = {"cursor": cursor}
    return Replied({key: list(items.values())})
