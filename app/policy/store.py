"""Reads and writes rules. A reader sees every rule committed before it, for the price of one indexed read."""

from collections import OrderedDict
from threading import Lock

from sqlalchemy import bindparam
from sqlmodel import col, select

from app.core.db.models import Actor, Owner
from app.core.db.prepared import Prepared
from app.core.db.session import Session
from app.core.db.statements import upsert
from app.core.db.transaction import Tx
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.ledger import service as ledger
from app.policy.engine import Clause
from app.policy.models import DEPLOYMENT, Rule, RuleSet

_CAPACITY = 10_000
_VERSIONS = Prepared(
    select(RuleSet.scope, RuleSet.version).where(col(RuleSet.scope).in_([bindparam(name) for name in "abc"]))
)
_FITTING = select(Rule.digest, Rule.id).where(
    Rule.connection_id == bindparam("connection_id"),
    col(Rule.session_id).is_(None) | (col(Rule.session_id) == bindparam("session_id")),
)
_REMEMBERED, _REMEMBERED_OF_DIGEST = Prepared(_FITTING), Prepared(_FITTING.where(Rule.digest == bindparam("digest")))
_TERMS = {"agent", "server", "tool", "arguments", "when", "digest"}


class Rulebook:
    def __init__(self, _: Runtime) -> None:
        self._by_scope: OrderedDict[str, tuple[str, list[Clause]]] = OrderedDict()
        self._lock = Lock()  # Scans run in other threads.

    def binding(self, session: Session, owner: Owner, agent: str | None) -> list[Clause]:
        scopes = {"a": DEPLOYMENT, "b": owner.team_id or DEPLOYMENT, "c": owner.user_id}
        versions = sorted(tuple(row) for row in session.run(_VERSIONS, scopes))
        clauses = (clause for scope, version in versions for clause in self._clauses(session, scope, version))
        return [clause for clause in clauses if clause.agent in (None, agent)]

    def _clauses(self, session: Session, scope: str, version: str) -> list[Clause]:
        held = self._by_scope.get(scope)
        if held is None or held[0] != version:
            held = version, [Clause.of(rule) for rule in written(session, scope)]
        with self._lock:
            self._by_scope[scope] = held
            self._by_scope.move_to_end(scope)
            if len(self._by_scope) > _CAPACITY:
                self._by_scope.popitem(last=False)
        return held[1]


def written(session: Session, scope: str) -> list[Rule]:
    """A scope's rules, remembered approvals aside."""
    return list(
        session.exec(select(Rule).where(Rule.scope == scope, col(Rule.connection_id).is_(None)).order_by(Rule.id))
    )


def remembered(
    session: Session, connection_id: str, session_id: str | None, digest: str | None = None
) -> dict[str, str]:
    """The id of the newest approval remembered for each digest."""
    values = {"connection_id": connection_id, "session_id": session_id, "digest": digest}
    rows = session.run(_REMEMBERED if digest is None else _REMEMBERED_OF_DIGEST, values)
    return dict(sorted((digest or "", id) for digest, id in rows))


def add(tx: Tx, rule: Rule, actor: Actor) -> None:
    tx.add(rule)
    _record(tx, "rule.created", rule, actor)


def remove(tx: Tx, rule: Rule, actor: Actor) -> None:
    tx.delete(rule)
    _record(tx, "rule.deleted", rule, actor)


def _record(tx: Tx, kind: str, rule: Rule, actor: Actor) -> None:
    tx.flush()
    tx.after_commit(lambda: tx.rt.bus.publish("access_changed", {"user_id": rule.user_id}))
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
            "remembered": rule.connection_id is not None,
        },
        content={"rule": rule.model_dump(include=_TERMS, exclude_none=True)},
    )
