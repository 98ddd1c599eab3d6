"""The pieces that every format builds its stream from."""

import base64
import hashlib
import json
from dataclasses import dataclass


@dataclass
class Event:
    data: dict | str
    name: str | None = None
    is_content: bool = False

    def encode(self):
        data = self.data if isinstance(self.data, str) else json.dumps(self.data)
        return (f"event: {self.name}\n" if self.name else "").encode() + f"data: {data}\n\n".encode()


def named(name, is_content=False, **fields):
    return Event({"type": name, **fields}, name, is_content)


def halves(text):
    """Splits after the first word, or else in the middle, so that clients must join deltas."""
    at = text.find(" ") + 1 or len(text) // 2
    return [piece for piece in (text[:at], text[at:]) if piece]


def sign(provider, text):
    """Only the same provider, shown the same text, arrives at this again."""
    return base64.b64encode(hashlib.sha256(f"{provider}:{text}".encode()).digest()).decode()
