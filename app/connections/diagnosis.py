"""Checks each step of connecting to a server, and reports which fails. It registers and stores nothing."""

import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from functools import partial
from typing import Literal

from pydantic import BaseModel, Field

from app.connections import addresses, registrations, rest_apis
from app.connections.api_preview import ApiPreview, preview
from app.connections.client import connect_error
from app.connections.credentials import (
    ServerCredentials,
    choose_server,
    default_auth_kind,
    oauth_options,
    require_allowed,
)
from app.connections.deps import ConnectionServices
from app.connections.listed_servers import ChosenServer, ServerEntry, ServerList
from app.connections.models import Connection
from app.connections.probe import metadata_decides
from app.core.config import OAuthOptions
from app.core.deps import BaseServices, CoreServices
from app.core.errors import DeputizeError, Invalid
from app.core.masking import hide_url_keys, hiding_url_keys, mask_url
from app.core.outbound.guard import Destination
from app.core.settings import Settings
from app.upstream.messages import REST_DIALECT, Challenged, NotSent, ServerInfo, UpstreamRequest, UpstreamTarget
from app.upstream.oauth import clients, consent
from app.upstream.oauth.discovery import Attempt, Discovery, ProtectedResource
from app.upstream.oauth.errors import OAuthSetupError
from app.upstream.oauth.values import Challenge
from app.upstream.pool import UpstreamPool
from app.upstream.rest.documents import ApiDocuments

_TIMEOUT_SECONDS = 15
_NAMED_SETTING = re.compile(
    r"DEPUTIZE_(ALLOW_HOSTS|TEAM_API_HOSTS|PROXY_RESOLVES_NAMES)|SSL_CERT_FILE|(?<=egress proxy in )\w+"
)
_SETTINGS = {"address_not_allowed": "DEPUTIZE_ALLOW_HOSTS", "server_not_listed": "DEPUTIZE_LISTED_SERVERS_ONLY"}


class Step(BaseModel):
    name: Literal["address", "document", "handshake", "resource_metadata", "provider_metadata", "pkce", "client"]
    status: Literal["ok", "warning", "failed"] = "ok"
    detail: str = ""
    code: str | None = None
    setting: str | None = Field(
        default=None, description="The variable, or the field of the server's entry, that would help."
    )
    attempts: list[Attempt] = []


class Report(BaseModel):
    ok: bool = True
    url: str | None = None
    server: str | None = None
    auth: Literal["none", "oauth", "client_credentials", "key"] | None = None
    dialect: str | None = Field(
        default=None, description="Transport and protocol revision, if the server tells a stranger."
    )
    issuer: str | None = None
    resource: str | None = None
    scopes: list[str] = []
    client: Literal["pre_registered", "metadata_document", "dynamic"] | None = None
    redirect_uri: str | None = None
    steps: list[Step] = []


async def inspect(
    services: BaseServices, servers: ServerList, url: str | None = None, *, server: str | None = None
) -> Report:
    if (entry := servers.named(server or "")) and entry.is_unread:
        return await _reported(partial(_check_api, services, entry))
    return await _reported(
        partial(_run_steps, services, servers, partial(choose_server, services, servers, url, server))
    )


async def inspect_api(services: BaseServices, entry: ServerEntry) -> tuple[Report, ApiPreview | None]:
    """For the operator, who also sees what the document yields."""
    previews: list[ApiPreview] = []
    return await _reported(partial(_check_api, services, entry, on_read=previews.append)), next(iter(previews), None)


async def inspect_connection(services: ConnectionServices, connection: Connection) -> Report:
    chosen = ChosenServer(connection.server, connection.server_id, addresses.url_of(services.sealer, connection))
    servers = await services.listed_servers.for_team(connection.team_id)
    return await _reported(partial(_run_steps, services, servers, lambda: chosen))


