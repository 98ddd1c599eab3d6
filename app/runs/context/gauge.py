"""How full a session's context is."""

from pydantic import BaseModel

from app.agent.prompt import Prompt, Tokens
from app.core.db.transaction import Tx
from app.llm.estimate import estimate_input
from app.runs.context.fields import Fullness
from app.runs.journal import RunJournal
from app.runs.models import Conversation, Run

_KEY = "context"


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
    def of(cls, conversation: Conversation) -> "ContextState":
        return cls.model_validate(conversation.state.get(_KEY, {}))

    @property
    def fullness(self) -> Fullness | None:
        return Fullness(**self.model_dump()) if self.window else None


class Gauge:
    def __init__(self, journal: RunJournal) -> None:
        self._journal = journal
        self.state = ContextState.of(journal.conversation)
        self._estimated = 0

    @property
    def tokens(self) -> int:
        """Of the prompt last measured. A lower count than ours is not trusted: some servers drop the excess."""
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
        """With the journal's next write."""
        state = self.state.model_dump(exclude_defaults=True)

        def store(tx: Tx, run: Run) -> None:
            conversation = tx.get_one(Conversation, run.session_id)
            conversation.state = conversation.state | {_KEY: state}

        self._journal.with_next_write(store)
