"""A file's bytes as text, and back again in the form that it was saved in."""

import codecs
from dataclasses import dataclass

from app.core.errors import Invalid

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BINARY_STARTS = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff")


@dataclass(frozen=True)
class Decoded:
    text: str
    encoding: str
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise Invalid(
                "unencodable_text",
                f"The file is saved as {self.encoding}, which cannot hold {text[error.start]!a}. "
                "Leave that out, or write the whole file anew, which saves it as UTF-8.",
            ) from None


def decode(raw: bytes) -> Decoded | None:
    """None for a file that is not text."""
    if raw.startswith(_BINARY_STARTS):
        return None
    mark, marked = next((each for each in _MARKS if raw.startswith(each[0])), (b"", None))
    # Latin-1 takes the few bytes that Windows' code page lacks, so an edit changes no byte outside its passage.
    for encoding in (marked,) if marked else ("utf-8", "cp1252", "latin-1"):
        try:
            text = raw[len(mark) :].decode(encoding)
        except UnicodeDecodeError:
            continue
        return None if "\0" in text else Decoded(text, encoding, mark)
    return None
