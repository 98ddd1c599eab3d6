from fastapi import APIRouter

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, ServicesDep
from app.calls.explain import explain
from app.calls.replay import try_rule
from app.core.schemas import Page
from app.policy import rules
from app.policy.schemas import (
    Explanation,
    Level,
    Question,
    RuleCreated,
    RulePublic,
    RuleSave,
    RuleTest,
    RuleTestResult,
)
from app.runs import agent_lookup

router = APIRouter(prefix="/v1/policies", tags=["policies"], route_class=AdmittedRoute)


@router.post("", status_code=201)
async def create_rule(services: ServicesDep, caller: Caller, idempotent: Idempotent, body: RuleSave) -> RuleCreated:
    """Saves a rule. `warnings` says where it may not do what you meant."""
    rules.require_author(caller, body)
    return await idempotent.once(RuleCreated, lambda: rules.create(services, caller, body, agent_lookup.find_ref))


@router.get("")
async def list_rules(
    services: ServicesDep,
    caller: Caller,
    list_query: ListQueryDep,
    level: Level | None = None,
    agent: str | None = None,
) -> Page[RulePublic]:
    """A user's own rules and remembered approvals. An admin sees all that bind the users whom they manage."""
    return await rules.list_all(services, caller, list_query, level=level, agent=agent)


@router.post("/explain")
async def explain_call(services: ServicesDep, caller: Caller, body: Question) -> Explanation:
    """What would happen to this call, and which rule decides. Nothing is sent, and no hook runs."""
    caller.require("tools", "approvals")
    return await explain(services, caller, body, agent_lookup.find_ref)


@router.post("/test")
async def test_rule(services: ServicesDep, caller: Caller, body: RuleTest) -> RuleTestResult:
    """What a rule would have done to stored calls. It is not saved, nothing is sent, and no hook runs."""
    return await try_rule(services, caller, body, agent_lookup.find_ref)


@router.get("/{id}")
async def get_rule(services: ServicesDep, caller: Caller, id: str) -> RulePublic:
    return await rules.show(services, caller, await rules.get(services.db, caller, id))


@router.delete("/{id}", status_code=204)
async def delete_rule(services: ServicesDep, caller: Caller, id: str) -> None:
    await rules.delete(services.db, caller, id)
