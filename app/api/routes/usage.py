import asyncio
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, MetadataFilter, MetadataListQueryDep, ServicesDep
from app.core.db.lists import ListQuery
from app.core.schemas import Label
from app.usage import feed, reported, reports
from app.usage.periods import TimeZone
from app.usage.schemas import (
    BilledTo,
    QuotaCheck,
    UsageFeed,
    UsagePart,
    UsageRecordCreate,
    UsageRecordCreated,
    UsageReport,
)

router = APIRouter(prefix="/v1/usage", tags=["usage"], route_class=AdmittedRoute)


@router.get("", response_model=UsageReport, responses={200: {"content": {"text/csv": {}}}})
async def get_usage(
    services: ServicesDep,
    caller: Caller,
    metadata: MetadataFilter,
    user: str | None = None,
    team: str | None = None,
    start: Annotated[datetime | None, Query(alias="from")] = None,
    end: Annotated[datetime | None, Query(alias="to")] = None,
    group_by: Annotated[
        list[str] | None, Query(description="Of day, user, team, model, agent, tool, billed_to.")
    ] = None,
    tz: TimeZone = "UTC",
    model: str | None = None,
    agent: str | None = None,
    tool: str | None = None,
    billed_to: BilledTo | None = None,
    part: Annotated[UsagePart | None, Query(description="Count only model requests, or only tool calls.")] = None,
    format: Literal["json", "csv"] = "json",
) -> Response:
    """Days are those of `tz`, and so is a `from` or `to` that has no offset."""
    only = {"model": model, "agent": agent, "tool": tool, "billed_to": billed_to}
    filters = ListQuery(user=user, team=team, metadata=metadata)
    by = reports.parse_dimensions(group_by or ["day"])
    report = await reports.report(
        services.db, caller, filters, start=start, end=end, by=by, tz=tz, only=only, part=part
    )
    if format == "csv":
        return Response(await asyncio.to_thread(reports.to_csv, report, by), media_type="text/csv")
    return Response(await asyncio.to_thread(reports.to_json, report), media_type="application/json")


@router.get("/records")
async def list_usage_records(services: ServicesDep, caller: Caller, list_query: MetadataListQueryDep) -> UsageFeed:
    """Settled records, oldest first. Following the cursor yields each exactly once."""
    return await feed.read(services.db, caller, list_query)


@router.post("/records", status_code=201)
async def create_usage_record(
    services: ServicesDep, caller: Caller, idempotent: Idempotent, body: UsageRecordCreate
) -> UsageRecordCreated:
    """Reports the model usage of your own agent, for the acting user. Needs a service key."""
    reported.require_reporter(caller, body.billed_to)
    prices = services.providers.prices
    return await idempotent.with_id("use", lambda id: reported.add(services.db, prices, caller, body, id=id))


@router.get("/check")
async def check_usage(
    services: ServicesDep,
    caller: Caller,
    model: Annotated[Label | None, Query(description="A cost quota refuses a model with no known price.")] = None,
    billed_to: BilledTo = "deployment",
) -> QuotaCheck:
    """Ask before your own agent makes a model request. Nothing is held."""
    return await reported.check(services.db, services.providers.prices, caller, model, billed_to)
