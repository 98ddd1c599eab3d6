"""Finds a server's provider (RFC 9728, RFC 8414, OpenID Connect). Odd formats are tolerated, but a wrong issuer is not.

The SDK's discovery is not used, since it stops at the first odd answer and cannot say what it tried.
"""

import asyncio
import json
import re
import ssl
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2
from pydantic import BaseModel

from app.core import jsontext
from app.core.config import OAuthOptions
from app.core.masking import hide_url_keys
from app.core.outbound import Blocked, Outbound, ReplyTooLarge
from app.upstream.oauth.errors import OAuthSetupError, ProviderOutage
from app.upstream.oauth.values import Challenge, DiscoveryResult, OAuthProvider, read_scopes, same_issuer

MAX_DOCUMENT_BYTES = 256 * 1024
_MAX_ISSUERS = 3
_PLAIN_URL = re.compile(r"(?i)(https?|wss?)://[a-z0-9._:\[\]-]+([/?#][!-\[\]-~]*)?")
BEARER_TOKEN_HINT = 'If the server takes a key, connect with `auth` {"type": "bearer", "token": ...}.'

_WELL_KNOWN = re.compile(r"/\.well-known/(oauth-authorization-server|openid-configuration)")
_FETCH_SECONDS = 8
_MAX_REDIRECTS = 4


class Attempt(BaseModel):
    url: str
    outcome: str
    passing: bool = False
    """Whether the same request may work later."""


@dataclass(frozen=True)
class Document:
    fields: dict[str, Any]
    moved_to: httpx2.URL | None
    """Where it was found, if that was after a redirect."""


class MetadataFetcher:
    """Fetches metadata documents, and records each attempt for error messages."""

    def __init__(self, outbound: Outbound, server_url: str) -> None:
        self._outbound, self._server_url = outbound, server_url
        self.attempts: list[Attempt] = []

    async def first(self, urls: Iterable[str], field: str) -> Document | None:
        """The first JSON object that has `field`. Any other answer moves on to the next URL."""
        for url in urls:
            document, outcome, passing = await self._fetch(url)
            if document is not None and not document.fields.get(field):
                document, outcome = None, f"JSON with no {field}"
            # The query is left out, since it may be that of the user's URL.
            shown = "".join(filter(str.isprintable, hide_url_keys(url.partition("?")[0], self._server_url)[:300]))
            self.attempts.append(Attempt(url=shown, outcome=outcome, passing=passing))
            if document is not None:
                return document
        return None

    def summary(self) -> str:
        return "We tried " + "; ".join(f"{attempt.url} ({attempt.outcome})" for attempt in self.attempts) + "."

    async def _fetch(self, url: str) -> tuple[Document | None, str, bool]:
        try:
            async with asyncio.timeout(_FETCH_SECONDS), self._outbound.client() as client:
                return await _get_document(client, httpx2.URL(url))
        except Blocked as error:
            return None, error.detail.rstrip("."), False
        except (TimeoutError, httpx2.TimeoutException):
            return None, "no answer in time", True
        except ReplyTooLarge:
            return None, "too large", False
        except httpx2.ConnectError as error:
            return None, f"could not be reached: {error}", True
        except (httpx2.RequestError, ssl.SSLError):
            return None, "could not be reached", True
        except (httpx2.InvalidURL, ValueError):
            return None, "not a valid URL", False


@dataclass(frozen=True)
class ProtectedResource:
    """A server's protected resource metadata (RFC 9728)."""

    id: str
    issuers: tuple[str, ...]
    scopes: tuple[str, ...]


