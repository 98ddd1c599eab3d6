"""Lists, adds, changes and deletes listed servers: the operator's, and each team's own."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Literal

from sqlalchemy import delete as delete_rows
from sqlmodel import Session, col, func, select

from app.auth import teams
from app.auth.models import Team
from app.auth.names import check as check_names
from app.auth.principal import Principal
from app.auth.teams import DIRECTORY_LOCK
from app.connections import deleted_servers, diagnosis, rest_apis
from app.connections.api_preview import ApiPreview, preview
from app.connections.credentials import auth_required_of_users, require_on_operators_list
from app.connections.deps import ConnectionServices
from app.connections.listed_servers import ServerEntry, ServerList
from app.connections.models import Connection, ServerDocument, StoredServer
from app.core.api_config import is_url
from app.core.config import Config, ListedServer
from app.core.db.lists import ListQuery, View
from app.core.db.transaction import Transaction
from app.core.errors import Conflict, Forbidden, Invalid, NotFound
from app.core.ids import new_id
from app.core.masking import mask_url
from app.core.schemas import Page
from app.ledger import service as ledger
from app.servers import directory, documents
from app.servers import settings as server_settings
from app.servers.schemas import ServerCreate, ServerPreview, ServerPublic, ServerSaved, ServerUpdate, VariablePublic


async def list_all(services: ConnectionServices, principal: Principal, list_query: ListQuery) -> Page[ServerPublic]:
    """One team's list comes whole. The operator's has every team's servers too, and so comes in pages."""

    def whole(session: Session) -> list[ServerPublic]:
        servers = visible_to(services, principal, list_query.team, session)
        shown = _show_all(session, principal, servers, servers.entries)
        return [each for each in shown if each.editable or not each.shadowed]

    def show_stored(session: Session, rows: Sequence[StoredServer]) -> list[ServerPublic]:
        entries = services.listed_servers.entries(session, [(row.id, row.revision) for row in rows])
        return _show_all(session, principal, services.listed_servers.read_for_operator(session), entries[::-1])

    await rest_apis.read_new_documents(services)
    if not principal.is_admin or list_query.team is not None:
        return Page(data=await services.db.scan(whole))
    stored = await View(StoredServer, show_stored).page(services.db, list_query)
    if not list_query.cursor:
        in_file = services.listed_servers.in_file
        stored.data[:0] = await services.db.read(
            lambda session: _show_all(session, principal, in_file, in_file.entries)
        )
    return stored


def visible_to(services: ConnectionServices, principal: Principal, team: str | None, session: Session) -> ServerList:
    """The caller's list, or for an admin, that of a team which they name."""
    own = principal.team
    if team is not None and not (own and own.name == team):
        return _list_of(services, session, _owner(session, principal, team))
    if principal.is_admin and team is None:
        return services.listed_servers.read_for_operator(session)
    return services.listed_servers.read(own.id if own else None, session)


async def get(services: ConnectionServices, principal: Principal, name: str, team: str | None) -> ServerPublic:
    def read(session: Session) -> ServerPublic:
        servers = visible_to(services, principal, team, session)
        if (entry := servers.named(name)) is None:
            raise _not_found()
        return _show_all(session, principal, servers, [entry])[0]

    await rest_apis.read_new_documents(services)
    return await services.db.read(read)


async def preview_api(
    services: ConnectionServices, principal: Principal, team: str | None, body: ServerPreview
) -> ApiPreview:
    principal.require_any_admin()
    if body.server is None:
        fields = body.model_dump(exclude_none=True)
        return preview(*await documents.read(services, principal, fields, is_teams_own=bool(principal.managed_team)))
    servers = await services.db.read(lambda session: visible_to(services, principal, team, session))
    entry = servers.named(body.server)
    if entry is None or not (entry.team_id or principal.is_admin):
        raise _not_found()
    if entry.settings.openapi is None:
        raise Invalid("not_a_rest_api", "This is an MCP server, which has no document. Give a REST API's name.")
    listed = entry.settings.model_copy(update={"operations": body.operations})
    return preview(listed, await services.documents.refresh(rest_apis.source_of(replace(entry, settings=listed))))


