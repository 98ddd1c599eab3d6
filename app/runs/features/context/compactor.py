"""Measures a session's prompts, and replaces their older messages with a summary."""

from collections.abc import Sequence

from pydantic import BaseModel
from sqlmodel import select

from app.agent import compaction
from app.agent.prompt import ModelSettings, Prompt, Tokens
from app.agent.reminders import with_notices
from app.agent.transcript import AssistantEntry, TranscriptEntry
from app.core.db.transaction import UserTransaction
from app.core.errors import UpstreamFailed
from app.core.ids import new_id
from app.llm.errors import ModelError
from app.llm.estimate import estimate_input, estimate_text
from app.runs.event_schemas import CompactionDone
from app.runs.execution import RunExecution
from app.runs.journal import RunJournal
from app.runs.models import Compaction, ConversationData, RunData
from app.runs.schemas import CompactionReason, Fullness
from app.work import events

_STATE_KEY = "context"
_MAX_FAILURES = 3
_MAX_SUMMARY_TOKENS = 8_000
_CHARS_PER_TOKEN = 3
"""Fewer than is usual, so that the request for a summary fits with room to spare."""
_MAX_SCALE = 4


class ContextState(BaseModel):
    """Kept with the session. A stored format: add fields with defaults."""

    tokens: int = 0
    window: int = 0
    uncounted: int = 0
    """By how much the provider's count of the last prompt exceeded our estimate."""
    compactions: int = 0
    failures: int = 0
    failing_run_id: str | None = None
    last_failure: str = ""
    has_long_results: bool = False

    @classmethod
    def of(cls, conversation: ConversationData) -> "ContextState":
        return cls.model_validate(conversation.state.get(_STATE_KEY, {}))

    @property
    def fullness(self) -> Fullness | None:
        return Fullness(**self.model_dump()) if self.window else None


class TokenCounter:
    """Estimates the size of a prompt, corrected by the provider's count of the one before."""

    def __init__(self, journal: RunJournal) -> None:
        self._journal = journal
        self.state = ContextState.of(journal.conversation)
        self._estimated = 0

    @property
    def tokens(self) -> int:
        """The size of the last prompt measured. A count below our estimate is ignored: some servers truncate."""
        return self._estimated + self.state.uncounted

    @property
    def scale(self) -> float:
        """Real tokens for each estimated one."""
        return self.tokens / self._estimated if self._estimated else 1

    def measure(self, prompt: Prompt) -> int:
        self._estimated = estimate_input(prompt)
        return self.tokens

    def record_turn(self, counted: Tokens, window: int) -> None:
        self.state.uncounted = max(counted.total - counted.output - self._estimated, 0)
        self.state.tokens, self.state.window = counted.total, window
        self.save()

    def save(self) -> None:
        """Stores the state with the journal's next write."""
        self._journal.set_state(_STATE_KEY, self.state.model_dump(exclude_defaults=True))


class Compactor:
    def __init__(self, execution: RunExecution, counter: TokenCounter) -> None:
        self._execution, self._journal, self._counter = execution, execution.journal, counter
        self.settings = execution.journal.plan.compaction
        self.latest: Compaction | None = None

    async def load(self) -> None:
        if position := self._journal.first_position:
            of_session = select(Compaction).where(Compaction.session_id == self._journal.run.session_id)
            self.latest = await self._execution.services.db.first(of_session.where(Compaction.position == position))

    @property
    def failure(self) -> UpstreamFailed | None:
        """The error to report, once this run has stopped trying to summarize."""
        if self._failures < _MAX_FAILURES:
            return None
        return UpstreamFailed(
            "compaction_failed",
            f"The conversation could not be summarized in {_MAX_FAILURES} tries. {self._counter.state.last_failure} "
            "The transcript is whole, and a new run in this session tries again.",
        )

    def choose(self, window: int) -> Sequence[TranscriptEntry]:
        """The entries to summarize. They are at least half of a short conversation, or nothing would be gained."""
        entries = self._journal.entries
        sizes = [self.size([entry]) for entry in entries]
        keep = min(self.settings.keep_tokens, window / 4, sum(sizes) / 2)
        return entries[: compaction.choose_cut(entries, sizes, keep)]

    def size(self, entries: Sequence[TranscriptEntry]) -> float:
        return estimate_input(Prompt("", entries)) * self._counter.scale

    async def compact(
        self, older: Sequence[TranscriptEntry], reason: CompactionReason, *, tokens: int, window: int
    ) -> None:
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

    async def _summarize(self, older: Sequence[TranscriptEntry], window: int) -> tuple[int, str]:
        earlier, max_tokens = self.latest.summary if self.latest else None, min(_MAX_SUMMARY_TOKENS, window // 8)
        chars = int((window - max_tokens) * _CHARS_PER_TOKEN / min(self._counter.scale, _MAX_SCALE))
        room = max(chars - len(earlier or ""), chars // 4)
        covered = compaction.count_summarizable(older, room)
        transforms = self._execution.services.transforms
        record = Prompt(compaction.INSTRUCTIONS, with_notices(older[:covered]))
        shaped = await transforms.apply(record, self._journal.run, "summary")
        # The usual failure is a summary that is too long, so each try asks for a shorter one.
        words = max_tokens // (3 * 2**self._failures)
        request = compaction.summary_request(
            shaped.entries, earlier=earlier, focus=self.settings.instructions, room=room, words=words
        )
        prompt = Prompt(shaped.instructions, [request], settings=ModelSettings(max_tokens=max_tokens))
        reply = await self._execution.model.request(prompt)
        if problem := compaction.summary_problem(reply.entry):
            raise ModelError("summary_rejected", problem)
        return covered, reply.entry.text.strip()

    async def _commit(
        self, gone: Sequence[TranscriptEntry], summary: str, reason: CompactionReason, tokens: int
    ) -> int:
        journal, state = self._journal, self._counter.state
        replaced = self.size(gone) + estimate_text(self.latest.summary if self.latest else "")
        after = round(max(tokens - replaced, self.size(journal.entries[len(gone) :])) + estimate_text(summary))
        position = journal.first_position + len(gone)
        turns = (self.latest.turns if self.latest else 0) + sum(isinstance(entry, AssistantEntry) for entry in gone)
        done = CompactionDone(
            compaction_id=new_id("cmp"), position=position, reason=reason, tokens_before=tokens, tokens_after=after
        )

        def store(tx: UserTransaction, run: RunData) -> Compaction:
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
        self._counter.save()
        journal.forget_before(position)
        self.latest = await journal.write_run(store)
        return after

    @property
    def _failures(self) -> int:
        """Consecutive failures in this run, counted across its waits and workers."""
        state = self._counter.state
        return state.failures if state.failing_run_id == self._journal.run.id else 0

    async def _count_failure(self, why: str) -> None:
        state = self._counter.state
        state.failures, state.failing_run_id, state.last_failure = self._failures + 1, self._journal.run.id, why
        self._counter.save()
        await self._journal.flush()
