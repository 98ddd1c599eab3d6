"""Replaces the older part of what a session's model reads with a summary."""

from collections.abc import Sequence

from sqlmodel import select

from app.agent import compaction
from app.agent.prompt import ModelSettings, Prompt
from app.agent.transcript import AssistantEntry, Entry
from app.core.db.transaction import Tx
from app.core.errors import UpstreamFailed
from app.core.ids import new_id
from app.llm.errors import ModelError
from app.llm.estimate import estimate_input, estimate_text
from app.runs.context.gauge import Gauge
from app.runs.context.models import Compaction
from app.runs.context.schemas import CompactionDone, Reason
from app.runs.context.transforms import Transforms
from app.runs.harness import Harness
from app.runs.models import Run
from app.work import events

MOST_FAILURES = 3
_LONGEST_SUMMARY = 8_000
_CHARS_PER_TOKEN = 3
"""Fewer than is usual, so that the request for a summary fits with room to spare."""
_MOST_SCALE = 4


class Compactor:
    def __init__(self, harness: Harness, gauge: Gauge) -> None:
        self._harness, self._journal, self._gauge = harness, harness.journal, gauge
        self.settings = harness.journal.plan.compaction
        self.latest: Compaction | None = None

    async def load(self) -> None:
        if position := self._journal.first_position:
            of_session = select(Compaction).where(Compaction.session_id == self._journal.run.session_id)
            self.latest = await self._harness.rt.db.first(of_session.where(Compaction.position == position))

    @property
    def failure(self) -> UpstreamFailed | None:
        """Set once this run has given up on summaries."""
        if self._failures < MOST_FAILURES:
            return None
        return UpstreamFailed(
            "compaction_failed",
            f"The conversation could not be summarized in {MOST_FAILURES} tries. {self._gauge.state.last_failure} "
            "The transcript is whole, and a new run in this session tries again.",
        )

    def choose(self, window: int) -> Sequence[Entry]:
        """The entries that would go. At least half of a short conversation goes, or compacting would gain nothing."""
        entries = self._journal.entries
        sizes = [self.size([entry]) for entry in entries]
        keep = min(self.settings.keep_tokens, window / 4, sum(sizes) / 2)
        return entries[: compaction.choose_cut(entries, sizes, keep)]

    def size(self, entries: Sequence[Entry]) -> float:
        return estimate_input(Prompt("", entries)) * self._gauge.scale

    async def compact(self, older: Sequence[Entry], reason: Reason, *, tokens: int, window: int) -> None:
        """Takes several summaries when `older` is too much for one, as after a change to a smaller model."""
        while older and self.failure is None:
            if self._journal.plan.budget.used_up(self._journal.spent):
                return
            try:
                covered, summary = await self._summarize(older, window)
            except ModelError as error:
                await self._count_failure(error.detail)
                if error.code == "context_overflow":
                    window //= 2
            else:
                tokens = await self._commit(older[:covered], summary, reason, tokens)
                older = older[covered:]

    async def _summarize(self, older: Sequence[Entry], window: int) -> tuple[int, str]:
        earlier, max_tokens = self.latest.summary if self.latest else None, min(_LONGEST_SUMMARY, window // 8)
        chars = int((window - max_tokens) * _CHARS_PER_TOKEN / min(self._gauge.scale, _MOST_SCALE))
        room = max(chars - len(earlier or ""), chars // 4)
        covered = compaction.coverable(older, room)
        transforms = self._harness.rt.shared(Transforms)
        shaped = await transforms.apply(Prompt(compaction.INSTRUCTIONS, older[:covered]), self._journal.run, "summary")
        # The usual failure is a summary that is too long, so each try asks for a shorter one.
        words = max_tokens // (3 * 2**self._failures)
        request = compaction.summary_request(
            shaped.entries, earlier=earlier, focus=self.settings.instructions, room=room, words=words
        )
        prompt = Prompt(shaped.instructions, [request], settings=ModelSettings(max_tokens=max_tokens))
        reply = await self._harness.model.request(prompt)
        if flaw := compaction.flaw(reply.entry):
            raise ModelError("summary_rejected", flaw)
        return covered, reply.entry.text.strip()

    async def _commit(self, gone: Sequence[Entry], summary: str, reason: Reason, tokens: int) -> int:
        journal, state = self._journal, self._gauge.state
        replaced = self.size(gone) + estimate_text(self.latest.summary if self.latest else "")
        after = round(max(tokens - replaced, self.size(journal.entries[len(gone) :])) + estimate_text(summary))
        position = journal.first_position + len(gone)
        turns = (self.latest.turns if self.latest else 0) + sum(isinstance(entry, AssistantEntry) for entry in gone)
        done = CompactionDone(
            compaction_id=new_id("cmp"), position=position, reason=reason, tokens_before=tokens, tokens_after=after
        )

        def store(tx: Tx, run: Run) -> Compaction:
            fields = done.model_dump(exclude={"compaction_id"}) | run.owner.columns
            row = Compaction(
                id=done.compaction_id, session_id=run.session_id, run_id=run.id, turns=turns, summary=summary, **fields
            )
            tx.add(row)
            events.emit(tx, run.source, done)
            return row

        state.uncounted = state.uncounted * min(after, tokens) // max(tokens, 1)
        state.tokens, state.compactions = after, state.compactions + 1
        state.failures, state.failing_run_id, state.last_failure = 0, None, ""
        self._gauge.save()
        journal.forget_before(position)
        self.latest = await journal.write(store)
        return after

    @property
    def _failures(self) -> int:
        """In a row, in this run, however often it has waited or moved."""
        state = self._gauge.state
        return state.failures if state.failing_run_id == self._journal.run.id else 0

    async def _count_failure(self, why: str) -> None:
        state = self._gauge.state
        state.failures, state.failing_run_id, state.last_failure = self._failures + 1, self._journal.run.id, why
        self._gauge.save()
        await self._journal.write(lambda tx, run: None)
