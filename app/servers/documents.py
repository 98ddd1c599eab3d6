"""Reads the OpenAPI document of a server that an admin is about to list or change, and shows what it yields."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from app.auth.principal import Principal
from app.connections import rest_apis
from app.connections.deps import ConnectionServices
from app.connections.listed_servers import ServerEntry
from app.core.api_config import STORED_PREFIX, digest_of, document_bytes, is_document, is_url
from app.core.config import ListedServer
from app.core.errors import Invalid
from app.core.masking import is_masked
from app.servers import settings as server_settings
from app.upstream.rest.compiling import Document

_CHECKED_FIELDS = ("operations", "check_operation", "url")


@dataclass(frozen=True)
class DocumentFields:
    """What a document adds to a request's fields."""

    fields: dict[str, Any] = field(default_factory=dict)
    content: bytes | None = None
    """The document, if it was given whole and so must be stored."""


async def read_for_saving(
    services: ConnectionServices,
    principal: Principal,
    fields: Mapping[str, Any],
    changes: Mapping[str, Any],
    *,
    is_teams_own: bool,
    before: ServerEntry | None = None,
) -> DocumentFields:
    """`fields` are all of the server's, and `changes` those of the request. Only a given `openapi` is declared anew."""
    if fields.get("openapi") is None:
        return DocumentFields({"declared": None})
    is_new = before is None or ("openapi" in changes and not server_settings.is_shown_openapi(before.settings, changes))
    if before and not is_new and all(fields.get(name) == getattr(before.settings, name) for name in _CHECKED_FIELDS):
        return DocumentFields()
    listed, document = await read(
        services, principal, fields, is_teams_own=is_teams_own, stored=None if is_new else before
    )
    declared = document.declared if is_new else listed.declared
    url = listed.url or (declared and declared.url)
    rest_apis.require_usable(listed.model_copy(update={"url": url}), document)
    content = document_bytes(fields["openapi"]) if is_new and is_document(fields["openapi"]) else None
    return DocumentFields({"openapi": listed.openapi, "declared": declared, "url": url}, content)


async def read(
    services: ConnectionServices,
    principal: Principal,
    fields: Mapping[str, Any],
    *,
    is_teams_own: bool,
    stored: ServerEntry | None = None,
) -> tuple[ListedServer, Document]:
    """The settings as they would be stored, and the document as it is now. `stored` has it, if the request does not."""
    if is_teams_own:
        rest_apis.require_teams_may_list(services.settings)
    openapi = reference = fields["openapi"]
    if stored is None:
        reference = await _reference_to(openapi)
    listed = server_settings.check(services.outbound, {**fields, "openapi": reference}, is_teams_own=is_teams_own)
    team = principal.team if principal.managed_team else None
    entry = ServerEntry("", listed, revision="", id="new", team_id=team.id if team else None)
    source = rest_apis.source_of(replace(stored, settings=listed) if stored else entry)
    return listed, await services.documents.refresh(replace(source, openapi=openapi))


async def _reference_to(openapi: str | dict[str, Any]) -> str:
    if is_document(openapi):
        return STORED_PREFIX + await asyncio.to_thread(digest_of, openapi)
    if not is_url(openapi):
        raise Invalid(
            "invalid_openapi",
            "`openapi` must be the document's URL, or the document itself. Only the operator's file can name a file.",
        )
    if is_masked(url := str(openapi).strip()):
        raise Invalid("invalid_url", "The URL in `openapi` is masked with ***. Give the real one in full.")
    return url
