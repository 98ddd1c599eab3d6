from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query
from fastapi.responses import StreamingResponse

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.core.errors import Invalid
from app.core.shapes import Page
from app.ledger import actors, entries, export, keys, online, service
from app.ledger.schemas import (
    ActorCreate,
    ActorPublic,
    ContentCheck,
    ContentMatches,
    EntryPublic,
    EntryWithSalt,
    PublicKey,
    ScanReport,
    ScanRequest,
    Statement,
)
from app.ledger.scope import Scope, narrow
from app.ledger.spans import Period

router = APIRouter(prefix="/v1/ledger", tags=["ledger"])

_JSON_LINES = "application/x-ndjson"
_IN_LINES: dict[int | str, dict[str, Any]] = {200: {"content": {_JSON_LINES: {"schema": {"type": "string"}}}}}


async def _reach(caller: Caller) -> Scope:
    """`Principal.audits` as ids, since a checkpoint signs what it covers."""
    caller.require("usage")
    if caller.owner is None or caller.is_admin:
        return Scope()
    return Scope(team_id=caller.owner.team_id) if caller.is_auditor else Scope(user_id=caller.owner.user_id)


async def _period(
    start: Annotated[datetime | None, Query(alias="from")] = None,
    end: Annotated[datetime | None, Query(alias="to")] = None,
) -> Period:
    try:
        start, end = (moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC) for moment in (start, end))
    except OverflowError:
        raise Invalid("invalid_range", "`from` and `to` must lie in the years 1 to 9999, in UTC.") from None
    if start and end and start > end:
        raise Invalid("invalid_range", "`from` is later than `to`. Swap them.")
    return Period(start, end)


Reach = Annotated[Scope, Depends(_reach)]
During = Annotated[Period, Depends(_period)]


@router.get("")
async def list_ledger(
    rt: Rt,
    reach: Reach,
    paging: Paging,
    period: During,
    session_id: str | None = None,
    run_id: str | None = None,
    tool: str | None = None,
    kind: str | None = None,
    chain: str | None = None,
) -> Page[EntryPublic]:
    columns = {"session_id": session_id, "run_id": run_id, "kind": kind, "chain": chain}
    return await entries.list_all(rt, reach, paging, period, tool=tool, **columns)


@router.post("/verify", response_model=ScanReport, responses=_IN_LINES)
async def verify_ledger(
    rt: Rt,
    reach: Reach,
    body: ScanRequest | None = None,
    user: str | None = None,
    team: str | None = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> ScanReport | StreamingResponse:
    """Scans the chains that you may read. With `Accept: application/x-ndjson`, progress comes before the verdict."""
    body = body or ScanRequest()
    scope = await narrow(rt, reach, user=body.user or user, team=body.team or team)
    reports = online.scan(rt, scope, body.checkpoint)
    if _JSON_LINES in accept:
        return StreamingResponse((f"{report.model_dump_json()}\n" async for report in reports), media_type=_JSON_LINES)
    async for report in reports:
        verdict = report
    return verdict


@router.get("/export", response_class=StreamingResponse, responses=_IN_LINES)
async def export_ledger(
    rt: Rt, reach: Reach, period: During, user: str | None = None, team: str | None = None
) -> StreamingResponse:
    """JSON Lines between signed checkpoints, for `deputize ledger verify`."""
    series = await export.begin(rt, await narrow(rt, reach, user=user, team=team), period)
    return _download("ledger.jsonl", series.export())


@router.get("/checkpoint", response_class=StreamingResponse, responses=_IN_LINES)
async def get_ledger_checkpoint(
    rt: Rt, reach: Reach, user: str | None = None, team: str | None = None
) -> StreamingResponse:
    """The signed heads of the chains. Save it elsewhere, to show later that nothing was cut."""
    series = await export.begin(rt, await narrow(rt, reach, user=user, team=team), Period())
    return _download("checkpoint.jsonl", series.checkpoint())


@router.get("/keys")
async def list_ledger_keys(rt: Rt, _: Caller) -> Page[PublicKey]:
    """Every public key that has signed, the current one first."""
    return Page(data=[PublicKey(**key.model_dump()) for key in await keys.genuine(rt)])


@router.post("/keys", status_code=201)
async def rotate_ledger_key(rt: Rt, caller: Caller, idempotent: Idempotent) -> PublicKey:
    """Makes a new signing key, and destroys the private half of the last."""
    caller.require_admin()

    async def rotate() -> PublicKey:
        return PublicKey(**(await service.rotate_signing_key(rt, caller.actor)).model_dump())

    return await idempotent.once(PublicKey, rotate)


@router.post("/actors", status_code=201)
async def register_ledger_actor(rt: Rt, caller: Caller, body: ActorCreate, idempotent: Idempotent) -> ActorPublic:
    """Opens a chain for an outside actor's key. It belongs to the acting user, or else to the deployment."""
    caller.require("tools")
    return await idempotent.once(ActorPublic, lambda: actors.register(rt, caller.owner, caller.actor, body.public_key))


@router.get("/actors/{id}")
async def get_ledger_actor(rt: Rt, caller: Caller, id: str) -> ActorPublic:
    caller.require("tools")
    return await actors.get(rt, caller.owner, id)


@router.post("/actors/{id}/entries", status_code=201)
async def append_ledger_statement(
    rt: Rt, caller: Caller, id: str, body: Statement, idempotent: Idempotent
) -> EntryPublic:
    caller.require("tools")
    return await idempotent.once(EntryPublic, lambda: actors.append(rt, caller.owner, id, body))


@router.get("/{id}")
async def get_ledger_entry(rt: Rt, reach: Reach, id: str) -> EntryWithSalt:
    return await entries.get(rt, reach, id)


@router.post("/{id}/check")
async def check_ledger_content(rt: Rt, reach: Reach, id: str, body: ContentCheck) -> ContentMatches:
    """Says whether the content is what the entry's digests were made from."""
    return ContentMatches(matches=await entries.check_content(rt, reach, id, body.content))


def _download(name: str, lines: AsyncIterator[str]) -> StreamingResponse:
    return StreamingResponse(
        lines, media_type=_JSON_LINES, headers={"Content-Disposition": f'attachment; filename="{name}"'}
    )
