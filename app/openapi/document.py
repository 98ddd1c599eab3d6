"""Reads an OpenAPI or Swagger document: its servers, its security schemes, and which operations it offers."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, cast, get_args
from urllib.parse import urljoin, urlsplit

from app.core import jsontext
from app.core.jsontext import Json
from app.openapi import media_types, paths, swagger
from app.openapi.errors import UnusableOperation, bad_document
from app.openapi.input_schema import write_input_schema
from app.openapi.models import Api, Location, OAuthFlow, Operation, SecurityScheme, SetAside
from app.openapi.operations import InputReader
from app.openapi.parsing import parse
from app.openapi.reserved import TOKEN
from app.openapi.schemas import Schemas
from app.openapi.values import References, as_list, as_object, as_text, as_texts, is_true

SCHEMA_BYTES = (64 * 1024, 16 * 1024, 4 * 1024)
"""The size of one tool's input schema. The first at which all the tools fit in `max_bytes` is used."""

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
_MAX_SUMMARY_CHARS = 200
_MAX_DESCRIPTION_CHARS = 2000
_NAME = re.compile(r"[^\x00-\x1f\x7f]{1,400}")
_HOW_TO_CHOOSE = "Choose some with `operations`, by id or by tag."


def read_document(
    raw: bytes,
    *,
    patterns: Sequence[str] | None = None,
    source_url: str | None = None,
    credential_names: Collection[str] = (),
    max_operations: int = 5000,
    max_bytes: int = 32 * 1024 * 1024,
) -> Api:
    """Raises Invalid. It can take seconds, so run it off the event loop.

    `patterns` choose operations by id or tag, and `source_url` resolves relative URLs. `credential_names` are headers,
    query parameters and cookies that the caller will set, beside those of the security schemes. None is an argument.
    """
    document = _checked(parse(raw))
    reader = _Reader(document, source_url, credential_names)
    chosen = [each for each in reader.entries if not patterns or any(map(each.matches, patterns))]
    if len(chosen) > max_operations:
        tags = Counter(tag for each in chosen for tag in each.tags).most_common(10)
        raise bad_document(
            f"The document offers {len(chosen):,} operations, and the limit is {max_operations:,}. {_HOW_TO_CHOOSE}"
            + (f" Its largest tags are {', '.join(tag[:60] for tag, _ in tags)}." if tags else "")
        )
    operations, set_aside = _read_within(reader, chosen, max_bytes)
    info = as_object(document.get("info"))
    return Api(
        title=as_text(info.get("title"), _MAX_SUMMARY_CHARS) or "API",
        version=as_text(info.get("version"), _MAX_SUMMARY_CHARS),
        description=as_text(info.get("description"), _MAX_DESCRIPTION_CHARS),
        base_urls=reader.base_urls,
        security_schemes=reader.security_schemes,
        operations=operations,
        set_aside=set_aside + reader.unreadable_paths,
        unmatched_patterns=[each for each in patterns or () if not any(entry.matches(each) for entry in chosen)],
    )


def _checked(document: Any) -> Json:
    fields = as_object(document)
    version = as_text(fields.get("openapi") or fields.get("swagger") or fields.get("swaggerVersion"), 20)
    if not version:
        is_postman = "_postman_id" in as_object(fields.get("info"))
        raise bad_document(
            "This is a Postman collection. Export it as OpenAPI 3."
            if is_postman
            else "This is not an OpenAPI document: it has no `openapi` or `swagger` field at its top level."
        )
    if version.partition(".")[0] not in ("2", "3"):
        raise bad_document(f"The document is of version {version}. Convert it to OpenAPI 3.0 or 3.1.")
    return fields


@dataclass(frozen=True)
class _Entry:
    """An operation as the document lists it."""

    name: str
    method: str
    path: str
    tags: list[str]
    operation: Json
    path_item: Json

    def matches(self, pattern: str) -> bool:
        """As in a rule, `*` is the only wildcard."""
        escaped = re.sub(r"[\[?]", r"[\g<0>]", pattern)
        return any(fnmatchcase(name, escaped) for name in (self.name, *self.tags))