class Discovery:
    """Discovery for one server. `url` is its HTTP URL, and `challenge` is None if it has not asked for credentials."""

    def __init__(self, outbound: Outbound, url: str, options: OAuthOptions, challenge: Challenge | None) -> None:
        self.documents = MetadataFetcher(outbound, url)
        self.challenge = challenge
        self.guessed = False
        """Whether nothing was published, and the endpoints are the defaults of revision 2025-03-26."""
        self._outbound, self._url, self._options = outbound, httpx2.URL(url), options
        self._origin = _origin(self._url)

    async def resource(self) -> ProtectedResource | None:
        root = f"{self._origin}/.well-known/oauth-protected-resource"
        whole = self._url.raw_path.decode()
        path = whole.partition("?")[0].rstrip("/")
        urls = [root + whole] if path or self._url.query else []
        urls += [root + path, root, f"{self._origin}{path}/.well-known/oauth-protected-resource"]
        found = await self.documents.first(dict.fromkeys([*self._named_by_challenge(), *urls]), "authorization_servers")
        if found is None:
            return None
        document = found.fields
        # A server that asked for a token, and names no resource, can only mean itself.
        named = _strings(document.get("resource", self._own_id() if self.challenge else None))
        id = self._options.resource or next(filter(self._covers_server, named), None)
        if id is None:
            theirs = self._quoted(named[0].partition("?")[0]) if named else "no resource"
            raise OAuthSetupError(
                "resource_mismatch",
                f"The server's metadata is for {theirs}, "
                "which is not this server. If the URL is right, the operator can list the server with its `resource`.",
                setting="resource",
            )
        # Some name their provider by the URL of its metadata.
        issuers = (_WELL_KNOWN.sub("", each) for each in _strings(document["authorization_servers"]))
        return ProtectedResource(
            id,
            tuple(_with_scheme_of(self._origin, each) for each in issuers),
            read_scopes(document.get("scopes_supported")),
        )

    async def provider(self, resource: ProtectedResource | None) -> DiscoveryResult:
        options = self._options
        if options.token_endpoint and options.issuer:
            endpoints = options.model_dump(include={"authorization_endpoint", "token_endpoint", "revocation_endpoint"})
            provider = OAuthProvider(issuer=options.issuer, pkce_methods=("S256",), **endpoints)
        elif options.issuer:
            provider = await self._first_of((options.issuer,))
        elif resource is not None:
            provider = await self._first_of(resource.issuers[:_MAX_ISSUERS])
        else:
            provider = await self._at_origin()
        # The published string is kept, since some providers compare it exactly, with any trailing slash.
        id = resource.id if resource else options.resource or self._own_id()
        return DiscoveryResult(provider=provider, resource=id, resource_scopes=resource.scopes if resource else ())

    def _own_id(self) -> str:
        return str(self._url.copy_with(query=None, fragment=None))

    def _named_by_challenge(self) -> list[str]:
        named = self.challenge.metadata_url if self.challenge else None
        if not named:
            return []
        if named.startswith("/"):
            return [self._origin + named]
        return [_with_scheme_of(self._origin, named)]

    def _covers_server(self, resource: str) -> bool:
        """The endpoint itself, or a path above it on the same origin."""
        if not _is_unambiguous_url(resource) or "#" in resource:
            return False
        url = httpx2.URL(_with_scheme_of(self._origin, re.sub("(?i)^ws", "http", resource)))
        theirs, ours = (each.path.rstrip("/").split("/") for each in (url, self._url))
        return _origin(url) == self._origin and ours[: len(theirs)] == theirs and url.query in (b"", self._url.query)

    async def _first_of(self, issuers: tuple[str, ...]) -> OAuthProvider:
        for issuer in issuers:
            if not is_issuer_url(issuer):
                raise OAuthSetupError(
                    "unsafe_endpoint", f"The server names {self._quoted(issuer)} as its issuer, which is no HTTPS URL."
                )
            if provider := await self._provider_of(issuer, may_move=not self._options.issuer):
                return provider
        raise self.not_found("The server's provider publishes no OAuth metadata.")

    async def _provider_of(self, issuer: str, *, may_move: bool) -> OAuthProvider | None:
        """Raises if the only metadata at the issuer's addresses is another issuer's."""
        origin, path = _origin(httpx2.URL(issuer)), urlsplit(issuer).path.rstrip("/")
        urls, foreign = iter(metadata_urls(origin, path)), None
        while document := await self.documents.first(urls, "token_endpoint"):
            declared, moved_to = str(document.fields.get("issuer", issuer)), document.moved_to
            if _is_declared(issuer, declared) or declared == self._options.accept_issuer:
                return self._read(issuer, declared, document.fields)
            # A redirect to a provider counts as naming it. Only what that provider publishes as its own is used.
            has_moved = moved_to and is_issuer_url(declared) and _origin(httpx2.URL(declared)) == _origin(moved_to)
            if may_move and has_moved and (provider := await self._provider_of(declared, may_move=False)):
                return provider
            foreign = foreign or declared
        if foreign:
            raise OAuthSetupError(
                "issuer_mismatch",
                f"The metadata of {self._quoted(issuer)} declares another issuer, {self._quoted(foreign)}. "
                "If the vendor confirms that they are one, the operator can list it with "
                f"accept_issuer = {self._quoted(foreign)}.",
                setting="accept_issuer",
            )
        return await self._declared_at(metadata_urls(origin, ""), issuer) if path else None

    async def _declared_at(self, urls: Iterable[str], *issuers: str) -> OAuthProvider | None:
        """Looks where the metadata does not belong, so it counts only if it declares one of these issuers."""
        document = await self.documents.first(urls, "token_endpoint")
        declared = str(document.fields.get("issuer")) if document else ""
        issuer = next((each for each in issuers if _is_declared(each, declared)), None)
        return self._read(issuer, declared, document.fields) if document and issuer else None

    async def _at_origin(self) -> OAuthProvider:
        path = self._url.raw_path.decode().partition("?")[0].rstrip("/")
        provider = await self._provider_of(self._origin, may_move=True)
        if provider is None and path:
            provider = await self._declared_at(metadata_urls(self._origin, path), self._origin, self._origin + path)
        if provider is not None:
            return provider
        if self.challenge is None or self.challenge.metadata_url or self._had_transient_failure():
            raise self.not_found("The server publishes no OAuth metadata.")
        self.guessed = True
        return OAuthProvider(
            issuer=self._origin,
            authorization_endpoint=f"{self._origin}/authorize",
            token_endpoint=f"{self._origin}/token",
            registration_endpoint=f"{self._origin}/register",
            pkce_methods=("S256",),
        )

    def not_found(self, what: str) -> ProviderOutage | OAuthSetupError:
        if self._had_transient_failure():
            return ProviderOutage(
                f"The server's OAuth metadata is not available. {self.documents.summary()} Try again later."
            )
        return OAuthSetupError(
            "oauth_metadata_not_found",
            f"{what} {self.documents.summary()} {BEARER_TOKEN_HINT} Otherwise the operator can list it with its "
            "`issuer`, or with its `authorization_endpoint` and `token_endpoint` too.",
            setting="issuer",
        )

    def _quoted(self, text: str) -> str:
        return '"' + ascii(hide_url_keys(text, str(self._url))[:200])[1:-1] + '"'

    def _had_transient_failure(self) -> bool:
        return any(attempt.passing for attempt in self.documents.attempts)

    def _read(self, issuer: str, declared: str, document: dict[str, Any]) -> OAuthProvider:
        matches = same_issuer(issuer, declared)
        endpoint = partial(self._endpoint, _origin(httpx2.URL(issuer)), document)
        return OAuthProvider(
            issuer=declared if matches else issuer,
            declared_issuer=None if matches else declared,
            token_endpoint=endpoint("token_endpoint") or "",
            authorization_endpoint=endpoint("authorization_endpoint"),
            registration_endpoint=endpoint("registration_endpoint", optional=True),
            revocation_endpoint=endpoint("revocation_endpoint", optional=True),
            grant_types=read_scopes(document.get("grant_types_supported")),
            scopes=read_scopes(document.get("scopes_supported")),
            pkce_methods=tuple(map(str.upper, read_scopes(document.get("code_challenge_methods_supported")))),
            auth_methods=read_scopes(document.get("token_endpoint_auth_methods_supported")),
            reads_metadata_documents=document.get("client_id_metadata_document_supported") in (True, "true"),
            sends_iss=document.get("authorization_response_iss_parameter_supported") in (True, "true"),
        )

    def _endpoint(self, origin: str, document: dict[str, Any], name: str, *, optional: bool = False) -> str | None:
        if name not in document:
            return None
        url, why = str(document[name]).strip(), "It is not an HTTPS URL."
        url = origin + url if re.match("/[^/]", url) else _with_scheme_of(origin, url)
        try:
            if _is_unambiguous_url(url) and url.lower().startswith("http"):
                self._outbound.check_url(url)
                return url
        except Blocked as error:
            why = error.detail
        if optional:
            return None
        raise OAuthSetupError("unsafe_endpoint", f"The provider's {name} cannot be used. {why}")


