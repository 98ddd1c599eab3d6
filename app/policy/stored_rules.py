"""Loads, caches, adds and removes stored rules."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache
from sqlalchemy import exists
from sqlmodel import Session, col, func, select

from app.connections import names
from app.connections.deps import ConnectionServices
from app.connections.listed_servers import ServerList
from app.connections.names import NameHistory
from app.connections.states import ACCESS_CHANGED
from app.core.db.models import SYSTEM, Actor
from app.core.db.statements import upsert
from app.core.db.transaction import Transaction
from app.core.ids import new_id
from app.ledger import service as ledger
from app.policy.engine import CachedRule
from app.policy.models import DEPLOYMENT, Rule, RuleSet

_MAX_CACHED_SCOPES = 10_000
_MAX_FORGOTTEN_AT_ONCE = 20
_LEDGER_FIELDS = {"agent", "agent_id", "server", "server_id", "tool", "arguments", "when", "after", "digest", "host"}


@dataclass(frozen=True)
class UserRules:
    """All that policy needs to decide a user's calls."""

    cached_rules: tuple[CachedRule, ...]
    """The deployment's, the team's and the user's own."""
    names: NameHistory = field(compare=False)
    names_version: int
    servers: ServerList
    remembered: Mapping[tuple[str, str], str]
    """The id of the newest remembered approval, by connection id and tool digest or `host_term`."""
    after_rules: tuple[CachedRule, ...] = ()
    tool_policies: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)
    """The cache of `service.for_tool`. It does not depend on `remembered`, so sessions share it."""

    def in_session(self, session: Session, user_id: str, session_id: str | None) -> "UserRules":
        """With the approvals that were remembered for that session too."""
        return self if session_id is None else replace(self, remembered=_remembered(session, user_id, session_id))

    def with_rules(self, rules: Sequence[CachedRule]) -> "UserRules":
        """With these in place of the stored ones."""
        after_rules = tuple(rule for rule in rules if rule.after is not None)
        return replace(self, cached_rules=tuple(rules), after_rules=after_rules, tool_policies={})


class RuleCache:
    """Caches each scope's rules, so that the users of a team or deployment share one copy."""

    def __init__(self) -> None:
        self._by_version: LRUCache[str, tuple[CachedRule, ...]] = LRUCache(_MAX_CACHED_SCOPES)

    def load(self, services: ConnectionServices, session: Session, user_id: str, team_id: str | None) -> UserRules:
        scopes = col(RuleSet.scope).in_([DEPLOYMENT, team_id, user_id])
        cached_rules: list[CachedRule] = []
        for scope, version in sorted(session.exec(select(RuleSet.scope, RuleSet.version).where(scopes))):
            if (cached := self._by_version.get(version)) is None:
                cached = self._by_version[version] = tuple(CachedRule.of(rule) for rule in of_scope(session, scope))
            cached_rules += cached
        history = names.history(services.sealer, session, user_id)
        servers = services.listed_servers.read(team_id, session)
        remembered = _remembered(session, user_id, None)
        return UserRules((), history, history.version, servers, remembered).with_rules(cached_rules)


def host_term(host: str) -> str:
    return f"//{host}"


def of_scope(session: Session, scope: str) -> list[Rule]:
    """A scope's rules, remembered approvals aside."""
    return list(
        session.exec(select(Rule).where(Rule.scope == scope, col(Rule.connection_id).is_(None)).order_by(Rule.id))
    )


def count_in_scope(session: Session, scope: str, *, by_team: bool = False) -> int:
    """A team's own rules are counted apart, so that they cannot use up the operator's room."""
    counted = Rule.scope == scope, Rule.by_team == by_team, col(Rule.connection_id).is_(None)
    return session.exec(select(func.count()).where(*counted)).one()


def has_session_approvals(session: Session, user_id: str) -> bool:
    return session.exec(select(exists().where(col(Rule.user_id) == user_id, col(Rule.session_id).is_not(None)))).one()


def _remembered(session: Session, user_id: str, session_id: str | None) -> dict[tuple[str, str], str]:
    in_session = col(Rule.session_id).is_(None) | (col(Rule.session_id) == session_id)
    approvals = select(Rule.connection_id, Rule.digest, Rule.host, Rule.id).where(Rule.user_id == user_id, in_session)
    rows = session.exec(approvals.where(col(Rule.connection_id).is_not(None)).order_by(Rule.id))
    return {(connection_id or "", digest or host_term(host or "")): id for connection_id, digest, host, id in rows}


def add(tx: Transaction, rule: Rule, actor: Actor) -> None:
    tx.add(rule)
    _record(tx, "rule.created", rule, actor)


def remove(tx: Transaction, rule: Rule, actor: Actor) -> None:
    tx.delete(rule)
    _record(tx, "rule.deleted", rule, actor)


def forget_oldest(tx: Transaction, user_id: str, *, keep: int) -> None:
    """Deletes remembered approvals past the limit, those for one session first. Their calls then ask again."""
    is_remembered = Rule.scope == user_id, col(Rule.connection_id).is_not(None)
    count, newest = tx.exec(select(func.count(), func.max(Rule.id)).where(*is_remembered)).one()
    if count > keep:
        older = select(Rule).where(*is_remembered, Rule.id != newest).order_by(col(Rule.session_id).is_(None), Rule.id)
        for rule in tx.exec(older.limit(min(count - keep, _MAX_FORGOTTEN_AT_ONCE))).all():
            remove(tx, rule, SYSTEM)


def _record(tx: Transaction, kind: str, rule: Rule, actor: Actor) -> None:
    tx.flush()
    tx.publish(ACCESS_CHANGED, {"user_id": rule.user_id, "team_id": rule.team_id})
    if rule.connection_id is None:
        version = {"version": new_id("rules")}
        row = upsert(tx, RuleSet).values(scope=rule.scope, user_id=rule.user_id, **version)
        tx.exec(row.on_conflict_do_update(index_elements=["scope"], set_=version))
    ledger.record(
        tx,
        kind,
        actor=actor,
        owner=rule.owner if rule.user_id else None,
        team=(rule.team_id, rule.team) if rule.team_id and rule.team else None,
        session_id=rule.session_id,
        tool=rule.tool,
        facts={
            "rule_id": rule.id,
            "level": rule.level,
            "effect": rule.effect,
            "approver": rule.approver,
            "by_team": rule.by_team,
            "remembered": rule.connection_id is not None,
        },
        content={"rule": rule.model_dump(include=_LEDGER_FIELDS, exclude_none=True)},
    )