async def _reported(run_steps: Callable[[Report], Awaitable[None]]) -> Report:
    """Stops at the first step that fails."""
    report = Report()
    try:
        await run_steps(report)
    except DeputizeError as error:
        step, report.ok = report.steps[-1], False
        step.status, step.code, step.detail = "failed", error.code, error.detail
        step.setting = error.extra.get("setting") or _SETTINGS.get(error.code)
        if named := _NAMED_SETTING.search(error.detail):
            step.setting = named[0]
    return report


@contextmanager
def _step(report: Report, step: Step, discovery: Discovery | None = None) -> Iterator[Step]:
    report.steps.append(step)
    earlier = len(discovery.documents.attempts) if discovery else 0
    try:
        yield step
    finally:
        step.attempts = discovery.documents.attempts[earlier:] if discovery else []


async def _run_steps(
    services: BaseServices, servers: ServerList, choose: Callable[[], ChosenServer], report: Report
) -> None:
    with _step(report, Step(name="address")) as step:
        chosen = choose()
        report.server, url = chosen.server, chosen.url
        if url is None:
            raise Invalid("not_remote", "This is a stdio server, which has nothing to discover. Connect to try it.")
        entry = require_allowed(services.settings, servers, chosen, url)
        url = (entry and entry.settings.url) or url
        services.outbound.check_url(url)
        report.url = mask_url(url)
        step.detail = f"It is listed as `{entry.name}`." if entry else "The URL is well formed."
        if proxy := services.outbound.proxies.choose(Destination.of(url)):
            step.detail += f" Requests go through the egress proxy in {proxy.variable}."
    with hiding_url_keys(url):
        if entry and entry.settings.openapi:
            await _check_api(services, entry, report)
        else:
            await _check_server(services, report, ServerCredentials(url=url), entry)


async def _check_api(
    services: BaseServices, entry: ServerEntry, report: Report, on_read: Callable[[ApiPreview], None] | None = None
) -> None:
    """Nothing is sent to the API itself."""
    documents = (
        services.documents
        if isinstance(services, ConnectionServices)
        else ApiDocuments(services.outbound, services.settings)
    )
    with _step(report, Step(name="document")) as step:
        document = await documents.recent(rest_apis.source_of(entry))
        entry = entry if entry.settings.declared else entry.with_declared(document.declared)
        listed, report.server, report.dialect = entry.settings, entry.name, REST_DIALECT
        if on_read:
            on_read(preview(listed, document))
        if on_read or report.url is None:  # A server in use goes on with the operations that are left.
            rest_apis.require_usable(listed, document)
        assert listed.url is not None
        services.outbound.check_url(listed.url)
        report.url, offered, unusable = (
            mask_url(listed.url),
            document.offered(listed.url),
            document.set_aside(listed.url),
        )
        step.detail = f"{document.title} offers {len(offered):,} operations. Set aside: {len(unusable):,}."
        if listed.declared != document.declared:
            step.status, step.setting = "warning", "openapi"
            step.detail += " Its address or sign-in has changed since it was listed. The earlier ones are still used."
    kind = default_auth_kind(listed)
    if kind != "oauth" and kind != "client_credentials":
        report.auth = "none" if kind in ("auto", "none") else "key"
        return
    report.auth, options = kind, oauth_options(entry, ServerCredentials())
    discovery = await rest_apis.discovery_for(
        services.outbound, documents, entry, options, with_consent=kind == "oauth"
    )
    await _check_provider(services.settings, report, listed.url, options, discovery, await discovery.resource())