def _read_within(reader: "_Reader", entries: list[_Entry], max_bytes: int) -> tuple[list[Operation], list[SetAside]]:
    for schema_bytes in SCHEMA_BYTES:
        operations, set_aside, size = [], [], 0
        for entry in entries:
            try:
                operations.append(operation := reader.operation(entry, schema_bytes))
            except UnusableOperation as error:
                set_aside.append(SetAside(entry.name, entry.method, entry.path, str(error)))
                continue
            if (size := size + len(jsontext.encode(operation))) > max_bytes:
                break
        else:
            return operations, set_aside
    raise bad_document(f"The document's operations take over {max_bytes:,} bytes as tools. {_HOW_TO_CHOOSE}")


class _Reader:
    def __init__(self, document: Json, source_url: str | None, credential_names: Collection[str]) -> None:
        self._document, self._source_url = document, source_url
        self._is_swagger = as_text(document.get("openapi") or document.get("swagger")).startswith("2")
        self._references = References(document)
        self._schemas = Schemas(self._references)
        servers = swagger.servers(document, source_url) if self._is_swagger else document.get("servers")
        self.base_urls = self._urls(servers or [{"url": "/"}])
        self.security_schemes = dict(self._security_schemes())
        names: dict[Location, set[str]] = {each: set(map(str.lower, credential_names)) for each in get_args(Location)}
        for scheme in self.security_schemes.values():
            if scheme.location and scheme.name:
                names[scheme.location].add(scheme.name.lower())
        self._credential_names = sorted(names["query"] | names["cookie"])
        self._inputs = InputReader(self._references, self._schemas, names)
        self.entries, self.unreadable_paths = self._list_operations()
        self._routes = paths.Routes((each.method, each.path) for each in self.entries)

    def _list_operations(self) -> tuple[list[_Entry], list[SetAside]]:
        """Every operation under a name of its own, and the paths that cannot be read."""
        entries, unreadable = [], []
        for path, given in as_object(self._document.get("paths")).items():
            try:
                item = {} if path.startswith("x-") else self._references.follow(given)
            except UnusableOperation as error:
                unreadable.append(SetAside(path, "*", path, str(error)))
                continue
            for method, operation in item.items():
                if method.lower() in _METHODS and isinstance(operation, dict):
                    name, tags = as_text(operation.get("operationId")), as_texts(operation.get("tags"))
                    entries.append(
                        _Entry(name if _NAME.fullmatch(name) else "", method.upper(), path, tags, operation, item)
                    )
        return list(_with_unique_names(entries)), unreadable

    def operation(self, entry: _Entry, schema_bytes: int) -> Operation:
        if entry.method == "TRACE":
            raise UnusableOperation("A TRACE request is answered with a copy of itself, credentials included.")
        given, shared = self._references.follow(entry.operation), as_list(entry.path_item.get("parameters"))
        if self._is_swagger:
            given, shared = swagger.operation(self._document, self._references, given, shared), []
        path = paths.read_template(entry.path)
        inputs = self._inputs.read(entry.method, path, given, shared)
        base_urls = self._urls(given.get("servers") or entry.path_item.get("servers"))
        requirements = as_list(given.get("security", self._document.get("security")))
        return Operation(
            name=entry.name,
            method=entry.method,
            path=path,
            input_schema=write_input_schema(self._schemas, inputs.arguments, schema_bytes),
            summary=as_text(given.get("summary") or entry.path_item.get("summary"), _MAX_SUMMARY_CHARS),
            description=as_text(given.get("description"), _MAX_DESCRIPTION_CHARS),
            tags=entry.tags,
            deprecated=is_true(given.get("deprecated")),
            parameters=inputs.parameters,
            body=inputs.body,
            accept=self._accept(as_object(given.get("responses"))),
            security=[{name: as_texts(scopes) for name, scopes in as_object(each).items()} for each in requirements],
            base_urls=[] if base_urls[:1] == self.base_urls[:1] else base_urls,
            credential_names=self._credential_names,
            other_routes=self._routes.more_specific(entry.method, path),
        )

    def _accept(self, responses: Json) -> str | None:
        """JSON, if a successful reply can be that. Otherwise all that it can be."""
        listed: list[str] = []
        for status, response in responses.items():
            if status.startswith("2"):
                with suppress(UnusableOperation):  # A reply is passed on whatever the document says of it.
                    listed += filter(media_types.is_valid, as_object(self._references.follow(response).get("content")))
        if as_json := [each for each in listed if media_types.is_json(each) and "*" not in each]:
            return media_types.JSON if media_types.JSON in as_json else as_json[0]
        return ", ".join(list(dict.fromkeys(listed))[:10]) or None

    def _urls(self, servers: Any) -> list[str]:
        urls = (_absolute(_server_url(as_object(each)), self._source_url) for each in as_list(servers))
        return list(dict.fromkeys(url.rstrip("/") for url in urls if url))

    def _security_schemes(self) -> Iterator[tuple[str, SecurityScheme]]:
        in_components = as_object(self._document.get("components")).get("securitySchemes")
        for name, given in as_object(in_components or self._document.get("securityDefinitions")).items():
            try:
                scheme = self._references.follow(given)
            except UnusableOperation:
                scheme = {}
            scheme = swagger.security_scheme(scheme) if self._is_swagger else scheme
            yield name, _security_scheme(scheme, self.base_urls[0] + "/" if self.base_urls else self._source_url)


