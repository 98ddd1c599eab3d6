"""The names under which models and gateway clients see tools."""

import base64
import hashlib
import re

MAX_LENGTH = 64
_SAFE = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{MAX_LENGTH - 1}}}")
_DIGEST_LENGTH = 12
_CONNECTION_LENGTH = 20
_SHORT_LENGTH = MAX_LENGTH - len("mcp__deputize__")
"""Clients add their name for the gateway. Claude Code then allows 64 characters, and Cursor 60."""
_SHORT_CONNECTION_LENGTH = 10


def is_safe(name: str) -> bool:
    """Whether every provider accepts this as a tool's name."""
    return _SAFE.fullmatch(name) is not None


def is_alias(name: str) -> bool:
    """Whether it has one of the two forms that `alias` gives."""
    return "__" in name or re.search(rf"_[a-z2-7]{{{_DIGEST_LENGTH}}}$", name) is not None


def alias(connection: str, tool: str) -> str:
    """`CONNECTION__TOOL`, or a safe form of it. Stored transcripts hold these names, so the mapping must not change.

    A plain alias always holds `__` and a safe form never does, so no tool can be named to pass for another.
    """
    plain = f"{connection}__{tool}"
    # With a trailing underscore, `a_` and `b` would read the same as `a` and `_b`.
    if is_safe(plain) and not connection.endswith("_"):
        return plain
    return _safe_form(connection, tool, _CONNECTION_LENGTH, MAX_LENGTH)


def short_alias(connection: str, tool: str) -> str:
    """The alias, shortened if it leaves no room for the prefix that a client of the gateway adds."""
    if len(full := alias(connection, tool)) <= _SHORT_LENGTH:
        return full
    return _safe_form(connection, tool, _SHORT_CONNECTION_LENGTH, _SHORT_LENGTH)


def may_be_safe_form(connection: str, name: str) -> bool:
    """Whether `alias` or `short_alias` could give this name to some tool of the connection."""
    stems = (_stem(connection[:length], "") for length in (_CONNECTION_LENGTH, _SHORT_CONNECTION_LENGTH))
    return is_alias(name) and name.startswith(tuple(f"{stem}_" for stem in stems))


def _safe_form(connection: str, tool: str, connection_length: int, length: int) -> str:
    digest = hashlib.sha256(f"{connection}.{tool}".encode(errors="surrogatepass")).digest()
    suffix = base64.b32encode(digest).decode().lower()[:_DIGEST_LENGTH]
    stem = _stem(connection[:connection_length], tool)
    return f"{stem[: length - _DIGEST_LENGTH - 1].rstrip('_')}_{suffix}"


def _stem(connection: str, tool: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9-]+", "_", f"{connection}_{tool}").strip("_")
    return stem if stem[:1].isalpha() else f"t{stem}"
