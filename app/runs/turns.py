"""One model turn: metered before it is sent, streamed, and tried again when the provider falters."""

import asyncio
import random
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from opentelemetry.trace import SpanKind

from app.agent.prompt import Prompt, Tokens
from app.agent.transcript import AssistantEntry
from app.core import jsontext, tracing
from app.core.db.transaction import Tx
from app.core.shapes import Problem
from app.llm.errors import ModelError
from app.llm.estimate import estimate_input, estimate_text
from app.llm.models import Reply
from app.runs.journal import RunJournal
from app.runs.live import LiveTurn, LiveTurns
from app.runs.models import Run
from app.runs.providers import Providers
from app.runs.schemas import MessageCompleted, Retry
from app.runs.toolbox import Toolbox
from app.usage import meter, quotas
from app.usage.meter import Charge
from app.work import events

RETRIES = 3
_OVERFLOW = "context_overflow"
_LONGEST_BACKOFF = 30
_LONGEST_RETRY_AFTER = 300
_FIRST_CHECKPOINT_SECONDS = 2
_WAIT_FOR_HOLDS = (0.1, 0.5)


def backoff(retry: int, *, base: float, retry_after: float | None) -> float:
    """Seconds before retry number `retry`, counted from zero."""
    jittered = min(base * 2**retry * random.uniform(1, 2), _LONGEST_BACKOFF)
    return max(jittered, retry_after or 0)


