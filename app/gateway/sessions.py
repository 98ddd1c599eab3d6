"""Older clients' sessions. They live in Redis, so any replica serves any request, and losing one loses no work."""

import json
import re
import secrets
import time
from collections.abc import Callable, Collection
from dataclasses import astuple, dataclass
from typing import Any

from app.core.errors import NotFound, Unavailable
from app.core.queue.redis import REDIS_FAULTS
from app.gateway import changes, rpc
from app.gateway.callers import Caller
from app.gateway.request import Conversation, Terms
from app.upstream.exchange import Json

IDLE_SECONDS = 3600
LOG_EVENTS = 1024
LOG_SECONDS = 300
MAIN = "main"
"""The stream that a GET opens. Each streamed POST has one of its own."""

_ID = re.compile(r"[A-Za-z0-9_-]{43}")
_UNKNOWN = "The session is unknown or has ended. Send `initialize` again."


@dataclass(frozen=True)
class Event:
    position: str
    stream: str
    data: bytes
    is_last: bool


class Session(Conversation):
    terms: Terms

    def __init__(self, caller: Caller, id: str) -> None:
        self.id, self.rt = id, caller.rt
        self._key = f"{self.rt.namespace}:mcp:{id}"
        self._log, self._uris = f"{self._key}:log", f"{self._key}:uris"
        self._owner = json.dumps([caller.user_id, caller.grant and caller.grant.id, *astuple(caller.endpoint)])

    @classmethod
    async def begin(cls, caller: Caller, terms: Terms) -> "Session":
        session = cls(caller, secrets.token_urlsafe(32))
        session.terms = terms
        await session.note(owner=session._owner, terms=json.dumps(astuple(terms)))
        return session

    @classmethod
    async def find(cls, caller: Caller, id: str) -> "Session":
        session = cls(caller, id)
        owner, terms = await session.recall("owner", "terms") if _ID.fullmatch(id) else (None, None)
        if owner != session._owner or terms is None:
            raise NotFound("unknown_session", _UNKNOWN)
        version, modes = json.loads(terms)
        session.terms = Terms(version, tuple(modes))
        return session

    async def end(self) -> None:
        await self._do(lambda redis: redis.delete(self._key, self._log, self._uris))
        self.rt.bus.publish(self.id)

    async def note(self, **fields: str) -> None:
        await self._do(lambda redis: redis.hset(self._key, mapping=fields))

    async def forget(self, name: str) -> None:
        await self._do(lambda redis: redis.hdel(self._key, name))

    async def recall(self, *names: str) -> list[str | None]:
        return [value and value.decode() for value in await self._do(lambda redis: redis.hmget(self._key, names))]

    async def watch(self, uri: str, *, wanted: bool) -> None:
        if wanted and len(await self.watched()) >= changes.MOST_WATCHED:
            raise rpc.bad_params(f"A session watches at most {changes.MOST_WATCHED} resources. Unsubscribe from one.")
        await self._do(lambda redis: redis.sadd(self._uris, uri) if wanted else redis.srem(self._uris, uri))

    async def watched(self) -> Collection[str]:
        return [uri.decode() for uri in await self._do(lambda redis: redis.smembers(self._uris))]

    async def swap_mark(self, name: str, mark: str) -> str | None:
        before = await self._do(lambda redis: redis.hget(self._key, name).hset(self._key, name, mark))
        return before.decode() if before else None

    async def tell(self, message: Json) -> None:
        await self.append(MAIN, rpc.encode(message))

    async def append(self, stream: str, data: bytes, *, is_last: bool = False) -> str:
        """Returns the event's position."""
        fields = {"stream": stream, "data": data, "last": int(is_last)}
        position: bytes = await self._do(
            lambda redis: (
                redis.xadd(self._log, fields, maxlen=LOG_EVENTS, approximate=False)
                .xtrim(self._log, minid=_oldest_kept(), approximate=False)
                .expire(self._log, LOG_SECONDS)
            )
        )
        self.rt.bus.publish(self.id)
        return position.decode()

    async def after(self, position: str) -> list[Event]:
        """The next page of the log, whatever the stream."""
        entries = await self._do(lambda redis: redis.xrange(self._log, f"({position}", count=100))
        return [Event(at.decode(), e[b"stream"].decode(), e[b"data"], e[b"last"] == b"1") for at, e in entries]

    async def at(self, position: str) -> Event | None:
        entries = await self._do(lambda redis: redis.xrange(self._log, position, position))
        return next((Event(position, e[b"stream"].decode(), e[b"data"], e[b"last"] == b"1") for _, e in entries), None)

    async def _do(self, commands: Callable[[Any], object]) -> Any:
        """The first command's result. Any use of the session keeps it from going idle."""
        try:
            async with self.rt.redis.client.pipeline(transaction=False) as pipeline:
                commands(pipeline)
                pipeline.expire(self._key, IDLE_SECONDS)
                pipeline.expire(self._uris, IDLE_SECONDS)
                return (await pipeline.execute())[0]
        except REDIS_FAULTS:
            raise Unavailable("sessions_unavailable", "Sessions cannot be reached just now. Try again.") from None


def _oldest_kept() -> str:
    return f"{round((time.time() - LOG_SECONDS) * 1000)}-0"
