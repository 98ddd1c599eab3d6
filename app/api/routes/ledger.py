from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query
from fastapi.responses import StreamingResponse

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, ServicesDep, ShortListQueryDep
from app.auth.principal import Principal
from app.calls import trail
from app.core.db.lists import page_of
from app.core.db.models import Owner
from app.core.db.scans import has_client_gone
from app.core.errors import Invalid
from app.core.schemas import Page
from app.ledger import actors, entries, export, keys, scan, schemas, service
from app.ledger.entries import LedgerScope, TimeRange, narrow

router = APIRouter(prefix="/v1/ledger", tags=["ledger"], route_class=AdmittedRoute)

_JSON_LINES = "application/x-ndjson"
_JSON_LINES_RESPONSE: dict[int | str, dict[str, Any]] = {
    200: {"content": {_JSON_LINES: {"schema": {"type": "string"}}}}
}
_DOWNLOAD_RESPONSE: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {"schema": {"type": "string"}} for media_type in (_JSON_LINES, "text/plain")}}
}
Accept = Annotated[str, Header(include_in_schema=False)]


async def _readable_scope(caller: Caller) -> LedgerScope:
    """`Principal.audits` as ids, since a checkpoint signs what it covers."""
    caller.require("usage")
    if caller.is_admin:
        return LedgerScope()
    if caller.is_auditor or caller.managed_team:
        return LedgerScope(team_id=caller.team.id if caller.team else None)
    return LedgerScope(user_id=caller.acting().user_id, team_id=caller.key_team.id if caller.key_team else None)


def _chain_owner(caller: Principal) -> Owner | None:
    """An actor that is no user's is the deployment's, and so only the operator's to use."""
    caller.require("tools")
    return caller.owner if caller.is_admin else caller.acting()


async def _period(
    start: Annotated[datetime | None, Query(alias="from")] = None,
    end: Annotated[datetime | None, Query(alias="to")] = None,
) -> TimeRange:
    try:
        start, end = (moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC) for moment in (start, end))
    except OverflowError:
        raise Invalid("invalid_range", "`from` and `to` must lie in the years 1 to 9999, in UTC.") from None
    if start and end and start > end:
        raise Invalid("invalid_range", "`from` is later than `to`. Swap them.")
    return TimeRange(start, end)


ReadableScope = Annotated[LedgerScope, Depends(_readable_scope)]
PeriodQuery = Annotated[TimeRange, Depends(_period)]


@router.get("")
async def list_ledger(
    services: ServicesDep,
    readable: ReadableScope,
    list_query: ListQueryDep,
    period: PeriodQuery,
    session_id: str | None = None,
    run_id: str | None = None,
    tool: str | None = None,
    kind: str | None = None,
    chain: str | None = None,
    actor: Annotated[str | None, Query(description="Who did it: a user's id, or any entry's `actor`.")] = None,
) -> Page[schemas.EntryPublic]:
    columns = {"session_id": session_id, "run_id": run_id, "kind": kind, "chain": chain}
    return await entries.list_all(services.db, readable, list_query, period, tool=tool, actor=actor, **columns)


@router.post("/verify", response_model=schemas.ScanReport, responses=_JSON_LINES_RESPONSE)
async def verify_ledger(
    services: ServicesDep,
    readable: ReadableScope,
    body: schemas.ScanRequest | None = None,
    user: str | None = None,
    team: str | None = None,
    accept: Accept = "",
) -> schemas.ScanReport | StreamingResponse:
    """Scans the chains that you may read. With `Accept: application/x-ndjson`, progress comes before the verdict."""
    body = body or schemas.ScanRequest()
    scope = await narrow(services.db, readable, user=body.user or user, team=body.team or team)
    reports = scan.scan(services, scope, body.checkpoint)
    if _JSON_LINES in accept:
        return StreamingResponse((f"{report.model_dump_json()}\n" async for report in reports), media_type=_JSON_LINES)
    async for report in reports:
        verdict = report
        if await has_client_gone():
            break
    return verdict


