"""Polls the tasks that servers run for calls, and stores what comes of each. A run is woken only if it must act.

Between polls a task is a row and a timer. The process that started it polls it, and another takes over when that one
has gone. Every write checks the call's epoch and the task's process, so a poll that comes late changes nothing.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

import structlog
from sqlalchemy import func
from sqlmodel import Session, col, select

from app.calls import records, task_cancellation, tasks
from app.calls.authorization import CallRefusal, of_sent_call
from app.calls.context import CallContext
from app.calls.deps import CallServices
from app.calls.models import Call, UpstreamTask
from app.calls.sending import CallSender, has_after_hooks
from app.connections.client import ClientOutcome, UpstreamClient, open_client
from app.connections.reauthorization import NeedsAuthorization
from app.core.backoff import backoff
from app.core.db.transaction import UserTransaction
from app.core.errors import Unavailable
from app.core.ids import now
from app.core.lease import is_alive
from app.core.queue.bus import Message
from app.core.scheduler import is_any_due
from app.core.shares import Shares, Tenant
from app.upstream.large_replies import LargeReplySlot
from app.upstream.messages import Lost, NotSent, Refused, TaskState
from app.upstream.tasks import TaskRequests, is_final
from app.work.leases import LeaseLost

log = structlog.get_logger()

_MAX_POLLS, _MAX_POLLS_PER_USER = 200, 10
_DEFAULT_SECONDS, _MIN_SECONDS, _MAX_SECONDS = 1, 0.1, 300
_SECONDS_PER_SECOND_OF_AGE, _MAX_SECONDS_FOR_AGE = 0.05, 10
_POLLS_PER_USER_AND_SECOND = 20
_MAX_RETRY_SECONDS = 60
_PAUSED_SECONDS = 10
_MAX_FAILED_CANCELS = 8
_TIMER_SLACK_SECONDS = 0.005

_Change = Callable[[UserTransaction, Call, UpstreamTask], float | None]
"""Changes a call that still waits for its task. It may return the seconds until the next poll."""


class TaskPoller:
    def __init__(self, services: CallServices) -> None:
        self._services = services
        self._slots = Shares(_MAX_POLLS, per_user=_MAX_POLLS_PER_USER)
        self._polling: set[str] = set()
        self._is_checking = self._must_check_again = False

    def on_due(self, message: Message) -> None:
        """A hint. The periodic `check` finds whatever it misses."""
        delay = message["seconds"] + _TIMER_SLACK_SECONDS
        asyncio.get_running_loop().call_later(delay, self._check_soon, context=Context())

    async def check(self) -> None:
        services = self._services
        if not await is_any_due(services.db, UpstreamTask.poll_at):
            return
        for id, user_id, team_id in await services.db.read(self._due):
            tenant = Tenant(user_id, team_id)
            if id not in self._polling and not services.tasks.stopping.is_set() and self._slots.try_acquire(tenant):
                self._polling.add(id)
                services.tasks.spawn(self._poll(id, tenant))

    def _due(self, session: Session) -> Sequence[Any]:
        heartbeat, process_id = self._services.heartbeat, col(UpstreamTask.process_id)
        is_ours = process_id == heartbeat.id
        users_in_turn = func.row_number().over(
            partition_by=col(UpstreamTask.user_id), order_by=col(UpstreamTask.poll_at)
        )
        due = (
            select(UpstreamTask.id, UpstreamTask.user_id, Call.team_id)
            .outerjoin(Call, col(Call.id) == UpstreamTask.call_id)
            .where(UpstreamTask.poll_at <= now(), col(UpstreamTask.id).not_in(self._polling))
            .where(is_ours | ~is_alive(process_id) if heartbeat.may_take_over else is_ours)
        )
        return session.exec(due.order_by(users_in_turn).limit(_MAX_POLLS)).all()

    def _check_soon(self) -> None:
        self._must_check_again = True
        if not (self._is_checking or self._services.tasks.stopping.is_set()):
            self._is_checking = True
            self._services.tasks.spawn(self._check_until_current())

    async def _check_until_current(self) -> None:
        try:
            while self._must_check_again:
                self._must_check_again = False
                await self.check()
        finally:
            self._is_checking = False

    async def _poll(self, id: str, tenant: Tenant) -> None:
        try:
            if task := await self._take(id):
                await _Poll(self._services, task).run()
        finally:
            self._polling.remove(id)
            self._slots.release(tenant)
        self._check_soon()

    async def _take(self, id: str) -> UpstreamTask | None:
        db, heartbeat = self._services.db, self._services.heartbeat

        def take_over(tx: UserTransaction) -> UpstreamTask | None:
            if (task := tx.get(UpstreamTask, id)) is None or heartbeat.holds(tx, task.process_id, id):
                return None
            task.process_id = heartbeat.id
            return task

        if (seen := await db.get(UpstreamTask, id)) is None or seen.poll_at > now():
            return None
        return seen if seen.process_id == heartbeat.id else await db.write_for(seen.user_id, take_over)


class _Poll:
    def __init__(self, services: CallServices, task: UpstreamTask) -> None:
        self._services, self._task = services, task

    async def run(self) -> None:
        call = await self._services.db.get(Call, self._task.call_id)
        is_wanted = call is not None and tasks.is_call_of(self._task, call)
        try:
            await (self._follow(call) if call and is_wanted else self._cancel())
        except Exception as error:
            if isinstance(error, Unavailable):
                log.warning("task not polled", call_id=self._task.call_id, code=error.code)
            else:
                log.exception("task not polled", call_id=self._task.call_id)
            await (self._store(call, self._retry_later(None)) if call and is_wanted else self._retry_cancel())

    async def _follow(self, call: Call) -> None:
        services = self._services
        access = await services.access_cache.verified(call.user_id)
        # `tasks.resume` asks for a poll when a call that was woken is parked again.
        if access.is_suspended or call.parked_on is None or call.status == "awaiting_authorization":
            return await self._store(call, lambda tx, call, task: _PAUSED_SECONDS)
        authorization = await of_sent_call(services, access, call, self._task.flow_session_id)
        if isinstance(authorization, CallRefusal):
            code, reason = authorization.code, authorization.detail
            return await self._store(call, lambda tx, call, task: tasks.give_up(tx, call, code, reason))
        answers = call.answers if not tasks.open_questions(call) else None
        client = await open_client(services, authorization.subject.connection, call.user_id)
        with LargeReplySlot(services.pool.large_replies, call.user_id) as slot:
            handle = tasks.handle_of(services.sealer, self._task)
            requests = TaskRequests(handle, services.settings.call_timeout_seconds, slot)
            step = (
                partial(requests.answer, answers=answers)
                if answers
                else partial(requests.poll, knows_questions=bool(call.questions), answered=self._task.answered)
            )
            outcome = await client.exchange(step) if isinstance(client, UpstreamClient) else client
            if isinstance(outcome, TaskState) or not is_final(outcome):
                return await self._store(call, self._change_for(outcome, sent_answers=bool(answers)))
            sender, seconds = CallSender(CallContext(services, call, is_stored=True)), self._age
            with suppress(LeaseLost):  # The call was woken or cancelled meanwhile, and either asks for another poll.
                await sender.settle(authorization, outcome, seconds, slot)
                await task_cancellation.forget(services.db, self._task)
        return None

    def _change_for(self, outcome: ClientOutcome, *, sent_answers: bool) -> _Change:
        if isinstance(outcome, NeedsAuthorization):
            return lambda tx, call, task: tasks.await_authorization(tx, call, task, outcome)
        if not isinstance(outcome, TaskState):
            return self._retry_later(outcome)

        def note(tx: UserTransaction, call: Call, task: UpstreamTask) -> float | None:
            # A status can quote what a hook is there to remove.
            message = None if has_after_hooks(self._services.config, call.own_name) else outcome.message
            if message or task.failures:
                tasks.report(tx, call, message)
            task.failures = 0
            if sent_answers:
                tasks.note_answers_sent(call, task)
            tasks.note_state(tx, call, task, outcome)
            return self._interval(tx, tasks.FIRST_POLL_SECONDS if sent_answers else outcome.poll_seconds)

        return note

    def _retry_later(self, failure: ClientOutcome | None) -> _Change:
        def note(tx: UserTransaction, call: Call, task: UpstreamTask) -> float:
            task.failures += 1
            why = f" ({failure.code})" if isinstance(failure, Lost | NotSent | Refused) else ""
            tasks.report(tx, call, f"The task cannot be reached at the moment{why}. We keep trying.")
            pause = backoff(task.failures - 1, first=0.5, cap=_MAX_RETRY_SECONDS, jitter=(0.75, 1))
            match failure:
                case Refused(429, _, {"retry_after": int(asked)}):
                    pause = max(pause, asked)
            return self._interval(tx, pause)

        return note

    def _interval(self, session: Session, asked: float | None) -> float:
        """The server's interval, lengthened for a task that is old, and for a user who has many."""
        count = session.exec(select(func.count()).where(UpstreamTask.user_id == self._task.user_id)).one()
        for_age = min(self._age * _SECONDS_PER_SECOND_OF_AGE, _MAX_SECONDS_FOR_AGE)
        return min(
            max(asked or _DEFAULT_SECONDS, _MIN_SECONDS, for_age, count / _POLLS_PER_USER_AND_SECOND), _MAX_SECONDS
        )

    @property
    def _age(self) -> float:
        return (now() - self._task.created_at).total_seconds()

    async def _store(self, seen: Call, change: _Change) -> None:
        def apply(tx: UserTransaction) -> None:
            task, call = tx.get(UpstreamTask, self._task.id), tx.get(Call, seen.id)
            if task is None or task.process_id != self._services.heartbeat.id:
                return
            if call is None or call.epoch != seen.epoch:
                records.poll_task_in(tx, task, 0)
                return
            seconds = change(tx, call, task)
            seconds_left = (task.expires_at - now()).total_seconds()
            if call.finished_at is None and seconds_left <= 0:
                limit = round((task.expires_at - task.created_at).total_seconds())
                reason = f"The task did not end within {limit:,} s (DEPUTIZE_MAX_TASK_SECONDS, or the tool's timeout)."
                tasks.give_up(tx, call, "task_timeout", reason)
            if call.finished_at is None:
                records.poll_task_in(tx, task, min(seconds or _DEFAULT_SECONDS, seconds_left))

        await self._services.db.write_for(seen.user_id, apply)

    async def _cancel(self) -> None:
        if await task_cancellation.send(self._services, self._task):
            await task_cancellation.forget(self._services.db, self._task)
        else:
            await self._retry_cancel()

    async def _retry_cancel(self) -> None:
        def apply(tx: UserTransaction) -> None:
            if (task := tx.get(UpstreamTask, self._task.id)) is None:
                return
            task.failures += 1
            if task.failures >= _MAX_FAILED_CANCELS:
                tx.delete(task)
            else:
                records.poll_task_in(tx, task, backoff(task.failures, first=1, cap=_MAX_SECONDS))

        await self._services.db.write_for(self._task.user_id, apply)
