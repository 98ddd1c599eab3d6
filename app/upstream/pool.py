"""The entry point of the MCP client: one open session for each key, single requests, and paginated lists."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import structs

from app.core import jsontext
from app.core.jsontext import Json
from app.core.outbound import Outbound
from app.core.process_pool import ProcessPool
from app.upstream.handshake import Handshake
from app.upstream.large_replies import LargeReplies, LargeReplySlot, Unreadable
from app.upstream.listing import read_all_pages, without_unusable_tools
from app.upstream.messages import (
    Challenged,
    NotSent,
    Replied,
    RequestOutcome,
    SendAgain,
    ServerInfo,
    StdioCommand,
    UpstreamRequest,
    UpstreamTarget,
    object_at,
)
from app.upstream.redaction import (
    has_url_keys,
    redact,
    redact_large,
    takes_long_to_redact,
    without_secrets,
    without_url,
)
from app.upstream.rest.documents import ApiDocuments
from app.upstream.session import UpstreamSession, client_info
from app.upstream.transports.http import StreamableHttpTransport

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_INVALID_HEADER = NotSent("blocked", "A header holds a line break or a character that HTTP forbids. Enter it again.")
_CLOSED = NotSent("unreachable", "The connection was closed before the request was sent.")

_IDLE_SECONDS_WITH_TASKS = 900
"""Longer than any pause between two polls, since closing a process or a socket would end its tasks."""


@dataclass(eq=False)
class _PooledSession:
    session: UpstreamSession
    info: ServerInfo
    url_has_keys: bool
    is_unconfirmed: bool
    """It replaces an expired session, and has had no reply yet."""
    calls: int = 0


_OpenResult = _PooledSession | Challenged | NotSent


@dataclass(eq=False)
class _Slot:
    """The pool's state for one connection. It outlives the sessions that the server expires."""

    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    pooled: _PooledSession | None = None
    dialect: str | None = None
    checked_headers: dict[str, str] = field(default_factory=dict, repr=False)
    process_owner: str | None = None
    expired: bool = False
    users: int = 0
    last_used: float = 0
    idle_timer: asyncio.TimerHandle | None = None

    @property
    def has_tasks(self) -> bool:
        return self.pooled is not None and bool(self.pooled.session.transport.server_tasks)


