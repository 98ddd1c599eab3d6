from app.agent.prompt import Tokens
from app.core.errors import UpstreamFailed


class ModelError(UpstreamFailed):
    """One attempt failed. `tokens` is what it may still have cost."""

    def __init__(
        self,
        code: str,
        detail: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        tokens: Tokens | None = None,
    ) -> None:
        super().__init__(code, detail)
        self.retryable = retryable
        self.retry_after = retry_after
        self.tokens = tokens or Tokens()