def _with_unique_names(entries: list[_Entry]) -> Iterator[_Entry]:
    """Rules name tools, so no operation keeps a repeated id: which one did would depend on the document's order."""
    counts = Counter(each.name for each in entries)
    taken = {name for name, count in counts.items() if name and count == 1}
    numbers: Counter[str] = Counter()
    for entry in entries:
        if not entry.name or counts[entry.name] > 1:
            words = re.findall(r"\w+", entry.path)
            name = base = "_".join(filter(None, [entry.name, entry.method.lower(), *words]))[:500]
            while name in taken:
                numbers[base] += 1
                name = f"{base}_{numbers[base] + 1}"
            taken.add(name)
            entry = replace(entry, name=name)
        yield entry


def _server_url(server: Json) -> str:
    def default(found: re.Match[str]) -> str:
        variable = as_object(as_object(server.get("variables")).get(found[1]))
        values = [variable["default"]] if "default" in variable else as_list(variable.get("enum"))
        return as_text(values[0]) if values else found[0]

    return paths.PLACEHOLDER.sub(default, as_text(server.get("url")))


def _absolute(url: str, base: str | None) -> str | None:
    """None unless it is an HTTP URL with a host, and nothing left to fill in. It takes no secret from `base`."""
    with suppress(ValueError):
        parts = urlsplit(urljoin((base or "https:").partition("?")[0], url) if url else "")
        if parts.scheme in ("http", "https") and parts.hostname and not re.search(r"[{}<>\s]", url):
            return parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
    return None


def _security_scheme(given: Json, base_url: str | None) -> SecurityScheme:
    def url(holder: Any, key: str) -> str | None:
        return _absolute(as_text(as_object(holder).get(key)), base_url)

    name, location = as_text(given.get("name")), as_text(given.get("in")).lower()
    match as_text(given.get("type")).lower(), as_text(given.get("scheme")).lower():
        case "apikey", _ if (location == "query" and name) or (
            location in ("header", "cookie") and TOKEN.fullmatch(name)
        ):
            return SecurityScheme("api_key", cast(Location, location), name)
        case "http", "basic":
            return SecurityScheme("basic")
        case "http", "bearer":
            return SecurityScheme("bearer")
        case "openidconnect", _:
            return SecurityScheme("openid", openid_url=url(given, "openIdConnectUrl"))
        case "oauth2", _:
            flows = {
                kind: OAuthFlow(
                    url(flow, "authorizationUrl"),
                    url(flow, "tokenUrl"),
                    url(flow, "refreshUrl"),
                    list(as_object(flow.get("scopes"))),
                )
                for kind, flow in as_object(given.get("flows")).items()
                if isinstance(flow, dict)
            }
            return SecurityScheme("oauth2", flows=flows)
    return SecurityScheme("unsupported")
