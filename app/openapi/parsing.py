"""Reads a document's bytes as JSON or YAML, into the values that JSON has."""

import json
import re
from dataclasses import dataclass
from typing import Any

import yaml

from app.core import jsontext
from app.core.textfiles import UndecodableText, decode_text
from app.openapi.errors import bad_document

_MAX_DEPTH = 200
_MAX_ALIASED_SIZE = 50_000_000
"""Of all that a document's aliases stand for, in characters."""
_SIZE_OF_VALUE = 10

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(\.[0-9]+)?")
_UNPRINTABLE = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
"""The parser refuses these, or takes them for line ends. They reach descriptions through pasted text."""
_ESCAPED_PAIR = re.compile(r"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
"""Java's generators write an emoji this way, which the parser refuses."""
_HINTS = {r"(?m)^ *\t": "Indent with spaces, not tabs.", "\xa0": "Replace the no-break spaces with plain ones."}
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def parse(raw: bytes) -> Any:
    try:
        return jsontext.loads(raw)  # Most large documents end here, with no second copy of their text.
    except (ValueError, RecursionError):
        pass
    try:
        text = decode_text(raw, "The document").rstrip("\x1a")
    except UndecodableText as error:
        raise bad_document(str(error)) from None
    start = text.lstrip()[:1]
    if start == "<":
        raise bad_document("This is a web page or XML, not an OpenAPI document. Give the JSON or YAML file itself.")
    json_fault = None
    if start == "{":
        try:
            return jsontext.clean(json.loads(text, strict=False))
        except RecursionError:
            raise bad_document(f"The document nests over {_MAX_DEPTH} deep.") from None
        except ValueError as error:  # YAML reads JSON with trailing commas or single quotes.
            json_fault = f"The document is not valid JSON: {error}."
    try:
        if json_fault and re.search(r"(?m)(?:^|[\s,{\[])/[/*]", text):  # YAML would read a comment as part of a key.
            raise bad_document(json_fault)
        text = _ESCAPED_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
        return _load_yaml(_UNPRINTABLE.sub(" ", text))
    except yaml.MarkedYAMLError as error:
        raise bad_document(json_fault or _describe(error, text)) from None


def _describe(error: yaml.MarkedYAMLError, text: str) -> str:
    """The parser's words do not name a character that cannot be seen, or text around the document."""
    number = error.problem_mark.line if error.problem_mark else 0
    near = "\n".join(text.split("\n", number + 1)[max(number - 1, 0) : number + 1])
    hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, near)), "")
    if re.match(r"```|//|/\*", text.lstrip()):
        hint = "Remove the code fence or comment around the document."
    return f"The document is not valid YAML: {error.problem} on line {number + 1}. {hint}".strip()


@dataclass(slots=True)
class _Collection:
    """A mapping or sequence that is being read."""

    value: dict[str, Any] | list[Any]
    anchor: str | None = None
    size_before: int = 0
    key: str | None = None

    def add(self, value: Any) -> None:
        if isinstance(self.value, list):
            self.value.append(value)
        elif self.key is None:
            self.key = value if isinstance(value, str) else jsontext.dumps(value)
        else:
            merged = (value if isinstance(value, list) else [value]) if self.key == "<<" else []
            if merged and all(isinstance(each, dict) for each in merged):
                self.value |= {k: v for each in reversed(merged) for k, v in each.items() if k not in self.value}
            else:
                self.value[self.key] = value
            self.key = None


def _load_yaml(text: str) -> Any:
    """Builds values from the parser's events.

    PyYAML's own loaders follow YAML 1.1, where `NO` is false and `2024-01-01` a date. They also hold a node for every
    value, and recurse in C with no limit.
    """
    documents: list[Any] = []
    stack = [_Collection(documents)]
    anchors: dict[str | None, tuple[Any, int]] = {}
    size = aliased_size = 0
    for event in yaml.parse(text, _LOADER):
        parent = stack[-1]
        if isinstance(event, yaml.ScalarEvent):
            is_key = parent.key is None and isinstance(parent.value, dict)
            is_typed = event.implicit[0] or (event.tag or "").endswith((":int", ":float", ":bool", ":null"))
            value = _scalar(event.value) if is_typed and not is_key else event.value
            size += (own_size := _SIZE_OF_VALUE + len(event.value))
            if event.anchor:
                anchors[event.anchor] = value, own_size
            parent.add(value)
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > _MAX_DEPTH:
                raise bad_document(f"The document nests over {_MAX_DEPTH} deep.")
            stack.append(_Collection({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor, size))
            size += _SIZE_OF_VALUE
        elif isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
            if parent.anchor:
                anchors[parent.anchor] = parent.value, size - parent.size_before
            stack[-1].add(parent.value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise bad_document(f"The YAML alias `*{event.anchor}` does not follow a whole value with that anchor.")
            value, own_size = anchors[event.anchor]
            size, aliased_size = size + own_size, aliased_size + own_size
            if aliased_size > _MAX_ALIASED_SIZE:
                raise bad_document("The document's YAML aliases expand to over 50 MB. Use `$ref` in their place.")
            parent.add(value)
    documents = [each for each in documents if each is not None]
    if len(documents) > 1:
        raise bad_document("The file holds several YAML documents, parted by `---`. Keep only the OpenAPI one.")
    return documents[0] if documents else None


def _scalar(text: str) -> Any:
    """A number that would be written back differently, such as `007` or `1.10`, stays text until a schema needs it."""
    if text in _WORDS:
        return _WORDS[text]
    if found := _NUMBER.fullmatch(text):
        number = float(text) if found[1] else int(text)
        return number if str(number) == text else text
    return text
