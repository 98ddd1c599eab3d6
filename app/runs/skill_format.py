"""Reads a skill from a SKILL.md, a zip file or the operator's folders. Nothing is written to disk."""

import io
import os
import re
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename, dirname
from typing import Any

from app.agent.results import clean_text
from app.core import front_matter
from app.core.config import Config
from app.core.errors import DeputizeError, Invalid, SetupError, TooLarge
from app.core.ids import now
from app.runs.files import decode, normalize_path

MAIN_FILE = "SKILL.md"
MAX_FILES = 500
MAX_BYTES = 16 * 1024 * 1024

_MAX_MAIN_BYTES = 256 * 1024
_MAX_FRONT_CHARS = 8_000
_MAX_DESCRIPTION = 2_000
_MAX_NAME = 64
_IGNORED_NAMES = ("__macosx", "__pycache__", "node_modules", "thumbs.db", "desktop.ini", "icon\r")
_MAX_ZIP_ENTRIES = 20_000
_UTF8_NAMES = 0x800
_ENCRYPTED = 0x1
_MAX_FOLDER_DEPTH = 4


@dataclass(frozen=True)
class SkillBundle:
    name: str
    description: str
    body: str
    files: Mapping[str, bytes]
    """By path, SKILL.md among them."""


def parse(files: Mapping[str, bytes], *, folder: str = "") -> SkillBundle:
    """A skill that gives no name takes its folder's."""
    check_size(len(files), sum(map(len, files.values())))
    if len(files[MAIN_FILE]) > _MAX_MAIN_BYTES:
        raise TooLarge("skill_too_large", f"SKILL.md is over {_MAX_MAIN_BYTES:,} bytes. Move parts to other files.")
    if (decoded := decode(files[MAIN_FILE])) is None:
        raise _invalid("SKILL.md is not text. Save it as UTF-8, or send the skill's folder as a zip file.")
    fields, body = _split_front_matter(decoded.text)
    description = _line(fields, "description")
    if not 0 < len(description) <= _MAX_DESCRIPTION:
        raise _invalid(
            f"SKILL.md needs a `description` of up to {_MAX_DESCRIPTION:,} characters: when to use the skill."
        )
    return SkillBundle(_slug(_line(fields, "name") or folder), description, body, files)


def check_size(count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        detail = f"A skill may have {MAX_FILES} files and {MAX_BYTES:,} bytes, unpacked. Leave some files out."
        raise TooLarge("skill_too_large", detail)


def _is_ignored(name: str) -> bool:
    """Files that systems and tools leave behind, and hidden files, since `.env` and `.git` hold secrets."""
    return name.startswith(".") or name.lower() in _IGNORED_NAMES


def _invalid(detail: str) -> Invalid:
    return Invalid("invalid_skill", detail)


def _split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    try:
        front, body = front_matter.split(text)
        if front is None:
            raise _invalid(
                "SKILL.md must begin with front matter: a `---` line, `name:` and `description:`, and `---`."
            )
        fields = front_matter.fields(front, max_length=_MAX_FRONT_CHARS, as_text=True)
    except front_matter.InvalidFrontMatter as error:
        raise _invalid(f"SKILL.md cannot be read. {error}") from None
    return {key.lower(): value for key, value in fields.items()}, body


def _line(fields: dict[str, Any], key: str) -> str:
    if not isinstance(value := fields.get(key, ""), str):
        raise _invalid(f"`{key}` in SKILL.md must be text. Put it in quotes.")
    return " ".join(clean_text(value).split())


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "-", unicodedata.normalize("NFKC", name).lower()).strip("-")


def _slug(name: str) -> str:
    slug = normalize_name(name)
    if not 0 < len(slug) <= _MAX_NAME:
        raise _invalid(f"SKILL.md needs a `name` of up to {_MAX_NAME} letters, digits and hyphens, like `code-review`.")
    return slug


def read_upload(raw: bytes) -> SkillBundle:
    if not raw.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return parse({MAIN_FILE: raw})
    if raw.count(b"PK\x01\x02") > _MAX_ZIP_ENTRIES:
        raise _invalid(f"The zip file has over {_MAX_ZIP_ENTRIES:,} entries. Zip the skill's folder alone.")
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            return _read_archive(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError):
        raise _invalid("The zip file is damaged or incomplete. Zip the skill's folder again.") from None


