"""Content blocks, list entries and annotations, with only the fields that have the type that the protocol gives them.

A strict client refuses a whole list for one `null` or one missing name, and a whole result for one odd block.
"""

import re
from collections.abc import Callable
from typing import Any

from app.core import jsontext
from app.core.jsontext import Json

_Shape = dict[str, Callable[[Any], Any]]
"""For each field, a function that returns its value, or None to leave the field out."""

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_DATA_URL = re.compile(r"data:([^;,]{1,100});base64,")
_FIRST_VERSIONS = {"audio": "2025-03-26", "resource_link": "2025-06-18"}


def _of_type(*kinds: type) -> Callable[[Any], Any]:
    return lambda value: value if type(value) in kinds else None


def _shaped(value: Any, shape: _Shape) -> Json:
    """Fields that the shape does not know are kept."""
    fields = value.items() if isinstance(value, dict) else ()
    checked = ((name, shape[name](field) if name in shape else field) for name, field in fields)
    return {name: field for name, field in checked if field is not None}


def _list_of(shape: _Shape, required: str) -> Callable[[Any], list[Json] | None]:
    def check(value: Any) -> list[Json] | None:
        if not isinstance(value, list):
            return None
        return [item for each in value if required in (item := _shaped(each, shape))]

    return check


def _texts(value: Any) -> list[str] | None:
    """An early draft gave an icon's sizes as one string."""
    if isinstance(value, str):
        return value.split()
    return value if isinstance(value, list) and all(isinstance(each, str) for each in value) else None


_text, _flag, _object = _of_type(str), _of_type(bool), _of_type(dict)
_ICON: _Shape = {
    "src": _text,
    "mimeType": _text,
    "sizes": _texts,
    "theme": lambda value: value if value in ("light", "dark") else None,
}
_ANNOTATIONS: _Shape = {
    "audience": lambda value: [role for role in _texts(value) or () if role in ("user", "assistant")] or None,
    "priority": lambda value: value if type(value) in (int, float) and 0 <= value <= 1 else None,
    "lastModified": lambda value: value if isinstance(value, str) and _TIME.fullmatch(value) else None,
}
_TOOL_ANNOTATIONS: _Shape = {
    "title": _text,
    **dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), _flag),
}
_TEXT_FIELDS = ("type", "name", "title", "description", "uri", "uriTemplate", "mimeType", "text", "data", "blob")
icons = _list_of(_ICON, "src")
_ENTRY: _Shape = {
    **dict.fromkeys(_TEXT_FIELDS, _text),
    "size": _of_type(int),
    "icons": icons,
    "annotations": lambda value: _shaped(value, _ANNOTATIONS) or None,
    "arguments": _list_of({"name": _text, "title": _text, "description": _text, "required": _flag}, "name"),
    "_meta": _object,
}


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def tool_annotations(given: Json) -> Json:
    return _shaped(given, _TOOL_ANNOTATIONS)


def list_entry(given: Json, name_key: str) -> Json:
    """A resource, a template or a prompt."""
    return {"name": given[name_key]} | _shaped(given, _ENTRY)


def resource_contents(given: Any, uri: str) -> Json:
    contents = {"uri": uri} | _shaped(given, _ENTRY)
    return contents if "blob" in contents else {"text": ""} | contents


def block(given: Any, version: str) -> Json:
    """The block as a client of that revision takes it. One that it would refuse becomes text."""
    if isinstance(given, str):
        return text_block(given)
    shaped = _shaped(given, _ENTRY)
    kind = shaped.setdefault("type", "text")
    is_known = version >= _FIRST_VERSIONS.get(kind, "")
    match shaped:
        case {"type": "text", "text": _}:
            return shaped
        case {"type": "image" | "audio", "data": data}:
            if url := _DATA_URL.match(data):
                shaped = {"mimeType": url[1]} | shaped | {"data": data[url.end() :]}
            if is_known and "mimeType" in shaped:
                return shaped
            return text_block(f"The server sent {kind} data that this client cannot read.")
        case {"type": "resource_link", "uri": uri}:
            return {"name": uri} | shaped if is_known else text_block(uri)
        case {"type": "resource", "resource": {"uri": str(uri)} as resource}:
            return shaped | {"resource": resource_contents(resource, uri)}
    return text_block(jsontext.dumps(given))
