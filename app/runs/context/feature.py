"""Keeps each prompt within the model's window, and applies the transforms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from app.agent.compaction import squeeze, summary_entry
from app.agent.prompt import Prompt
from app.agent.reminders import with_reminders
from app.agent.transcript import ToolEntry
from app.calls.models import Call
from app.core.db.session import Session
from app.core.runtime import Runtime
from app.llm.models import Reply
from app.runs.context.compactor import Compactor
from app.runs.context.gauge import ContextState, Gauge
from app.runs.context.long_results import READ_RESULT, with_directions
from app.runs.context.schemas import CompactRequest, Reason
from app.runs.context.transforms import Transforms
from app.runs.harness import Feature, Harness
from app.runs.models import Conversation
from app.runs.providers import Providers

COMPACT = "compact"
_WORTH_A_SUMMARY = 0.05
"""Of the window. When tools and instructions fill it, summarizing less would cost a request on every turn."""
_FULLEST = 0.95
_SMALLEST_WINDOW = 1_000


class Context(Feature):
    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._gauge = Gauge(self.journal)
        self._compactor = Compactor(harness, self._gauge)
        self._sent: Prompt | None = None
        self._may_compact: Reason | None = None
        self._window_after_overflow: int | None = None

    @classmethod
    def describe(cls, rt: Runtime, session: Session, conversations: Sequence[Conversation]) -> Mapping[str, Any]:
        return {each.id: {"context": ContextState.of(each).fullness} for each in conversations}

    async def set_up(self) -> None:
        self.harness.toolbox.add(READ_RESULT)
        await self._compactor.load()
        self._warn_of_failure()

    async def do_chore(self, chore: str) -> None:
        if chore != COMPACT:
            return
        compactor, asked = self._compactor, CompactRequest.model_validate(self.plan.pinned[COMPACT])
        await compactor.load()
        if compactor.latest and compactor.latest.run_id == self.run.id:
            return  # The worker before this one got that far.
        compactor.settings = compactor.settings.model_copy(update=asked.model_dump(exclude_defaults=True))
        tokens = max(self._gauge.state.tokens, round(compactor.size(self.journal.entries)))
        if not (older := compactor.choose(self._window)):
            self._warn("nothing_to_compact", "Every message is recent or unread, so none was summarized.")
        await compactor.compact(older, "request", tokens=tokens, window=self._window)
        if compactor.failure:
            raise compactor.failure

    async def before_turn(self) -> None:
        self._may_compact = "threshold"

    async def shape(self, prompt: Prompt) -> Prompt:
        sent = await self._transformed(prompt)
        tokens, window = self._gauge.measure(sent), self._window
        if self.plan.compaction.auto and self._compactor.failure is None:
            if await self._compact_if_due(tokens, window):
                return await self.harness.prompt()
            if tokens > window * _FULLEST:
                sent = self._squeezed(sent, tokens - window * self.plan.compaction.threshold)
        self._sent = sent
        return sent

    async def on_overflow(self) -> bool:
        if not self.plan.compaction.auto or self._sent is None:
            return False
        if self._compactor.failure:
            raise self._compactor.failure
        # The refusal does not say by how much, so the rest of the shift assumes half.
        self._window_after_overflow = max(min(self._gauge.tokens, self._window) // 2, _SMALLEST_WINDOW)
        self._may_compact = "overflow"
        return bool(self._compactor.choose(self._window)) or squeeze(self._sent.entries, 0) != [*self._sent.entries]

    def after_turn(self, reply: Reply) -> None:
        self._gauge.record_turn(reply.tokens, self._window)

    def on_result(self, call: Call, entry: ToolEntry) -> ToolEntry:
        if READ_RESULT.name not in self.harness.toolbox.targets or not (directed := with_directions(call, entry)):
            return entry
        self._gauge.state.has_long_results = True
        self._gauge.save()
        return directed

    @property
    def _window(self) -> int:
        listed = self.plan.compaction.window or self.rt.shared(Providers).prices.context_window(self.harness.model.name)
        window = listed or self.rt.config.context.default_window
        return min(window, self._window_after_overflow or window)

    async def _transformed(self, prompt: Prompt) -> Prompt:
        latest, entries, tools = self._compactor.latest, prompt.entries, prompt.tools
        if self.plan.reminders:
            entries = with_reminders(entries, self.plan.reminders, turns_before=latest.turns if latest else 0)
        if latest:
            entries = [summary_entry(latest.summary), *entries]
        if not self._gauge.state.has_long_results:
            tools = [tool for tool in tools if tool.name != READ_RESULT.name]
        return await self.rt.shared(Transforms).apply(replace(prompt, entries=entries, tools=tools), self.run, "turn")

    async def _compact_if_due(self, tokens: int, window: int) -> bool:
        reason, self._may_compact = self._may_compact, None
        # A provider counts the reply that it is asked to allow for against the window too.
        reply = min(self.plan.model_settings.max_tokens or 0, window // 2)
        is_full = tokens >= min(window * self.plan.compaction.threshold, window - reply)
        if reason is None or (reason == "threshold" and not is_full):
            return False
        older = self._compactor.choose(window)
        if reason == "threshold" and self._compactor.size(older) < window * _WORTH_A_SUMMARY:
            return False
        await self._compactor.compact(older, reason, tokens=tokens, window=window)
        self._warn_of_failure()
        return True

    def _squeezed(self, prompt: Prompt, excess: float) -> Prompt:
        size = self._compactor.size(prompt.entries)
        squeezed = replace(prompt, entries=squeeze(prompt.entries, 1 - excess / max(size, 1)))
        self._gauge.measure(squeezed)
        return squeezed

    def _warn_of_failure(self) -> None:
        if failure := self._compactor.failure:
            self._warn(failure.code, failure.detail)

    def _warn(self, code: str, detail: str) -> None:
        warnings = self.harness.toolbox.warnings
        warnings.append({"code": code, "detail": detail})
        self.journal.with_next_write(lambda _, run: run.sqlmodel_update({"warnings": [*warnings]}))