async def _check_server(
    services: BaseServices, report: Report, credentials: ServerCredentials, entry: ServerEntry | None
) -> None:
    assert credentials.url is not None
    listed = entry.settings if entry else None
    kind = default_auth_kind(listed)
    options = oauth_options(entry, credentials)
    discovery = Discovery(services.outbound, addresses.web_url(credentials.url), options, None)
    target = UpstreamTarget("inspect", credentials.url, listed.headers if listed else {})
    challenge = discovery.challenge = await _check_handshake(services, report, target, discovery, kind)
    if kind in ("none", "bearer", "headers"):
        report.auth = "none" if kind == "none" else "key"
        if challenge is not None and listed and (listed.headers or kind == "none"):
            detail = "The server asks for other credentials than its entry gives. Check `auth` and `headers` there."
            raise OAuthSetupError("credentials_rejected", detail, setting="headers")
        return
    may_be_open = challenge is None and kind == "auto"
    with _step(report, Step(name="resource_metadata"), discovery) as step:
        resource = None
        with suppress(*([OAuthSetupError] if may_be_open else [])):
            resource = await discovery.resource()
        if resource is not None:
            issuers = hide_url_keys(", ".join(resource.issuers), credentials.url)
            step.detail = f"The server names its provider: {issuers[:300]}."
        elif may_be_open:
            step.detail, report.auth = "There is none, so the server is open.", "none"
            return
        else:
            step.status, step.detail = "warning", "There is none, so the server's own origin is tried as its provider."
    report.auth = "client_credentials" if kind == "client_credentials" else "oauth"
    await _check_provider(services.settings, report, credentials.url, options, discovery, resource)


async def _check_handshake(
    services: BaseServices, report: Report, target: UpstreamTarget, discovery: Discovery, kind: str
) -> Challenge | None:
    with _step(report, Step(name="handshake")) as step:
        processes = services.processes if isinstance(services, CoreServices) else None
        own_pool = UpstreamPool(services.outbound, client_name=services.settings.app_name, processes=processes)
        async with aclosing(own_pool) as pool:
            answer: object = await pool.open(target, timeout=_TIMEOUT_SECONDS)
            if isinstance(answer, ServerInfo):
                report.dialect = answer.dialect
                answer = await pool.send(target, UpstreamRequest("tools/list", {}, _TIMEOUT_SECONDS))
        if isinstance(answer, NotSent):
            uses_oauth = kind in ("oauth", "client_credentials")
            if (uses_oauth or kind == "auto") and metadata_decides(answer, is_oauth=uses_oauth):
                with suppress(OAuthSetupError):
                    if await discovery.resource():
                        step.status, step.detail = "warning", f"{answer.reason} It sends no 401, but offers OAuth."
                        return Challenge()
            raise connect_error(answer)
        if isinstance(answer, Challenged):
            step.detail = f"The server asks who is calling (HTTP {answer.status})."
            return Challenge.read(answer.www_authenticate)
        step.detail = f"The server speaks {report.dialect}."
        return None


async def _check_provider(
    settings: Settings,
    report: Report,
    url: str,
    options: OAuthOptions,
    discovery: Discovery,
    resource: ProtectedResource | None,
) -> None:
    with _step(report, Step(name="provider_metadata"), discovery) as step:
        found = await discovery.provider(resource)
        if discovery.guessed:
            raise discovery.not_found(
                "The server publishes no OAuth metadata. Connecting works only if it has /register, /authorize and "
                "/token, the defaults of revision 2025-03-26."
            )
        provider, report.resource = found.provider, mask_url(found.resource)
        report.issuer = hide_url_keys(provider.issuer, url)
        step.detail = f"The provider is {report.issuer}."
    if report.auth == "client_credentials":
        report.client, report.scopes = "pre_registered", list(options.scopes or ())
        return
    our_app = registrations.application(settings)
    report.scopes = list(consent.choose_scopes(options, found, discovery.challenge))
    report.redirect_uri = our_app.redirect_uri(provider.issuer)
    with _step(report, Step(name="pkce")) as step:
        consent.require_code_flow(options, provider)
        step.detail = "S256 is advertised." if "S256" in provider.pkce_methods else "The operator vouches for S256."
    with _step(report, Step(name="client")) as step:
        client = clients.static_client(our_app, options, provider)
        report.client = client.kind if client else "dynamic"
        if report.client == "metadata_document":
            report.redirect_uri = our_app.metadata_document()["redirect_uris"][0]
        step.detail = {
            "pre_registered": f"The operator's client is used. It must allow the redirect URI {report.redirect_uri}.",
            "metadata_document": f"The provider will read our client's metadata at {our_app.metadata_url}.",
            "dynamic": "The provider offers dynamic registration. It is first tried when someone connects.",
        }[report.client]
