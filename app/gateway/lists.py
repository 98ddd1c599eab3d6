"""Lists of resources, templates and prompts, gathered from every connection that has them."""

import asyncio
from dataclasses import dataclass

from app.catalog.service import ToolInfo
from app.connections.models import Connection
from app.core.errors import Conflict, NotFound
from app.gateway import calling, offer
from app.gateway.callers import Caller
from app.gateway.request import Request
from app.upstream.exchange import Json

_MOST_PAGES = 50


@dataclass(frozen=True)
class _List:
    capability: str
    key: str
    names_one: str


LISTS = {
    "resources/list": _List("resources", "resources", "uri"),
    "resources/templates/list": _List("resources", "resourceTemplates", "uriTemplate"),
    "prompts/list": _List("prompts", "prompts", "name"),
}


async def list_all(request: Request) -> Json:
    caller, kind = request.caller, LISTS[request.method]
    rename = caller.endpoint.name if kind.names_one == "name" else caller.endpoint.uri
    listed = await gather(caller, await offer.served(caller), request.method)
    return {kind.key: [item | {kind.names_one: rename(each.name, item[kind.names_one])} for each, item in listed]}


async def gather(caller: Caller, connections: list[Connection], method: str) -> list[tuple[Connection, Json]]:
    """A server that fails or is slow gives what it had sent by then."""
    found: list[dict[str, Json]] = [{} for _ in connections]
    reading = [
        caller.rt.spawn(_read(caller, each, method, items)) for each, items in zip(connections, found, strict=True)
    ]
    if reading:
        await asyncio.wait(reading, timeout=None if caller.endpoint.connection else offer.PATIENCE_SECONDS)
    return [(each, item) for each, items in zip(connections, found, strict=True) for item in items.values()]


async def is_free(caller: Caller, connection: Connection, method: str, capability: str) -> bool:
    """Whether the server offers the method, and no person would be asked about a request that none of them made."""
    if (await offer.standing(caller, connection, [ToolInfo.reading(method)]))[method] != "allow":
        return False
    info = await offer.server_info(caller, connection)
    return info is not None and capability in info.capabilities


async def _read(caller: Caller, connection: Connection, method: str, items: dict[str, Json]) -> None:
    kind, params = LISTS[method], Json()
    if not await is_free(caller, connection, method, kind.capability):
        return
    for _ in range(_MOST_PAGES):
        try:
            page = (await calling.glance(caller, connection, method, params)).result or {}
        except (Conflict, NotFound):  # It was disabled or deleted meanwhile.
            return
        for item in page[kind.key] if isinstance(page.get(kind.key), list) else ():
            if isinstance(item, dict) and isinstance(item.get(kind.names_one), str):
                items[item[kind.names_one]] = item
        if page.get("nextCursor") in (None, params.get("cursor")):
            return
        params = {"cursor": page["nextCursor"]}
