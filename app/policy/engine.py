"""Weighs the rules that name a tool. No I/O."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from app.core import validation
from app.policy.models import Rule
from app.policy.patterns import matches, matches_qualified
from app.policy.schemas import Approver, Effect, Level

Json = dict[str, Any]

STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}

_MOST_KEYS_NAMED = 10
_SAYS = {"allow": "allows it", "ask": "requires a person's approval", "deny": "forbids it"}


@dataclass(frozen=True)
class Verdict:
    effect: Effect
    reason: str
    rule_id: str | None = None
    level: Level | None = None
    approver: Approver = "user"
    """`team` is an approver of the requester's team who is not the requester."""
    can_remember: bool = False

    @property
    def strictness(self) -> tuple[int, bool, bool]:
        return STRICTNESS[self.effect], self.approver == "team", not self.can_remember


@dataclass(frozen=True, slots=True)
class Clause:
    """A rule, as processes keep it in memory."""

    id: str
    scope: str
    level: Level
    by_admin: bool
    agent: str | None
    server: str | None
    tool: str
    effect: Effect
    approver: Approver
    arguments: Json | None = field(compare=False)
    when: Json | None = field(compare=False)

    @classmethod
    def of(cls, rule: Rule) -> "Clause":
        kept = rule.model_dump(include=set(cls.__slots__))
        return cls(**kept, by_admin=rule.user_id is None)

    def names(self, connection: str, servers: set[str], tool: str) -> bool:
        if self.server is None:
            return matches_qualified(self.tool, f"{connection}.{tool}")
        return (self.server == "*" or self.server in servers) and matches(self.tool, tool)

    def outranks(self, other: "Clause") -> bool:
        """Of two rules for one tool: whether this is of the other's level, and names only part of what it names."""
        if (self.scope, self.level) != (other.scope, other.level) or not other._covers(self):
            return False
        is_exception = (self.effect, other.effect) == ("allow", "ask") and bool(self.when) and not other.when
        return is_exception or not self._covers(other)

    def _covers(self, other: "Clause") -> bool:
        on_as_many_servers = self.server in (None, "*") or other.server not in (None, "*")
        return on_as_many_servers and matches_qualified(self._qualified, other._qualified)

    @property
    def _qualified(self) -> str:
        return self.tool if self.server is None else f"*.{self.tool}"

    @property
    def title(self) -> str:
        whose = {"deployment": "A deployment rule", "team": "A team rule", "user": "The user's rule"}
        return f"{whose.get(self.level, 'An agent rule')} for `{self.tool}`"

    def verdict(self, effect: Effect, reason: str) -> Verdict:
        return Verdict(effect, reason, self.id, self.level)


def weigh(clauses: Sequence[Clause], arguments: Json) -> Verdict | None:
    """None if every level abstains."""
    applying = []
    with validation.time_limit() if any(clause.when or clause.arguments for clause in clauses) else nullcontext():
        for clause in clauses:
            try:
                if clause.when and validation.problems(clause.when, arguments, strict=True):
                    continue
                # Limits add up: a more specific rule changes the effect, and lifts no limit.
                if faults := _breaches(clause.arguments, arguments):
                    return clause.verdict("deny", f"{clause.title} limits the arguments: {'; '.join(faults)}.")
            except validation.Unusable as error:
                return clause.verdict("deny", f"{clause.title} cannot be checked against these arguments: {error}.")
            applying.append(clause)
    return _strictest(_unbeaten(applying, applying))


def outlook(clauses: Sequence[Clause], default: Effect, remembered_id: str | None = None) -> set[Effect]:
    """The effects that some arguments may bring, leaving aside denials for breaking a limit."""
    certain = [clause for clause in clauses if not clause.when]
    possible = _unbeaten(clauses, certain)
    unavoidable = _unbeaten(certain, clauses)
    floor = max((STRICTNESS[clause.effect] for clause in unavoidable), default=0)
    effects = {_effect(clause, remembered_id) for clause in possible if STRICTNESS[clause.effect] >= floor}
    return effects if certain else effects | {"allow" if default == "ask" and remembered_id else default}


def _unbeaten(clauses: Iterable[Clause], rivals: Sequence[Clause]) -> list[Clause]:
    return [clause for clause in clauses if not any(rival.outranks(clause) for rival in rivals)]


def _strictest(clauses: list[Clause]) -> Verdict | None:
    if not clauses:
        return None
    # Among asks, the one that is hardest to waive.
    clause = max(clauses, key=lambda each: (STRICTNESS[each.effect], each.approver == "team", each.by_admin, each.id))
    says = "requires the approval of another person in the team" if clause.approver == "team" else _SAYS[clause.effect]
    can_remember = clause.effect == "ask" and _is_waivable(clause)
    return Verdict(clause.effect, f"{clause.title} {says}.", clause.id, clause.level, clause.approver, can_remember)


def is_newer(remembered_id: str | None, rule_id: str | None) -> bool:
    """An old approval never beats a new rule. Ids sort by age."""
    return (remembered_id or "") > (rule_id or "")


def _is_waivable(clause: Clause) -> bool:
    return not clause.by_admin and clause.approver == "user"


def _effect(clause: Clause, remembered_id: str | None) -> Effect:
    is_waived = clause.effect == "ask" and _is_waivable(clause) and is_newer(remembered_id, clause.id)
    return "allow" if is_waived else clause.effect


def _breaches(limits: Json | None, arguments: Json) -> list[str]:
    if not limits:
        return []
    faults = list(_key_faults(limits, arguments))
    if limits.get("schema"):
        faults += validation.problems(limits["schema"], arguments, strict=True)
    return list(dict.fromkeys(faults))


def _key_faults(limits: Json, arguments: Json) -> Iterator[str]:
    allowed, required = limits.get("allowed_keys"), limits.get("required_keys") or []
    extra = [] if allowed is None else [key for key in arguments if key not in allowed]
    yield from (f"`{key[:100]}` is not allowed" for key in extra[:_MOST_KEYS_NAMED])
    yield from [f"`{key}` is required" for key in required if key not in arguments][:_MOST_KEYS_NAMED]
