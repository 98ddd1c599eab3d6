"""Chooses Python names for a server's tools, arguments and objects.

Users' programs are written against these names, so the rules and the reserved names must not change.
"""

import hashlib
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Set

_MAX_TYPE_NAME_CHARS = 48

RESERVED_TYPE_NAMES = frozenset(
    {"Any", "Literal", "NotRequired", "TypeAlias", "TypedDict", "Union", "bool", "dict", "float", "int", "list", "str"}
)
RESERVED_PARAMETERS = RESERVED_TYPE_NAMES | {
    "caller",
    "SERVER",
    "UNSET",
    "Unset",
    "_as_list",
    "_call",
    "_parse_at",
    "_unwrap",
}
# Every other global that a generated module defines or reads.
RESERVED_GLOBALS = (RESERVED_PARAMETERS - {"caller"}) | {
    *("Caller", "HttpCaller", "decode"),
    *("CallError", "CallDenied", "CallFailed", "CallUnknown", "CallWaiting", "UnexpectedResult"),
    *("asyncio", "enum", "httpx", "json", "os", "time", "uuid"),
    *("Callable", "Final", "Mapping", "Protocol", "Self", "overload"),
    *("Exception", "RecursionError", "ValueError", "bytes", "isinstance", "len", "min", "object", "super"),
}


def is_safe_identifier(name: str) -> bool:
    """Whether `name` can be used as an identifier unchanged.

    Python applies NFKC to identifiers and mangles those with two leading underscores, so both kinds are excluded.
    """
    is_stable = unicodedata.is_normalized("NFKC", name) and not name.startswith("__")
    return name.isidentifier() and name.isprintable() and is_stable and not keyword.iskeyword(name)


def function_names(tools: Iterable[str], reserved: Set[str]) -> dict[str, str]:
    """Maps each tool's name to its function's name."""
    return _deduplicate({tool: _identifier(tool.lstrip("_"), "tool", reserved) for tool in tools})


def parameter_names(keys: Iterable[str], reserved: Set[str]) -> dict[str, str]:
    """Maps each argument's key to its parameter's name."""
    return _deduplicate({key: _identifier(key, "arg", reserved) for key in keys})


def unused(name: str, taken: Set[str]) -> str:
    """Appends underscores to `name` until it is not in `taken`."""
    while name in taken:
        name += "_"
    return name


def pascal_case(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", text))


class TypeNames:
    """Hands out type names that are unique within one generated module."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = {*taken, "True", "False", "None"}
        self._collisions = Counter[str]()

    def claim(self, preferred: str) -> str:
        """Reserves and returns a name based on `preferred`, shortened or numbered if necessary."""
        stem = preferred if preferred[:1].isalpha() else f"Type{preferred}"
        if len(stem) > _MAX_TYPE_NAME_CHARS:
            half = _MAX_TYPE_NAME_CHARS // 2
            stem = stem[:half] + stem[-half:]
        name = stem
        while name in self.taken:
            self._collisions[stem] += 1
            name = f"{stem}{self._collisions[stem] + 1}"
        self.taken.add(name)
        return name


def _identifier(original: str, prefix: str, reserved: Set[str]) -> str:
    name = original
    if not is_safe_identifier(name):
        letters = unicodedata.normalize("NFKC", name)
        name = "".join(each if f"a{each}".isidentifier() and each.isprintable() else "_" for each in letters).strip("_")
        if not name.isidentifier():
            name = f"{prefix}_{name}".rstrip("_")
    return f"{name}_" if keyword.iskeyword(name) or name in reserved else name


def _deduplicate(wanted: dict[str, str]) -> dict[str, str]:
    """Makes the names unique. In a collision, a name that equals its original is kept.

    The others get a digest of their original as a suffix, so the result does not depend on the order of the names.
    """
    counts, names = Counter(wanted.values()), {}
    taken = set(counts)
    for original, name in sorted(wanted.items()):
        if counts[name] > 1 and name != original:
            digest = hashlib.sha256(original.encode(errors="surrogatepass")).hexdigest()[:4]
            name = unused(f"{name.rstrip('_')}_{digest}", taken)
            taken.add(name)
        names[original] = name
    return names
