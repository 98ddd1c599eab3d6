"""Paths are names in a table, never places on a disk. Each file has one spelling."""

import re
import unicodedata
from fnmatch import fnmatchcase

from app.core.errors import Invalid

MAX_BYTES = 512
# Controls, halves of pairs, and the marks that make `gpj.exe` read as `exe.jpg`.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def normal(path: str) -> str:
    if not (spelt := folder(path)) or path.rstrip().endswith(("/", "\\")):
        raise Invalid("invalid_path", "The path names no file. Give one such as `notes/plan.md`.")
    return spelt


def folder(path: str) -> str:
    """As `normal`, where the root is the empty string."""
    if _UNPRINTABLE.search(path):
        raise Invalid("invalid_path", "The path holds a control character. Remove it.")
    names = (name.strip() for name in re.split(r"[/\\]", unicodedata.normalize("NFC", path)))
    parts = [name for name in names if name not in ("", ".")]
    # Windows drops trailing dots and spaces, so `.. ` would climb too once a client saves the file.
    if any(not part.strip(". ") for part in parts):
        raise Invalid("invalid_path", "A path may not hold `..`. Give it from the root, such as `notes/plan.md`.")
    if len((spelt := "/".join(parts)).encode()) > MAX_BYTES:
        raise Invalid("invalid_path", f"The path is over {MAX_BYTES} bytes. Shorten it.")
    return spelt


def selects(pattern: str, path: str) -> bool:
    """Whether `pattern`, a file, a folder or a glob, takes in `path`. A `*` also crosses folders."""
    if not pattern or path == pattern or path.startswith(f"{pattern}/"):
        return True
    return fnmatchcase(path, pattern.replace("**/", "*"))
