"""One model turn: metered before it is sent, streamed, and retried when the provider fails."""

import asyncio
import random
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from opentelemetry.trace import SpanKind

from app.agent.prompt import ModelReply, Prompt, Tokens
from app.agent.transcript import AssistantEntry
from app.core import jsontext, tracing
from app.core.backoff import backoff
from app.core.db.transaction import UserTransaction
from app.core.schemas import Problem
from app.llm.errors import ModelError
from app.llm.estimate import OutputEstimate, estimate_input
from app.runs import transcripts
from app.runs.event_schemas import MessageCompleted, Retry
from app.runs.journal import RunJournal
from app.runs.models import Run
from app.runs.streams import LiveTurn
from app.runs.toolbox import Toolbox
from app.usage import meter, quotas
from app.usage.meter import Charge
from app.work import events

_MAX_RETRIES = 3
_OVERFLOW = "context_overflow"
_MAX_BACKOFF_SECONDS = 30
_MAX_RETRY_AFTER_SECONDS = 300
_FIRST_CHECKPOINT_SECONDS = 2
_QUOTA_RETRY_SECONDS = (0.1, 0.5)


def retry_delay(retry: int, *, base: float, retry_after: float | None) -> float:
    """Seconds before retry number `retry`, counted from zero."""
    return backoff(retry, first=base, cap=_MAX_BACKOFF_SECONDS, jitter=(1, 2), at_least=retry_after)


