"""Keeps a client company while its call waits for a person."""

import asyncio
from time import monotonic
from typing import Any

from app.calls import direct
from app.calls.models import WAITING, Call
from app.gateway import questions, rpc, uncollected
from app.gateway.questions import Question, State
from app.gateway.request import Request
from app.gateway.switchboard import Switchboard
from app.upstream.exchange import Json
from app.upstream.messages import notification, object_at
from app.work import watching

HOLD_SECONDS = 25.0
"""A link's dialog and the hold after it must fit in the minute after which many clients give up."""
_PULSE_SECONDS = 2.0
_ELICIT = "elicitation/create"


class InputNeeded(Exception):
    """A modern client is to repeat the request with answers."""

    def __init__(self, result: Json) -> None:
        self.result = result


class Hold:
    def __init__(self, request: Request, call: Call, fingerprint: str, state: State | None) -> None:
        self._request, self._rt = request, request.rt
        self._call, self._fingerprint, self._state = call, fingerprint, state
        self._links_shown = set(state.links_shown if state else ())
        self._until = monotonic() + HOLD_SECONDS
        self._is_kept = False

    async def to_the_end(self) -> Call:
        request = self._request
        if request.terms.is_modern:
            await self._take_answers()
        while await self._step():
            pass
        if not self._call.finished_at:
            await self._keep()
        # A write that was cancelled too late may have run, so a repeat must be told of it.
        elif not request.is_abandoned or (request.is_cancelled and self._call.status == "cancelled"):
            await uncollected.collect(self._rt, self._call.user_id, self._fingerprint, self._call.id)
        else:
            request.owed = self._fingerprint, self._call.id
        return self._call

    async def _step(self) -> bool:
        request, call = self._request, self._call
        if call.finished_at or self._is_over:
            return False
        if call.status not in WAITING:
            return await self._watch(self._until + self._rt.settings.call_timeout_seconds)
        open_ones = questions.questions_of(request, call)
        showable = [each for each in open_ones if request.can_show(each.mode) and each.key not in self._links_shown]
        # A client that is answering a server's question knows which call is its own. Any other can only repeat it.
        if not self._is_kept and (not showable or showable[0].is_ours):
            await self._keep()
            return True
        if not showable:
            return await self._watch(self._until)
        self._links_shown |= {each.key for each in showable if each.is_ours}
        if request.terms.is_modern:
            raise InputNeeded(self._input_required(showable))
        return await self._ask(showable[0])

    @property
    def _is_over(self) -> bool:
        """An older client may come back for the rest of a broken stream. A cancelled call is about to end."""
        request = self._request
        has_left = request.terms.is_modern and request.is_abandoned and not request.is_cancelled
        return has_left or self._rt.stopping.is_set()

    async def _keep(self) -> None:
        if self._is_kept:
            return
        self._is_kept, call, principal = True, self._call, self._request.caller.principal
        first = await uncollected.keep(self._rt, call.user_id, self._fingerprint, call.id)
        if first != call.id and call.parked_on and (twin := await self._rt.db.get(Call, first)):
            await direct.cancel(self._rt, principal, call.id)
            self._call = twin

    async def _watch(self, until: float) -> bool:
        """Waits for the call to change, with a report of progress now and then. False when time is up."""
        seen = self._call.status, self._call.epoch, self._call.answers
        while not self._is_over and (left := until - monotonic()) > 0:
            if self._call.status in WAITING:
                self._request.report_waiting(" ".join(questions.need_of(self._request, self._call)))
            self._call = await watching.until(
                self._rt,
                self._call,
                lambda call: (call.status, call.epoch, call.answers) != seen,
                seconds=min(left, _PULSE_SECONDS),
            )
            if (self._call.status, self._call.epoch, self._call.answers) != seen:
                return True
        return False

    def _input_required(self, asked: list[Question]) -> Json:
        state = State(self._call.id, self._call.attempts, sorted(self._links_shown))
        return {
            "resultType": "input_required",
            "inputRequests": {each.key: {"method": _ELICIT, "params": each.params} for each in asked},
            "requestState": state.seal(self._request, self._fingerprint),
        }

    async def _take_answers(self) -> None:
        request = self._request
        if self._state and self._state.attempts != self._call.attempts:
            return
        responses = rpc.optional_object(request.params, "inputResponses")
        for question in questions.questions_of(request, self._call):
            if question.key in responses:
                await self._take(question, responses[question.key])

    async def _take(self, question: Question, response: object) -> None:
        self._until = monotonic() + HOLD_SECONDS
        if not question.is_ours:
            self._call = await questions.pass_on(self._request, self._call, question.key, response)
        elif not isinstance(response, dict) or response.get("action") != "accept":
            self._until = monotonic()  # The user is not going to the page now.

    async def _ask(self, question: Question) -> bool:
        """An older client is asked while its request stays open."""
        request, visit = self._request, {"elicitationId": f"{self._call.id}/{question.key}"}
        params = question.params | visit if question.mode == "url" else question.params
        seconds = HOLD_SECONDS if question.is_ours else self._rt.settings.held_input_seconds
        with self._rt.shared(Switchboard).asking(request, _ELICIT, params) as answer:
            changed = asyncio.create_task(self._watch(monotonic() + seconds))
            either: list[asyncio.Future[Any]] = [answer, changed]
            try:
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            finally:
                changed.cancel()
        if not answer.done():
            return changed.result()
        await self._take(question, object_at(answer.result(), "result") or {"action": "cancel"})
        if question.is_ours and request.tell and self._call.status in WAITING and await self._watch(self._until):
            request.tell(notification("notifications/elicitation/complete", visit))
        return True