async def _get_document(client: httpx2.AsyncClient, url: httpx2.URL) -> tuple[Document | None, str, bool]:
    for redirects in range(_MAX_REDIRECTS):
        request = client.build_request(
            "GET", url, headers={"accept": "application/json"}, extensions={"max_reply_bytes": MAX_DOCUMENT_BYTES}
        )
        async with aclosing(await client.send(request, stream=True)) as reply:
            status = reply.status_code
            if reply.is_success and "event-stream" not in reply.headers.get("content-type", ""):
                if (fields := json_object(await reply.aread())) is None:
                    return None, "not JSON", False
                return Document(fields, url if redirects else None), "found", False
            if not reply.has_redirect_location:
                return None, f"HTTP {status}", status in (408, 429, 502, 503, 504)
        url = httpx2.URL(_with_scheme_of(_origin(url), str(url.join(reply.headers["location"]))))
    return None, "redirects without end", False


def json_object(body: bytes) -> dict[str, Any] | None:
    """Parses a JSON object, dropping the nulls and empty strings that some servers send for absent fields."""
    try:
        value = json.loads(body.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(value, dict) or jsontext.depth(value) > 32:
        return None
    return {name: item for name, item in jsontext.clean(value).items() if item not in (None, "")}


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def metadata_urls(origin: str, path: str) -> Iterable[str]:
    return dict.fromkeys(
        (
            f"{origin}/.well-known/oauth-authorization-server{path}",
            f"{origin}/.well-known/openid-configuration{path}",
            f"{origin}{path}/.well-known/openid-configuration",
            f"{origin}{path}/.well-known/oauth-authorization-server",
        )
    )


def _with_scheme_of(origin: str, url: str) -> str:
    """A server behind a TLS proxy may not know its scheme, and write its own URLs with http://."""
    plain = "http://" + origin.partition("://")[2]
    return origin + url.removeprefix(plain) if f"{url}/".startswith(f"{plain}/") else url


def _is_declared(issuer: str, declared: str) -> bool:
    return same_issuer(issuer, declared) or same_issuer(issuer, _with_scheme_of(_origin(httpx2.URL(issuer)), declared))


def is_issuer_url(url: str) -> bool:
    return _is_unambiguous_url(url) and url.lower().startswith("http") and not re.search("[?#]", url)


def _is_unambiguous_url(url: str) -> bool:
    """Whether every parser, a browser's too, finds the same host and path in it."""
    try:
        return (
            len(url) <= 2048
            and _PLAIN_URL.fullmatch(url) is not None
            and bool(httpx2.URL(url).host)
            and urlsplit(url).port != 0
            and {".", ".."}.isdisjoint(unquote(urlsplit(url).path).split("/"))
        )
    except (httpx2.InvalidURL, ValueError):
        return False


def _strings(value: object) -> tuple[str, ...]:
    return tuple(item.strip() for item in (value if isinstance(value, list) else [value]) if isinstance(item, str))
