"""Clients that listen for changes in this process alone: `subscriptions/listen`, and older clients' sockets."""

from collections.abc import Callable, Collection

from mcp_types.jsonrpc import INVALID_REQUEST

from app.gateway import changes, rpc
from app.gateway.request import Request
from app.upstream.exchange import Json
from app.upstream.messages import notification, object_at

CHECK_CALLER_SECONDS = 3.0

_SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"


class Listener:
    def __init__(self, send: Callable[[Json], None], uris: Collection[str] = ()) -> None:
        self._send = send
        self._marks: dict[str, str] = {}
        self.uris = set(uris)

    async def tell(self, message: Json) -> None:
        self._send(message)

    async def watched(self) -> Collection[str]:
        return list(self.uris)

    async def swap_mark(self, name: str, mark: str) -> str | None:
        before, self._marks[name] = self._marks.get(name), mark
        return before


async def listen(request: Request) -> Json:
    if (tell := request.tell) is None:
        raise rpc.RpcError(INVALID_REQUEST, "This needs `Accept: text/event-stream`.", status=406)
    asked, tag = rpc.optional_object(request.params, "notifications"), {"_meta": {_SUBSCRIPTION_ID: request.id}}
    uris = asked.get("resourceSubscriptions") or []
    if not isinstance(uris, list) or len(uris) > changes.MOST_WATCHED or not all(isinstance(u, str) for u in uris):
        raise rpc.bad_params(f"`resourceSubscriptions` must list at most {changes.MOST_WATCHED} URIs.")
    kinds = [kind for kind in changes.LIST_CHANGES if asked.get(f"{kind}ListChanged") is True]
    methods = {changes.UPDATED, *(changes.LIST_CHANGES[kind] for kind in kinds)}
    honoured = {f"{kind}ListChanged": True for kind in kinds} | ({"resourceSubscriptions": uris} if uris else {})
    early: list[Json] | None = []

    def send(message: Json) -> None:
        if early is not None:
            early.append(message)
        elif message["method"] in methods:
            tell(notification(message["method"], object_at(message, "params") | tag))

    async with changes.following(request.caller, Listener(send, uris)):
        tell(notification("notifications/subscriptions/acknowledged", {"notifications": honoured} | tag))
        held, early = early or [], None
        for message in held:
            send(message)
        await _until_it_ends(request)
    return tag


async def _until_it_ends(request: Request) -> None:
    rt = request.rt
    async with rt.bus.inbox("gateway_listeners") as inbox:  # Nothing is published. Shutdown rouses every inbox.
        request.on_leaving.append(lambda: inbox.put({}))
        while not (request.is_abandoned or rt.stopping.is_set()) and await request.caller.is_still_welcome():
            await inbox.next(CHECK_CALLER_SECONDS)
