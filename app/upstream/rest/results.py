"""Turns a REST API's reply into a tool's result. It does no I/O, so a child process can do it for a large one."""

import base64
import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2

from app.core import jsontext
from app.core.jsontext import LARGE_BYTES, Json, LargeJson
from app.upstream.messages import STRUCTURED

HTTP_META = "deputize/http"

_TEXT_TYPE = re.compile(r"^text/|json|xml|yaml|csv|javascript|graphql|urlencoded")
_BINARY_TYPE = re.compile(r"^(image|audio)/|openxmlformats")
_PAGING_HEADER = re.compile(
    r"(?!.*(speed|limit-|cookie)).*(page|paging|cursor|continuation|next|total|offset).*|content-range"
)
_OTHER_HEADER = re.compile(
    r"link|location|etag|last-modified|content-(type|length)|retry-after|.*(rate-?limit.*|request-id)"
)
_LINK = re.compile(r'<([^<>]*)>[^<]*?;\s*rel="?([^";,<]*)')
_MAX_HEADERS, _MAX_HEADER_CHARS = 30, 4096
_MAX_DEPTH = 150
_NOT_JSON = object()


@dataclass(frozen=True)
class Reply:
    method: str
    url: str
    """Without its query."""
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)


def to_result(reply: Reply, secrets: Collection[str], query_arguments: Mapping[str, str]) -> Json:
    """`query_arguments` has the tool's argument for each parameter of the query. `secrets` are hidden, in order."""
    headers = _shown_headers(reply.headers, secrets)
    # Notes come first, since a model may be shown only the start of a long result.
    notes = [*_status_notes(reply.status, headers), *_paging_notes(headers, query_arguments)]
    blocks, value = _read_body(reply, secrets)
    if reply.method == "HEAD" and reply.status < 300:
        value = {"status": reply.status, "headers": headers}
    elif not (blocks or notes) and value is _NOT_JSON:
        notes = [f"{_status_line(reply.status)}, with no content."]
    result: Json = {"content": [*([_text("\n".join(notes))] if notes else []), *blocks]}
    if value is not _NOT_JSON:
        structured = value if isinstance(value, dict) else {"result": value}
        if len(text := jsontext.encode(value)) > LARGE_BYTES:
            result["content"].append(_text(f"The reply is {len(text):,} bytes of JSON, given as structured content."))
            result[STRUCTURED] = LargeJson(jsontext.encode(structured))
        else:
            result["content"].append(_text(text.decode()))
            result[STRUCTURED] = structured
    if not 200 <= reply.status < 300:
        result["isError"] = True
    return result | {"_meta": {HTTP_META: {"status": reply.status, "headers": headers}}}


def hide(text: str, secrets: Collection[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[redacted]")
    return text


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _shown_headers(headers: Mapping[str, str], secrets: Collection[str]) -> dict[str, str]:
    names = [name for name in headers if _OTHER_HEADER.fullmatch(name) or _PAGING_HEADER.fullmatch(name[:100])]
    return {name[:100]: hide(headers[name], secrets)[:_MAX_HEADER_CHARS] for name in names[:_MAX_HEADERS]}


def _read_body(reply: Reply, secrets: Collection[str]) -> tuple[list[Json], Any]:
    """Its content blocks, or else its JSON value."""
    if not reply.body:
        return [], _NOT_JSON
    content_type = reply.headers.get("content-type", "")
    media_type = content_type.partition(";")[0].strip().lower()[:100]
    if not media_type and not _is_utf8(reply.body):
        media_type = "application/octet-stream"
    if _BINARY_TYPE.search(media_type) or (media_type and not _TEXT_TYPE.search(media_type)):
        data, kind = base64.b64encode(reply.body).decode(), media_type.partition("/")[0]
        if kind in ("image", "audio"):
            return [{"type": kind, "data": data, "mimeType": media_type}], _NOT_JSON
        resource = {"uri": hide(reply.url, secrets), "mimeType": media_type, "blob": data}
        return [{"type": "resource", "resource": resource}], _NOT_JSON
    labelled = httpx2.Response(200, headers={b"content-type": content_type.encode()}, content=reply.body)
    text = jsontext.clean(labelled.text.removeprefix("\ufeff"))
    if "json" in media_type or text.lstrip()[:1] in ("{", "["):
        with suppress(ValueError):
            # Written again first, so that no choice of escapes hides a secret from the search.
            plain = jsontext.dumps(jsontext.loads_strict(text, _MAX_DEPTH))
            return [], jsontext.loads(hide(plain, secrets))
    return [_text(hide(text, secrets))], _NOT_JSON


def _is_utf8(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return True


def _status_line(status: int) -> str:
    phrase = httpx2.codes.get_reason_phrase(status)
    return f"The API answered HTTP {status} {phrase}".rstrip()


def _status_notes(status: int, headers: Mapping[str, str]) -> list[str]:
    location = headers.get("location")
    if status < 300:
        return [f"{_status_line(status)}. Location: {location}"] if location else []
    note = f"{_status_line(status)}."
    if status < 400 and location:
        return [f"{note} Its redirect was not followed: {location}"]
    is_spent = "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))
    if status == 429 or "retry-after" in headers or (status == 403 and is_spent):
        seconds = seconds_to_wait(headers)
        wait = "It did not say for how long, so wait a minute" if seconds is None else f"Wait {seconds} seconds"
        return [f"{note} It is limiting requests. {wait} before you call it again."]
    return [note]


def seconds_to_wait(headers: Mapping[str, str]) -> int | None:
    """From seconds, a date, or a Unix time in seconds or milliseconds."""
    now = datetime.now(UTC).timestamp()
    for name in ("retry-after", "ratelimit-reset", "x-ratelimit-reset", "x-rate-limit-reset"):
        given = headers.get(name, "").strip()
        with suppress(ValueError, OverflowError):
            if re.fullmatch(r"[0-9]{1,13}(\.[0-9]+)?", given):
                number = float(given)
                seconds = number / 1000 - now if number > 1e12 else number - now if number > 1e9 else number
            else:
                moment = parsedate_to_datetime(given)
                seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
            return max(math.ceil(seconds), 0)
    return None


def _paging_notes(headers: Mapping[str, str], query_arguments: Mapping[str, str]) -> list[str]:
    """A model cannot fetch a link, so the next page is also given as arguments."""
    notes = [f"{name}: {value}" for name, value in headers.items() if value and _PAGING_HEADER.fullmatch(name)]
    links = _LINK.findall(headers.get("link", ""))
    if following := next((url for url, relations in links if "next" in relations.lower().split()), None):
        with suppress(ValueError):
            pairs = [pair for pair in parse_qsl(urlsplit(following).query) if pair[0] in query_arguments]
            if given := ", ".join(f"{query_arguments[name]}={value}" for name, value in pairs):
                notes.insert(0, f"There is a next page. For it, call this tool again with {given}")
    if links:
        notes.append(f"link: {headers['link']}")
    return notes
