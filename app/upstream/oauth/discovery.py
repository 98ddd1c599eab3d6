"""Finds a server's provider (RFC 9728, RFC 8414, OpenID Connect). Tolerant about shape, and strict about identity.

The SDK's step is not used, since it stops at the first odd answer and cannot say what it tried.
"""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2

from app.core.config.servers import OAuthOptions
from app.core.outbound import Blocked, Outbound
from app.upstream.oauth.challenge import Challenge, read_scopes
from app.upstream.oauth.documents import Documents
from app.upstream.oauth.errors import Outage, Unusable
from app.upstream.oauth.values import Discovered, Provider, same_issuer

_MOST_ISSUERS = 3
_PLAIN_URL = re.compile(r"(?i)(https?|wss?)://[a-z0-9._:\[\]-]+([/?#][!-\[\]-~]*)?")
OFFER_A_KEY = 'If the server takes a key, connect with `auth` {"type": "bearer", "token": ...}.'


@dataclass(frozen=True)
class Resource:
    """What a server publishes about itself."""

    id: str
    issuers: tuple[str, ...]
    scopes: tuple[str, ...]


class Discovery:
    """One walk for one server. `url` is its HTTP URL, and `challenge` is None if it has not asked for anything."""

    def __init__(self, outbound: Outbound, url: str, options: OAuthOptions, challenge: Challenge | None) -> None:
        self.documents = Documents(outbound)
        self.challenge = challenge
        self.guessed = False
        """Whether nothing was published, and the endpoints are the defaults of revision 2025-03-26."""
        self._outbound, self._url, self._options = outbound, httpx2.URL(url), options
        self._origin = _origin(self._url)

    async def resource(self) -> Resource | None:
        root = f"{self._origin}/.well-known/oauth-protected-resource"
        whole = self._url.raw_path.decode()
        path = whole.partition("?")[0].rstrip("/")
        urls = [root + whole] if path or self._url.query else []
        urls += [root + path, root, f"{self._origin}{path}/.well-known/oauth-protected-resource"]
        document = await self.documents.first([*self._named_by_challenge(), *urls], "authorization_servers")
        if document is None:
            return None
        named = _texts(document.get("resource"))
        id = self._options.resource or next(filter(self._covers_server, named), None)
        if id is None:
            raise Unusable(
                "resource_mismatch",
                f"The server's metadata is for {_quoted(named[0].partition('?')[0]) if named else 'no resource'}, "
                "which is not this server. If the URL is right, the operator can list the server with its `resource`.",
                setting="resource",
            )
        return Resource(id, _texts(document["authorization_servers"]), read_scopes(document.get("scopes_supported")))

    async def provider(self, resource: Resource | None) -> Discovered:
        options = self._options
        if options.token_endpoint and options.issuer:
            endpoints = options.model_dump(include={"authorization_endpoint", "token_endpoint", "revocation_endpoint"})
            provider = Provider(issuer=options.issuer, pkce_methods=("S256",), **endpoints)
        elif options.issuer:
            provider = await self._first_of((options.issuer,))
        elif resource is not None:
            provider = await self._first_of(resource.issuers[:_MOST_ISSUERS])
        else:
            provider = await self._at_origin()
        # The published string is kept, since some providers compare it to the last slash.
        id = resource.id if resource else options.resource or str(self._url.copy_with(query=None, fragment=None))
        return Discovered(provider=provider, resource=id, resource_scopes=resource.scopes if resource else ())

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
        if not _is_plain(resource) or "#" in resource:
            return False
        url = httpx2.URL(re.sub("(?i)^ws", "http", resource))
        theirs, ours = (each.path.rstrip("/").split("/") for each in (url, self._url))
        return _origin(url) == self._origin and ours[: len(theirs)] == theirs and url.query in (b"", self._url.query)

    async def _first_of(self, issuers: tuple[str, ...]) -> Provider:
        for issuer in issuers:
            if not _is_plain(issuer) or not issuer.lower().startswith("http") or re.search("[?#]", issuer):
                raise Unusable(
                    "unsafe_endpoint", f"The server names {_quoted(issuer)} as its issuer, which is no HTTPS URL."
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

    async def _at_origin(self) -> Provider:
        urls = [f"{self._origin}/.well-known/{name}" for name in ("oauth-authorization-server", "openid-configuration")]
        if document := await self.documents.first(urls, "token_endpoint"):
            return self._read(self._origin, document)
        if self.challenge is None or self.challenge.metadata_url or self._met_an_outage():
            raise self.not_found("The server publishes no OAuth metadata.")
        self.guessed = True
        return Provider(
            issuer=self._origin,
            authorization_endpoint=f"{self._origin}/authorize",
            token_endpoint=f"{self._origin}/token",
            registration_endpoint=f"{self._origin}/register",
            pkce_methods=("S256",),
        )

    def not_found(self, what: str) -> Outage | Unusable:
        if self._met_an_outage():
            return Outage(f"The server's OAuth metadata is not available. {self.documents.summary()} Try again later.")
        return Unusable(
            "oauth_metadata_not_found",
            f"{what} {self.documents.summary()} {OFFER_A_KEY} Otherwise the operator can list it with its `issuer`, "
            "or with its `authorization_endpoint` and `token_endpoint` too.",
            setting="issuer",
        )

    def _met_an_outage(self) -> bool:
        return any(attempt.passing for attempt in self.documents.attempts)

    def _read(self, issuer: str, document: dict[str, Any]) -> Provider:
        declared = str(document.get("issuer", ""))
        matches = same_issuer(issuer, declared)
        if not matches and declared != self._options.accept_issuer:
            raise Unusable(
                "issuer_mismatch",
                f"The metadata of {_quoted(issuer)} declares another issuer, {_quoted(declared)}. If the vendor "
                f"confirms that they are one, the operator can list it with accept_issuer = {_quoted(declared)}.",
                setting="accept_issuer",
            )
        return Provider(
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
            if _is_plain(url) and url.lower().startswith("http"):
                self._outbound.check_url(url)
                return url
        except Blocked as error:
            why = error.detail
        if optional:
            return None
        raise Unusable("unsafe_endpoint", f"The provider's {name} cannot be used. {why}")


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _is_plain(url: str) -> bool:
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


def _texts(value: object) -> tuple[str, ...]:
    return tuple(item.strip() for item in (value if isinstance(value, list) else [value]) if isinstance(item, str))


def _quoted(text: str) -> str:
    return '"' + ascii(text[:200])[1:-1] + '"'
