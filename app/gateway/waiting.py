"""Holds a request while its call waits for a person, and puts the call's questions to the client.

The client may answer a server's request for input. It can never approve a call: it only gets the approval's link.
"""

import asyncio
import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from time import monotonic
from typing import Any

from pydantic import ValidationError

from app.auth.service import revoked_while_waiting
from app.calls import direct, inputs
from app.calls.approval_text import describe_approval
from app.calls.models import WAITING, Call, CallData
from app.calls.schemas import InputAnswer, Wait, waits_of
from app.core.errors import Conflict, DeputizeError, Invalid, RateLimited
from app.core.jsontext import Json
from app.core.sealing import associated_data
from app.gateway import deduplication, rpc
from app.gateway.request import McpRequest
from app.upstream.jsonrpc import notification
from app.upstream.messages import object_at
from app.work import leases

_SEALED = re.compile(r"v\d+\.\w+\.[A-Za-z0-9+/]+={0,2}")
_PROGRESS_SECONDS = 2.0
_SILENT_HOLD_SECONDS = 3.0
"""The OpenAI Agents SDK gives up after five, and its model would not learn that the call may still run."""
_ELICIT = "elicitation/create"


@dataclass(frozen=True)
class Elicitation:
    key: str
    params: Json
    """The params of an `elicitation/create`."""
    is_ours: bool
    """True for a link to our own page, where the person approves or reconnects. The client's answer decides nothing."""

    @property
    def mode(self) -> str:
        return "url" if "url" in self.params else "form"


def open_questions(request: McpRequest, call: CallData) -> list[Elicitation]:
    return [_question(request, call, wait) for wait in waits_of(call)]


def _question(request: McpRequest, call: CallData, wait: Wait) -> Elicitation:
    if wait.key is None:
        need, url = describe_wait(request, call)
        message = "\n".join([need, *describe_approval(wait.model_dump())])
        return Elicitation(
            wait.approval_id or "reconnect", {"mode": "url", "message": message, "url": url}, is_ours=True
        )
    asked = {"mode": "url", "url": wait.url} if wait.url else {"requestedSchema": wait.schema_}
    return Elicitation(wait.key, {"message": wait.prompt, **asked}, is_ours=False)


def describe_wait(request: McpRequest, call: CallData) -> tuple[str, str]:
    """A sentence that says what the call waits for, and the URL where a person deals with it."""
    base, connection = request.services.settings.public_url, call.tool.partition(".")[0]
    if call.status == "awaiting_approval":
        return f"The call to {call.tool} is waiting for approval.", f"{base}/approvals/{call.approval_id}"
    if call.status == "awaiting_authorization":
        who = "an admin of the user's team" if call.on_team_connection else "the user"
        need = f"The call to {call.tool} is waiting for {who} to reconnect {connection}."
        return need, f"{base}/connect/{call.connection_id}"
    need = f"The call to {call.tool} is waiting for the user to answer a question of {connection}."
    return need, f"{base}/questions/{call.id}"


async def forward_answer(request: McpRequest, call: CallData, key: str, response: Any) -> Call:
    """Answers a server's request for input. Adding the `approvals` scope is safe: `inputs.answer` cannot approve."""
    principal = request.caller.principal
    try:
        given = response if isinstance(response, dict) else {}
        body = InputAnswer.model_validate({"key": key, "action": given.get("action"), "content": given.get("content")})
        return await inputs.answer(request.services, replace(principal, scopes=frozenset({"approvals"})), call.id, body)
    except ValidationError:
        raise rpc.bad_params(f"The answer to `{key}` needs an `action`: accept, decline or cancel.") from None
    except Invalid as error:
        raise rpc.bad_params(error.detail) from None
    except Conflict:  # Someone answered elsewhere.
        return await direct.get(request.services.db, principal, call.id)


