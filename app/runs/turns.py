"""One model turn: metered before it is sent, streamed, and tried again when the provider falters."""

import asyncio
import random
from collections.abc import Sequence
from functools import partial
from time import monotonic
from typing import Any

from app.agent.prompt import Prompt, Tokens, ToolSpec
from app.agent.transcript import AssistantEntry, Entry
from app.core import jsontext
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
from app.usage import meter
from app.usage.meter import Charge
from app.work import events

RETRIES = 3
_LONGEST_BACKOFF = 30
_LONGEST_RETRY_AFTER = 300
_FIRST_CHECKPOINT_SECONDS = 2


def backoff(retry: int, *, base: float, retry_after: float | None) -> float:
    """Seconds before retry number `retry`, counted from zero."""
    jittered = min(base * 2**retry * random.uniform(1, 2), _LONGEST_BACKOFF)
    return max(jittered, retry_after or 0)


class RunModel:
    def __init__(self, journal: RunJournal, tools: Sequence[ToolSpec]) -> None:
        self._journal = journal
        self._tools = tools
        self._providers = journal.rt.shared(Providers)

    async def respond(self, entries: Sequence[Entry]) -> AssistantEntry:
        journal, plan, retry = self._journal, self._journal.plan, 0
        prompt = Prompt(plan.instructions, entries, self._tools, plan.model_settings)
        while True:
            attempt_id, outcome = await self._attempt(prompt)
            if isinstance(outcome, Reply):
                return self._accept(attempt_id, outcome.entry)
            hopeless = not outcome.retryable or (outcome.retry_after or 0) > _LONGEST_RETRY_AFTER
            if hopeless or retry == RETRIES or plan.budget.used_up(journal.spent):
                raise outcome
            delay = backoff(retry, base=journal.rt.settings.retry_seconds, retry_after=outcome.retry_after)
            await self._announce_retry(attempt_id, outcome, delay)
            await asyncio.sleep(delay)
            retry += 1

    async def _attempt(self, prompt: Prompt) -> tuple[str, Reply | ModelError]:
        journal, model = self._journal, self._journal.plan.model
        estimate = self._charge(Tokens(input=estimate_input(prompt), estimated=True))
        attempt_id = await journal.write(
            lambda tx, run: meter.open_attempt(tx, run.source, model=model, agent=run.agent, estimate=estimate)
        )
        began = monotonic()
        outcome: Reply | ModelError | None = None
        with journal.rt.shared(LiveTurns).streaming(journal.run, attempt_id) as live:
            checkpoints = journal.rt.spawn(self._keep_estimate_fresh(attempt_id, estimate.tokens, live))
            try:
                outcome = await self._providers.models.stream(model, prompt, live.add)
            except ModelError as error:
                outcome = error
            finally:
                checkpoints.cancel()
                tokens = outcome.tokens if outcome else _so_far(estimate.tokens, live)
                ended = "completed" if isinstance(outcome, Reply) else "failed" if outcome else "interrupted"
                self._settle(attempt_id, self._charge(tokens), ended, round((monotonic() - began) * 1000))
        return attempt_id, outcome

    def _settle(self, attempt_id: str, charge: Charge, outcome: str, ms: int) -> None:
        journal = self._journal
        journal.spent.tokens += charge.tokens.total
        journal.spent.cost_usd += charge.cost or 0
        journal.with_next_write(lambda tx, _: meter.revise_attempt(tx, attempt_id, charge, outcome=outcome, ms=ms))

    async def _keep_estimate_fresh(self, attempt_id: str, estimate: Tokens, live: LiveTurn) -> None:
        """A cancel or a crash settles the attempt at what is stored. Doubling keeps that cheap, and within half."""
        journal, pause = self._journal, _FIRST_CHECKPOINT_SECONDS
        while True:
            await asyncio.sleep(pause)
            charge, pause = self._charge(_so_far(estimate, live)), pause * 2
            await journal.rt.db.write(
                partial(meter.revise_attempt, id=attempt_id, charge=charge), lock=journal.run.user_id
            )

    def _accept(self, attempt_id: str, entry: AssistantEntry) -> AssistantEntry:
        shown: dict[str, Any] = jsontext.clean(
            entry.model_dump(include={"content", "stop_reason"}) | {"text": entry.text}
        )
        completed = MessageCompleted(attempt_id=attempt_id, **shown)
        self._journal.spent.turns += 1
        self._journal.with_next_write(lambda tx, run: events.emit(tx, run.source, completed))
        return entry

    async def _announce_retry(self, attempt_id: str, error: ModelError, delay: float) -> None:
        def emit(tx: Tx, run: Run) -> None:
            problem = Problem(code=error.code, detail=error.detail)
            events.emit(tx, run.source, Retry(attempt_id=attempt_id, error=problem, delay_seconds=round(delay, 3)))

        await self._journal.write(emit)

    def _charge(self, tokens: Tokens) -> Charge:
        return Charge(tokens, self._providers.prices.cost(self._journal.plan.model, tokens))


def _so_far(estimate: Tokens, live: LiveTurn) -> Tokens:
    return Tokens(estimate.input, estimate_text(live.text("text", "thinking", "tool_call")), estimated=True)