class RunModel:
    def __init__(self, journal: RunJournal, toolbox: Toolbox) -> None:
        self._journal = journal
        self._toolbox = toolbox
        self._providers = journal.rt.shared(Providers)
        self.name = journal.plan.model
        """Once a fallback has taken over, it serves the rest of the shift."""
        self._fallbacks = list(journal.plan.fallback_models)

    async def take_turn(self, prompt: Prompt) -> Reply:
        attempt_id, reply = await self._with_fallbacks(prompt, shown=True)
        self._accept(attempt_id, reply.entry)
        return reply

    async def request(self, prompt: Prompt, *, model: str | None = None) -> Reply:
        """A feature's own request, such as for a summary. It is metered, but is no turn and is not streamed."""
        if model is None:
            return (await self._with_fallbacks(prompt, shown=False))[1]
        return (await self._with_retries(model, prompt, shown=False, has_fallback=False))[1]

    async def _with_fallbacks(self, prompt: Prompt, *, shown: bool) -> tuple[str, Reply]:
        journal = self._journal
        while True:
            if self.name != journal.plan.model:
                prompt = replace(prompt, tools=self._toolbox.refit(journal.rt, self.name, prompt.tools))
            try:
                return await self._with_retries(self.name, prompt, shown=shown, has_fallback=bool(self._fallbacks))
            except ModelError as error:
                if not self._fallbacks or error.code == _OVERFLOW or journal.plan.budget.used_up(journal.spent):
                    raise
                self.name = self._fallbacks.pop(0)

    async def _with_retries(self, model: str, prompt: Prompt, *, shown: bool, has_fallback: bool) -> tuple[str, Reply]:
        journal, retry = self._journal, 0
        while True:
            attempt_id, outcome = await self._attempt(model, prompt, shown=shown)
            if isinstance(outcome, Reply):
                return attempt_id, outcome
            patience = _LONGEST_BACKOFF if has_fallback else _LONGEST_RETRY_AFTER
            hopeless = not outcome.retryable or (outcome.retry_after or 0) > patience
            if hopeless or retry == RETRIES or journal.plan.budget.used_up(journal.spent):
                if shown and has_fallback:
                    await self._announce_retry(attempt_id, outcome, 0)
                raise outcome
            delay = backoff(retry, base=journal.rt.settings.retry_seconds, retry_after=outcome.retry_after)
            if shown:
                await self._announce_retry(attempt_id, outcome, delay)
            await asyncio.sleep(delay)
            retry += 1

    async def _attempt(self, model: str, prompt: Prompt, *, shown: bool) -> tuple[str, Reply | ModelError]:
        journal = self._journal
        estimate = self._charge(model, Tokens(input=estimate_input(prompt), estimated=True))
        attempt_id = await self._open_attempt(model, estimate, prompt.settings.max_tokens)
        began = monotonic()
        outcome: Reply | ModelError | None = None
        with journal.rt.shared(LiveTurns).streaming(journal.run, attempt_id, shown=shown) as live:
            checkpoints = journal.rt.spawn(self._keep_estimate_fresh(model, attempt_id, estimate.tokens, live))
            try:
                outcome = await self._stream(model, prompt, live)
            except ModelError as error:
                outcome = error
            finally:
                checkpoints.cancel()
                tokens = outcome.tokens if outcome else _so_far(estimate.tokens, live)
                ended = "completed" if isinstance(outcome, Reply) else "failed" if outcome else "interrupted"
                self._settle(attempt_id, self._charge(model, tokens), ended, round((monotonic() - began) * 1000))
        return attempt_id, outcome

    async def _stream(self, model: str, prompt: Prompt, live: LiveTurn) -> Reply:
        provider, _, id = model.partition(":")
        about = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": id}
        with tracing.span(f"chat {id}", about, kind=SpanKind.CLIENT) as span:
            reply = await self._providers.models.stream(model, prompt, live.add)
            span.set_attribute("gen_ai.usage.input_tokens", reply.tokens.total - reply.tokens.output)
            span.set_attribute("gen_ai.usage.output_tokens", reply.tokens.output)
            return reply

    async def _open_attempt(self, model: str, estimate: Charge, max_tokens: int | None) -> str:
        journal = self._journal
        most = self._charge(model, replace(estimate.tokens, output=max_tokens or quotas.OUTPUT_ALLOWANCE))

        def open_if_admitted(tx: Tx, run: Run) -> str | Exception:
            try:
                return meter.open_attempt(tx, run.source, model=model, agent=run.agent, estimate=estimate, most=most)
            except (quotas.Held, quotas.QuotaExceeded) as refusal:
                return refusal  # The riders must still commit, since they free the last attempt's hold.

        while True:
            opened = await journal.write(open_if_admitted, also_lock=quotas.locks(journal.rt, journal.run.owner))
            if isinstance(opened, str):
                return opened
            if isinstance(opened, quotas.QuotaExceeded):
                raise opened
            await asyncio.sleep(random.uniform(*_WAIT_FOR_HOLDS))

    def _settle(self, attempt_id: str, charge: Charge, outcome: str, ms: int) -> None:
        journal = self._journal
        journal.spent.tokens += charge.tokens.total
        journal.spent.cost_usd += charge.cost or 0
        journal.with_next_write(lambda tx, _: meter.revise_attempt(tx, attempt_id, charge, outcome=outcome, ms=ms))

    async def _keep_estimate_fresh(self, model: str, attempt_id: str, estimate: Tokens, live: LiveTurn) -> None:
        """A cancel or a crash settles the attempt at what is stored. Doubling keeps that cheap, and within half."""
        journal, pause = self._journal, _FIRST_CHECKPOINT_SECONDS
        while True:
            await asyncio.sleep(pause)
            charge, pause = self._charge(model, _so_far(estimate, live)), pause * 2
            await journal.rt.db.write(
                partial(meter.revise_attempt, id=attempt_id, charge=charge), lock=journal.run.user_id
            )

    def _accept(self, attempt_id: str, entry: AssistantEntry) -> None:
        shown: dict[str, Any] = jsontext.clean(
            entry.model_dump(include={"content", "stop_reason"}) | {"text": entry.text}
        )
        completed = MessageCompleted(attempt_id=attempt_id, **shown)
        self._journal.spent.turns += 1
        self._journal.with_next_write(lambda tx, run: events.emit(tx, run.source, completed))

    async def _announce_retry(self, attempt_id: str, error: ModelError, delay: float) -> None:
        def emit(tx: Tx, run: Run) -> None:
            problem = Problem(code=error.code, detail=error.detail)
            events.emit(tx, run.source, Retry(attempt_id=attempt_id, error=problem, delay_seconds=round(delay, 3)))

        await self._journal.write(emit)

    def _charge(self, model: str, tokens: Tokens) -> Charge:
        return Charge(tokens, self._providers.prices.cost(model, tokens))


def _so_far(estimate: Tokens, live: LiveTurn) -> Tokens:
    return Tokens(estimate.input, estimate_text(live.text("text", "thinking", "tool_call")), estimated=True)
