"""What is particular to a listed REST API: its document, what that declared, and where its credentials go."""

import asyncio
import base64
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qsl, urlsplit

import structlog

from app.connections import addresses
from app.connections.deps import ConnectionServices
from app.connections.listed_servers import ServerEntry, ServerList
from app.connections.models import ApiDeclaration, ServerDocument
from app.core.api_config import Declared, KeyParameter
from app.core.config import AuthKind, ListedServer, OAuthOptions
from app.core.db.database import Database
from app.core.db.transaction import Transaction
from app.core.errors import DeputizeError, Forbidden, Invalid, NotFound
from app.core.outbound import Outbound
from app.core.settings import Settings
from app.upstream.messages import DocumentSource, RestTarget
from app.upstream.oauth.api_discovery import ApiDiscovery
from app.upstream.rest.compiling import Document
from app.upstream.rest.documents import ApiDocuments

log = structlog.get_logger()

_LIST_WAIT_SECONDS = 5


def source_of(entry: ServerEntry) -> DocumentSource:
    listed = entry.settings
    assert listed.openapi is not None
    names = {*listed.headers, listed.key_header, listed.key_query}
    names |= {name for name, _ in parse_qsl(urlsplit(listed.url or "").query)}
    credential_names = tuple(sorted(filter(None, names)))
    return DocumentSource(
        entry.document_digest, listed.operations, credential_names, entry.team_id, listed.openapi, entry.name, entry.id
    )


async def read_stored_document(db: Database, server_id: str) -> bytes:
    row = await db.scan(lambda session: session.get(ServerDocument, server_id), for_call_of=server_id)
    if row is None:
        raise NotFound("server_not_listed", "The listed server was deleted, or has another document now.")
    return row.content


def require_usable(listed: ListedServer, document: Document) -> None:
    """Raises if a server with these settings would offer nothing, or not what they name."""
    if (url := listed.url or document.declared.url) is None:
        raise Invalid("url_required", "The document does not say where its API is. Give the API's base as `url`.")
    if document.unmatched_patterns:
        names = ", ".join(f"`{each}`" for each in document.unmatched_patterns[:10])
        raise Invalid("unknown_operation", f"No operation has the id or tag {names}. Correct `operations`.")
    if not document.offered(url):
        why = next((f" `{each.name[:100]}`: {each.reason}" for each in document.set_aside(url)), "")
        raise Invalid("invalid_openapi", f"The document has no operation that can be offered.{why}")
    if listed.check_operation and (fault := document.why_no_check(listed.check_operation)):
        raise Invalid("unknown_operation", fault)


def require_teams_may_list(settings: Settings) -> None:
    if settings.listed_servers_only:
        raise Forbidden("server_not_listed", "Only the operator can list a REST API (DEPUTIZE_LISTED_SERVERS_ONLY).")


def require_allowed_for_team(settings: Settings, servers: ServerList, url: str) -> None:
    """A team's own document can name any path, so it may not share a host with a server that anyone could call."""
    require_teams_may_list(settings)
    origin = addresses.origin_of(url)
    if any(place and place.origin == origin for place in servers.operator.open_locations):
        raise Forbidden("server_not_listed", "Only the operator can list a REST API on this host. Ask them to.")


async def servers_for(services: ConnectionServices, team_id: str | None, name: str | None) -> ServerList:
    """The team's list. If that name is a REST API of the file that nobody has used yet, its document is read first."""
    servers = await services.listed_servers.for_team(team_id)
    if (
        (entry := servers.operator.by_name.get(name or "")) is None
        or not entry.is_unread
        or entry not in servers.entries
    ):
        return servers
    await _store_declared(services, entry)
    return await services.listed_servers.for_team(team_id)


async def read_new_documents(services: ConnectionServices) -> None:
    """Gives the file's new REST APIs their URL and sign-in. It waits briefly, and a failure is only logged."""

    async def attempt(entry: ServerEntry) -> None:
        try:
            await _store_declared(services, entry)
        except DeputizeError as error:
            log.warning("openapi document not read", server=entry.name, code=error.code, detail=error.detail)

    if not any(entry.is_unread for entry in services.listed_servers.in_file.entries):
        return
    recent, entries = services.listed_servers.recently_tried, (await services.listed_servers.for_operator()).entries
    for entry in entries:
        if entry.is_unread and entry.name not in recent:
            recent[entry.name] = services.tasks.spawn(attempt(entry))
    if running := [task for task in recent.values() if not task.done()]:
        await asyncio.wait(running, timeout=_LIST_WAIT_SECONDS)


