"""Finds a REST API's provider from the endpoints that its OpenAPI document declared."""

from urllib.parse import urlsplit

from app.core.api_config import Declared
from app.core.config import OAuthOptions
from app.core.outbound import Outbound
from app.upstream.oauth.discovery import Discovery, ProtectedResource, is_issuer_url, metadata_urls
from app.upstream.oauth.errors import OAuthSetupError
from app.upstream.oauth.values import DiscoveryResult, OAuthProvider, read_scopes


class ApiDiscovery(Discovery):
    """An `issuer` in the options comes before the document. With neither, the API is asked as an MCP server is."""

    def __init__(
        self,
        outbound: Outbound,
        url: str,
        options: OAuthOptions,
        declared: Declared,
        scopes: tuple[str, ...],
        *,
        with_consent: bool,
    ) -> None:
        """`scopes` are those that the offered operations need."""
        super().__init__(outbound, url, options, None)
        self._declared, self.scopes = declared, read_scopes(scopes)
        self._token_endpoint = declared.token_endpoint
        if not with_consent or not declared.has_consent:
            self._token_endpoint = declared.client_credentials_endpoint or declared.token_endpoint

    async def resource(self) -> ProtectedResource | None:
        issuer = self._options.issuer or self._declared.issuer
        if not (issuer or self._token_endpoint):
            return await super().resource()
        return ProtectedResource(
            self._options.resource or self._own_id().rstrip("/"), (issuer,) if issuer else (), self.scopes
        )

    async def provider(self, resource: ProtectedResource | None) -> DiscoveryResult:
        if resource is None or resource.issuers:
            return await super().provider(resource)
        provider = await self._at_declared_endpoints()
        return DiscoveryResult(provider=provider, resource=resource.id, resource_scopes=resource.scopes)

    async def _at_declared_endpoints(self) -> OAuthProvider:
        """A document names no issuer. Metadata gives one if it has the same endpoints, and else their origin does."""
        given = {
            "token_endpoint": self._token_endpoint,
            "authorization_endpoint": self._declared.authorization_endpoint,
        }
        endpoints = {name: self._endpoint("", {name: url}, name) for name, url in given.items() if url}
        parts = urlsplit(endpoints["token_endpoint"] or "")
        origin = f"{parts.scheme}://{parts.netloc}"
        # The issuer is the origin, or a tenant or a realm under it, such as /realms/NAME or /oauth2/NAME.
        segments = parts.path.split("/")[1:-1]
        for path in ("".join(f"/{each}" for each in segments[:depth]) for depth in range(min(len(segments), 2) + 1)):
            document = await self.documents.first(metadata_urls(origin, path), "token_endpoint")
            fields = document.fields if document else {}
            issuer = str(fields.get("issuer"))
            is_its_own = is_issuer_url(issuer) and f"{issuer}/".startswith(f"{origin}/")
            if is_its_own and all(fields.get(name) == url for name, url in endpoints.items()):
                return self._read(issuer, issuer, fields).model_copy(update={"pkce_methods": ("S256",)})
            if self._had_transient_failure():
                raise self.not_found("")  # The issuer decides the redirect URI, so an outage must not change it.
        if not is_issuer_url(origin):
            raise OAuthSetupError("unsafe_endpoint", "The document's token endpoint is not an HTTPS URL.")
        return OAuthProvider.model_validate({"issuer": origin, "pkce_methods": ("S256",), **endpoints})
