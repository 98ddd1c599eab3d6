"""Asks a server to cancel a task. The poller does so after a call has ended, and others before credentials go."""

import asyncio
from contextlib import suppress

from sqlalchemy import ColumnElement, delete
from sqlmodel import col, select

from app.auth.principal import Principal
from app.calls import tasks
from app.calls.models import UpstreamTask
from app.connections import teams
from app.connections.client import UpstreamClient, open_client
from app.connections.credentials import session_key
from app.connections.deps import ConnectionServices
from app.connections.models import Connection
from app.core.db.database import Database
from app.core.errors import Unavailable
from app.upstream.tasks import TaskRequests, is_final

_TIMEOUT_SECONDS = 5
_AT_ONCE, _MAX_TASKS = 10, 1000


async def send(services: ConnectionServices, task: UpstreamTask) -> bool:
    """Returns False if it is worth trying again."""
    connection = await services.db.get(Connection, task.connection_id)
    if connection is None or connection.status == "disabled":
        return True
    handle = tasks.handle_of(services.sealer, task)
    key = session_key(connection, task.user_id if connection.shared else None)
    if connection.url is None and not services.pool.has_task(key, handle.id):
        return True  # Starting the command again would not reach it.
    client = await open_client(services, connection, task.user_id)
    return isinstance(client, UpstreamClient) and is_final(
        await client.exchange(TaskRequests(handle, _TIMEOUT_SECONDS).cancel)
    )


async def forget(db: Database, task: UpstreamTask) -> None:
    await db.write_for(task.user_id, lambda tx: tx.exec(delete(UpstreamTask).where(col(UpstreamTask.id) == task.id)))


async def before_connection_ends(services: ConnectionServices, principal: Principal, connection_id: str) -> None:
    """For a connection that the caller is about to delete or disable, which then ends the tasks' calls."""
    connection = await services.db.read(lambda session: teams.find_managed(session, principal, connection_id))
    await _send_all(services, col(UpstreamTask.connection_id) == connection.id)


async def before_erasure(services: ConnectionServices, user_id: str) -> None:
    await _send_all(services, col(UpstreamTask.user_id) == user_id)


async def _send_all(services: ConnectionServices, which: ColumnElement[bool]) -> None:
    """Tries once, and briefly, since a server must not be able to hold up what follows."""
    room = asyncio.Semaphore(_AT_ONCE)

    async def send_one(task: UpstreamTask) -> None:
        async with room:
            with suppress(Unavailable):
                await send(services, task)

    if found := await services.db.all(select(UpstreamTask).where(which).limit(_MAX_TASKS)):
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await asyncio.gather(*map(send_one, found))