class UpstreamPool:
    """Opens sessions on demand and closes idle ones. A server's failures are returned as outcomes, never raised."""

    def __init__(
        self,
        outbound: Outbound,
        *,
        client_name: str = "Deputize",
        idle_seconds: float = 300,
        max_processes: int = 25,
        max_tool_bytes: int | None = None,
        max_reply_bytes: int | None = None,
        processes: ProcessPool | None = None,
        documents: ApiDocuments | None = None,
        on_list_changed: Callable[[str], None] | None = None,
        on_change: Callable[[str, Json], None] | None = None,
    ) -> None:
        self._outbound = outbound
        self._client_info = client_info(client_name)
        self._idle_seconds = idle_seconds
        self._max_processes = max_processes
        self.large_replies = LargeReplies(max_reply_bytes or outbound.max_reply_bytes, processes)
        self._documents = documents
        self._max_tool_bytes = max_tool_bytes
        self._on_list_changed = on_list_changed
        self._on_change = on_change
        self._slots: dict[str, _Slot] = {}
        self._sessions: set[_PooledSession] = set()
        self._handshakes: dict[Handshake, _Slot] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._closed = False

    async def open(self, target: UpstreamTarget, *, timeout: float) -> ServerInfo | Challenged | NotSent:
        """Opens a session. If one is open already, the credentials are not tested."""
        slot = self._acquire(target.key)
        try:
            pooled = await self._get_or_open(slot, target, _now() + timeout)
            return pooled.info if isinstance(pooled, _PooledSession) else pooled
        finally:
            self._release(target.key, slot)

    def info_if_open(self, target: UpstreamTarget) -> ServerInfo | None:
        """It counts as a use, so the session does not close for being idle."""
        if not ((slot := self._slots.get(target.key)) and (pooled := self._usable(slot, target))):
            return None
        slot.last_used = _now()
        return pooled.info

    def has_task(self, key: str, task_id: str) -> bool:
        """Whether the task runs in the session that is open under this key."""
        slot = self._slots.get(key)
        return bool(slot and slot.pooled and task_id in slot.pooled.session.transport.server_tasks)

    async def send(self, target: UpstreamTarget, request: UpstreamRequest) -> RequestOutcome:
        """Sends the request at most once. If this is cancelled, the server is told to cancel too."""
        if request.slot is None:
            with LargeReplySlot(self.large_replies, target.user_id) as own:
                return await self.send(target, structs.replace(request, slot=own))
        deadline = _now() + request.timeout
        slot = self._acquire(target.key)
        try:
            pooled = await self._get_or_open(slot, target, deadline)
            if not isinstance(pooled, _PooledSession):
                return pooled
            is_elsewhere = request.session and request.session.uid != pooled.session.uid
            if is_elsewhere and (resumed := await self._send_resumed(target, request, deadline)):
                return await self._without_secrets(resumed, target, pooled.url_has_keys)
            pooled.calls += 1
            try:
                outcome = await pooled.session.request(target, request, deadline - _now())
                outcome = self._handle_expiry(slot, pooled, outcome)
                return await self._without_secrets(outcome, target, pooled.url_has_keys)
            finally:
                pooled.calls -= 1
                if slot.pooled is not pooled:
                    self._close_if_unused(pooled)
        finally:
            self._release(target.key, slot)

    async def list_all(self, target: UpstreamTarget, method: str, *, timeout: float, max_items: int) -> RequestOutcome:
        """Every page as one result, such as `{"tools": [...]}`. Past `max_items` it is `reply_too_large`."""
        outcome = await read_all_pages(
            partial(self.send, target),
            method,
            timeout=timeout,
            max_items=max_items,
            max_bytes=self.large_replies.max_bytes,
        )
        slot = self._slots.get(target.key)
        mirrors_headers = bool(slot and slot.pooled and slot.pooled.session.mirrors_headers)
        if method == "tools/list" and isinstance(outcome, Replied):
            listed = await without_unusable_tools(outcome.result, self._max_tool_bytes, mirrors_headers)
            if target.api and self._documents:
                unusable = (await self._documents.get(target.api.source)).set_aside(str(target.address))
                notes = [{"name": each.name, "reason": each.reason} for each in unusable]
                listed["setAside"] = [*notes, *listed.get("setAside", ())]
            return Replied(listed)
        return outcome

    async def drop(self, key: str) -> None:
        """Ends a connection's session. Calls in flight finish first, so that none is left unknown."""
        if closing := self._remove(key):
            await asyncio.shield(closing)

    async def drop_subkeys(self, key: str) -> None:
        """As `drop`, for every `key/…`."""
        await asyncio.gather(*(self.drop(each) for each in self._slots if each.startswith(f"{key}/")))

    async def aclose(self) -> None:
        self._closed = True
        for key in list(self._slots):
            self._remove(key)
        for pooled in self._sessions:
            self._close(pooled.session)
        self._sessions.clear()
        for handshake, slot in list(self._handshakes.items()):
            handshake.abort()
            async with slot.opening:
                pass
        while self._closing:
            await asyncio.wait(self._closing)

    async def _send_resumed(
        self, target: UpstreamTarget, request: UpstreamRequest, deadline: float
    ) -> RequestOutcome | None:
        """Sends in the session that a task began in. None if it cannot be resumed, or the server has forgotten it."""
        earlier = request.session
        if earlier is None or not (earlier.id or earlier.cookie):
            return None
        transport = StreamableHttpTransport(self._outbound, target, self.large_replies)
        if failure := await transport.connect():
            return failure
        transport.resume(earlier)
        session = UpstreamSession(transport, self._client_info, resumes=earlier)
        try:
            outcome = await session.request(target, request, deadline - _now())
        finally:
            self._close(session)
        return None if isinstance(outcome, SendAgain) or transport.has_lost_session(outcome) else outcome

    async def _without_secrets(
        self, outcome: RequestOutcome, target: UpstreamTarget, url_has_keys: bool
    ) -> RequestOutcome:
        if not takes_long_to_redact(outcome, url_has_keys=url_has_keys):
            return without_secrets(outcome, target, url_has_keys=url_has_keys)
        text = jsontext.encode(outcome.result)
        try:
            return await self.large_replies.compute(target.user_id, redact_large, text, target, url_has_keys)
        except Unreadable as error:
            return error.outcome

    async def _get_or_open(self, slot: _Slot, target: UpstreamTarget, deadline: float) -> _OpenResult:
        if target.headers != slot.checked_headers:
            if not all(_HEADER_NAME.fullmatch(k) and _HEADER_VALUE.fullmatch(v) for k, v in target.headers.items()):
                return _INVALID_HEADER
            slot.checked_headers = dict(target.headers)
        if pooled := self._usable(slot, target):
            return pooled
        try:
            async with asyncio.timeout_at(deadline):
                await slot.opening.acquire()
        except TimeoutError:
            return NotSent("unreachable", "The server did not answer in time. Try again later.")
        try:
            return self._usable(slot, target) or await self._handshake(slot, target, deadline)
        finally:
            slot.opening.release()

    def _usable(self, slot: _Slot, target: UpstreamTarget) -> _PooledSession | None:
        if slot.pooled is not None and not slot.pooled.session.transport.reuse_for(target):
            self._retire(slot)
        return slot.pooled

    async def _handshake(self, slot: _Slot, target: UpstreamTarget, deadline: float) -> _OpenResult:
        if self._slots.get(target.key) is not slot or self._closed:
            return _CLOSED
        owner = target.user_id if isinstance(target.address, StdioCommand) else None
        if owner and not self._make_room_for_process(slot, owner):
            reason = f"This user has {self._max_processes} stdio servers at work (DEPUTIZE_MAX_STDIO_PROCESSES)."
            return NotSent("blocked", f"{reason} Try again when a call to one has ended.")
        handshake = Handshake(self._outbound, self._client_info, self.large_replies, target, deadline)
        self._handshakes[handshake] = slot
        try:
            info = await handshake.run(slot.dialect or target.dialect, self._documents)
            if isinstance(info, NotSent):
                return NotSent(info.code, redact(info.reason, target))
            if isinstance(info, Challenged):
                return info
            assert handshake.session is not None
            info = replace(info, instructions=info.instructions and without_url(info.instructions, target))
            await self._listen(handshake.session, target.key, info)
            if self._slots.get(target.key) is not slot:
                return _CLOSED
            pooled = slot.pooled = _PooledSession(handshake.session, info, has_url_keys(target), slot.expired)
            slot.dialect, slot.expired, handshake.session = info.dialect, False, None
            self._sessions.add(pooled)
            return pooled
        finally:
            del self._handshakes[handshake]
            if handshake.session is not None:
                self._close(handshake.session)

    def _make_room_for_process(self, slot: _Slot, owner: str) -> bool:
        """At the user's limit, stops their server that has been idle longest. Returns false if none is idle."""
        running = {
            key: other
            for key, other in self._slots.items()
            if other.process_owner == owner
            and other is not slot
            and (other.pooled or other in self._handshakes.values())
        }
        if len(running) >= self._max_processes:
            if not (idle := [key for key, other in running.items() if not (other.users or other.has_tasks)]):
                return False
            self._remove(min(idle, key=lambda key: running[key].last_used))
        slot.process_owner = owner
        return True

    async def _listen(self, session: UpstreamSession, key: str, info: ServerInfo) -> None:
        lists = []
        if self._on_list_changed is not None:
            session.transport.dispatcher.on_tools_changed = partial(self._on_list_changed, key)
            lists += ["tools"]
        if self._on_change is not None:
            session.transport.dispatcher.on_change = partial(self._on_change, key)
            lists += ["prompts", "resources"]
        announced = [name for name in lists if object_at(info.capabilities, name).get("listChanged") is True]
        if session.modern_version is None:
            await session.transport.listen(for_changes=bool(announced))
        elif announced:
            session.subscribe({f"{name}ListChanged": True for name in announced})

    def _handle_expiry(self, slot: _Slot, pooled: _PooledSession, outcome: RequestOutcome) -> RequestOutcome:
        if not isinstance(outcome, SendAgain):
            pooled.is_unconfirmed = False
            if slot.pooled is pooled and pooled.session.transport.has_lost_session(outcome):
                self._retire(slot)
            return outcome
        if slot.pooled is pooled:
            slot.expired = not pooled.is_unconfirmed
            self._retire(slot)
        if pooled.is_unconfirmed:
            reason = (
                "The server forgets each new session at once. If it has several replicas, they need sticky routing."
            )
            return NotSent("unreachable", reason)
        return outcome

    def _acquire(self, key: str) -> _Slot:
        slot = self._slots.get(key) or self._slots.setdefault(key, _Slot())
        slot.users += 1
        return slot

    def _release(self, key: str, slot: _Slot) -> None:
        slot.users -= 1
        slot.last_used = _now()
        if slot.idle_timer is None:
            self._close_if_idle(key, slot)

    def _close_if_idle(self, key: str, slot: _Slot) -> None:
        slot.idle_timer = None
        if self._slots.get(key) is not slot or slot.users:
            return
        due = slot.last_used + self._idle_seconds
        if slot.has_tasks and due <= _now() < slot.last_used + _IDLE_SECONDS_WITH_TASKS:
            due = _now() + self._idle_seconds
        if due > _now():
            slot.idle_timer = asyncio.get_running_loop().call_at(due, self._close_if_idle, key, slot)
        else:
            self._remove(key)

    def _remove(self, key: str) -> asyncio.Task[None] | None:
        if (slot := self._slots.pop(key, None)) is None:
            return None
        if slot.idle_timer is not None:
            slot.idle_timer.cancel()
        return self._retire(slot)

    def _retire(self, slot: _Slot) -> asyncio.Task[None] | None:
        pooled, slot.pooled = slot.pooled, None
        return self._close_if_unused(pooled) if pooled else None

    def _close_if_unused(self, pooled: _PooledSession) -> asyncio.Task[None] | None:
        if pooled.calls or pooled not in self._sessions:
            return None
        self._sessions.remove(pooled)
        return self._close(pooled.session)

    def _close(self, session: UpstreamSession) -> asyncio.Task[None]:
        task = asyncio.create_task(session.aclose())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task


def _now() -> float:
    return asyncio.get_running_loop().time()