async def inspect_directory_entry(services: ConnectionServices, principal: Principal, name: str) -> diagnosis.Report:
    """The redirect URI depends on the vendor's issuer, and an admin needs it before they have a client to list."""
    principal.require_any_admin()
    entry = directory.find(services.settings, name)
    if not principal.is_admin:
        servers = await services.db.read(lambda session: visible_to(services, principal, None, session))
        require_on_operators_list(services.settings, servers, entry.url)
    # With a client, the report has the redirect URI for it. The id is never sent.
    fields = entry.server_fields | ({"client_id": "unregistered"} if entry.needs_client else {})
    listed = ServerList.of_file(Config(servers={f"directory:{entry.name}": ListedServer.model_validate(fields)}))
    return await diagnosis.inspect(services, listed, server=listed.entries[0].name)


async def create(services: ConnectionServices, principal: Principal, body: ServerCreate) -> ServerSaved:
    principal.require_any_admin()
    name, fields = _name_and_fields(services, body)
    await check_names(services.db, principal, team_names=[body.team, *(body.teams or [])])
    is_teams_own = bool(principal.team_named(body.team))
    document = await documents.read_for_saving(services, principal, fields, fields, is_teams_own=is_teams_own)
    settings = server_settings.check(services.outbound, fields | document.fields, is_teams_own=is_teams_own)

    def add(tx: Transaction) -> ServerSaved:
        new_teams = _ensure_teams(tx, principal, [body.team])[1] if principal.is_admin and body.team else []
        team = _owner(tx, principal, body.team)
        servers = _list_of(services, tx, team)
        if servers.named(name):
            raise Conflict("name_taken", f"There is already a listed server `{name}`. Choose another name.")
        _require_room(services, tx, team)
        row = StoredServer(id=new_id("srv"), name=name)
        if team is not None:
            row.team_id, row.team = team.id, team.name
        new_teams += _set_teams(tx, principal, row, body.teams)
        saved = _save(services, tx, principal, servers, row, settings, new_teams, "server.created")
        _store_document(tx, row, settings, document.content)
        return saved

    return await services.db.write(add, lock=DIRECTORY_LOCK)


def _name_and_fields(services: ConnectionServices, body: ServerCreate) -> tuple[str, dict[str, Any]]:
    fields = body.model_dump(exclude={"name", "directory", "team", "teams"}, exclude_unset=True)
    if body.directory is None:
        assert body.name is not None
        return body.name, fields
    entry = directory.find(services.settings, body.directory)
    fields = entry.server_fields | {name: value for name, value in fields.items() if value is not None}
    if entry.needs_client and fields["auth"] in ("auto", "oauth") and not fields.get("client_id"):
        raise Invalid(
            "client_required",
            f"{entry.title} needs an OAuth client of your own. Get one as {entry.docs_url} describes, and give its "
            "`client_id` and `client_secret`. Inspecting this directory entry gives the redirect URI.",
            steps=entry.steps,
        )
    return body.name or entry.name, fields


async def update(
    services: ConnectionServices, principal: Principal, name: str, team: str | None, body: ServerUpdate
) -> ServerSaved:
    principal.require_any_admin()
    changes = body.model_dump(exclude={"teams"}, exclude_unset=True)
    await check_names(services.db, principal, team_names=body.teams or [])
    _, found = await services.db.read(lambda session: _find(services, session, principal, name, team))
    seen = ServerEntry.of(services.sealer, found)
    merged, is_teams_own = server_settings.merge(seen.settings, changes), seen.team_id is not None
    document = await documents.read_for_saving(
        services, principal, merged, changes, is_teams_own=is_teams_own, before=seen
    )

    def apply(tx: Transaction) -> ServerSaved:
        servers, row = _find(services, tx, principal, name, team)
        entry = ServerEntry.of(services.sealer, row)
        body.require_expected(_show_all(tx, principal, servers, [entry])[0])
        before, content = entry.settings, document.content
        if entry.revision != seen.revision and (merged.get("openapi") or before.openapi):
            raise Conflict("server_changed", "The server was changed while its document was read. Try again.")
        facts: dict[str, object] = {"fields": sorted(body.model_fields_set)}
        fields = server_settings.merge(before, changes) | document.fields
        settings = server_settings.check(services.outbound, fields, is_teams_own=row.team_id is not None)
        server_settings.require_secrets_again(before, settings, changes)
        if not server_settings.is_same_server(before, settings):
            # Connections and permissions were for the old address, and stay with the old id.
            facts["replaces"] = row.id
            content = content or tx.scalar(select(ServerDocument.content).where(ServerDocument.id == row.id))
            deleted_servers.remove(services.sealer, tx, row)
            tx.flush()
            row = StoredServer(id=new_id("srv"), **row.model_dump(include={"name", "team_id", "team", "team_ids"}))
        new_teams = _set_teams(tx, principal, row, body.teams) if "teams" in body.model_fields_set else []
        if row.team_ids is not None:
            tx.stage(deleted_servers.ServerWithdrawn(row.id, kept_for=row.team_ids))
        saved = _save(services, tx, principal, servers, row, settings, new_teams, "server.changed", **facts)
        _store_document(tx, row, settings, content)
        return saved

    return await services.db.write(apply, lock=DIRECTORY_LOCK)


