"""One model turn: metered before it is sent, streamed, and retried when the provider fails."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from functools import partial
from time import monotonic
from typing import Any

from opentelemetry.trace import SpanKind

from app.agent.prompt import ModelReply, Prompt, Tokens
from app.agent.transcript import AssistantEntry
from app.calls.store import access_is_current
from app.core import jsontext, tracing
from app.core.backoff import backoff
from app.core.db.transaction import Changes, UserTransaction
from app.core.ids import now
from app.core.schemas import Problem
from app.llm.errors import ModelError
from app.llm.estimate import OutputEstimate, estimate_input
from app.llm.providers import TeamKey
from app.model_keys import service as model_keys
from app.runs import delays, transcripts
from app.runs.delays import Delayed, StoredDelay
from app.runs.event_schemas import MessageCompleted, Retry
from app.runs.journal import RunJournal
from app.runs.live_text import LiveTurn
from app.runs.models import Run
from app.runs.request_records.recording import RequestRecorder
from app.runs.request_records.schemas import Purpose
from app.runs.toolbox import Toolbox
from app.usage import meter, quotas
from app.usage.meter import Attempt, Charge
from app.usage.schemas import BilledTo
from app.work import events

_MAX_RETRIES = 3
_OVERFLOW = "context_overflow"
_MAX_BACKOFF_SECONDS = 30
_MIN_PARK_SECONDS = 1
"""The sweeper wakes a parked run up to a second late, so a shorter pause is slept."""
_FIRST_CHECKPOINT_SECONDS = 2


def retry_delay(retry: int, *, base: float, retry_after: float | None) -> float:
    """Seconds before retry number `retry`, counted from zero."""
    return backoff(retry, first=base, cap=_MAX_BACKOFF_SECONDS, jitter=(1, 2), at_least=retry_after)


class RunModel:
    """A run's model requests. Each raises `Delayed` if the run must park before it can be made."""

    def __init__(self, journal: RunJournal, toolbox: Toolbox) -> None:
        self._journal = journal
        self._toolbox = toolbox
        self._recorder = RequestRecorder(journal, toolbox)
        self._providers, self._settings = journal.services.providers, journal.services.settings
        self.name = journal.plan.model
        """The model in use. A fallback that takes over stays until the run next waits."""
        self._fallbacks = list(journal.plan.fallback_models)
        self._delay = StoredDelay.model_validate(journal.run.delay) if journal.run.delay else None
        self._has_quota = False
        self._used_team_key = False

    async def take_turn(self, prompt: Prompt) -> ModelReply:
        attempt_id, reply = await self._with_fallbacks(prompt, is_turn=True)
        self._record_turn(attempt_id, reply.entry)
        if reply.ignored_thinking:
            self.warn_of_assumption("thinking_ignored", "is not known to think, so `thinking` was not sent")
        return reply

    async def request(self, prompt: Prompt) -> ModelReply:
        """A feature's own request, such as for a summary. It is metered, but is no turn and is not streamed."""
        return (await self._with_fallbacks(prompt, is_turn=False))[1]

    def warn_of_assumption(self, code: str, what: str) -> None:
        """Adds a warning about the current model to the run, once."""
        provider, _, id = self.name.partition(":")
        fix = f'The operator can say which model it is, with `models = {{"{id}" = "…"}}` in [providers.{provider}].'
        warning, warnings = {"code": code, "detail": f"`{self.name}` {what}. {fix}"}, self._toolbox.warnings
        if warning not in warnings:
            warnings.append(warning)
            run_id = self._journal.run.id
            self._journal.with_next_write(lambda tx: setattr(tx.get_one(Run, run_id), "warnings", [*warnings]))

    async def _with_fallbacks(self, prompt: Prompt, *, is_turn: bool) -> tuple[str, ModelReply]:
        """Tries each model in order. If none answers and any was busy, pauses and starts again from the first."""
        journal, plan = self._journal, self._journal.plan
        busy: list[ModelError] = []
        while True:
            tools = prompt.tools
            if self.name != plan.model:
                tools = await self._toolbox.refit(self._journal.services, self._journal.run.user_id, self.name, tools)
            attempt_id, outcome = await self._with_retries(replace(prompt, tools=tools), is_turn=is_turn)
            if isinstance(outcome, ModelReply):
                self._forget_delay()
                return attempt_id, outcome
            if outcome.code == _OVERFLOW or plan.budget.used_up(journal.spent):
                raise outcome
            busy += [outcome] if outcome.is_busy else []
            if self._used_team_key:  # The operator never pays because a team's own key failed.
                self._fallbacks = [model for model in self._fallbacks if await self._team_key(model)]
            if self._fallbacks and not self._is_worth_a_retry(outcome):
                if is_turn:
                    await self._announce_retry(attempt_id, outcome, 0)
                self.name = self._fallbacks.pop(0)
            elif busy:
                await self._pause(attempt_id, min(busy, key=lambda error: error.retry_after or 0))
                self.name, self._fallbacks, busy = plan.model, list(plan.fallback_models), []
            else:
                raise outcome

    async def _with_retries(self, prompt: Prompt, *, is_turn: bool) -> tuple[str, ModelReply | ModelError]:
        """Retries a failed request a few times, without parking. A busy provider is left to the caller."""
        journal, retry = self._journal, 0
        while True:
            attempt_id, outcome = await self._attempt(self.name, prompt, is_turn=is_turn)
            if isinstance(outcome, ModelReply) or outcome.is_busy or not outcome.retryable:
                return attempt_id, outcome
            if retry == _MAX_RETRIES or journal.plan.budget.used_up(journal.spent):
                return attempt_id, outcome
            delay = retry_delay(retry, base=self._settings.retry_seconds, retry_after=None)
            if is_turn:
                await self._announce_retry(attempt_id, outcome, delay)
            await asyncio.sleep(delay)
            retry += 1

    def _is_worth_a_retry(self, error: ModelError) -> bool:
        """Whether a busy model gets another try before a fallback takes over."""
        is_soon = (error.retry_after or 0) < min(_MAX_BACKOFF_SECONDS, self._seconds_left)
        return error.is_busy and is_soon and (self._delay.pauses if self._delay else 0) < _MAX_RETRIES

    @property
    def _seconds_left(self) -> float:
        """How much longer the run will wait for a busy provider."""
        since = self._delay and self._delay.busy_since
        return self._settings.provider_wait_seconds - ((now() - since).total_seconds() if since else 0)

    async def _pause(self, attempt_id: str, error: ModelError) -> None:
        if (left := self._seconds_left) <= (error.retry_after or 0):
            limit = f"{self._settings.provider_wait_seconds:g} s (DEPUTIZE_PROVIDER_WAIT_SECONDS)"
            raise ModelError(error.code, f"{error.detail} A run waits for a busy provider for at most {limit}.")
        since, pauses = (self._delay.busy_since, self._delay.pauses) if self._delay else (None, 0)
        seconds = min(retry_delay(pauses, base=self._settings.retry_seconds, retry_after=error.retry_after), left)
        self._delay = StoredDelay(
            code=error.code,
            detail=error.detail,
            until=now() + timedelta(seconds=seconds),
            busy_since=since or now(),
            pauses=pauses + 1,
        )
        self._journal.with_next_write(partial(self._emit_retry, attempt_id, error, seconds))
        if seconds >= _MIN_PARK_SECONDS:
            raise Delayed(delays.PROVIDER, self._delay)
        await self._journal.flush()
        await asyncio.sleep(seconds)

    def _forget_delay(self) -> None:
        journal, self._delay = self._journal, None
        if journal.run.delay:
            journal.run.delay = None
            journal.with_next_write(lambda tx: setattr(tx.get_one(Run, journal.run.id), "delay", None))

    async def _attempt(self, model: str, prompt: Prompt, *, is_turn: bool) -> tuple[str, ModelReply | ModelError]:
        journal = self._journal
        estimate = self._charge(model, Tokens(input=estimate_input(prompt), estimated=True))
        team_key = await self._team_key(model)
        self._used_team_key = team_key is not None
        attempt = await self._open_attempt(model, estimate, prompt, "turn" if is_turn else "summary")
        attempt_id = attempt.id
        began, output = monotonic(), OutputEstimate(prompt.settings.max_tokens)
        outcome: ModelReply | ModelError | None = None
        with journal.services.live_turns.streaming(journal.run, attempt_id, shown=is_turn) as live:
            checkpoints = journal.services.tasks.spawn(
                self._keep_estimate_fresh(model, attempt_id, estimate.tokens, output)
            )
            try:
                outcome = await self._stream(model, prompt, live, output, team_key)
            except ModelError as error:
                outcome = error
                self._recorder.record_error(attempt_id, error)
            finally:
                checkpoints.cancel()
                tokens = outcome.tokens if outcome else _tokens_so_far(estimate.tokens, output)
                if outcome is None and is_turn:
                    journal.partial_turn = transcripts.stopped_turn(model, live.text("text"))
                ended = "completed" if isinstance(outcome, ModelReply) else "failed" if outcome else "interrupted"
                self._settle(attempt, self._charge(model, tokens), ended, round((monotonic() - began) * 1000))
        return attempt_id, outcome

    async def _team_key(self, model: str) -> TeamKey | None:
        """The key of the team that the run began in. It is read each time, unless the cache shows there is none."""
        services, run, provider = self._journal.services, self._journal.run, model.partition(":")[0]
        if run.team_id is None:
            return None
        access = await services.access_cache.recent(run.user_id)
        may_have_one = provider in access.team_keys or access.team_id != run.team_id
        return await model_keys.open_key(services, run.team_id, provider) if may_have_one else None

    async def _stream(
        self, model: str, prompt: Prompt, live: LiveTurn, output: OutputEstimate, team_key: TeamKey | None
    ) -> ModelReply:
        provider, _, id = model.partition(":")
        about = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": id}
        with tracing.span(f"chat {id}", about, kind=SpanKind.CLIENT) as span:
            reply = await self._providers.models.stream(model, prompt, live.add, output, team_key)
            span.set_attribute("gen_ai.usage.input_tokens", reply.tokens.total - reply.tokens.output)
            span.set_attribute("gen_ai.usage.output_tokens", reply.tokens.output)
            return reply

    async def _open_attempt(self, model: str, estimate: Charge, prompt: Prompt, purpose: Purpose) -> Attempt:
        """Stores the request's usage record before it is sent. Raises if a quota refuses it or has no room."""
        journal, max_tokens = self._journal, prompt.settings.max_tokens
        run, access = journal.run, await journal.services.access_cache.recent(journal.run.user_id)
        if access.is_suspended and (await journal.services.access_cache.verified(run.user_id)).is_suspended:
            raise delays.for_suspended_team()
        max_charge = self._charge(model, replace(estimate.tokens, output=max_tokens or quotas.DEFAULT_OUTPUT_HOLD))
        billed_to: BilledTo = "team" if self._used_team_key else "deployment"
        attempt = Attempt(run.source, model, run.agent, estimate, max_charge, billed_to)
        request = self._recorder.describe(attempt.id, prompt, purpose, access, tokens=estimate.tokens.input)

        def open_attempt(changes: Changes) -> None:
            meter.open_attempt(changes, attempt, holder=journal.services.heartbeat.id)
            self._recorder.stage(changes, request)

        def open_if_admitted(tx: UserTransaction) -> Exception | None:
            try:
                meter.admit_attempt(tx, attempt)
            except (quotas.QuotaHeld, quotas.QuotaExceeded) as refusal:
                return refusal  # The pending writes must still commit, since they free the last attempt's hold.
            open_attempt(tx)
            return None

        self._has_quota = access.quotas.limit_models
        # The cached quotas are those of the user's team, and a run keeps the team that it began in.
        is_unlimited = not self._has_quota and access.team_id == run.team_id
        is_current = access_is_current(run.user_id, access.versions)
        try_write = journal.try_open_turn if purpose == "turn" else journal.try_conditional_write
        is_stored = is_unlimited and await try_write(open_attempt, is_current)
        if purpose == "turn":
            await journal.require_all_read()
        refusal = None if is_stored else await journal.write(open_if_admitted, also_lock=access.quotas.model_locks)
        if refusal is None:
            self._recorder.note_stored(access)
            return attempt
        if isinstance(refusal, quotas.QuotaHeld):
            hold = {"tokens": max_charge.tokens.total, "cost_usd": max_charge.cost or 0}
            fields = {
                "code": "quota_held",
                "detail": refusal.detail,
                "until": None,
                "hold": hold,
                "billed_to": billed_to,
            }
            delay = StoredDelay.model_validate(dict(self._delay or {}) | fields)
            raise Delayed(delays.quota_key(refusal.payer.id), delay)
        raise refusal

    def _settle(self, attempt: Attempt, charge: Charge, outcome: str, ms: int) -> None:
        journal = self._journal
        journal.spent.tokens += charge.tokens.total
        journal.spent.cost_usd += charge.cost or 0
        journal.stage(partial(meter.settle_attempt, attempt=attempt, charge=charge, outcome=outcome, ms=ms), charge)
        if self._has_quota:
            journal.stage(partial(quotas.announce_room, owner=journal.run.owner))

    async def _keep_estimate_fresh(self, model: str, attempt_id: str, estimate: Tokens, output: OutputEstimate) -> None:
        """A cancel or a crash is billed at the stored estimate. Doubling the pause keeps the writes few."""
        journal, pause = self._journal, _FIRST_CHECKPOINT_SECONDS
        while True:
            await asyncio.sleep(pause)
            charge, pause = self._charge(model, _tokens_so_far(estimate, output)), pause * 2
            await journal.services.db.write_for(
                journal.run.user_id, partial(meter.revise_attempt, id=attempt_id, charge=charge)
            )

    def _record_turn(self, attempt_id: str, entry: AssistantEntry) -> None:
        shown: dict[str, Any] = jsontext.clean(
            entry.model_dump(include={"content", "stop_reason"}) | {"text": entry.text}
        )
        completed = MessageCompleted(attempt_id=attempt_id, **shown)
        self._journal.spent.turns += 1
        self._journal.stage(partial(events.emit, source=self._journal.run.source, data=completed))

    async def _announce_retry(self, attempt_id: str, error: ModelError, delay: float) -> None:
        await self._journal.write(partial(self._emit_retry, attempt_id, error, delay))

    def _emit_retry(self, attempt_id: str, error: ModelError, delay: float, tx: UserTransaction) -> None:
        problem = Problem(code=error.code, detail=error.detail)
        retry = Retry(attempt_id=attempt_id, error=problem, delay_seconds=round(delay, 3))
        events.emit(tx, self._journal.run.source, retry)

    def _charge(self, model: str, tokens: Tokens) -> Charge:
        return Charge(tokens, self._providers.prices.cost(model, tokens))


def _tokens_so_far(estimate: Tokens, output: OutputEstimate) -> Tokens:
    return Tokens(estimate.input, output.tokens, estimated=True)