@router.get("/export", response_class=StreamingResponse, responses=_DOWNLOAD_RESPONSE)
async def export_ledger(
    services: ServicesDep,
    readable: ReadableScope,
    period: PeriodQuery,
    user: str | None = None,
    team: str | None = None,
    accept: Accept = "",
) -> StreamingResponse:
    """JSON Lines between signed checkpoints, for `deputize ledger verify`."""
    series = await export.begin(services, await narrow(services.db, readable, user=user, team=team), period)
    return _download("ledger.jsonl", series.export(), accept)


@router.get("/checkpoint", response_class=StreamingResponse, responses=_DOWNLOAD_RESPONSE)
async def get_ledger_checkpoint(
    services: ServicesDep,
    readable: ReadableScope,
    user: str | None = None,
    team: str | None = None,
    accept: Accept = "",
) -> StreamingResponse:
    """The signed heads of the chains. Save it elsewhere, to show later that nothing was cut."""
    series = await export.begin(services, await narrow(services.db, readable, user=user, team=team), TimeRange())
    return _download("checkpoint.jsonl", series.checkpoint(), accept)


@router.get("/keys")
async def list_ledger_keys(services: ServicesDep, _: Caller, list_query: ShortListQueryDep) -> Page[schemas.PublicKey]:
    """Every public key that has signed, the current one first."""
    return page_of([schemas.PublicKey(**key.model_dump()) for key in await keys.list_authentic(services)], list_query)


@router.post("/keys", status_code=201)
async def rotate_ledger_key(services: ServicesDep, caller: Caller, idempotent: Idempotent) -> schemas.PublicKey:
    """Makes a new signing key, and destroys the private half of the last."""
    caller.require_admin()

    async def rotate() -> schemas.PublicKey:
        return schemas.PublicKey(**(await service.rotate_signing_key(services, caller.actor)).model_dump())

    return await idempotent.once(schemas.PublicKey, rotate)


@router.post("/actors", status_code=201)
async def register_ledger_actor(
    services: ServicesDep, caller: Caller, body: schemas.ActorCreate, idempotent: Idempotent
) -> schemas.ActorPublic:
    """Opens a chain for an outside actor's key. It belongs to the acting user, or else to the deployment."""
    owner = _chain_owner(caller)
    return await idempotent.once(
        schemas.ActorPublic, lambda: actors.register(services.db, owner, caller.actor, body.public_key)
    )


@router.get("/actors/{id}")
async def get_ledger_actor(services: ServicesDep, caller: Caller, id: str) -> schemas.ActorPublic:
    return await actors.get(services.db, _chain_owner(caller), id)


@router.post("/actors/{id}/entries", status_code=201)
async def append_ledger_statement(
    services: ServicesDep, caller: Caller, id: str, body: schemas.Statement, idempotent: Idempotent
) -> schemas.EntryPublic:
    owner = _chain_owner(caller)
    return await idempotent.once(schemas.EntryPublic, lambda: actors.append(services.db, owner, id, body))


@router.get("/calls/{id}")
async def get_call_trail(services: ServicesDep, readable: ReadableScope, id: str) -> schemas.CallTrail:
    """One call's entries from request to outcome, with the rules that decided it."""
    return await trail.get(services.db, readable, id)


@router.get("/{id}")
async def get_ledger_entry(services: ServicesDep, readable: ReadableScope, id: str) -> schemas.EntryWithSalt:
    return await entries.get(services.db, readable, id)


@router.post("/{id}/check")
async def check_ledger_content(
    services: ServicesDep, readable: ReadableScope, id: str, body: schemas.ContentCheck
) -> schemas.ContentMatches:
    """Says whether the content is what the entry's digests were made from."""
    return schemas.ContentMatches(matches=await entries.check_content(services.db, readable, id, body.content))


def _download(name: str, lines: AsyncIterator[str], accept: str) -> StreamingResponse:
    """Also offered as plain text, since client generators do not know JSON Lines."""
    media_type = "text/plain" if accept.startswith("text/plain") else _JSON_LINES
    return StreamingResponse(
        lines, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{name}"'}
    )
