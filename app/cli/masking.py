"""Masks the secrets in URLs, names and command lines.

No rule can tell every secret from a setting, so only what is plainly harmless is kept.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from urllib.parse import unquote, urlsplit

from app.core.masking import HIDDEN, mask_url

_NAME = re.compile(r"[A-Za-z_][A-Za-z_.-]{0,40}\d?[A-Za-z_.-]{0,20}")
_FLAG = re.compile(r"-[A-Za-z]|--[a-z]+(-[a-z]+)*")
_PACKAGE = re.compile(r"(@?[a-z][a-z0-9-]{0,30}/)?[a-z]{1,20}\d?([-_.][a-z]{1,20}\d?)*(@latest|@[\d.]+)?")
_LAUNCHERS = ("npx", "bunx", "uvx", "pipx", "pnpm", "node", "python", "python3", "uv", "docker")
_LAUNCHER_WORDS = ("-y", "--yes", "-m", "-i", "--rm", "run", "dlx")


def url(text: str) -> str:
    try:
        parts = urlsplit(text)
        _ = parts.port  # A password with a slash in it reads as a bad port.
    except ValueError:
        return HIDDEN
    host = parts.netloc.rpartition("@")[2]
    if not (parts.scheme and re.fullmatch(r"[\w.:\[\]-]+", host)) or ("@" in parts.path and ":" in host):
        return HIDDEN
    return mask_url(text)


def name(text: str) -> str:
    """Masks the name of a header or variable if it looks like a value, since people paste values there too."""
    return text if _NAME.fullmatch(text) else HIDDEN


def command_line(argv: Sequence[str]) -> str:
    """Keeps only the program, the package that a launcher starts, flags, and masked URLs."""
    if not argv:
        return ""
    program = HIDDEN if "=" in argv[0] or " -" in argv[0] else name(PureWindowsPath(argv[0]).name)
    words, package_is_next = [program], program.lower().partition(".")[0] in _LAUNCHERS
    for word in argv[1:]:
        if package_is_next and (word in _LAUNCHER_WORDS or _PACKAGE.fullmatch(word)):
            words.append(word)
        else:
            words.append(_argument(word))
        package_is_next &= word in _LAUNCHER_WORDS
    return " ".join(words)


def message(text: str, address: str, secrets: Iterable[str]) -> str:
    """Masks a message that may quote the URL or the secrets, in whole or in part."""
    shown = url(address)
    pieces = [piece for secret in secrets for piece in (secret, *secret.split())]
    pieces += [piece for piece in re.split("[/?&=#@:]", address) if piece not in shown]
    text = text.replace(address, shown)
    for piece in sorted({*pieces, *map(unquote, pieces)}, key=len, reverse=True):
        text = text.replace(piece, HIDDEN) if len(piece) > 4 else text
    return text


def _argument(word: str) -> str:
    flag, equals, _ = word.partition("=")
    if _FLAG.fullmatch(flag):
        return f"{flag}={HIDDEN}" if equals else flag
    return url(word) if re.match("(https?|wss?)://", word) else HIDDEN
