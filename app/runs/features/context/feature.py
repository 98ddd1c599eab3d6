"""Keeps each prompt within the model's window, applies the transforms, and adds the `read_result` tool."""

import asyncio
import re
from dataclasses import replace

from pydantic import Field
from sqlmodel import select

from app.agent.compaction import summary_entry, truncate_entries
from app.agent.prompt import ModelReply, Prompt
from app.agent.reminders import with_reminders
from app.agent.results import full_text
from app.agent.transcript import Text, ToolEntry
from app.calls.built_in import BuiltIn, Done, done
from app.calls.context import CallContext
from app.calls.models import Call, CallData
from app.core.errors import Invalid, NotFound
from app.runs.execution import Feature, RunExecution, ToolArguments
from app.runs.features.context.compactor import Compactor, TokenCounter
from app.runs.features.workspace.feature import PAGE_CHARS
from app.runs.models import Run
from app.runs.schemas import CompactionReason, CompactRequest

COMPACT = "compact"

_MIN_SUMMARIZED_SHARE = 0.05
"""The least share of the window to summarize. Otherwise, when tools fill it, each turn would cost a summary."""
_TRUNCATE_ABOVE_SHARE = 0.95
_MIN_WINDOW = 1_000
_TRUNCATED = re.compile(r"\[Truncated: showing the first ([\d,]{1,12}) of [\d,]+ characters\.\]")
_CHARS_BEFORE_MATCH = 200


