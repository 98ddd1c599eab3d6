"""Checks the text of the fake model's `paced` script, and times it. A peer's environment can import this."""

import time

from bench.load import WrongReply


def token(number: int) -> str:
    """Carries the microsecond at which it was made. All of a Linux machine's processes share this clock."""
    return f"{number}@{time.monotonic_ns() // 1000} "


class TokenReader:
    """Takes one stream's text as it arrives, in pieces of whole tokens."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.count = 0
        self.late_ms: list[float] = []
        """For each token, the time from the model's write until now."""

    def add(self, text: str) -> None:
        now = time.monotonic_ns() // 1000
        self.pieces.append(text)
        for word in text.split():
            number, _, made_at = word.partition("@")
            if number != str(self.count):
                raise WrongReply(f"Expected token {self.count} of a stream, got {word!r:.100}")
            self.count += 1
            self.late_ms.append((now - int(made_at)) / 1000)

    @property
    def text(self) -> str:
        return "".join(self.pieces)
