"""Paths and text encodings of workspace and skill files. A path is a name in a table, never a place on disk."""

import codecs
import re
import unicodedata
from dataclasses import dataclass
from fnmatch import fnmatchcase

from app.core.errors import Invalid

_MAX_PATH_BYTES = 512
# Control characters, surrogates, and the direction marks that make `gpj.exe` read as `exe.jpg`.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BINARY_STARTS = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff")


def normalize_path(path: str) -> str:
    if not (normalized := normalize_folder(path)) or path.rstrip().endswith(("/", "\\")):
        raise Invalid("invalid_path", "The path names no file. Give one such as `notes/plan.md`.")
    return normalized


def normalize_folder(path: str) -> str:
    """As `normalize_path`, but the root is the empty string."""
    if _UNPRINTABLE.search(path):
        raise Invalid("invalid_path", "The path holds a control character. Remove it.")
    names = (name.strip() for name in re.split(r"[/\\]", unicodedata.normalize("NFC", path)))
    parts = [name for name in names if name not in ("", ".")]
    # Windows drops trailing dots and spaces, so `.. ` would also mean the parent folder once a client saves the file.
    if any(not part.strip(". ") for part in parts):
        raise Invalid("invalid_path", "A path may not hold `..`. Give it from the root, such as `notes/plan.md`.")
    if len((normalized := "/".join(parts)).encode()) > _MAX_PATH_BYTES:
        raise Invalid("invalid_path", f"The path is over {_MAX_PATH_BYTES} bytes. Shorten it.")
    return normalized


def path_matches(pattern: str, path: str) -> bool:
    """Whether `pattern`, a file, a folder or a glob, includes `path`. A `*` also crosses folders."""
    if not pattern or path == pattern or path.startswith(f"{pattern}/"):
        return True
    return fnmatchcase(path, pattern.replace("**/", "*"))


@dataclass(frozen=True)
class DecodedText:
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


def decode(raw: bytes) -> DecodedText | None:
    """None for a file that is not text."""
    if raw.startswith(_BINARY_STARTS):
        return None
    mark, marked = next((each for each in _BYTE_ORDER_MARKS if raw.startswith(each[0])), (b"", None))
    # Latin-1 takes the few bytes that Windows' code page lacks, so an edit changes no byte outside its passage.
    for encoding in (marked,) if marked else ("utf-8", "cp1252", "latin-1"):
        try:
            text = raw[len(mark) :].decode(encoding)
        except UnicodeDecodeError:
            continue
        return None if "\0" in text else DecodedText(text, encoding, mark)
    return None