async def delete(
    services: ConnectionServices, principal: Principal, name: str, team: str | None, *, force: bool
) -> None:
    principal.require_any_admin()

    def remove(tx: Transaction) -> None:
        _, row = _find(services, tx, principal, name, team)
        count = _count_connections(services, tx, row)
        if count and not force:
            raise Conflict(
                "server_in_use",
                f"Connections to `{row.name}`: {count:,}. Delete them first, or add ?force=true, which stops them.",
                connections=count,
            )
        deleted_servers.remove(services.sealer, tx, row)
        _record(tx, "server.deleted", principal, row, None, connections=count)

    await services.db.write(remove, lock=DIRECTORY_LOCK)


def _owner(session: Session, principal: Principal, team: str | None) -> Team | None:
    """The team whose own servers the caller means. None for the operator's."""
    name = principal.team_named(team)
    return teams.find(session, principal, name) if name else None


def _list_of(services: ConnectionServices, session: Session, team: Team | None) -> ServerList:
    listed = services.listed_servers
    return listed.read(team.id, session) if team else listed.read_for_operator(session)


def _find(
    services: ConnectionServices, session: Session, principal: Principal, name: str, team_name: str | None
) -> tuple[ServerList, StoredServer]:
    """The row that the caller may change, even if another server has taken its name."""
    team = _owner(session, principal, team_name)
    servers = _list_of(services, session, team)
    same_name = select(StoredServer).filter_by(team_id=team and team.id, name=name)
    if "\0" not in name and (row := session.exec(same_name).first()):
        return servers, row
    if (entry := servers.named(name)) is None:
        raise _not_found()
    if entry.id is None and principal.is_admin:
        raise Conflict("server_in_file", "This server is listed in the operator's file. Change it there, and restart.")
    raise Forbidden(
        "admin_only", "This server is the operator's, and not the team's own. Only the operator changes it."
    )


def _not_found() -> NotFound:
    return NotFound("not_found", "No such server. GET /v1/servers lists them. For a team's own, an admin adds ?team=.")


def _require_room(services: ConnectionServices, session: Session, team: Team | None) -> None:
    limit = services.settings.max_team_servers if team else services.settings.max_servers
    if session.exec(select(func.count()).where(col(StoredServer.team_id) == (team and team.id))).one() >= limit:
        whose, setting = ("A team", "MAX_TEAM_SERVERS") if team else ("The operator", "MAX_SERVERS")
        raise Invalid("too_many_servers", f"{whose} may list {limit:,} servers (DEPUTIZE_{setting}). Delete one first.")


def _set_teams(tx: Transaction, principal: Principal, row: StoredServer, names: Collection[str] | None) -> list[str]:
    """Returns the names that no team had yet."""
    if row.team_id is not None:
        if names is not None and set(names) != {row.team}:
            raise Forbidden("admin_only", "A team's own server is for that team alone. Leave `teams` out.")
        return []
    if names is None:
        row.team_ids = None
        return []
    row.team_ids, new_teams = _ensure_teams(tx, principal, names)
    return new_teams


def _ensure_teams(tx: Transaction, principal: Principal, names: Collection[str]) -> tuple[list[str], list[str]]:
    """The teams' ids, and the names of those that had to be made."""
    known = {team.name: team for team in tx.exec(select(Team).where(col(Team.name).in_(names))) if not team.is_erased}
    ids = [(known.get(name) or teams.ensure(tx, name, principal.actor)).id for name in dict.fromkeys(names)]
    return ids, [name for name in dict.fromkeys(names) if name not in known]


