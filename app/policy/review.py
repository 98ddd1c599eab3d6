"""Lists a connection's tools for review, with their changes and effects, and accepts changed ones."""

from collections.abc import Sequence

from sqlmodel import Session

from app.auth.principal import Principal
from app.catalog import pins
from app.catalog.definitions import ToolInfo, differences
from app.catalog.models import Tool
from app.catalog.schemas import Difference, SetAside, ToolPage, ToolPublic
from app.connections import service as connections
from app.connections import teams
from app.connections.models import Connection
from app.core import jsontext
from app.core.db.transaction import UserTransaction
from app.core.reply_memory import Reservation
from app.core.tasks import sliced
from app.policy.deps import PolicyServices
from app.policy.service import effects_of
from app.policy.stored_rules import RuleCache


async def list_tools(
    services: PolicyServices,
    principal: Principal,
    connection_id: str,
    *,
    refresh: bool,
    changed: bool | None,
    limit: int | None,
    cursor: str | None,
    reservation: Reservation,
) -> ToolPage:
    principal.require("tools", "approvals")
    connection = await connections.get_visible(services.db, principal, connection_id)
    stored = await services.catalog.listing(connection, refresh=refresh and teams.may_manage(principal, connection))
    later = [tool for tool in stored.tools.values() if tool.name > (cursor or "") and changed in (None, tool.changed)]
    max_bytes = services.settings.max_page_bytes if limit else stored.size
    shown = list(jsontext.take_bytes(later[:limit], max_bytes)) if limit else later
    await reservation.reserve(min(stored.size, max_bytes))
    return ToolPage(
        data=await _show(services, principal, connection, shown),
        next_cursor=shown[-1].name if len(shown) < len(later) else None,
        listed_at=stored.listed_at,
        set_aside=[SetAside(**note) for note in stored.set_aside],
    )


async def accept_tool(
    services: PolicyServices, principal: Principal, connection_id: str, name: str, digest: str
) -> ToolPublic:
    principal.require("approvals")

    def find(session: Session) -> Connection:
        return teams.find_managed(session, principal, connection_id)

    def accept(tx: UserTransaction) -> tuple[Connection, ToolInfo]:
        connection = find(tx)
        return connection, pins.accept(tx, connection, name, digest, principal.actor)

    connection, tool = await services.db.write_for((await services.db.read(find)).user_id, accept)
    return (await _show(services, principal, connection, [tool]))[0]


async def _show(
    services: PolicyServices, principal: Principal, connection: Connection, tools: Sequence[ToolInfo]
) -> list[ToolPublic]:
    db, user_id = services.db, connection.user_id
    if connection.shared and principal.owner and principal.owner.team_id == connection.team_id:
        user_id = principal.owner.user_id  # The effects are those of the member's own rules too.
    rules = await db.scan(lambda session: RuleCache().load(services, session, user_id, connection.team_id))
    effects = await effects_of(services, rules, connection, tools)

    async def show(tool: ToolInfo) -> ToolPublic:
        return ToolPublic(
            **vars(tool),
            app_only=tool.app_only,
            effect=effects[tool.name],
            difference=await _difference(services, connection, tool) if tool.changed else [],
            schema_fault=await services.validator.fault(user_id, tool.input_schema, tool.digest),
        )

    return [await show(tool) async for tool in sliced(tools)]


async def _difference(services: PolicyServices, connection: Connection, tool: ToolInfo) -> list[Difference]:
    stored = await services.db.read(lambda session: session.get(Tool, (connection.id, tool.name)))
    if stored is None or stored.digest != tool.digest or stored.digest == stored.accepted_digest:
        return []
    return [each async for each in sliced(differences(stored.accepted or {}, stored.definition))]
