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

_FETCH_SECONDS = 8
_MAX_REDIRECTS = 4


class Attempt(BaseModel):
    url: str
    outcome: str
    passing: bool = False
    """Whether the same request may work later."""


class MetadataFetcher:
    """Fetches metadata documents, and records each attempt for error messages."""

    def __init__(self, outbound: Outbound, server_url: str) -> None:
        self._outbound, self._server_url = outbound, server_url
        self.attempts: list[Attempt] = []

    async def first(self, urls: Iterable[str], field: str) -> dict[str, Any] | None:
        """The first JSON object that has `field`. Any other answer moves on to the next URL."""
        for url in dict.fromkeys(urls):
            document, outcome, passing = await self._fetch(url)
            if document is not None and not document.get(field):
                document, outcome = None, f"JSON with no {field}"
            # The query is left out, since it may be that of the user's URL.
            shown = "".join(filter(str.isprintable, hide_url_keys(url.partition("?")[0], self._server_url)[:300]))
            self.attempts.append(Attempt(url=shown, outcome=outcome, passing=passing))
            if document is not None:
                return document
        return None

    def summary(self) -> str:
        return "We tried " + "; ".join(f"{attempt.url} ({attempt.outcome})" for attempt in self.attempts) + "."

    async def _fetch(self, url: str) -> tuple[dict[str, Any] | None, str, bool]:
        try:
            async with asyncio.timeout(_FETCH_SECONDS), self._outbound.client() as client:
                return await _get_document(client, httpx2.URL(url))
        except Blocked as error:
            return None, error.detail.rstrip("."), False
        except (TimeoutError, httpx2.TimeoutException):
            return None, "no answer in time", True
        except ReplyTooLarge:
            return None, "too large", False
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
        document = await self.documents.first([*self._named_by_challenge(), *urls], "authorization_servers")
        if document is None:
            return None
        named = _strings(document.get("resource"))
        id = self._options.resource or next(filter(self._covers_server, named), None)
        if id is None:
            theirs = self._quoted(named[0].partition("?")[0]) if named else "no resource"
            raise OAuthSetupError(
                "resource_mismatch",
                f"The server's metadata is for {theirs}, "
                "which is not this server. If the URL is right, the operator can list the server with its `resource`.",
                setting="resource",
            )
        return ProtectedResource(
            id, _strings(document["authorization_servers"]), read_scopes(document.get("scopes_supported"))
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
        id = resource.id if resource else options.resource or str(self._url.copy_with(query=None, fragment=None))
        return DiscoveryResult(provider=provider, resource=id, resource_scopes=resource.scopes if resource else ())

    def _named_by_challenge(self) -> list[str]:
        named = self.challenge.metadata_url if self.challenge else None
        if not named:
            return []
        if named.startswith("/"):
            return [self._origin + named]
        # A server behind a TLS proxy may not know its scheme.
        return [re.sub(f"^{re.escape(f'http://{self._url.netloc.decode()}/')}", f"{self._origin}/", named)]

    def _covers_server(self, resource: str) -> bool:
        """The endpoint itself, or a path above it on the same origin."""
        if not _is_unambiguous_url(resource) or "#" in resource:
            return False
        url = httpx2.URL(re.sub("(?i)^ws", "http", resource))
        theirs, ours = (each.path.rstrip("/").split("/") for each in (url, self._url))
        return _origin(url) == self._origin and ours[: len(theirs)] == theirs and url.query in (b"", self._url.query)

    async def _first_of(self, issuers: tuple[str, ...]) -> OAuthProvider:
        for issuer in issuers:
            if not _is_unambiguous_url(issuer) or not issuer.lower().startswith("http") or re.search("[?#]", issuer):
                raise OAuthSetupError(
                    "unsafe_endpoint", f"The server names {self._quoted(issuer)} as its issuer, which is no HTTPS URL."
                )
            origin, path = _origin(httpx2.URL(issuer)), urlsplit(issuer).path.rstrip("/")
            urls = (
                f"{origin}/.well-known/oauth-authorization-server{path}",
                f"{origin}/.well-known/openid-configuration{path}",
                f"{origin}{path}/.well-known/openid-configuration",
                f"{origin}{path}/.well-known/oauth-authorization-server",
            )
            if document := await self.documents.first(urls, "token_endpoint"):
                return self._read(issuer, document)
        raise self.not_found("The server's provider publishes no OAuth metadata.")

    async def _at_origin(self) -> OAuthProvider:
        urls = [f"{self._origin}/.well-known/{name}" for name in ("oauth-authorization-server", "openid-configuration")]
        if document := await self.documents.first(urls, "token_endpoint"):
            return self._read(self._origin, document)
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

    def _read(self, issuer: str, document: dict[str, Any]) -> OAuthProvider:
        declared = str(document.get("issuer", ""))
        matches = same_issuer(issuer, declared)
        if not matches and declared != self._options.accept_issuer:
            raise OAuthSetupError(
                "issuer_mismatch",
                f"The metadata of {self._quoted(issuer)} declares another issuer, {self._quoted(declared)}. "
                "If the vendor confirms that they are one, the operator can list it with "
                f"accept_issuer = {self._quoted(declared)}.",
                setting="accept_issuer",
            )
        return OAuthProvider(
            issuer=declared if matches else issuer,
            declared_issuer=None if matches else declared,
            token_endpoint=self._endpoint(document, "token_endpoint") or "",
            authorization_endpoint=self._endpoint(document, "authorization_endpoint"),
            registration_endpoint=self._endpoint(document, "registration_endpoint", optional=True),
            revocation_endpoint=self._endpoint(document, "revocation_endpoint", optional=True),
            scopes=read_scopes(document.get("scopes_supported")),
            pkce_methods=read_scopes(document.get("code_challenge_methods_supported")),
            auth_methods=read_scopes(document.get("token_endpoint_auth_methods_supported")),
            reads_metadata_documents=document.get("client_id_metadata_document_supported") in (True, "true"),
            sends_iss=document.get("authorization_response_iss_parameter_supported") in (True, "true"),
        )

    def _endpoint(self, document: dict[str, Any], name: str, *, optional: bool = False) -> str | None:
        if name not in document:
            return None
        url, why = str(document[name]).strip(), "It is not an HTTPS URL."
        try:
            if _is_unambiguous_url(url) and url.lower().startswith("http"):
                self._outbound.check_url(url)
                return url
        except Blocked as error:
            why = error.detail
        if optional:
            return None
        raise OAuthSetupError("unsafe_endpoint", f"The provider's {name} cannot be used. {why}")


async def _get_document(client: httpx2.AsyncClient, url: httpx2.URL) -> tuple[dict[str, Any] | None, str, bool]:
    for _ in range(_MAX_REDIRECTS):
        request = client.build_request(
            "GET", url, headers={"accept": "application/json"}, extensions={"max_reply_bytes": MAX_DOCUMENT_BYTES}
        )
        async with aclosing(await client.send(request, stream=True)) as reply:
            status = reply.status_code
            if reply.is_success and "event-stream" not in reply.headers.get("content-type", ""):
                document = json_object(await reply.aread())
                return document, "not JSON" if document is None else "found", False
            if not reply.has_redirect_location:
                return None, f"HTTP {status}", status in (408, 429, 502, 503, 504)
        moved = url.join(reply.headers["location"])
        # A document is trusted only for its own origin. A server behind a TLS proxy may name the wrong scheme.
        if moved.netloc != url.netloc:
            return None, "redirects to another origin", False
        url = moved.copy_with(scheme=url.scheme)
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
