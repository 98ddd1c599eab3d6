"""Decodes the text files that people give us."""

from pathlib import Path

import webencodings

from app.core.errors import SetupError


class UndecodableText(SetupError):
    def __init__(self, name: str, cause: str) -> None:
        self.reason = f"is not UTF-8 text: it has {cause}. Save it as UTF-8."
        super().__init__(f"{name} {self.reason}")


def read_text(path: Path) -> str:
    """The file's text, with Unix line ends."""
    return decode_text(path.read_bytes(), str(path)).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def decode_text(raw: bytes, name: str) -> str:
    """Reads UTF-8, or UTF-16 with a byte order mark. `name` says where the bytes came from, for the error."""
    try:
        text, _ = webencodings.decode(raw, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        offset = len(raw) - len(error.object) + error.start  # The decoder does not count the byte order mark.
        line = raw.count(b"\n", 0, offset) + 1
        raise UndecodableText(name, f"the byte 0x{raw[offset]:02X} at offset {offset}, on line {line}") from None
    if "\0" in text:  # UTF-32, and UTF-16 with no mark, decode without an error.
        raise UndecodableText(name, "the byte 0x00")
    return text