class RunModel:
    def __init__(self, journal: RunJournal, toolbox: Toolbox) -> None:
        self._journal = journal
        self._toolbox = toolbox
        self._providers = journal.services.providers
        self.name = journal.plan.model
        """Once a fallback has taken over, it is used for the rest of this execution."""
        self._fallbacks = list(journal.plan.fallback_models)

    async def take_turn(self, prompt: Prompt) -> ModelReply:
        attempt_id, reply = await self._with_fallbacks(prompt, is_turn=True)
        self._record_turn(attempt_id, reply.entry)
        return reply

    async def request(self, prompt: Prompt, *, model: str | None = None) -> ModelReply:
        """A feature's own request, such as for a summary. It is metered, but is no turn and is not streamed."""
        if model is None:
            return (await self._with_fallbacks(prompt, is_turn=False))[1]
        return (await self._with_retries(model, prompt, is_turn=False, has_fallback=False))[1]

    async def _with_fallbacks(self, prompt: Prompt, *, is_turn: bool) -> tuple[str, ModelReply]:
        journal = self._journal
        while True:
            if self.name != journal.plan.model:
                prompt = replace(prompt, tools=self._toolbox.refit(self.name, prompt.tools))
            try:
                return await self._with_retries(self.name, prompt, is_turn=is_turn, has_fallback=bool(self._fallbacks))
            except ModelError as error:
                if not self._fallbacks or error.code == _OVERFLOW or journal.plan.budget.used_up(journal.spent):
                    raise
                self.name = self._fallbacks.pop(0)

    async def _with_retries(
        self, model: str, prompt: Prompt, *, is_turn: bool, has_fallback: bool
    ) -> tuple[str, ModelReply]:
        journal, retry = self._journal, 0
        while True:
            attempt_id, outcome = await self._attempt(model, prompt, is_turn=is_turn)
            if isinstance(outcome, ModelReply):
                return attempt_id, outcome
            max_wait = _MAX_BACKOFF_SECONDS if has_fallback else _MAX_RETRY_AFTER_SECONDS
            is_final = not outcome.retryable or (outcome.retry_after or 0) > max_wait
            if is_final or retry == _MAX_RETRIES or journal.plan.budget.used_up(journal.spent):
                if is_turn and has_fallback:
                    await self._announce_retry(attempt_id, outcome, 0)
                raise outcome
            delay = retry_delay(retry, base=journal.services.settings.retry_seconds, retry_after=outcome.retry_after)
            if is_turn:
                await self._announce_retry(attempt_id, outcome, delay)
            await asyncio.sleep(delay)
            retry += 1

    async def _attempt(self, model: str, prompt: Prompt, *, is_turn: bool) -> tuple[str, ModelReply | ModelError]:
        journal = self._journal
        estimate = self._charge(model, Tokens(input=estimate_input(prompt), estimated=True))
        attempt_id = await self._open_attempt(model, estimate, prompt.settings.max_tokens)
        began, output = monotonic(), OutputEstimate(prompt.settings.max_tokens)
        outcome: ModelReply | ModelError | None = None
        with journal.services.live_turns.streaming(journal.run, attempt_id, shown=is_turn) as live:
            checkpoints = journal.services.tasks.spawn(
                self._keep_estimate_fresh(model, attempt_id, estimate.tokens, output)
            )
            try:
                outcome = await self._stream(model, prompt, live, output)
            except ModelError as error:
                outcome = error
            finally:
                checkpoints.cancel()
                tokens = outcome.tokens if outcome else _tokens_so_far(estimate.tokens, output)
                if outcome is None and is_turn:
                    journal.partial_turn = transcripts.stopped_turn(model, live.text("text"))
                ended = "completed" if isinstance(outcome, ModelReply) else "failed" if outcome else "interrupted"
                self._settle(attempt_id, self._charge(model, tokens), ended, round((monotonic() - began) * 1000))
        return attempt_id, outcome

    async def _stream(self, model: str, prompt: Prompt, live: LiveTurn, output: OutputEstimate) -> ModelReply:
        provider, _, id = model.partition(":")
        about = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": id}
        with tracing.span(f"chat {id}", about, kind=SpanKind.CLIENT) as span:
            reply = await self._providers.models.stream(model, prompt, live.add, output)
            span.set_attribute("gen_ai.usage.input_tokens", reply.tokens.total - reply.tokens.output)
            span.set_attribute("gen_ai.usage.output_tokens", reply.tokens.output)
            return reply

    async def _open_attempt(self, model: str, estimate: Charge, max_tokens: int | None) -> str:
        journal = self._journal
        run, access = journal.run, await journal.services.access_cache.recent(journal.run.user_id)
        max_charge = self._charge(model, replace(estimate.tokens, output=max_tokens or quotas.DEFAULT_OUTPUT_HOLD))

        def open_if_admitted(tx: UserTransaction) -> str | Exception:
            try:
                return meter.open_attempt(
                    tx,
                    run.source,
                    holder=journal.services.heartbeat.id,
                    model=model,
                    agent=run.agent,
                    estimate=estimate,
                    most=max_charge,
                )
            except (quotas.QuotaHeld, quotas.QuotaExceeded) as refusal:
                return refusal  # The pending writes must still commit, since they free the last attempt's hold.

        while True:
            opened = await journal.write(open_if_admitted, also_lock=access.quotas.model_locks)
            if isinstance(opened, str):
                return opened
            if isinstance(opened, quotas.QuotaExceeded):
                raise opened
            await asyncio.sleep(random.uniform(*_QUOTA_RETRY_SECONDS))

    def _settle(self, attempt_id: str, charge: Charge, outcome: str, ms: int) -> None:
        journal = self._journal
        journal.spent.tokens += charge.tokens.total
        journal.spent.cost_usd += charge.cost or 0
        journal.with_next_write(lambda tx: meter.revise_attempt(tx, attempt_id, charge, outcome=outcome, ms=ms))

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
        self._journal.with_next_write(lambda tx: events.emit(tx, self._journal.run.source, completed))

    async def _announce_retry(self, attempt_id: str, error: ModelError, delay: float) -> None:
        def emit(tx: UserTransaction, run: Run) -> None:
            problem = Problem(code=error.code, detail=error.detail)
            events.emit(tx, run.source, Retry(attempt_id=attempt_id, error=problem, delay_seconds=round(delay, 3)))

        await self._journal.write_run(emit)

    def _charge(self, model: str, tokens: Tokens) -> Charge:
        return Charge(tokens, self._providers.prices.cost(model, tokens))


def _tokens_so_far(estimate: Tokens, output: OutputEstimate) -> Tokens:
    return Tokens(estimate.input, output.tokens, estimated=True)