def _read_archive(archive: zipfile.ZipFile) -> SkillBundle:
    entries = {}
    for entry in archive.infolist():
        leaf = basename((name := _name_of(entry)).replace("\\", "/"))
        if leaf and not _is_ignored(leaf) and not stat.S_ISLNK(entry.external_attr >> 16):
            entries[normalize_path(name)] = entry
    main = _main_file(list(entries))
    root = f"{dirname(main)}/".lstrip("/")
    wanted = {
        MAIN_FILE if path == main else path.removeprefix(root): entry
        for path, entry in entries.items()
        if path.startswith(root) and not any(map(_is_ignored, path.removeprefix(root).split("/")))
    }
    check_size(len(wanted), sum(entry.file_size for entry in wanted.values()))
    return parse({path: _unpack(archive, entry) for path, entry in wanted.items()}, folder=basename(dirname(main)))


def _main_file(names: list[str]) -> str:
    """The SKILL.md nearest the top, however many folders wrap it."""
    found = [name for name in names if basename(name).lower() == MAIN_FILE.lower()]
    if not found:
        raise _invalid("The zip file holds no SKILL.md. Zip the folder that has one.")
    depth = min(name.count("/") for name in found)
    first, *others = sorted(name for name in found if name.count("/") == depth)
    if others:
        raise _invalid(
            f"The zip file holds several skills, such as `{first}` and `{others[0]}`. Upload each by itself."
        )
    return first


def _name_of(entry: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so."""
    if not entry.flag_bits & _UTF8_NAMES:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _unpack(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    # Only these two methods unpack a bounded amount at a time, whatever size an entry claims.
    if entry.flag_bits & _ENCRYPTED or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _invalid("The zip file has a password or unusual compression. Zip the folder again, plainly.")
    with archive.open(entry) as file:
        return file.read(entry.file_size + 1)


class OperatorSkills:
    def __init__(self, config: Config) -> None:
        self.loaded_at = now()
        self.by_name: dict[str, SkillBundle] = {}
        places: dict[str, Path] = {}
        for folder in config.skills.folders:
            try:
                mains = list(_main_files(folder, _MAX_FOLDER_DEPTH))
            except OSError as error:
                raise SetupError(f"DEPUTIZE_CONFIG: skills.folders: cannot read {folder}: {error.strerror}.") from None
            for main in mains:
                bundle = _load_folder(main)
                if (other := places.setdefault(bundle.name, main.resolve())) != main.resolve():
                    raise SetupError(f"{other} and {main} both name the skill `{bundle.name}`. Rename one.")
                self.by_name[bundle.name] = bundle


def _main_files(folder: Path, depth: int) -> Iterator[Path]:
    children = sorted(child for child in folder.iterdir() if not _is_ignored(child.name))
    if main := next((child for child in children if child.name.lower() == MAIN_FILE.lower()), None):
        yield main
    elif depth:
        for child in filter(Path.is_dir, children):
            yield from _main_files(child, depth - 1)


def _load_folder(main: Path) -> SkillBundle:
    try:
        found = {normalize_path(file.relative_to(main.parent).as_posix()): file for file in _files(main.parent)}
        found.pop(main.name, None)
        found[MAIN_FILE] = main
        check_size(len(found), sum(file.stat().st_size for file in found.values()))
        return parse({path: file.read_bytes() for path, file in found.items()}, folder=main.parent.name)
    except OSError as error:
        raise SetupError(f"The skill in {main.parent} cannot be read: {error.strerror}.") from None
    except DeputizeError as error:
        raise SetupError(f"The skill in {main.parent} cannot be used. {error.detail}") from None


def _files(root: Path) -> Iterator[Path]:
    """Every user may read these, so a link that leads out of the skill is not followed."""
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _is_ignored(name)]
        for file in (Path(folder, name) for name in names if not _is_ignored(name)):
            if file.is_file() and file.resolve().is_relative_to(root.resolve()):
                yield file