async def _store_declared(services: ConnectionServices, entry: ServerEntry) -> None:
    """The first to be stored stands, in every process and after every restart."""

    def store(declared: Declared, tx: Transaction) -> None:
        if tx.get(ApiDeclaration, entry.declaration_id) is None:
            tx.add(ApiDeclaration(id=entry.declaration_id, declared=declared.model_dump(exclude_defaults=True)))

    document = await services.documents.refresh(source_of(entry), may_join=True)
    require_usable(entry.settings, document)
    services.outbound.check_url(entry.settings.url or document.declared.url or "")
    await services.db.write(partial(store, document.declared), lock="api_declarations")


def user_keys(listed: ListedServer) -> list[KeyParameter]:
    """The API's keys that the entry does not give, and so each user must."""
    given = {name.lower() for name in (*listed.headers, *dict(parse_qsl(urlsplit(listed.url or "").query)))}
    return [key for key in listed.api_keys if key.name.lower() not in given]


def has_operator_credentials(listed: ListedServer) -> bool:
    """A REST API's `headers` often hold only a version, and then each user still signs in."""
    if listed.openapi is None:
        return bool(listed.headers)
    if "authorization" in map(str.lower, listed.headers) or (listed.api_keys and not user_keys(listed)):
        return True
    is_undeclared = not (listed.api_keys or (listed.declared and listed.declared.has_sign_in))
    return bool(listed.headers) and is_undeclared and listed.auth in ("auto", "headers")


def auth_kind(listed: ListedServer) -> AuthKind:
    """For `auth = "auto"`. Without the operator's client, a key comes before OAuth, since it needs no set-up."""
    declared = listed.declared or Declared()
    by_oauth: AuthKind = (
        "client_credentials" if declared.client_credentials_endpoint and not declared.has_consent else "oauth"
    )
    if listed.client_id:
        return by_oauth
    if has_operator_credentials(listed):
        return "headers"
    if declared.bearer or len(user_keys(listed)) == 1:
        return "bearer"
    if listed.api_keys or declared.basic:
        return "headers" if listed.api_keys else "basic"
    return by_oauth if declared.has_sign_in or listed.issuer else "auto"


def key_for_token(listed: ListedServer) -> KeyParameter | None:
    """Where a user's one key goes, unless that is `Authorization: Bearer`."""
    keys = user_keys(listed)
    if len(keys) != 1 or (listed.declared and listed.declared.bearer and not (listed.key_header or listed.key_query)):
        return None
    is_bearer = listed.auth == "bearer" and keys[0].name.lower() == "authorization" and not listed.key_header
    return None if is_bearer else keys[0]


def place_credentials(entry: ServerEntry, headers: Mapping[str, str]) -> tuple[dict[str, str], RestTarget]:
    """Credentials are stored by name, as headers are. Those that the API takes in its query or a cookie move there."""
    listed, left = entry.settings, dict(headers)
    secret_names = {"authorization", *(key.name.lower() for key in listed.api_keys)}
    secrets = [part for name, value in headers.items() if name in secret_names for part in _secret_parts(value)]
    moved = [
        (key, left.pop(key.name.lower()))
        for key in listed.api_keys
        if key.location != "header" and key.name.lower() in left
    ]
    if cookies := [f"{key.name}={value}" for key, value in moved if key.location == "cookie"]:
        left["cookie"] = "; ".join(filter(None, [left.get("cookie"), *cookies]))
    query = tuple((key.name, value) for key, value in moved if key.location == "query")
    declared_url = (listed.declared and listed.declared.url) or ""
    is_path_public = urlsplit(declared_url).path.rstrip("/") == urlsplit(listed.url or "").path.rstrip("/")
    return left, RestTarget(source_of(entry), query, tuple(secrets), listed.check_operation, is_path_public)


def _secret_parts(value: str) -> list[str]:
    scheme, _, token = value.partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            user, _, password = base64.b64decode(token).decode().partition(":")
            return [token, password if len(password) > 1 else user]  # Some APIs take a key as the user's name.
    return [token or value]


async def discovery_for(
    outbound: Outbound,
    documents: ApiDocuments,
    entry: ServerEntry,
    options: OAuthOptions,
    *,
    with_consent: bool = True,
) -> ApiDiscovery:
    listed, document = entry.settings, await documents.get(source_of(entry))
    assert listed.url is not None
    return ApiDiscovery(
        outbound, listed.url, options, listed.declared or Declared(), document.scopes, with_consent=with_consent
    )
