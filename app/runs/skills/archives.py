"""Reads an uploaded skill: a SKILL.md alone, or its folder as a zip file. Nothing is written to disk."""

import io
import stat
import zipfile
import zlib
from contextlib import suppress
from posixpath import basename, dirname

from app.runs.skills.format import MAIN_FILE, Bundle, check_size, invalid, is_litter, parse
from app.runs.workspace import paths

_MOST_ENTRIES = 20_000
_UTF8_NAMES = 0x800
_ENCRYPTED = 0x1


def read_upload(raw: bytes) -> Bundle:
    if not raw.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return parse({MAIN_FILE: raw})
    if raw.count(b"PK\x01\x02") > _MOST_ENTRIES:
        raise invalid(f"The zip file has over {_MOST_ENTRIES:,} entries. Zip the skill's folder alone.")
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            return _read_archive(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError):
        raise invalid("The zip file is damaged or incomplete. Zip the skill's folder again.") from None


def _read_archive(archive: zipfile.ZipFile) -> Bundle:
    entries = {}
    for entry in archive.infolist():
        leaf = basename((name := _name_of(entry)).replace("\\", "/"))
        if leaf and not is_litter(leaf) and not stat.S_ISLNK(entry.external_attr >> 16):
            entries[paths.normal(name)] = entry
    main = _main_file(list(entries))
    root = f"{dirname(main)}/".lstrip("/")
    wanted = {
        MAIN_FILE if path == main else path.removeprefix(root): entry
        for path, entry in entries.items()
        if path.startswith(root) and not any(map(is_litter, path.removeprefix(root).split("/")))
    }
    check_size(len(wanted), sum(entry.file_size for entry in wanted.values()))
    return parse({path: _unpack(archive, entry) for path, entry in wanted.items()}, folder=basename(dirname(main)))


def _main_file(names: list[str]) -> str:
    """The SKILL.md nearest the top, however many folders wrap it."""
    found = [name for name in names if basename(name).lower() == MAIN_FILE.lower()]
    if not found:
        raise invalid("The zip file holds no SKILL.md. Zip the folder that has one.")
    depth = min(name.count("/") for name in found)
    first, *others = sorted(name for name in found if name.count("/") == depth)
    if others:
        raise invalid(f"The zip file holds several skills, such as `{first}` and `{others[0]}`. Upload each by itself.")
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
        raise invalid("The zip file has a password or unusual compression. Zip the folder again, plainly.")
    with archive.open(entry) as file:
        return file.read(entry.file_size + 1)