def _save(
    services: ConnectionServices,
    tx: Transaction,
    principal: Principal,
    servers: ServerList,
    row: StoredServer,
    settings: ListedServer,
    new_teams: Sequence[str],
    kind: str,
    **facts: object,
) -> ServerSaved:
    if row.team_id is not None:
        require_on_operators_list(services.settings, servers, settings.url or "")
        if settings.openapi:
            rest_apis.require_allowed_for_team(services.settings, servers, settings.url or "")
    row.revision = new_id("rev")
    services.sealer.put(row, "settings", server_settings.to_json(settings))
    tx.add(row)
    _record(tx, kind, principal, row, settings.url, **facts)
    [shown] = _show_all(tx, principal, servers, [ServerEntry.of(services.sealer, row)])
    return ServerSaved(**dict(shown), warnings=[teams.unknown_warning(name) for name in new_teams])


def _store_document(tx: Transaction, row: StoredServer, settings: ListedServer, content: bytes | None) -> None:
    """With no `content`, a stored document stays for as long as the settings refer to it."""
    is_stored = settings.openapi is not None and not is_url(settings.openapi)
    if content or not is_stored:
        tx.exec(delete_rows(ServerDocument).where(col(ServerDocument.id) == row.id))
    if content and is_stored:
        tx.flush()
        tx.add(ServerDocument(id=row.id, content=content))


def _count_connections(services: ConnectionServices, session: Session, row: StoredServer) -> int:
    uses = col(Connection.server_id) == row.id
    if row.team_id is not None:
        uses &= col(Connection.team_id) == row.team_id
    elif not services.listed_servers.in_file.named(row.name):
        # Those that were made while it was in the file.
        uses |= col(Connection.server_id).is_(None) & (col(Connection.server) == row.name)
    return session.exec(select(func.count()).where(uses)).one()


def _record(
    tx: Transaction, kind: str, principal: Principal, row: StoredServer, url: str | None, **facts: object
) -> None:
    ledger.record(
        tx,
        kind,
        actor=principal.actor,
        team=(row.team_id, row.team) if row.team_id and row.team else None,
        facts={"server_id": row.id, "team_ids": row.team_ids, **facts},
        content={"name": row.name} | ({"url": mask_url(url)} if url else {}),
    )


def _show_all(
    session: Session, principal: Principal, servers: ServerList, entries: Sequence[ServerEntry]
) -> list[ServerPublic]:
    ids = {entry.team_id for entry in entries if entry.team_id}
    ids |= {id for entry in entries for id in entry.team_ids or () if principal.is_admin}
    living = select(Team.id, Team.name).where(col(Team.id).in_(ids), col(Team.status).not_in(("erasing", "erased")))
    team_names = dict(session.exec(living).all()) if ids else {}
    return [_show(principal, servers, team_names, entry) for entry in entries]


def _show(principal: Principal, servers: ServerList, team_names: dict[str, str], entry: ServerEntry) -> ServerPublic:
    settings, team = entry.settings, team_names.get(entry.team_id or "")
    first = servers.operator.by_name.get(entry.name)
    if entry.team_id is not None:
        is_shadowed = first is not None and first.is_for(entry.team_id, team)
    else:
        is_shadowed = first is not None and first.id is None and entry.id is not None
    public = ServerPublic(
        id=entry.id,
        name=entry.name,
        source="api" if entry.id else "file",
        team=team,
        title=settings.title,
        description=settings.description,
        url=settings.url and mask_url(settings.url),
        transport=_transport_of(settings),
        auth=auth_required_of_users(settings),
        key_names=[key.name for key in rest_apis.user_keys(settings)],
        scopes=None if settings.scopes is None else list(settings.scopes),
        variables=[VariablePublic(name=name, **variable.model_dump()) for name, variable in settings.variables.items()],
        created_at=entry.created_at,
        editable=entry.id is not None and (principal.is_any_admin if entry.team_id else principal.is_admin),
        shadowed=is_shadowed,
    )
    if principal.is_admin and entry.team_ids is not None:
        public.teams = sorted(team_names[id] for id in entry.team_ids if id in team_names)
    elif principal.is_admin and settings.teams is not None:
        public.teams = list(settings.teams)
    if public.editable or principal.is_admin:
        public.declared = settings.declared
    if public.editable:
        public.settings = server_settings.without_secrets(settings)
        public.secrets = server_settings.secret_names(settings)
    return public


def _transport_of(settings: ListedServer) -> Literal["http", "websocket", "stdio", "rest"]:
    if settings.openapi:
        return "rest"
    return "stdio" if settings.url is None else "websocket" if settings.url.lower().startswith("ws") else "http"
