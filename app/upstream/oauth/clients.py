"""How we get a client id: pre-registered, by our client metadata document, or by dynamic registration."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Any

import httpx2
from mcp.client import oauth as sdk

from app.core.config import OAuthOptions
from app.core.outbound import Blocked, Outbound
from app.upstream.oauth.discovery import BEARER_TOKEN_HINT
from app.upstream.oauth.errors import OAuthSetupError, ProviderOutage, sanitize_message
from app.upstream.oauth.values import OAuthProvider, ProviderClient, read_scopes

_STEPS = sdk.OAuthSteps()
_METHODS = ("client_secret_basic", "client_secret_post", "none")
_MAX_REGISTRATIONS = 8
_FIELD_SIGNS = {
    "scope": "scope",
    "grant_types": "grant|refresh_token",
    "application_type": "application.type",
    "token_endpoint_auth_method": "auth(entication)?.method|(public|confidential) client",
}


@dataclasses.dataclass(frozen=True)
class ClientApplication:
    """The name and URLs under which this deployment registers with providers."""

    name: str
    public_url: str
    metadata_url: str | None

    @property
    def redirect_template(self) -> str:
        return f"{self.public_url}/oauth/callback/{{issuer_hash}}"

    def redirect_uri(self, issuer: str) -> str:
        """Each issuer has its own, so that one cannot pass its answer off as another's."""
        return self.redirect_template.replace("{issuer_hash}", sdk.issuer_hash(issuer))

    def metadata_document(self) -> dict[str, Any]:
        return {
            "client_id": self.metadata_url,
            "client_name": self.name,
            "client_uri": self.public_url,
            "redirect_uris": [self.redirect_template.replace("{issuer_hash}", "cimd")],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
        }


def static_client(
    application: ClientApplication, options: OAuthOptions, provider: OAuthProvider
) -> ProviderClient | None:
    """The client that needs no registration. None means dynamic registration. Raises if that is unavailable too."""
    if options.client_id:
        return ProviderClient(kind="pre_registered", id=options.client_id)
    if application.metadata_url and _accepts_metadata_document(options, provider):
        return ProviderClient(kind="metadata_document", id=application.metadata_url)
    if options.registration == "metadata_document":
        detail = "Our client metadata document needs an HTTPS address. Set DEPUTIZE_PUBLIC_URL or "
        raise OAuthSetupError(
            "client_required", f"{detail}DEPUTIZE_CLIENT_METADATA_URL.", setting="DEPUTIZE_PUBLIC_URL"
        )
    if provider.registration_endpoint is None:
        raise _client_required(application, provider, "has no dynamic client registration")
    return None


def _accepts_metadata_document(options: OAuthOptions, provider: OAuthProvider) -> bool:
    if options.registration != "auto":
        return options.registration == "metadata_document"
    # The document has one redirect URI for all issuers, so only `iss` can tell their answers apart.
    takes_public_clients = "none" in (provider.auth_methods or ["none"]) or provider.registration_endpoint is None
    return provider.reads_metadata_documents and provider.sends_iss and takes_public_clients


async def register(
    outbound: Outbound,
    application: ClientApplication,
    options: OAuthOptions,
    provider: OAuthProvider,
    scopes: Sequence[str],
) -> ProviderClient:
    """Asks for what the provider lists. After a refusal it changes the field that the refusal names, and asks again."""
    fixed: dict[str, Any] = (
        {"token_endpoint_auth_method": options.token_endpoint_auth_method} if options.token_endpoint_auth_method else {}
    )
    fixed |= options.registration_params
    choices = _registration_choices(provider, scopes)
    asked = {name: choices[name].pop(0) for name in ("grant_types", "scope")}
    for attempt in itertools.count(1):
        try:
            made = await _send_registration(outbound, application, provider, asked | fixed)
            break
        except Blocked as error:
            raise OAuthSetupError(
                "unsafe_endpoint", f"The provider's registration_endpoint cannot be used. {error.detail}"
            ) from None
        except sdk.OAuthUnavailableError as error:
            why = f": {error.__cause__}" if isinstance(error.__cause__, httpx2.ConnectError) else ""
            detail = f"The provider {provider.issuer} could not register us just now{why}. Try again later."
            raise ProviderOutage(detail, error.retry_after) from None
        except sdk.OAuthError as error:
            names = [name for name in _fields_to_change(error) if choices[name] and name not in fixed]
            if not names or attempt == _MAX_REGISTRATIONS:
                raise _client_required(
                    application, provider, f"did not register us ({_describe_error(error)})"
                ) from None
            asked[names[0]] = choices[names[0]].pop(0)
    was_narrowed = bool(provider.scopes) and asked["scope"] != " ".join(scopes)
    return ProviderClient(
        kind="dynamic",
        id=made.client_id,
        auth_method=made.token_endpoint_auth_method if made.token_endpoint_auth_method in _METHODS else None,
        secret=made.client_secret,
        secret_expires_at=made.client_secret_expires_at,
        scopes=read_scopes(made.extra.get("scope")) or None,
        refused_scopes=tuple(scope for scope in scopes if was_narrowed and scope not in provider.scopes),
    )


