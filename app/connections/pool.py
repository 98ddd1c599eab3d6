"""Builds this process's pool of MCP sessions, and closes a connection's sessions in it."""

from contextlib import suppress
from functools import partial

from app.connections import rest_apis, stdio_folders
from app.connections.deps import ConnectionServices
from app.core.deps import CoreServices
from app.core.errors import Unavailable
from app.upstream.pool import UpstreamPool
from app.upstream.rest.documents import ApiDocuments

TOOLS_CHANGED = "tools_changed"
"""The bus topic for a server's notification that its tools changed."""
SERVER_NOTIFIED = "server_notified"
"""The bus topic for a server's notification about its resources or prompts."""


async def close_session(services: ConnectionServices, key: str, *, with_members: bool = False) -> None:
    """Closes the session in this process, and erases its folder if the connection is gone or its member has left."""
    await services.pool.drop(key)
    await stdio_folders.erase_if_orphaned(services, _connection_id_of(key), _member_id_of(key))
    if with_members:
        await services.pool.drop_subkeys(key)
        with suppress(Unavailable):
            await stdio_folders.erase_orphans(services, prefix=_connection_id_of(key))


def _connection_id_of(key: str) -> str:
    return key.partition("/")[0]


def _member_id_of(key: str) -> str | None:
    return key.split("/")[2] if key.count("/") == 2 else None


def create_documents(services: CoreServices) -> ApiDocuments:
    read_stored = partial(rest_apis.read_stored_document, services.db)
    return ApiDocuments(services.outbound, services.settings, services.processes, read_stored)


def create_pool(services: CoreServices, documents: ApiDocuments) -> UpstreamPool:
    return UpstreamPool(
        services.outbound,
        client_name=services.settings.app_name,
        max_processes=services.settings.max_stdio_processes,
        idle_seconds=services.settings.idle_client_seconds,
        max_reply_bytes=services.settings.max_reply_bytes,
        processes=services.processes,
        documents=documents,
        max_tool_bytes=services.settings.max_single_tool_bytes,
        on_list_changed=lambda key: services.bus.publish(
            TOOLS_CHANGED, {"connection_id": _connection_id_of(key)}, local=True
        ),
        on_change=lambda key, change: services.bus.publish(
            SERVER_NOTIFIED, change | {"connection_id": _connection_id_of(key), "member_id": _member_id_of(key)}
        ),
    )
