"""An agent's own rules, which are stored as rules of the agent level and change with the agent."""

from collections.abc import Sequence
from typing import Any

from app.core.db.models import Actor, Owner
from app.core.db.transaction import Tx
from app.core.errors import Invalid
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.policy import rules, store
from app.policy.models import DEPLOYMENT, Rule
from app.policy.schemas import RuleCreate
from app.runs.agents.models import Agent


def check(rt: Runtime, owner: Owner | None, name: str, given: Sequence[RuleCreate]) -> list[dict[str, Any]]:
    if any(rule.level not in (None, "agent") or rule.agent not in (None, name) or rule.team for rule in given):
        raise Invalid("invalid_rule", "An agent's rules are its own. Leave out `level`, `agent` and `team`.")
    return [rules.terms(rt, rule.model_copy(update={"agent": name}), owner) for rule in given]


def replace(tx: Tx, agent: Agent, terms: Sequence[dict[str, Any]], actor: Actor) -> None:
    for id in agent.rule_ids:
        if rule := tx.get(Rule, id):
            store.remove(tx, rule, actor)
    scope = agent.user_id or DEPLOYMENT
    if len(store.written(tx, scope)) + len(terms) > rules.MOST_RULES:
        raise Invalid("too_many_rules", f"The limit is {rules.MOST_RULES:,} rules. Delete some, or join them with `*`.")
    added = [Rule(id=new_id("rule"), scope=scope, **agent.owner.columns, **each) for each in terms]
    for rule in added:
        store.add(tx, rule, actor)
    agent.rule_ids = [rule.id for rule in added]