@dataclass(frozen=True)
class RequestState:
    """A modern client's `requestState`. It is sealed, and valid only for the same credential and request."""

    call_id: str
    attempts: int
    """Distinguishes one round of questions from the next."""
    links_shown: list[str]
    is_repeat: bool

    def seal(self, request: McpRequest, fingerprint: str) -> str:
        return request.services.sealer.seal(json.dumps(asdict(self)), _state_associated_data(request, fingerprint))

    @classmethod
    def of(cls, request: McpRequest, fingerprint: str) -> "RequestState | None":
        if (sealed := request.params.get("requestState")) is None or not request.is_modern:
            return None
        refusal = rpc.bad_params("`requestState` is not one that this request was given. Call again without it.")
        if not isinstance(sealed, str) or not _SEALED.fullmatch(sealed):
            raise refusal
        try:
            return cls(**json.loads(request.services.sealer.open(sealed, _state_associated_data(request, fingerprint))))
        except (ValueError, DeputizeError):
            raise refusal from None


def _state_associated_data(request: McpRequest, fingerprint: str) -> bytes:
    return associated_data("gateway", "request_state", fingerprint, request.caller.user_id)


class InputNeeded(Exception):
    """Carries an `input_required` result, which asks a modern client to repeat the request with answers."""

    def __init__(self, result: Json) -> None:
        self.result = result


def _hold_seconds(request: McpRequest) -> float:
    """A client that cannot be told what its call waits for, by progress or by a link, is answered soon."""
    if (asked := request.caller.endpoint.hold_seconds) is not None:
        return asked
    seconds = request.services.settings.gateway_hold_seconds
    can_be_told = request.progress_token is not None or request.can_show("url")
    return seconds if can_be_told else min(seconds, _SILENT_HOLD_SECONDS)


