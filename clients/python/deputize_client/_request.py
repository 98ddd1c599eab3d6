"""Builds requests. Nothing here does I/O, so the sync and async clients share it."""

import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import httpx2
from pydantic_core import to_json

JSON = "application/json"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, Any] = field(default_factory=dict)
    """A value of None is left out, here and in `headers`."""
    headers: dict[str, str | None] = field(default_factory=dict)
    body: Mapping[str, Any] | bytes | None = None
    accept: str | None = JSON
    """The media type of a successful reply. None if it has no body."""
    is_repeatable: bool = False

    def __post_init__(self) -> None:
        if "idempotency-key" in self.headers:
            self.headers["idempotency-key"] = self.idempotency_key or str(uuid4())
        self.is_repeatable |= self.method == "GET" or self.idempotency_key is not None

    @property
    def idempotency_key(self) -> str | None:
        return self.headers.get("idempotency-key")

    def build(
        self, http: httpx2.Client | httpx2.AsyncClient, url: str, headers: Mapping[str, bytes], timeout: float
    ) -> httpx2.Request:
        own = {name: header_value(name, value) for name, value in self.headers.items() if value is not None}
        own["accept"] = (self.accept or JSON).encode()
        content = self.body
        if isinstance(content, Mapping):
            own["content-type"] = JSON.encode()
            content = to_json({_field_name(name): value for name, value in content.items()})
        elif content is not None:
            own["content-type"] = b"application/octet-stream"
        return http.build_request(
            self.method,
            url + self.path,
            params=[pair for name, value in self.query.items() for pair in _query_pairs(name, value)],
            headers=[(name.encode(), value) for name, value in {**headers, **own}.items()],
            content=content,
            timeout=httpx2.Timeout(timeout + (self.query.get("wait") or 0), connect=min(timeout, 10)),
        )


def _field_name(name: str) -> str:
    """`from_` stands for `from`."""
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def _query_pairs(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        return [(f"{name}[{key}]", each) for key, each in value.items()]
    if isinstance(value, list | tuple):
        if not value:
            raise ValueError(f"`{name}` is empty, which the service would take for no filter at all.")
        return [(name, each) for each in value]
    return [] if value is None else [(name, value.isoformat() if isinstance(value, date) else value)]


def fill_path(template: str, *values: str) -> str:
    """Refuses a value that would lead to another route. The service decodes `%2F` before it picks one."""
    remaining = iter(values)

    def fill(match: re.Match[str]) -> str:
        name, may_hold_slashes, value = match[1], bool(match[2]), next(remaining)
        if not isinstance(value, str) or not value:
            raise ValueError(f"`{name}` must be text that is not empty, but is {value!r}.")
        if ("/" in value and not may_hold_slashes) or (name == "team" and re.search("/model-keys(/|$)", value)):
            raise ValueError(f"{value!r} cannot be used as `{name}`, since it would name another route.")
        return quote(value, safe="") if value.strip(".") else "%2E" * len(value)

    return re.sub(r"\{(\w+)(:path)?\}", fill, template)


def header_value(name: str, value: str) -> bytes:
    """Space at either end is refused, since it would be dropped, and two users could then be taken for one."""
    if not isinstance(value, str) or not value or value != value.strip() or _CONTROL_CHARACTER.search(value):
        raise ValueError(f"`{name}` must be text that is not empty, with no control character or space at either end.")
    return value.encode()


def base_url(url: str) -> str:
    hint = "Give the service's address, such as https://deputize.example.com"
    try:
        parsed = httpx2.URL(url.strip())
    except (httpx2.InvalidURL, AttributeError):
        raise ValueError(f"`url` is not a URL. {hint}.") from None
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ValueError(f"`url` must start with http:// or https://. {hint}.")
    if parsed.userinfo or parsed.query or parsed.fragment:
        raise ValueError(f"`url` can have no password, query or fragment. {hint}.")
    return str(parsed).rstrip("/")
