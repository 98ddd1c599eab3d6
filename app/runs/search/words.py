"""Splits text into the words that are indexed. It is done here so that both databases find the same, in any locale."""

import re
import unicodedata
from functools import cache
from typing import TYPE_CHECKING, Any

from app.core.db.full_text import Term

if TYPE_CHECKING:
    import regex

_MAX_MESSAGE_CHARS = 200_000
_MAX_WORD_BYTES = 40
_MIN_PREFIX_CHARS = 3
"""A shorter prefix starts too many words to look up quickly."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts with no spaces between words. Each pair of their characters is indexed as a word."""
_WORD = rf"(?V1)(?P<unspaced>[[{_UNSPACED}]--\p{{P}}]+)|[\p{{L}}\p{{N}}][[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]*"
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_ACCENTS = re.compile("[\u0300-\u036f\ufe00-\ufe0f]")


@cache
def word_pattern() -> "regex.Pattern[str]":
    import regex  # It takes memory, and ASCII text does not need it.

    return regex.compile(_WORD)


def text_of(entry: dict[str, Any]) -> str:
    """What is searched of a transcript entry: what a person or the model said."""
    if entry["role"] == "tool":
        return ""
    return "\n".join(part["text"] for part in entry["content"] if part["type"] == "text")[:_MAX_MESSAGE_CHARS]


def fold(text: str) -> str:
    """In lower case, without accents."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))


def split(text: str) -> list[str]:
    """The text's distinct words. They have only letters, digits and marks."""
    folded = fold(text)
    if folded.isascii():
        return [word[:_MAX_WORD_BYTES] for word in dict.fromkeys(_ASCII_WORD.findall(folded))]
    words = []
    for match in word_pattern().finditer(folded):
        words += _pairs(match[0]) if match["unspaced"] else [_shortened(match[0])]
    return list(dict.fromkeys(words))


def terms_of(query: str) -> list[Term]:
    terms = []
    for match in word_pattern().finditer(fold(query)):
        if not match["unspaced"]:
            terms.append(Term(_shortened(match[0]), is_prefix=len(match[0]) >= _MIN_PREFIX_CHARS))
        elif len(match[0]) == 1:
            terms.append(Term(match[0], is_prefix=True))
        else:
            terms += [Term(pair) for pair in _pairs(match[0])[:-1]]
    return list(dict.fromkeys(terms))


def owner_word(id: str) -> str:
    """Stands for a user or a team in the index. No word or query starts with an underscore."""
    return f"_{id}"


def _pairs(text: str) -> list[str]:
    """Ends with the last character alone, so that each character starts one."""
    return [text[start : start + 2] for start in range(len(text))]


def _shortened(word: str) -> str:
    return word.encode()[:_MAX_WORD_BYTES].decode(errors="ignore")
