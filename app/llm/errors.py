from app.agent.prompt import Tokens
from app.core.errors import UpstreamFailed


class ModelError(UpstreamFailed):
    """One attempt failed. `tokens` is what it may still have cost, and `quote` is what the provider said.

    With `is_busy`, the provider has asked for the request to come later, which is worth a long wait.
    """

    def __init__(
        self,
        code: str,
        detail: str,
        *,
        retryable: bool = False,
        is_busy: bool = False,
        retry_after: float | None = None,
        tokens: Tokens | None = None,
        quote: str = "",
    ) -> None:
        super().__init__(code, detail)
        self.retryable = retryable
        self.is_busy = is_busy
        self.retry_after = retry_after
        self.tokens = tokens or Tokens()
        self.quote = quote
