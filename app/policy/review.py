"""A connection's tools as a person reviews them: how each has changed, and what policy makes of it."""

from collections.abc import Sequence

from app.auth.principal import Principal
from app.catalog import pins
from app.catalog import service as catalog
from app.catalog.schemas import SetAside, ToolPage, ToolPublic
from app.catalog.service import ToolInfo
from app.connections import service as connections
from app.connections.models import Connection
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.runtime import Runtime
from app.policy.service import standing


async def list_tools(
    rt: Runtime,
    principal: Principal,
    connection_id: str,
    *,
    refresh: bool,
    changed: bool | None,
    limit: int | None,
    cursor: str | None,
) -> ToolPage:
    principal.require("tools", "approvals")
    connection = await connections.get(rt, principal, connection_id)
    stored = await catalog.listing(rt, connection, refresh=refresh)
    later = [tool for tool in stored.tools.values() if tool.name > (cursor or "") and changed in (None, tool.changed)]
    shown = later[:limit]
    return ToolPage(
        data=await rt.db.scan(lambda session: _show(rt, session, connection, shown)),
        next_cursor=shown[-1].name if len(shown) < len(later) else None,
        listed_at=stored.listed_at,
        set_aside=[SetAside(**note) for note in stored.set_aside],
    )


async def accept_tool(rt: Runtime, principal: Principal, connection_id: str, name: str, digest: str) -> ToolPublic:
    principal.require("approvals")

    def find(session: Session) -> Connection:
        return principal.find(session, Connection, connection_id)

    def accept(tx: Tx) -> ToolPublic:
        connection = find(tx)
        return _show(rt, tx, connection, [catalog.accept(tx, connection, name, digest, principal.actor)])[0]

    return await rt.db.write(accept, lock=(await rt.db.read(find)).user_id)


def _show(rt: Runtime, session: Session, connection: Connection, tools: Sequence[ToolInfo]) -> list[ToolPublic]:
    effects = standing(rt, session, connection.owner, connection, tools)
    differences = pins.unaccepted(session, connection.id) if any(tool.changed for tool in tools) else {}
    return [
        ToolPublic(**vars(tool), effect=effects[tool.name], difference=differences.get((tool.name, tool.digest), []))
        for tool in tools
    ]
