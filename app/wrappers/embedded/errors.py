from typing import Any


class CallError(Exception):
    """A call gave no result. `call` is the service's record of it, if there is one."""

    def __init__(
        self,
        code: str,
        detail: str,
        call: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(code, detail, call)
        self.code, self.detail, self.call = code, detail, call or {}
        self.call_id: str | None = self.call.get("id")
        self.approval_id: str | None = self.call.get("approval_id")

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class CallDenied(CallError):
    """A rule or a person refused the call."""


class CallFailed(CallError):
    """The call could not be made or was cancelled, or the tool reported an error."""


class CallUnknown(CallError):
    """The tool may have run. Find out before you call it again."""


class CallWaiting(CallError):
    """The call waits for a person, and runs once they act. See `HttpCaller.resume`."""