class ContextFeature(Feature):
    def __init__(self, execution: RunExecution) -> None:
        super().__init__(execution)
        self._counter = TokenCounter(self.journal)
        self._compactor = Compactor(execution, self._counter)
        self._sent: Prompt | None = None
        self._may_compact: CompactionReason | None = None
        self._window_after_overflow: int | None = None

    async def set_up(self) -> None:
        self.execution.toolbox.add(_READ_RESULT)
        await self._compactor.load()
        self._warn_of_failure()

    async def run_job(self, job: str) -> None:
        if job != COMPACT:
            return
        compactor, asked = self._compactor, CompactRequest.model_validate(self.plan.pinned[COMPACT])
        await compactor.load()
        if compactor.latest and compactor.latest.run_id == self.run.id:
            return  # An earlier worker stored the summary before it stopped.
        compactor.settings = compactor.settings.model_copy(update=asked.model_dump(exclude_defaults=True))
        tokens = max(self._counter.state.tokens, round(compactor.size(self.journal.entries)))
        if not (older := compactor.choose(self._window)):
            self._warn("nothing_to_compact", "Every message is recent or unread, so none was summarized.")
        await compactor.compact(older, "request", tokens=tokens, window=self._window)
        if compactor.failure:
            raise compactor.failure

    async def before_turn(self) -> None:
        self._may_compact = "threshold"

    async def shape_prompt(self, prompt: Prompt) -> Prompt:
        sent = await self._transformed(prompt)
        tokens, window = self._counter.measure(sent), self._window
        if self.plan.compaction.auto and self._compactor.failure is None:
            if await self._compact_if_due(tokens, window):
                return await self.execution.prompt()
            if tokens > window * _TRUNCATE_ABOVE_SHARE:
                sent = self._truncated(sent, tokens - window * self.plan.compaction.threshold)
        self._sent = sent
        return sent

    async def on_overflow(self) -> bool:
        if not self.plan.compaction.auto or self._sent is None:
            return False
        if self._compactor.failure:
            raise self._compactor.failure
        # The refusal does not say by how much, so the rest of this execution assumes half.
        self._window_after_overflow = max(min(self._counter.tokens, self._window) // 2, _MIN_WINDOW)
        self._may_compact = "overflow"
        return bool(self._compactor.choose(self._window)) or truncate_entries(self._sent.entries, 0) != [
            *self._sent.entries
        ]

    def after_turn(self, reply: ModelReply) -> None:
        self._counter.record_turn(reply.tokens, self._window)
        model = self.execution.model
        is_assumed = not self.plan.compaction.window and self.services.providers.assumes_window(
            model.name, reply.tokens
        )
        if is_assumed and "default_window" not in self.services.config.context.model_fields_set:
            window = self.services.config.context.default_window
            model.warn_of_assumption(
                "window_assumed", f"is not a known model, so a window of {window:,} tokens is assumed"
            )

    def on_result(self, call: CallData, entry: ToolEntry) -> ToolEntry:
        if _READ_RESULT.name not in self.execution.toolbox.by_alias or not (directed := _with_read_note(call, entry)):
            return entry
        self._counter.state.has_long_results = True
        self._counter.save()
        return directed

    @property
    def _window(self) -> int:
        listed = self.plan.compaction.window or self.services.providers.prices.context_window(self.execution.model.name)
        window = listed or self.services.config.context.default_window
        return min(window, self._window_after_overflow or window)

    async def _transformed(self, prompt: Prompt) -> Prompt:
        latest, entries, tools = self._compactor.latest, prompt.entries, prompt.tools
        if self.plan.reminders:
            entries = with_reminders(entries, self.plan.reminders, turns_before=latest.turns if latest else 0)
        if latest:
            entries = [summary_entry(latest.summary), *entries]
        if not self._counter.state.has_long_results:
            tools = [tool for tool in tools if tool.name != _READ_RESULT.name]
        return await self.services.transforms.apply(replace(prompt, entries=entries, tools=tools), self.run, "turn")

    async def _compact_if_due(self, tokens: int, window: int) -> bool:
        reason, self._may_compact = self._may_compact, None
        # A provider counts the reply that it is asked to allow for against the window too.
        reply = min(self.plan.model_settings.max_tokens or 0, window // 2)
        is_full = tokens >= min(window * self.plan.compaction.threshold, window - reply)
        if reason is None or (reason == "threshold" and not is_full):
            return False
        older = self._compactor.choose(window)
        if reason == "threshold" and self._compactor.size(older) < window * _MIN_SUMMARIZED_SHARE:
            return False
        await self._compactor.compact(older, reason, tokens=tokens, window=window)
        self._warn_of_failure()
        return True

    def _truncated(self, prompt: Prompt, excess: float) -> Prompt:
        size = self._compactor.size(prompt.entries)
        truncated = replace(prompt, entries=truncate_entries(prompt.entries, 1 - excess / max(size, 1)))
        self._counter.measure(truncated)
        return truncated

    def _warn_of_failure(self) -> None:
        if failure := self._compactor.failure:
            self._warn(failure.code, failure.detail)

    def _warn(self, code: str, detail: str) -> None:
        warnings = self.execution.toolbox.warnings
        warnings.append({"code": code, "detail": detail})
        self.journal.with_next_write(lambda tx: tx.get_one(Run, self.run.id).sqlmodel_update({"warnings": [*warnings]}))


class _ReadResult(ToolArguments):
    # With `\w`, which is all of Unicode's letters, the compiled pattern would take 7 MB.
    call_id: str = Field(
        pattern=r"^[A-Za-z0-9_]{1,64}$", description="From the note at the end of the truncated result."
    )
    offset: int = Field(default=0, ge=0, description="How many characters to skip.")
    limit: int = Field(default=20_000, ge=1, le=PAGE_CHARS)
    find: str = Field(default="", max_length=1_000, description="Skip on to the next place that has this exact text.")


def _with_read_note(call: CallData, entry: ToolEntry) -> ToolEntry | None:
    """The entry with a note on how to read the rest, or None if the result was not truncated."""
    shown = [found for part in entry.content if isinstance(part, Text) for found in _TRUNCATED.findall(part.text)]
    if not shown:
        return None
    note = f'[To read the rest, call read_result with call_id "{call.id}" and offset {shown[-1].replace(",", "")}.]'
    return entry.model_copy(update={"content": [*entry.content, Text(text=note)]})


async def _read_result(context: CallContext) -> Done:
    asked = _ReadResult.of(context.call)
    stored = select(Call).where(Call.id == asked.call_id, Call.session_id == context.call.session_id)
    call = await context.services.db.scan(
        lambda session: session.exec(stored).first(), for_call_of=context.call.user_id
    )
    if call is None:
        raise NotFound("not_found", "This session has no result with that `call_id`. Copy it from the result's note.")
    if (result := call.result) is None:
        raise NotFound("result_gone", "That result is no longer kept. If the tool only reads, call it again.")
    return done(await asyncio.to_thread(lambda: _page(full_text(result), asked)))


def _page(text: str, asked: _ReadResult) -> str:
    if asked.offset >= len(text):
        raise Invalid("past_the_end", f"The result has only {len(text)} characters. Give a smaller offset.")
    if (place := text.find(asked.find, asked.offset)) < 0:
        return f"That text does not occur from offset {asked.offset} on."
    start = max(place - min(_CHARS_BEFORE_MATCH, asked.limit // 2), asked.offset)
    end = min(start + asked.limit, len(text))
    onward = f"Read on with offset {end}." if end < len(text) else "That is the end."
    return f"{text[start:end]}\n[Characters {start} to {end} of {len(text)}. {onward}]"


_READ_RESULT = BuiltIn(
    "read_result",
    "Reads more of a tool's result that was truncated.",
    _ReadResult.input_schema(),
    _read_result,
    read_only=True,
)