class CallHold:
    """Holds the client's request open, and sends progress, until the call ends or the hold time is up."""

    def __init__(self, request: McpRequest, call: CallData, fingerprint: str, state: RequestState | None) -> None:
        self._request, self._services = request, request.services
        self._call, self._fingerprint, self._state = call, fingerprint, state
        self._links_shown = set(state.links_shown if state else ())
        self._until = monotonic() + _hold_seconds(request)
        self._has_stored_fingerprint = False

    async def wait(self) -> CallData:
        request, caller, began = self._request, self._request.caller, monotonic()
        if request.is_modern:
            await self._apply_answers()
        while await self._step():
            pass
        is_in_doubt = not self._services.authenticator.cache.is_current(began)
        if is_in_doubt and not await caller.is_still_authenticated() and caller.principal.seconds_left:
            raise revoked_while_waiting()
        if not self._call.finished_at:
            if not request.wants_task:  # Its task tells such a client which call is its own.
                await self._store_fingerprint()
        # A write that was cancelled too late may have run, so a repeat must be told of it.
        elif not request.is_abandoned or (request.is_cancelled and self._call.status == "cancelled"):
            await deduplication.mark_collected(self._services.db, self._call.user_id, self._fingerprint, self._call.id)
        else:
            request.uncollected = self._fingerprint, self._call.id
        return self._call

    async def _step(self) -> bool:
        """Waits for one change, or asks the client one question. Returns whether to keep holding the request."""
        request, call = self._request, self._call
        if call.finished_at or self._is_over or (call.is_task and request.wants_task):
            return False
        if call.status not in WAITING:
            return await self._wait_for_change(self._until + self._services.settings.call_timeout_seconds)
        asked = open_questions(request, call)
        showable = [each for each in asked if request.can_show(each.mode) and each.key not in self._links_shown]
        if request.wants_task and (not showable or showable[0].is_ours):
            return False  # Only a question that the client can answer at once is worth another round.
        # A client that is answering a server's question knows which call is its own. Any other can only repeat it.
        if not self._has_stored_fingerprint and (not showable or showable[0].is_ours):
            await self._store_fingerprint()
            return True
        if not showable:
            return await self._wait_for_change(self._until)
        self._links_shown |= {each.key for each in showable if each.is_ours}
        if request.is_modern:
            raise InputNeeded(self._input_required(showable))
        return await self._ask(showable[0])

    @property
    def _is_over(self) -> bool:
        """Whether to stop waiting. An older client that left may resume, and a cancelled call is about to end."""
        request = self._request
        has_left = request.is_modern and request.is_abandoned and not request.is_cancelled
        return has_left or not request.caller.principal.seconds_left or self._services.tasks.stopping.is_set()

    async def _store_fingerprint(self) -> None:
        if self._has_stored_fingerprint:
            return
        self._has_stored_fingerprint, call, principal = True, self._call, self._request.caller.principal
        first = await deduplication.remember(self._services.db, call.user_id, self._fingerprint, call.id)
        is_unsent = call.parked_on and not call.in_flight
        if first != call.id and is_unsent and (earlier := await self._services.db.get(Call, first)):
            await direct.cancel(self._services.db, principal, call.id)
            self._call, self._request.is_repeat = earlier, True

    async def _wait_for_change(self, until: float) -> bool:
        """Waits for the call to change. False when time is up, and at once if the user has too many streams open."""
        seen = self._call.status, self._call.epoch, self._call.answers, self._call.progress

        def has_changed(call: CallData) -> bool:
            return (call.status, call.epoch, call.answers, call.progress) != seen

        with suppress(RateLimited), self._services.streams.open(self._call.user_id) as stream:
            self._request.on_abandoned.append(lambda _: stream.inbox.put({}))
            reporting = asyncio.create_task(self._report_waiting())
            try:
                self._call = await leases.wait_until(
                    self._services,
                    Call,
                    self._call,
                    lambda call: has_changed(call) or self._is_over,
                    seconds=min(until - monotonic(), self._request.caller.principal.seconds_left),
                    inbox=stream.inbox,
                )
            finally:
                reporting.cancel()
        return has_changed(self._call)

    async def _report_waiting(self) -> None:
        request, call = self._request, self._call
        while (call.status in WAITING or call.is_task) and request.progress_token is not None:
            said = (call.progress or {}).get("message") or f"{call.tool} is running."
            request.report_waiting(" ".join(describe_wait(request, call)) if call.status in WAITING else said)
            await asyncio.sleep(_PROGRESS_SECONDS)

    def _input_required(self, asked: list[Elicitation]) -> Json:
        state = RequestState(self._call.id, self._call.attempts, sorted(self._links_shown), self._request.is_repeat)
        return {
            "resultType": "input_required",
            "inputRequests": {each.key: {"method": _ELICIT, "params": each.params} for each in asked},
            "requestState": state.seal(self._request, self._fingerprint),
        }

    async def _apply_answers(self) -> None:
        request = self._request
        if self._state and self._state.attempts != self._call.attempts:
            return
        responses = rpc.optional_object(request.params, "inputResponses")
        for question in open_questions(request, self._call):
            if question.key in responses:
                await self._apply_answer(question, responses[question.key])

    async def _apply_answer(self, question: Elicitation, response: object) -> None:
        self._until = monotonic() + _hold_seconds(self._request)
        if not question.is_ours:
            self._call = await forward_answer(self._request, self._call, question.key, response)
        elif not isinstance(response, dict) or response.get("action") != "accept":
            self._until = monotonic()  # The user is not going to the page now.

    async def _ask(self, question: Elicitation) -> bool:
        """Sends an older client an elicitation while its request stays open."""
        request, visit = self._request, {"elicitationId": f"{self._call.id}/{question.key}"}
        params = question.params | visit if question.mode == "url" else question.params
        seconds = _hold_seconds(request) if question.is_ours else self._services.settings.held_input_seconds
        assert request.channel is not None
        assert request.notify is not None
        with self._services.message_router.asking(request.channel.id, request.notify, _ELICIT, params) as answer:
            changed = asyncio.create_task(self._wait_for_change(monotonic() + seconds))
            either: list[asyncio.Future[Any]] = [answer, changed]
            try:
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            finally:
                changed.cancel()
        if not answer.done():
            return changed.result()
        await self._apply_answer(question, object_at(answer.result(), "result") or {"action": "cancel"})
        if question.is_ours and self._call.status in WAITING and await self._wait_for_change(self._until):
            request.notify(notification("notifications/elicitation/complete", visit))
        return True
