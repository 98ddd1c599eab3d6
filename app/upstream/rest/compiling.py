"""Reads an OpenAPI document into the form that the service keeps. A child process runs it.

Each operation stays JSON text until it is used, so a document is small in memory and quick to pass back.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import msgspec

from app.core import jsontext
from app.core.api_config import Declared, KeyParameter
from app.core.jsontext import Json
from app.openapi.models import Api, Operation, SecurityScheme, SetAside

_OVERHEAD_BYTES = 600
_MAX_KEYS = 8
_WELL_KNOWN = re.compile(r"/\.well-known/(oauth-authorization-server|openid-configuration)")
_OTHER_HOST = "It is served from another host. List that as a second server, with its `url` and this in `operations`."


@dataclass(frozen=True, slots=True)
class StoredOperation:
    name: str
    method: str
    path: str
    summary: str
    tags: list[str]
    base_urls: list[str]
    text: bytes

    def load(self) -> Operation:
        return msgspec.json.decode(self.text, type=Operation)


@dataclass(frozen=True)
class Document:
    title: str
    version: str
    description: str
    declared: Declared
    scopes: tuple[str, ...]
    """The OAuth scopes that its operations need."""
    operations: dict[str, StoredOperation]
    unusable: list[SetAside]
    unmatched_patterns: list[str]
    size: int

    def base_of(self, operation: StoredOperation, url: str) -> str | None:
        """Where an operation goes if the server is listed at `url`. It never leaves that origin."""
        base, mark, query = url.partition("?")
        if not operation.base_urls or base.rstrip("/") in operation.base_urls:
            return url
        ours = _origin(url), _origin(self.declared.url or url)
        own = next((each for each in operation.base_urls if _origin(each) in ours), None)
        return own and f"{_origin(url)}{urlsplit(own).path}{mark}{query}"

    def offered(self, url: str) -> list[StoredOperation]:
        return [each for each in self.operations.values() if self.base_of(each, url)]

    def set_aside(self, url: str) -> list[SetAside]:
        elsewhere = (each for each in self.operations.values() if not self.base_of(each, url))
        return [*self.unusable, *(SetAside(each.name, each.method, each.path, _OTHER_HOST) for each in elsewhere)]

    def why_no_check(self, name: str) -> str | None:
        """Why that operation cannot serve as the `check_operation`."""
        operation = stored.load() if (stored := self.operations.get(name)) else None
        if operation and operation.is_read and not operation.input_schema.get("required"):
            return None
        return f"`{name}` is not an offered GET that needs no argument. Correct the server's `check_operation`."


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}".lower()


def compile_document(raw: bytes, options: Json) -> Document:
    """`options` are those of `read_document`. Raises Invalid."""
    from app.openapi.document import read_document  # The service itself never needs its YAML parser.

    api = read_document(raw, **options)
    operations = {
        each.name: StoredOperation(
            each.name, each.method, each.path, each.summary, each.tags, each.base_urls, jsontext.encode(each)
        )
        for each in api.operations
    }
    size = sum(len(each.text) + _OVERHEAD_BYTES for each in operations.values())
    size += _OVERHEAD_BYTES * (len(api.set_aside) + 1)
    declared, scopes = _declared(api), _needed_scopes(api)
    return Document(
        api.title,
        api.version,
        api.description,
        declared,
        scopes,
        operations,
        api.set_aside,
        api.unmatched_patterns,
        size,
    )


def _declared(api: Api) -> Declared:
    """Of each kind of scheme, the one that most operations take. Those that none takes count only if all are so."""
    uses = Counter(tuple(each) for operation in api.operations for each in operation.security if each)
    choices = [names for names, _ in uses.most_common()] or [(name,) for name in api.security_schemes]
    fields: dict[str, Any] = {}
    for names in choices:
        schemes = [api.security_schemes[name] for name in names if name in api.security_schemes]
        for scheme in schemes:
            fields = _fields_of(scheme) | fields
        if keys := _keys_of(schemes):
            fields.setdefault("api_keys", keys)
    return Declared(url=next(iter(api.base_urls), None), **fields)


def _keys_of(schemes: Sequence[SecurityScheme]) -> list[KeyParameter]:
    keys = ({"name": each.name, "location": each.location} for each in schemes if each.kind == "api_key")
    return [KeyParameter.model_validate(each) for each in keys][:_MAX_KEYS]


def _fields_of(scheme: SecurityScheme) -> dict[str, Any]:
    if scheme.kind in ("basic", "bearer"):
        return {scheme.kind: True}
    fields: dict[str, Any] = {}
    if scheme.openid_url:
        fields["issuer"] = _WELL_KNOWN.sub("", scheme.openid_url.partition("?")[0])
    if (code := scheme.flows.get("authorizationCode")) and code.authorization_url and code.token_url:
        fields |= {"authorization_endpoint": code.authorization_url, "token_endpoint": code.token_url}
    if (machine := scheme.flows.get("clientCredentials")) and machine.token_url:
        fields["client_credentials_endpoint"] = machine.token_url
    # A user can still paste a token from a flow that we do not run, such as the implicit one.
    return fields or ({"bearer": True} if scheme.kind in ("oauth2", "openid") else {})


def _needed_scopes(api: Api) -> tuple[str, ...]:
    """Any one of an operation's requirements will do, so its first is added only if none is met yet."""
    oauth = {name for name, scheme in api.security_schemes.items() if scheme.kind in ("oauth2", "openid")}
    needed: dict[str, None] = {}
    for operation in api.operations:
        choices = [each[name] for each in operation.security for name in each if name in oauth]
        if choices and not any(needed.keys() >= set(scopes) for scopes in choices):
            needed |= dict.fromkeys(choices[0])
    return tuple(needed)
