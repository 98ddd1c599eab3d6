from fastapi import APIRouter, Response

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, MetadataListQueryDep, ReservationDep, ServicesDep
from app.api.replies import json_reply
from app.calls import approvals
from app.calls.schemas import (
    ApprovalPublic,
    ApprovalSchema,
    ApprovalStatus,
    Consent,
    DecisionResults,
    Decisions,
    Denial,
)
from app.core.schemas import Page

router = APIRouter(prefix="/v1/approvals", tags=["approvals"], route_class=AdmittedRoute)


@router.get("", response_model=Page[ApprovalPublic])
async def list_approvals(
    services: ServicesDep,
    caller: Caller,
    list_query: MetadataListQueryDep,
    status: ApprovalStatus | None = None,
    run_id: str | None = None,
) -> Response:
    return json_reply(await approvals.list_all(services.db, caller, list_query, status=status, run_id=run_id))


@router.post("/decide")
async def decide_approvals(services: ServicesDep, caller: Caller, body: Decisions) -> DecisionResults:
    """Decides several, in order. Each succeeds or fails alone."""
    return await approvals.decide_many(services, caller, body.decisions)


@router.get("/{id}", response_model=ApprovalPublic)
async def get_approval(services: ServicesDep, caller: Caller, id: str, reservation: ReservationDep) -> Response:
    return json_reply(await approvals.show(services.db, caller, id, reservation))


@router.get("/{id}/schema")
async def get_approval_schema(services: ServicesDep, caller: Caller, id: str) -> ApprovalSchema:
    """For a form that edits a pending approval. A team's approver cannot list the requester's tools."""
    return await approvals.schema_of(services, caller, id)


@router.post("/{id}/approve")
async def approve(services: ServicesDep, caller: Caller, id: str, body: Consent | None = None) -> ApprovalPublic:
    return ApprovalPublic.of(await approvals.decide(services, caller, id, body or Consent(), approve=True))


@router.post("/{id}/deny")
async def deny(services: ServicesDep, caller: Caller, id: str, body: Denial | None = None) -> ApprovalPublic:
    return ApprovalPublic.of(await approvals.decide(services, caller, id, body or Denial(), approve=False))
