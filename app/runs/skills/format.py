"""Reads a SKILL.md: front matter with a name and a description, then the instructions."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from app.agent.results import clean_text
from app.core import front_matter
from app.core.errors import Invalid, TooLarge
from app.runs.workspace.text import decode

MAIN_FILE = "SKILL.md"
MAX_FILES = 500
MAX_BYTES = 16 * 1024 * 1024
_MAX_MAIN_BYTES = 256 * 1024
_MAX_FRONT_CHARS = 8_000
_MAX_DESCRIPTION = 2_000
_MAX_NAME = 64
_LITTER = ("__macosx", "__pycache__", "node_modules", "thumbs.db", "desktop.ini", "icon\r")


@dataclass(frozen=True)
class Bundle:
    name: str
    description: str
    body: str
    files: Mapping[str, bytes]
    """By path, SKILL.md among them."""


def parse(files: Mapping[str, bytes], *, folder: str = "") -> Bundle:
    """A skill that gives no name takes its folder's."""
    check_size(len(files), sum(map(len, files.values())))
    if len(files[MAIN_FILE]) > _MAX_MAIN_BYTES:
        raise TooLarge("skill_too_large", f"SKILL.md is over {_MAX_MAIN_BYTES:,} bytes. Move parts to other files.")
    if (decoded := decode(files[MAIN_FILE])) is None:
        raise invalid("SKILL.md is not text. Save it as UTF-8, or send the skill's folder as a zip file.")
    fields, body = _read(decoded.text)
    description = _line(fields, "description")
    if not 0 < len(description) <= _MAX_DESCRIPTION:
        raise invalid(
            f"SKILL.md needs a `description` of up to {_MAX_DESCRIPTION:,} characters: when to use the skill."
        )
    return Bundle(_slug(_line(fields, "name") or folder), description, body, files)


def check_size(count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        detail = f"A skill may have {MAX_FILES} files and {MAX_BYTES:,} bytes, unpacked. Leave some files out."
        raise TooLarge("skill_too_large", detail)


def is_litter(name: str) -> bool:
    """What systems and tools leave in a folder. Hidden files go too, since `.env` and `.git` hold secrets."""
    return name.startswith(".") or name.lower() in _LITTER


def invalid(detail: str) -> Invalid:
    return Invalid("invalid_skill", detail)


def _read(text: str) -> tuple[dict[str, Any], str]:
    try:
        front, body = front_matter.split(text)
        if front is None:
            raise invalid("SKILL.md must begin with front matter: a `---` line, `name:` and `description:`, and `---`.")
        fields = front_matter.fields(front, longest=_MAX_FRONT_CHARS, as_text=True)
    except front_matter.Unreadable as error:
        raise invalid(f"SKILL.md cannot be read. {error}") from None
    return {key.lower(): value for key, value in fields.items()}, body


def _line(fields: dict[str, Any], key: str) -> str:
    if not isinstance(value := fields.get(key, ""), str):
        raise invalid(f"`{key}` in SKILL.md must be text. Put it in quotes.")
    return " ".join(clean_text(value).split())


def _slug(name: str) -> str:
    slug = re.sub(r"[\W_]+", "-", unicodedata.normalize("NFKC", name).lower()).strip("-")
    if not 0 < len(slug) <= _MAX_NAME:
        raise invalid(f"SKILL.md needs a `name` of up to {_MAX_NAME} letters, digits and hyphens, like `code-review`.")
    return slug
