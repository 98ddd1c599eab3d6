from fastapi import APIRouter

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.calls.explain import explain
from app.core.shapes import Page
from app.policy import rules
from app.policy.schemas import Explanation, Level, Question, RuleCreate, RuleCreated, RulePublic

router = APIRouter(prefix="/v1/policies", tags=["policies"])


@router.post("", status_code=201)
async def create_rule(rt: Rt, caller: Caller, idempotent: Idempotent, body: RuleCreate) -> RuleCreated:
    """Saves a rule. `warnings` says where it may not do what you meant."""
    rules.require_author(caller, body)
    return await idempotent.once(RuleCreated, lambda: rules.create(rt, caller, body))


@router.get("")
async def list_rules(
    rt: Rt, caller: Caller, paging: Paging, level: Level | None = None, agent: str | None = None
) -> Page[RulePublic]:
    """A user's own rules and remembered approvals. An admin sees everyone's."""
    return await rules.list_all(rt, caller, paging, level=level, agent=agent)


@router.post("/explain")
async def explain_call(rt: Rt, caller: Caller, body: Question) -> Explanation:
    """What would happen to this call, and which rule decides. Nothing is sent, and no hook runs."""
    caller.require("tools", "approvals")
    return await explain(rt, caller.acting(), body)


@router.get("/{id}")
async def get_rule(rt: Rt, caller: Caller, id: str) -> RulePublic:
    return rules.show(await rules.get(rt, caller, id))


@router.delete("/{id}", status_code=204)
async def delete_rule(rt: Rt, caller: Caller, id: str) -> None:
    await rules.delete(rt, caller, id)
