"""An agent's own rules, which are stored as rules of the agent level and change with the agent."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlmodel import Session, col, select

from app.auth.principal import Principal
from app.connections import names
from app.core.db.models import Actor
from app.core.db.transaction import Transaction
from app.core.errors import Forbidden, Invalid
from app.core.ids import new_id
from app.core.sealing import Sealer
from app.core.tasks import sliced
from app.policy import rules, stored_rules
from app.policy.deps import PolicyServices
from app.policy.models import DEPLOYMENT, Rule
from app.policy.patterns import has_lapsed
from app.policy.schemas import RuleCreate
from app.runs.audience import Audience
from app.runs.models import Agent
from app.runs.schemas import AgentFields

_PURPOSE_FIELDS = AgentFields.model_fields.keys() - {
    *("model", "fallback_models", "model_settings", "budget", "output_schema", "output_repairs", "host_tools"),
    *("ask_user", "tool_options", "max_parallel_calls", "tool_search"),
}
"""The fields that decide what an agent is for, and which of the user's tools it reaches."""


async def check(
    services: PolicyServices, audience: Audience, name: str, given: Sequence[RuleCreate]
) -> list[dict[str, Any]]:
    if any(rule.level not in (None, "agent") or rule.agent not in (None, name) or rule.team for rule in given):
        raise Invalid("invalid_rule", "An agent's rules are its own. Leave out `level`, `agent` and `team`.")
    whose = {"agent": name, "team": None if audience.user_id else audience.team}
    return [
        await rules.validated_fields(services, rule.model_copy(update=whose), audience.owner)
        async for rule in sliced(given)
    ]


def replace(sealer: Sealer, tx: Transaction, agent: Agent, terms: Sequence[dict[str, Any]], actor: Actor) -> None:
    """A rule that stays keeps the connection that it named, unless it has lapsed."""
    history = names.history(sealer, tx, agent.user_id) if agent.user_id else names.NameHistory()
    versions = {}
    for id in agent.rule_ids:
        if rule := tx.get(Rule, id):
            if not _has_lapsed(history, rule):
                versions[rule.tool, rule.effect] = rule.names_version
            stored_rules.remove(tx, rule, actor)
    scope = agent.user_id or agent.team_id or DEPLOYMENT
    by_team = scope == agent.team_id  # Whoever wrote them, the team's admins can change them.
    if stored_rules.count_in_scope(tx, scope, by_team=by_team) + len(terms) > rules.MAX_RULES:
        raise Invalid("too_many_rules", f"The limit is {rules.MAX_RULES:,} rules. Delete some, or join them with `*`.")
    added = [
        Rule(id=new_id("rule"), scope=scope, by_team=by_team, agent_id=agent.id, **agent.owner.columns, **each)
        for each in terms
    ]
    for rule in added:
        rule.names_version = versions.get((rule.tool, rule.effect), history.version)
        stored_rules.add(tx, rule, actor)
    agent.rule_ids = [rule.id for rule in added]


def in_force(session: Session, agents: Sequence[Agent]) -> dict[str, list[dict[str, Any]]]:
    """By agent id, its `rules` without those that were deleted or replaced through /v1/policies."""
    ids = [id for agent in agents for id in agent.rule_ids]
    stored = set(session.exec(select(Rule.id).where(col(Rule.id).in_(ids))) if ids else ())
    return {
        agent.id: [rule for rule, id in zip(agent.rules, agent.rule_ids, strict=False) if id in stored]
        for agent in agents
    }


def can_renew(sealer: Sealer, tx: Transaction, agent: Agent) -> bool:
    """Whether a rule has lapsed, and there is a connection of its name again."""
    if agent.user_id is None:
        return False
    history = names.history(sealer, tx, agent.user_id)
    lapsed = (rule for id in agent.rule_ids if (rule := tx.get(Rule, id)) and _has_lapsed(history, rule))
    return any(not has_lapsed(history, rule.tool, history.version) for rule in lapsed)


def require_right_to_change(
    session: Session, principal: Principal, agent: Agent, fields: Collection[str], *, ignored: Collection[str] = ()
) -> None:
    """An `allow` was given for the agent as it is. Changing its purpose needs the right to approve its calls."""
    if "approvals" in principal.scopes or not (changed := sorted(_PURPOSE_FIELDS.intersection(fields))):
        return
    owner = principal.acting()
    binds = col(Rule.scope).in_([DEPLOYMENT, owner.team_id or DEPLOYMENT, owner.user_id])
    allows = select(Rule.id).where(binds, Rule.agent_id == agent.id, Rule.effect == "allow")
    if session.exec(allows.where(col(Rule.id).not_in(ignored))).first():
        raise Forbidden(
            "override_not_allowed",
            f"The agent `{agent.name}` has an `allow` rule. Changing its `{changed[0]}` needs the `approvals` scope.",
        )


def _has_lapsed(history: names.NameHistory, rule: Rule) -> bool:
    return rule.effect == "allow" and rule.server is None and has_lapsed(history, rule.tool, rule.names_version)