def _registration_choices(provider: OAuthProvider, scopes: Sequence[str]) -> dict[str, list[Any]]:
    """The values to try for each field, best first. None leaves the field out."""
    grants = [["authorization_code", "refresh_token"], ["authorization_code"]]
    if provider.grant_types and "refresh_token" not in provider.grant_types:
        grants.reverse()  # Some require both, whatever they list.
    # Many providers list only their OpenID scopes, so the others are left out only after a refusal.
    listed = [scope for scope in scopes if scope in provider.scopes]
    return {
        "scope": [each or None for each in dict.fromkeys([" ".join(scopes), " ".join(listed), ""])],
        "grant_types": grants,
        "application_type": [None],
        "token_endpoint_auth_method": [each for each in _METHODS[::-1] if each in (provider.auth_methods or _METHODS)],
    }


def _fields_to_change(error: sdk.OAuthError) -> list[str]:
    """Those that a refusal names. If it names none, any may be at fault."""
    if error.response is None:
        return []
    status, text = error.response.status_code, error.response.text[:2000].lower()
    named = [name for name, sign in _FIELD_SIGNS.items() if re.search(sign, text)]
    if status == 403:
        return [name for name in named if name == "scope"]  # Keycloak's policy on scopes.
    if status not in (400, 422):
        return []
    return named or ([] if "redirect" in text else list(_FIELD_SIGNS))


async def _send_registration(
    outbound: Outbound, application: ClientApplication, provider: OAuthProvider, fields: dict[str, Any]
) -> sdk.RegisteredClient:
    settings = sdk.ServerSettings(
        client_registration="dynamic",
        registration_params=fields,
        redirect_uri=application.redirect_template,
        allow_insecure_http=True,  # The outbound guard checks the scheme.
    )
    context = sdk.StepContext(
        server_url=provider.issuer, settings=settings, client_name=application.name, http_client_factory=outbound.client
    )
    return await _STEPS.get_client(context, sdk.Discovery(authorization_server=sdk_metadata(provider), resource=""), ())


def sdk_metadata(provider: OAuthProvider) -> sdk.AuthorizationServerMetadata:
    return sdk.AuthorizationServerMetadata(
        issuer=provider.issuer,
        token_endpoint=provider.token_endpoint,
        authorization_endpoint=provider.authorization_endpoint,
        registration_endpoint=provider.registration_endpoint,
        revocation_endpoint=provider.revocation_endpoint,
        code_challenge_methods_supported=provider.pkce_methods,
        token_endpoint_auth_methods_supported=provider.auth_methods,
    )


def _describe_error(error: sdk.OAuthError) -> str:
    if error.response is None:
        return "its answer held no usable client_id"
    words = error.description or ("" if "<" in error.response.text else error.response.text)
    return f"HTTP {error.response.status_code}: {sanitize_message(words)}".removesuffix(": ")


def _client_required(application: ClientApplication, provider: OAuthProvider, why: str) -> OAuthSetupError:
    redirect_uri = application.redirect_uri(provider.issuer)
    detail = (
        f"The provider {provider.issuer} {why}. Register an OAuth client there with the redirect URI {redirect_uri}, "
        'and give it as `auth` {"type": "oauth", "client_id": ..., "client_secret": ...} or in the operator\'s list. '
        + BEARER_TOKEN_HINT
    )
    if provider.reads_metadata_documents:
        detail += ' With an HTTPS DEPUTIZE_PUBLIC_URL, the operator can also set registration = "metadata_document".'
    return OAuthSetupError(
        "client_required", detail, setting="client_id", redirect_uri=redirect_uri, issuer=provider.issuer
    )
