"""Writes a request's body: JSON, a form, multipart, or text or bytes as they are."""

import base64
import mimetypes
import secrets
from collections.abc import Iterator
from typing import Any

from app.core import jsontext
from app.core.jsontext import Json
from app.openapi import media_types, styles
from app.openapi.errors import bad_argument
from app.openapi.models import BODY, Body, Encoding

_ESCAPED_IN_NAMES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "%5C"})
_KNOWN_TYPES = mimetypes.types_map


def write_body(body: Body, value: Any) -> tuple[str, bytes]:
    """Returns the content type and the content."""
    if body.kind == "json":
        return body.media_type, jsontext.encode(value)
    if body.kind == "raw":
        return body.media_type, _content(BODY, value)
    if not isinstance(value, dict):
        raise bad_argument(BODY, "must be an object, with a key for each field of the form")
    fields = {name: each for name, each in value.items() if each is not None}
    if body.kind == "form":
        return body.media_type, styles.join_query(list(_form_pairs(body, fields))).encode()
    boundary = secrets.token_hex(16)
    parts = (part for name, each in fields.items() for part in _parts(name, each, body.fields.get(name, Encoding())))
    content = b"".join(b"--%b\r\n%b\r\n" % (boundary.encode(), part) for part in parts)
    return f"{body.media_type}; boundary={boundary}", content + f"--{boundary}--\r\n".encode()


def _form_pairs(body: Body, fields: Json) -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        encoding = body.fields.get(name, Encoding())
        for each in _repeated(value, encoding):
            yield from styles.write_query(name, each, encoding)


def _repeated(value: Any, encoding: Encoding) -> list[Any]:
    """With no style, and unless it is to be JSON, an array is its field once for each item."""
    is_whole = encoding.style or (media_types.is_json(encoding.media_type or "") and not encoding.is_file)
    return value if isinstance(value, list) and not is_whole else [value]


def _parts(name: str, value: Any, encoding: Encoding) -> Iterator[bytes]:
    for each in _repeated(value, encoding):
        if encoding.is_file:
            yield _file_part(name, each, encoding)
        elif encoding.style:
            yield from (_part(key, text.encode()) for key, text in styles.write_pairs(name, each, encoding, str))
        else:
            media_type = encoding.media_type or (media_types.JSON if isinstance(each, dict | list) else None)
            yield _part(name, styles.as_media_type(each, media_type).encode(), media_type)


def _file_part(name: str, value: Any, encoding: Encoding) -> bytes:
    given, argument = value if isinstance(value, dict) else {}, f"{BODY}.{name}"
    filename = str(given.get("filename") or name)
    by_extension = _KNOWN_TYPES.get("." + filename.rpartition(".")[2].lower()) if "." in filename else None
    media_type = str(given.get("content_type") or encoding.media_type or by_extension or media_types.BYTES)
    if not media_types.is_valid(media_type):
        raise bad_argument(f"{argument}.content_type", "is not a media type, such as image/png")
    return _part(name, _content(argument, value), media_type, filename)


def _part(name: str, content: bytes, media_type: str | None = None, filename: str | None = None) -> bytes:
    head = f'Content-Disposition: form-data; name="{name.translate(_ESCAPED_IN_NAMES)}"'
    if filename:
        head += f'; filename="{filename.translate(_ESCAPED_IN_NAMES)}"'
    if media_type:
        head += f"\r\nContent-Type: {media_type}"
    return f"{head}\r\n\r\n".encode() + content


def _content(argument: str, value: Any) -> bytes:
    match value:
        case str(text) | {"text": str(text)}:
            return text.encode()
        case {"base64": str(encoded)}:
            try:
                return base64.b64decode("".join(encoded.split()), validate=True)
            except ValueError:
                raise bad_argument(f"{argument}.base64", "is not valid base64") from None
    raise bad_argument(argument, "must be text, or an object with `base64`")
