"""Builds the authorization request, and reads the callback that answers it."""

from collections.abc import Mapping, Sequence

from mcp.client import oauth as sdk

from app.core.config import OAuthOptions
from app.core.errors import BadRequest
from app.core.masking import hide_url_keys
from app.upstream.oauth.clients import ClientApplication, sdk_metadata
from app.upstream.oauth.errors import ERROR_CODE, OAuthSetupError, sanitize_message
from app.upstream.oauth.values import Challenge, ConsentRequest, DiscoveryResult, OAuthProvider, ProviderClient

_STEPS = sdk.OAuthSteps()


def choose_scopes(
    options: OAuthOptions, found: DiscoveryResult, challenge: Challenge | None, more: Sequence[str] = ()
) -> tuple[str, ...]:
    """Those configured, else those that the challenge names, else all that the server lists. And then `more`."""
    if options.scopes is not None:
        return tuple(dict.fromkeys([*options.scopes, *more]))
    scopes = [*(challenge.scopes if challenge and challenge.scopes else found.resource_scopes), *more]
    # Asked for alone, it would replace the provider's default scopes.
    if scopes and "offline_access" in found.provider.scopes:
        scopes.append("offline_access")
    return tuple(dict.fromkeys(scopes))


def require_code_flow(options: OAuthOptions, provider: OAuthProvider) -> None:
    if provider.authorization_endpoint is None:
        detail = f"The provider {provider.issuer} has no consent page. Connect with `auth.type` client_credentials."
        raise OAuthSetupError("no_authorization_endpoint", detail, setting="auth")
    if "S256" not in provider.pkce_methods and not options.assume_pkce:
        raise OAuthSetupError(
            "pkce_not_advertised",
            f"The provider {provider.issuer} does not advertise PKCE with S256. If it supports it, as Entra and "
            "Cognito do, the operator can list the server with assume_pkce = true.",
            setting="assume_pkce",
        )


async def build_request(
    application: ClientApplication,
    options: OAuthOptions,
    found: DiscoveryResult,
    client: ProviderClient,
    scopes: tuple[str, ...],
) -> ConsentRequest:
    provider = found.provider
    require_code_flow(options, provider)
    # An empty value takes out a parameter that would be sent otherwise, such as `prompt`.
    params = {name: value or None for name, value in options.authorization_params.items()}
    settings = sdk.ServerSettings(
        redirect_uri=application.redirect_template,
        authorization_params=params | ({} if options.send_resource else {"resource": None}),
        allow_fixed_redirect_uri=True,  # Decided when the client was chosen.
        allow_insecure_http=True,
    )
    metadata = sdk_metadata(provider.model_copy(update={"pkce_methods": ("S256",)}))
    pending = await _STEPS.start_authorization(
        sdk.StepContext(server_url=found.resource, settings=settings),
        sdk.Discovery(authorization_server=metadata, resource=found.resource),
        sdk.RegisteredClient(kind=client.kind, issuer=provider.issuer, client_id=client.id),
        scopes,
    )
    return ConsentRequest(
        url=pending.url,
        state=pending.state,
        verifier=pending.code_verifier,
        redirect_uri=pending.redirect_uri,
        provider=provider,
        client=client,
        resource=found.resource,
        scopes=scopes,
    )


def read_callback(request: ConsentRequest, issuer_hash: str, params: Mapping[str, str]) -> str:
    """The authorization code. The issuer is checked first, since even an error may be forged."""
    provider, iss = request.provider, params.get("iss")
    wrong_iss = provider.sends_iss if iss is None else iss not in (provider.issuer, provider.declared_issuer)
    if wrong_iss or issuer_hash != request.redirect_uri.rpartition("/")[2]:
        issuer = hide_url_keys(provider.issuer, request.resource)
        raise BadRequest(
            "issuer_mismatch",
            f"The answer did not show that it came from {issuer}, so its code was not used. Authorize again.",
        )
    if params.get("code") and "error" not in params:
        return params["code"]
    error = params.get("error", "")
    description = sanitize_message(params.get("error_description"))
    description = f" ({description})" if description else ""
    if error == "access_denied":
        raise BadRequest(error, f"Consent was refused{description}. To connect, authorize again and allow access.")
    code = error.lower() if ERROR_CODE.fullmatch(error) else "authorization_failed"
    raise BadRequest(
        code, f"The provider gave no consent: {code}{description}. Check the client and scopes, and authorize again."
    )
