"""The process's one pool of MCP sessions."""

from functools import partial

from app.connections.access import session_key
from app.connections.models import Connection
from app.core.db.transaction import Tx
from app.core.queue.bus import Message
from app.core.runtime import Runtime
from app.upstream.pool import Pool

_ENDED = "session_ended"


def pool(rt: Runtime) -> Pool:
    return rt.shared(_open_pool)


def end(tx: Tx, connection: Connection) -> None:
    """Has every process close the connection's session. One that misses this closes it when idle."""
    tx.after_commit(partial(tx.rt.bus.publish, _ENDED, {"key": session_key(connection)}))


def _id_in(key: str) -> str:
    return key.partition("/")[0]


def _open_pool(rt: Runtime) -> Pool:
    opened = Pool(
        rt.outbound,
        client_name=rt.settings.app_name,
        idle_seconds=rt.settings.idle_client_seconds,
        max_reply_bytes=rt.settings.max_reply_bytes,
        on_list_changed=lambda key: rt.bus.publish("tools_changed", {"connection_id": _id_in(key)}),
        on_news=lambda key, news: rt.bus.publish("server_news", news | {"connection_id": _id_in(key)}),
    )

    def drop(message: Message) -> None:
        rt.spawn(opened.drop(message["key"]))

    async def close_ended() -> None:
        async with rt.bus.listening(_ENDED, drop):
            await rt.stopping.wait()

    rt.spawn(close_ended())
    return opened
