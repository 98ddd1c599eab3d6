"""Python names for whatever a server calls its tools, arguments and objects.

Programs are written against these names, so the rules and the reserved words must not change.
"""

import hashlib
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Set

_LONGEST_TYPE_NAME = 48

TYPE_WORDS = frozenset(
    {"Any", "Literal", "NotRequired", "TypeAlias", "TypedDict", "Union", "bool", "dict", "float", "int", "list", "str"}
)
PARAMETER_WORDS = TYPE_WORDS | {"caller", "SERVER", "UNSET", "Unset", "_as_list", "_call", "_parse_at", "_unwrap"}
# Every other global that a generated module defines or reads.
MODULE_WORDS = (PARAMETER_WORDS - {"caller"}) | {
    *("Caller", "HttpCaller", "decode"),
    *("CallError", "CallDenied", "CallFailed", "CallUnknown", "CallWaiting", "UnexpectedResult"),
    *("asyncio", "enum", "httpx", "json", "os", "time", "uuid"),
    *("Callable", "Final", "Mapping", "Protocol", "Self", "overload"),
    *("Exception", "RecursionError", "ValueError", "bytes", "isinstance", "len", "min", "object", "super"),
}


def is_plain(name: str) -> bool:
    """Python normalises identifiers and mangles those with two leading underscores, so neither kind stays itself."""
    is_stable = unicodedata.is_normalized("NFKC", name) and not name.startswith("__")
    return name.isidentifier() and name.isprintable() and is_stable and not keyword.iskeyword(name)


def functions(tools: Iterable[str], reserved: Set[str]) -> dict[str, str]:
    return _distinct({tool: _identifier(tool.lstrip("_"), "tool", reserved) for tool in tools})


def parameters(keys: Iterable[str], reserved: Set[str]) -> dict[str, str]:
    return _distinct({key: _identifier(key, "arg", reserved) for key in keys})


def unused(name: str, taken: Set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def pascal(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", text))


class TypeNames:
    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = {*taken, "True", "False", "None"}
        self._claims = Counter[str]()

    def claim(self, hint: str) -> str:
        stem = hint if hint[:1].isalpha() else f"Type{hint}"
        if len(stem) > _LONGEST_TYPE_NAME:
            half = _LONGEST_TYPE_NAME // 2
            stem = stem[:half] + stem[-half:]
        name = stem
        while name in self.taken:
            self._claims[stem] += 1
            name = f"{stem}{self._claims[stem] + 1}"
        self.taken.add(name)
        return name


def _identifier(original: str, prefix: str, reserved: Set[str]) -> str:
    name = original
    if not is_plain(name):
        letters = unicodedata.normalize("NFKC", name)
        name = "".join(each if f"a{each}".isidentifier() and each.isprintable() else "_" for each in letters).strip("_")
        if not name.isidentifier():
            name = f"{prefix}_{name}".rstrip("_")
    return f"{name}_" if keyword.iskeyword(name) or name in reserved else name


def _distinct(wanted: dict[str, str]) -> dict[str, str]:
    """Of names that collide, one that needed no change stays. The rest get a digest, which no ordering can shift."""
    claims, names = Counter(wanted.values()), {}
    taken = set(claims)
    for original, name in sorted(wanted.items()):
        if claims[name] > 1 and name != original:
            digest = hashlib.sha256(original.encode(errors="surrogatepass")).hexdigest()[:4]
            name = unused(f"{name.rstrip('_')}_{digest}", taken)
            taken.add(name)
        names[original] = name
    return names
