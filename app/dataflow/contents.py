"""Reads a call's arguments, a result or a person's text for the addresses in it. Child processes import this."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from app.dataflow.addresses import Address, Place, Unreadable, decodings, find, key_of, whole_value

MAX_ADDRESSES = 2000
"""In one call's arguments, one result, or one text of a person's."""
MAX_RESULT_CHARS = 1_000_000
MAX_PERSON_CHARS = 20_000

_MAX_TEXTS = 200
_MAX_TEXT_CHARS = 2000
_MAX_NUMBERS_IN_LIST = 4
_MAX_PAGE_DIGITS = 3
_MAX_DESCRIPTION_CHARS = 100
_MIN_ECHO_CHARS = 4

_ADDRESS_KEYS = frozenset({"url", "uri", "href", "link", "host", "hostname", "domain", "endpoint", "webhook", "proxy"})
_NAME_KEYS = frozenset(
    {"path", "file", "filename", "dir", "directory", "folder", "glob", "pattern", "selector", "branch", "ref"}
    | {"package", "module", "library", "version", "symbol", "regex", "regexp", "element"}
    | {"query", "q", "search", "keyword", "term", "filter"}
)
_DOMAIN_FILTER = re.compile(r"(?:included?|excluded?|allowed|blocked)_?domains", re.IGNORECASE)
_PAGING_KEYS = frozenset({"page", "offset", "limit", "start", "index", "size", "length", "count", "timeout"})
_CURSOR_NAME = r"(?:cursor|page_?token|next_?token|continuation(?:_?token)?|after|next(?:_?page)?)"
_CURSOR_KEY = re.compile(f"{_CURSOR_NAME}$", re.IGNORECASE)
_CURSOR = re.compile(rf"{_CURSOR_NAME}\\?[\"']?\s?[:=]\s?\\?[\"']?([\w+/=.:~-]{{1,2000}}+)", re.IGNORECASE)
_RELATIVE_LINK = re.compile(r"""(?:href=\\?["']?|\]\(|/url: "?|"(?=[/?]))([^\s"'<>()\\]{1,2000}+)""")
_COMMON_VALUES = frozenset({"get", "head", "html", "json", "markdown", "text"})
_IS_PATTERN = re.compile(r"regex|regular expression|text to (?:search|wait|look) for")
_KEY_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_BLANK = re.compile(r"[\s!-/:-@\[-`{-~]{0,8}", re.ASCII)
_MAY_HOLD_LINK = re.compile(r"\.[A-Za-z]{2}|:\\?/|\.\d+\.\d+\.")
_MAY_HOLD_ADDRESS = re.compile(r"\.[\w%@]|:[/\\\d]|http|aHR0c|[%&\\]|\[\.\]|[^\x20-\x7e]", re.IGNORECASE)


class ArgumentAddress(NamedTuple):
    address: Address
    top_key: str
    key: str
    place: Place


class ArgumentText(NamedTuple):
    """A part of the arguments that is not a web address, and that the tool's schema does not fix."""

    text: str
    is_cursor: bool = False


@dataclass
class ArgumentContents:
    addresses: list[ArgumentAddress] = field(default_factory=list)
    texts: list[ArgumentText] = field(default_factory=list)
    has_more_text: bool = False
    """Whether there is more than `texts` lists, or a list of numbers that is long enough to spell a text."""
    echoes: list[Address] = field(default_factory=list)
    """What would be found in a result that repeated the arguments."""
    is_complete: bool = True

    @property
    def web(self) -> list[ArgumentAddress]:
        return [each for each in self.addresses if each.address.host]


class PersonText(NamedTuple):
    text: str
    """Its start, as `normalize` gives it."""
    addresses: list[Address]


class _Leaf(NamedTuple):
    value: Any
    top_key: str
    key: str
    kind: str
    """`key`, `value`, or `item` for one of a long list."""


class _Members(list[tuple[str, Any]]):
    """A JSON object with any repeated keys, since parsers differ in which one they keep."""


def read_arguments(arguments: dict[str, Any], schema: dict[str, Any]) -> ArgumentContents:
    contents, (names, constants, places) = ArgumentContents(), _vocabulary(schema)
    seen: set[ArgumentAddress] = set()

    def add_text(text: str, leaf: _Leaf) -> None:
        if _BLANK.fullmatch(text):
            return
        if len(contents.texts) >= _MAX_TEXTS or len(text) > _MAX_TEXT_CHARS:
            contents.has_more_text = True
        else:
            contents.texts.append(ArgumentText(text, _CURSOR_KEY.search(leaf.key[-40:]) is not None))

    try:
        for leaf in _leaves(arguments):
            if not isinstance(leaf.value, str):
                if leaf.kind == "item":
                    contents.has_more_text = True
                elif leaf.key not in names and leaf.key != leaf.top_key and _is_long_number(leaf.value):
                    add_text(str(leaf.value), leaf)  # Such as a parameter that the tool adds to the address.
                continue
            if leaf.value in (names if leaf.kind == "key" else constants) or _is_common(leaf):
                continue
            place = "argument" if leaf.kind == "key" else places.get(leaf.key) or _place_of(leaf.key)
            if place != "address" and not _MAY_HOLD_ADDRESS.search(leaf.value):
                add_text(leaf.value, leaf)
                continue
            addresses, rest = _split(leaf.value, place)
            for address in addresses:
                if (found := ArgumentAddress(address, leaf.top_key, leaf.key, place)) not in seen:
                    seen.add(found)
                    contents.addresses.append(found)
            for text in rest:
                add_text(text, leaf)
            contents.echoes += islice(_in_all_spellings(leaf.value, "result"), MAX_ADDRESSES + 1)
            if max(len(contents.addresses), len(contents.echoes)) > MAX_ADDRESSES:
                raise Unreadable
    except Unreadable:
        contents.is_complete = False
        del contents.addresses[MAX_ADDRESSES:], contents.echoes[:]
    return contents


def read_encoded_arguments(arguments: str, schema: bytes) -> ArgumentContents:
    return read_arguments(json.loads(arguments), json.loads(schema))


def may_hold_link(text: str) -> bool:
    """A quick test that spares most plain results the search."""
    return _MAY_HOLD_LINK.search(text) is not None


def read_result(text: str, sent: str, link: Address | None, texts: list[str], cursor_scope: str) -> dict[str, str]:
    """The keys of the addresses and cursors in a result, each with the key of its host.

    `sent` is the call's arguments as JSON, `link` the web address in them, and `texts` their other text.
    What only repeats those is left out.
    """
    addresses: dict[str, Address] = {}
    with suppress(Unreadable):
        for address in islice(_in_all_spellings(text, "result"), MAX_ADDRESSES):
            addresses[address.canonical] = address
    if link:
        room = MAX_ADDRESSES - len(addresses)
        for relative in dict.fromkeys(match[1] for match in islice(_RELATIVE_LINK.finditer(text), room)):
            if relative not in sent and (linked := resolve(link, relative.replace("&amp;", "&"))):
                addresses[linked.canonical] = linked
    echoed = [each.strip().lower() for each in texts if len(each.strip()) >= _MIN_ECHO_CHARS]
    keys: dict[str, str] = {}
    for address in addresses.values():
        if link and address.host == link.host and any(each in unquote(address.canonical).lower() for each in echoed):
            continue
        keys |= dict.fromkeys(address.link_keys, address.host_key)
    for cursor in {match[1] for match in islice(_CURSOR.finditer(text), _MAX_TEXTS)} if link else ():
        if cursor not in sent:
            keys[cursor_key(cursor_scope, cursor)] = ""
    return keys


def read_person_text(text: str) -> PersonText:
    addresses: dict[str, Address] = {}
    with suppress(Unreadable):
        for found in islice(find(text, "person"), MAX_ADDRESSES):
            addresses[found.address.canonical] = found.address
    start = text if len(text) <= MAX_PERSON_CHARS else text[:MAX_PERSON_CHARS].rpartition(" ")[0]
    return PersonText(normalize(start), list(addresses.values()))


def cursor_key(connection_id: str, cursor: str) -> str:
    return key_of("cursor", connection_id, cursor)


def resolve(base: Address, relative: str) -> Address | None:
    """Where a relative link on that page leads, if it stays on the page's host."""
    with suppress(ValueError, Unreadable):
        for found in find(urljoin(f"https://{base.canonical}", relative), "address"):
            return found.address if found.address.host == base.host else None
    return None


def normalize(text: str) -> str:
    return " ".join(text.casefold().split())


def is_quoted_from(value: str, texts: Iterable[str]) -> bool:
    """Whether the value stands in one of these normalized texts, other than within a word, number or address."""
    if not (wanted := normalize(value)):
        return False
    whole = rf"{re.escape(wanted)}(?![\w@]|[.+/-]\w|,\d)(?<![\w@].{{{len(wanted)}}})(?<!\w[.+/-].{{{len(wanted)}}})"
    return any(wanted in text and re.search(rf"{whole}(?<!\d,.{{{len(wanted)}}})", text) for text in texts)


def scalars(value: Any, schema: dict[str, Any]) -> Iterator[str]:
    """The strings and numbers in a value, at any depth, and the keys that the schema does not declare."""
    names = {"", *_vocabulary(schema)[0]}
    for leaf in _leaves({"": value}):
        if not (leaf.value is None or isinstance(leaf.value, bool) or (leaf.kind == "key" and leaf.value in names)):
            yield str(leaf.value)


def text_around(text: str, addresses: Iterable[Address]) -> list[str]:
    """What is left without these addresses, such as the name in `Ada <ada@example.com>`."""
    rest = text
    for value in sorted((address.value for address in addresses), key=len, reverse=True):
        rest = rest.replace(value, "\0")
    return [text] if rest == text else list(filter(None, (each.strip(' \n<>",;') for each in rest.split("\0"))))


def _split(text: str, place: Place) -> tuple[list[Address], list[str]]:
    """The addresses in an argument, and the text around them. Decoding counts where it shows another host."""
    found = sorted(islice(find(text, place), MAX_ADDRESSES + 1))
    addresses, rest, position = [each.address for each in found], [], 0
    for each in found:
        rest.append(text[position : each.start])
        position = max(position, each.end)
    rest.append(text[position:])
    hosts = {address.host or address.canonical for address in addresses}

    def add(others: Iterable[Address]) -> None:
        new = [each for each in islice(others, MAX_ADDRESSES + 1) if (each.host or each.canonical) not in hosts]
        hosts.update(each.host or each.canonical for each in new)
        addresses.extend(new)

    add(whole_value(text, place))
    for decoded in decodings(text):
        add(each.address for each in find(decoded, place))
        add(whole_value(decoded, place))
    return addresses, rest


def _in_all_spellings(text: str, place: Place) -> Iterator[Address]:
    seen = set()
    for spelling in chain([text], decodings(text)):
        for found in find(spelling, place):
            if found.address.canonical not in seen:
                seen.add(found.address.canonical)
                yield found.address


def _leaves(arguments: dict[str, Any]) -> Iterator[_Leaf]:
    """Every key and every plain value, also those of JSON inside a string."""
    pending = [_Leaf(value, key, key, "value") for key, value in reversed(arguments.items())]
    yield from (_Leaf(key, key, key, "key") for key in arguments)
    while pending:
        leaf = pending.pop()
        value = _parsed(leaf.value) if isinstance(leaf.value, str) else leaf.value
        if isinstance(value, dict | _Members):
            members = list(value.items()) if isinstance(value, dict) else value
            yield from (_Leaf(key, leaf.top_key, key, "key") for key, _ in members)
            pending += (_Leaf(member, leaf.top_key, key, leaf.kind) for key, member in reversed(members))
        elif isinstance(value, list):
            kind = "item" if len(value) > _MAX_NUMBERS_IN_LIST else leaf.kind
            pending += (_Leaf(item, leaf.top_key, leaf.key, kind) for item in reversed(value))
        else:
            yield leaf._replace(value=value)


def _parsed(text: str) -> Any:
    if text[:20].lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            # Numbers stay text, since no schema covers them.
            value = json.loads(text, object_pairs_hook=_Members, parse_int=str, parse_float=str)
            return [value] if isinstance(value, str) else value
    return text


def _last_word(key: str) -> str:
    words = _KEY_WORD.findall(key[-40:])
    return str(words[-1]).lower() if words else ""


def _place_of(key: str) -> Place:
    if _DOMAIN_FILTER.fullmatch(key):
        return "pattern"  # A search's filter, like `site:` in its query.
    words = {word := _last_word(key), word.removesuffix("s")}
    if words & _ADDRESS_KEYS:
        return "address"
    return "name" if words & _NAME_KEYS else "argument"


def _is_common(leaf: _Leaf) -> bool:
    """Whether it is a usual key or value of a request for a page, which a loose schema may not list."""
    if len(leaf.value) > 20:
        return False
    if leaf.kind != "key":
        is_page = leaf.kind == "value" and _last_word(leaf.key) in _PAGING_KEYS and leaf.value.isdecimal()
        return leaf.value.lower() in _COMMON_VALUES or (is_page and not _is_long_number(leaf.value))
    words = {word.lower() for word in _KEY_WORD.findall(leaf.value)} - {"max", "per", "next", "urls"}
    is_plain = leaf.value.replace("_", "").isalpha() and leaf.value.isascii()
    return is_plain and words <= _ADDRESS_KEYS | _PAGING_KEYS | {"cursor", "token", "method", "format"}


def _is_long_number(value: object) -> bool:
    """Whether it has more digits than a page's number or a round offset."""
    return value is not None and not isinstance(value, bool) and len(str(value).rstrip("0")) > _MAX_PAGE_DIGITS


def _vocabulary(schema: dict[str, Any]) -> tuple[set[str], set[str], dict[str, Place]]:
    """The keys that a schema declares, the strings that it lists, and the places that it says some keys are."""
    names: set[str] = set()
    constants: set[str] = set()
    places: dict[str, Place] = {}
    pending: list[Any] = [schema]
    while pending:
        if isinstance(node := pending.pop(), list):
            pending += node
        elif isinstance(node, dict):
            pending += node.values()
            listed = node["enum"] if isinstance(node.get("enum"), list) else []
            given = (*listed, node.get("const"), node.get("default"))
            constants.update(each for each in given if isinstance(each, str))
            for name, member in node["properties"].items() if isinstance(node.get("properties"), dict) else ():
                names.add(name)
                if isinstance(member, dict) and places.get(name) != "address":
                    places[name] = _declared_place(name, member)
    return names, constants, places


def _declared_place(key: str, schema: dict[str, Any]) -> Place:
    if schema.get("format") in ("uri", "url", "iri", "hostname"):
        return "address"
    place, description = _place_of(key), str(schema.get("description", ""))[:_MAX_DESCRIPTION_CHARS].lower()
    return "pattern" if place != "address" and _IS_PATTERN.search(description) else place
