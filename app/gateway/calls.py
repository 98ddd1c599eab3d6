"""Turns a client's request into a call, and the call into an MCP result."""

import asyncio
from contextlib import suppress
from typing import Any

from mcp_types.jsonrpc import (
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    UNSUPPORTED_PROTOCOL_VERSION,
)

from app.calls import direct
from app.calls.access import Access
from app.calls.authorization import CallRefusal, authorize
from app.calls.context import Requester
from app.calls.deps import CallServices
from app.calls.models import WAITING, Call, CallData
from app.catalog.definitions import ToolInfo
from app.connections.models import Connection
from app.core import jsontext
from app.core.db.database import Database
from app.core.errors import NotFound
from app.core.ids import new_id, now
from app.core.jsontext import Json
from app.gateway import apps, content, deduplication, waiting
from app.gateway.content import text_block
from app.gateway.request import McpCaller, McpRequest
from app.gateway.rpc import RpcError
from app.gateway.waiting import CallHold, RequestState
from app.upstream.messages import object_at

_WAIT_FOR_ROW_SECONDS = 30
_RETRY_SECONDS = 0.1
_META_KEY = "deputize/call"
_HOP_BY_HOP_KEYS = ("resultType", "ttlMs", "cacheScope", "_meta")
_HOW_TO_REPEAT = "repeat this call with the same arguments to get its outcome. That will not run it twice."


async def call_and_wait(
    request: McpRequest, connection: Connection, tool: ToolInfo, arguments: Json, access: Access | None = None
) -> CallData:
    """Starts a call, or joins the one that the same request made. Returns when it ends or the hold time is up."""
    services, caller, began, own_id = request.services, request.caller, now(), new_id("call")
    access = access or await services.access_cache.verified(caller.user_id)
    fingerprint = deduplication.fingerprint(caller, connection.id, tool.method, tool.name, arguments)
    draft = _new_call(caller, connection, tool, arguments, own_id)
    if state := RequestState.of(request, fingerprint):  # A modern client returns it after we asked for input.
        access.require_verified()
    shared_id = state.call_id if state else await _id_for_repeats(services, access, draft, fingerprint)
    id = draft.id = shared_id or own_id
    # An older client that asks for a task gets it at the claim, and is never held.
    is_task_at_once = not request.is_modern and request.wants_task

    def on_abandoned(request: McpRequest) -> None:
        services.tasks.spawn(_handle_abandoned(request, id, fingerprint))

    request.on_abandoned.append(on_abandoned)
    if request.is_abandoned:
        on_abandoned(request)
    if state:
        call: CallData = await direct.get(services.db, caller.principal, id)
        request.is_repeat = state.is_repeat or await _was_collected(services.db, call, fingerprint)
    elif shared_id and (stored := await services.db.get(Call, id)):
        seconds = 0 if stored.is_task or request.wants_task else services.settings.call_timeout_seconds
        call = await direct.wait_until_stopped(services, stored, seconds=seconds)
    else:
        on_progress = request.report_progress if request.progress_token is not None else None
        requester = Requester(on_progress, has_cancelled=lambda: request.is_cancelled, stops_at_claim=is_task_at_once)
        call = await direct.start(services, access, draft, tool, requester, wait_for_task=False)
    if not state:
        # An earlier request may have chosen the id and then failed before it stored the call.
        request.is_repeat = id != own_id and call.created_at < began
    if is_task_at_once or (call.finished_at and not shared_id):
        return call
    return await CallHold(request, call, fingerprint, state).wait()


async def call_without_waiting(caller: McpCaller, connection: Connection, method: str, params: Json) -> CallData:
    """Makes a background read, such as `resources/list`. It is cancelled if it would wait for a person."""
    services, tool = caller.services, ToolInfo.reading(method)
    access = await services.access_cache.verified(caller.user_id)
    call = await direct.start(services, access, _new_call(caller, connection, tool, params, new_id("call")), tool)
    if call.finished_at:
        return call
    await direct.cancel(services.db, caller.principal, call.id)
    return await direct.get(services.db, caller.principal, call.id)


def _new_call(caller: McpCaller, connection: Connection, tool: ToolInfo, arguments: Json, id: str) -> CallData:
    name, metadata = f"{connection.name}.{tool.name}", {"gateway": caller.principal.credential_id}
    return direct.new_call(
        caller.services, caller.principal, connection, tool, id=id, name=name, arguments=arguments, metadata=metadata
    )


async def _was_collected(db: Database, call: CallData, fingerprint: str) -> bool:
    """Whether an earlier request has already received this call's outcome."""
    if call.finished_at is None:
        return False
    return await db.read(lambda session: deduplication.find(session, fingerprint)) != call.id


async def _id_for_repeats(services: CallServices, access: Access, draft: CallData, fingerprint: str) -> str | None:
    """The id that repeats of this request share. None for a new call that will not wait.

    A call that will wait has its id stored first, so that repeats which arrive together make one approval.
    """
    if await deduplication.may_exist(services.db, access, fingerprint):
        access.require_verified()
        if earlier := await services.db.read(lambda session: deduplication.find(session, fingerprint)):
            return earlier
    if not access.is_verified:
        return None  # If the call must wait, it raises StaleAccess, and comes here again with verified data.
    decision = await authorize(services, access, draft)
    if isinstance(decision, CallRefusal) or (
        decision.subject.connection.status == "connected" and not decision.needs_approval
    ):
        return None
    return await deduplication.remember(services.db, draft.user_id, fingerprint, draft.id)


async def _handle_abandoned(request: McpRequest, id: str, fingerprint: str) -> None:
    """Runs when the client cancels or disconnects.

    A modern client cancels by disconnecting, but a failed network looks the same, so a disconnect stops only a read.
    """
    services, principal = request.services, request.caller.principal
    if not (request.is_cancelled or request.is_modern):
        return
    for _ in range(round(_WAIT_FOR_ROW_SECONDS / _RETRY_SECONDS)):
        with suppress(NotFound):  # A call is stored only when its server is ready for it.
            call = await direct.get(services.db, principal, id)
            if call.in_flight and not call.read_only:  # The write was sent, so a repeat must find it.
                await deduplication.remember(services.db, call.user_id, fingerprint, id)
            if not call.finished_at and (request.is_cancelled or (call.in_flight and call.read_only)):
                await direct.cancel(services.db, principal, id)
            return
        await asyncio.sleep(_RETRY_SECONDS)


def tool_result(request: McpRequest, call: CallData) -> Json:
    """Builds a `tools/call` result. A failure that the model should read is a result with `isError`."""
    if call.result is None:
        _raise_refusal(request, call)
        blocks = [text_block(text) for text in (_explanation(request, call), *_replay_note(request, call))]
        return {"content": blocks, "isError": True, "_meta": {_META_KEY: _call_meta(request, call)}}
    result = _forwarded(request, call, call.result)
    given = result.get("content")
    result["content"] = [forwarded_block(request, call, each) for each in given] if isinstance(given, list) else []
    if not isinstance(result.get("isError", False), bool):
        del result["isError"]
    if not request.is_modern and not _is_object(result.get("structuredContent", {})):
        del result["structuredContent"]  # Older revisions allow only an object.
    if call.edited:
        result["content"].append(text_block(f"The approver changed the arguments to {jsontext.dumps(call.arguments)}."))
    result["content"] += map(text_block, _replay_note(request, call))
    return result


def _is_object(value: object) -> bool:
    return value.text.startswith(b"{") if isinstance(value, jsontext.LargeJson) else isinstance(value, dict)


def read_result(request: McpRequest, call: CallData) -> Json:
    if call.result is None:
        _raise_refusal(request, call)
        message = " ".join([_explanation(request, call), *_replay_note(request, call)])
        raise RpcError(INTERNAL_ERROR, message, _call_meta(request, call))
    return _forwarded(request, call, call.result)


def forwarded_block(request: McpRequest, call: CallData, block: Any) -> Json:
    """A link to a resource is given the URI under which this endpoint serves it. A web address is left as it is."""
    match block:
        case {"type": "text", "text": str()} if len(block) == 2:
            return dict(block)
        case {"type": "resource_link", "uri": str(uri)} if not uri.startswith(("https://", "http://")):
            block = block | {"uri": request.caller.endpoint.uri(call.tool.partition(".")[0], uri)}
    return content.block(block, request.capabilities.version)


def error_result(text: str) -> Json:
    return {"content": [text_block(text)], "isError": True}


def _is_replayed(request: McpRequest, call: CallData) -> bool:
    return request.is_repeat and call.finished_at is not None


def _replay_note(request: McpRequest, call: CallData) -> list[str]:
    if not _is_replayed(request, call):
        return []
    note = (
        f"This is the outcome of an earlier, identical call, made at {call.created_at:%Y-%m-%d %H:%M:%S} UTC. "
        "This request ran nothing new. Only if you mean to run it anew, call again with the same arguments."
    )
    return [note]


def _forwarded(request: McpRequest, call: CallData, result: Json) -> Json:
    given = object_at(result, "_meta")
    meta = apps.forwarded_meta(request.caller.endpoint, call.tool.partition(".")[0], given) if given else {}
    if _is_replayed(request, call):
        meta[_META_KEY] = _call_meta(request, call)
    kept = {key: value for key, value in result.items() if key not in _HOP_BY_HOP_KEYS}
    return kept | {"_meta": meta} if meta else kept


def _raise_refusal(request: McpRequest, call: CallData) -> None:
    """A server's JSON-RPC error passes through, unless it is about our own exchange with that server."""
    refusal = call.refusal
    if refusal and refusal["code"] < 0 and refusal["code"] not in (HEADER_MISMATCH, UNSUPPORTED_PROTOCOL_VERSION):
        status = 400 if refusal["code"] == MISSING_REQUIRED_CLIENT_CAPABILITY else 200
        message = " ".join([refusal["message"], *_replay_note(request, call)])
        raise RpcError(refusal["code"], message, refusal.get("data"), status=status)


def _explanation(request: McpRequest, call: CallData) -> str:
    if call.error:
        return call.error["detail"]
    if call.status not in WAITING:
        return f"The call to {call.tool} is still {call.status}. In a moment, {_HOW_TO_REPEAT}"
    need, url = waiting.describe_wait(request, call)
    return f"{need} Give the user this link: {url}\nOnce they are done, {_HOW_TO_REPEAT}"


def _call_meta(request: McpRequest, call: CallData) -> Json:
    facts = {
        "id": call.id,
        "status": call.status,
        "code": call.error and call.error["code"],
        "approval_id": call.approval_id,
        "url": waiting.describe_wait(request, call)[1] if call.status in WAITING else None,
        "replayed": _is_replayed(request, call),
    }
    return {name: value for name, value in facts.items() if value}
