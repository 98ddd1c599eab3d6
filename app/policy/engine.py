"""Evaluates the rules that match a tool. It reads no database."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse, islice
from typing import NamedTuple

from sqlmodel import Session

from app.core.jsontext import Json
from app.core.process_pool import TooComplex
from app.core.schema_checks import BrokenSchema
from app.core.tasks import sliced
from app.core.validation import Validator
from app.policy.models import Rule
from app.policy.patterns import NameMatch, matches, matches_qualified
from app.policy.schemas import Approver, Effect, Level

STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}

_MAX_KEYS_NAMED = 10
_EFFECT_PHRASES = {"allow": "allows it", "ask": "requires a person's approval", "deny": "forbids it"}


class AgentRef(NamedTuple):
    name: str
    id: str | None
    """None when the name matched no agent."""

    @classmethod
    def of(cls, name: str | None, id: str | None) -> "AgentRef | None":
        return cls(name, id) if name else None


FindAgent = Callable[[Session, str | None, str | None, str], AgentRef]
"""Takes the ids of a user and a team, if any, and a name or id. Returns the agent that it means to them."""


@dataclass(frozen=True)
class Verdict:
    effect: Effect
    reason: str
    rule_id: str | None = None
    level: Level | None = None
    approver: Approver = "user"
    """`team` is an approver of the requester's team who is not the requester."""
    can_remember: bool = False
    new_hosts: tuple[str, ...] = ()
    """The hosts that make it ask, which an approval can remember."""

    @property
    def strictness(self) -> tuple[int, bool, bool]:
        return STRICTNESS[self.effect], self.approver == "team", not self.can_remember


class FlowFacts(NamedTuple):
    """What the rules for one call need to know of its session."""

    met: Mapping[str, str] = {}
    """The rules whose `after` holds, by id, each with a clause that says why."""
    untrusted_keys: Collection[str] = ()


_NO_FLOW = FlowFacts()


@dataclass(frozen=True, slots=True)
class CachedRule:
    """An immutable copy of a rule, which requests share."""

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
    after: Json | None = field(default=None, compare=False)
    is_on_source: bool = False
    """Whether the tool being checked is one that `after` names."""
    agent_id: str | None = None
    by_team: bool = False
    server_id: str | None = None
    server_url: str | None = None
    is_for_other_server: bool = False
    """The connection may reach its server, but is not known to, so the rule can only make a verdict stricter."""
    inherited: bool = False
    """It was written for another agent or connection, so it can only make a verdict stricter."""
    names_version: int = 0
    match: NameMatch | None = None
    """How `tool` matches the connection being checked, if the rule has no `server`."""

    @classmethod
    def of(cls, rule: Rule) -> "CachedRule":
        kept = rule.model_dump(include=set(cls.__slots__))
        return cls(**kept, by_admin=rule.user_id is None)

    @property
    def is_conditional(self) -> bool:
        return bool(self.when) or self.after is not None

    @property
    def trusted_keys(self) -> Sequence[str]:
        return (self.arguments or {}).get("trusted_keys") or ()

    def for_agent(self, agent: AgentRef | None) -> "CachedRule | None":
        """The rule as it binds that agent's calls. Permission follows the id; restrictions also follow the name."""
        if self.agent is None or (agent and agent.id and agent.id == self.agent_id):
            return self
        if agent is None or self.agent not in (agent.name, agent.id):
            return None
        if self.effect == "allow":
            return replace(self, inherited=True) if self.arguments else None
        return replace(self, inherited=True) if self.agent_id else self

    def for_connection(self, match: NameMatch, spelling: str) -> "CachedRule | None":
        """The rule as it binds a connection that it reaches. Of an `allow`, only the limits pass to another."""
        is_inherited = match.relation != "saved_for"
        if is_inherited and self.effect == "allow" and not self.arguments:
            return None
        if self._names_one_connection:
            match = replace(match, name=spelling.partition(".")[0])
        return replace(self, tool=spelling, match=match, inherited=self.inherited or is_inherited)

    def matches_tool(self, connection: str, tool: str) -> bool:
        if self.server is None:
            return matches_qualified(self.tool, f"{self.match.name if self.match else connection}.{tool}")
        return matches(self.tool, tool)

    def outranks(self, other: "CachedRule") -> bool:
        """Whether this rule overrides `other` for a tool that both match: same level and author, and more specific."""
        if (self.scope, self.level, self.by_team) != (other.scope, other.level, other.by_team) or not other._covers(
            self
        ):
            return False
        if self.inherited and not self._was_saved_with(other):
            return False
        # A rule that ignores what was read lifts a restriction with `after` only for the tools that it was read from.
        if other._restricts_after and self.after is None and not other.is_on_source:
            return False
        if self._restricts_after and other.after is None:
            return False
        is_exception = (self.effect, other.effect) == ("allow", "ask") and self._is_narrower_than(other)
        # An `ask` with a condition is added as a guard, and is not meant to lift a denial.
        is_guard = self.effect == "ask" and bool(self.when)
        return is_exception or (self.replaces(other) and not is_guard) or not self._covers(other)

    def replaces(self, other: "CachedRule") -> bool:
        """Whether this says for the connection itself what `other` says for another connection to its server."""
        return (
            other._is_from_same_server
            and self._names_one_connection
            and not self.inherited
            and (self.scope, self.level) == (other.scope, other.level)
            and self._covers(other)
            and other._covers(self)
        )

    def _is_narrower_than(self, other: "CachedRule") -> bool:
        return (bool(self.when) and not other.when) or (self.after is not None and not other.is_conditional)

    @property
    def _restricts_after(self) -> bool:
        return self.after is not None and self.effect != "allow"

    def _was_saved_with(self, other: "CachedRule") -> bool:
        """An `ask` that was an exception to a `deny` stays one where both are inherited."""
        if not (self.match and other.match and self.match.source and other.inherited):
            return False
        return (self.match.source, self.agent_id) == (other.match.source, other.agent_id)

    def _covers(self, other: "CachedRule") -> bool:
        on_as_many_servers = self.server in (None, "*") or other.server not in (None, "*")
        theirs = other._qualified
        # Both reach one connection, perhaps under two names.
        if self.match and other._names_one_connection:
            theirs = f"{self.match.name}.{theirs.partition('.')[2]}"
        return on_as_many_servers and matches_qualified(self._qualified, theirs)

    @property
    def _qualified(self) -> str:
        return self.tool if self.server is None else f"*.{self.tool}"

    @property
    def _names_one_connection(self) -> bool:
        return self.server is None and "*" not in self.tool.partition(".")[0]

    @property
    def _is_from_same_server(self) -> bool:
        return self.match is not None and self.match.relation == "same_server"

    @property
    def title(self) -> str:
        whose = {"deployment": "A deployment rule", "team": "A team rule", "user": "The user's rule"}
        reach = ", which holds for every connection to that server," if self._is_from_same_server else ""
        return f"{whose.get(self.level, 'An agent rule')} for `{self.tool}`{reach}"

    def verdict(self, effect: Effect, reason: str) -> Verdict:
        return Verdict(effect, reason, self.id, self.level)


async def evaluate(
    validator: Validator, user_id: str, rules: Sequence[CachedRule], arguments: Json, flow: FlowFacts = _NO_FLOW
) -> Verdict | None:
    """The verdict for these arguments, or None if no rule applies."""
    applying: list[CachedRule] = []
    async for rule in sliced(sorted(rules, key=lambda each: each.inherited)):
        if rule.after is not None and rule.id not in flow.met:
            continue
        try:
            if rule.when and not await validator.fits(user_id, rule.when, arguments):
                continue
            # Limits add up: a more specific rule changes the effect, and lifts no limit.
            limits = None if _is_replaced(rule, applying) else rule.arguments
            if limits and (violations := await _limit_violations(validator, user_id, limits, arguments)):
                return rule.verdict("deny", f"{rule.title} limits the arguments: {'; '.join(violations)}.")
        except (BrokenSchema, TooComplex) as error:
            why = f"it {error.reason}" if isinstance(error, TooComplex) else error
            return rule.verdict("deny", f"{rule.title} cannot be checked against these arguments: {why}.")
        applying.append(rule)
    verdict, deciding = None, _with_effect(applying)
    async for rule in sliced(sorted(deciding, key=_strictness, reverse=True)):
        if not _is_overridden(rule, deciding):
            verdict = _verdict_of(rule, flow)
            break
    untrusted = _ask_for_untrusted_keys(applying, flow) if flow.untrusted_keys else None
    return max(filter(None, (verdict, untrusted)), key=lambda each: each.strictness, default=None)


def _ask_for_untrusted_keys(applying: Sequence[CachedRule], flow: FlowFacts) -> Verdict | None:
    for rule in applying:
        keys = [key for key in rule.trusted_keys if key in flow.untrusted_keys]
        if keys and not _is_replaced(rule, applying):
            why = f"allows it only if a person wrote the value of `{keys[0]}`, and no person's text holds this one"
            return rule.verdict("ask", f"{rule.title} {why}.")
    return None


async def possible_effects(
    rules: Sequence[CachedRule], default: Effect, remembered_id: str | None = None
) -> set[Effect]:
    """The effects that are possible for some arguments, apart from denials for breaking a limit."""
    may_distrust = any(rule.trusted_keys for rule in rules)
    rules = _with_effect(rules)
    certain = [rule for rule in rules if not rule.is_conditional]
    effects: set[Effect] = set()
    floor = 0
    async for rule in sliced(sorted(rules, key=_strictness, reverse=True)):
        if STRICTNESS[rule.effect] < floor:
            break
        if _effect(rule, remembered_id) not in effects and not _is_overridden(rule, certain):
            effects.add(_effect(rule, remembered_id))
        if not rule.is_conditional and STRICTNESS[rule.effect] > floor and not _is_overridden(rule, rules):
            floor = STRICTNESS[rule.effect]  # It applies to every call.
    if not certain:
        effects.add("allow" if default == "ask" and remembered_id else default)
    return effects | {"ask"} if may_distrust and "allow" in effects else effects


def _is_replaced(rule: CachedRule, others: Sequence[CachedRule]) -> bool:
    return bool(rule.arguments) and any(other.replaces(rule) for other in others)


def _with_effect(rules: Iterable[CachedRule]) -> list[CachedRule]:
    """An inherited `allow` counts only for its limits."""
    return [rule for rule in rules if not (rule.inherited and rule.effect == "allow")]


def _is_overridden(rule: CachedRule, others: Sequence[CachedRule]) -> bool:
    return any(other.outranks(rule) for other in others)


def _strictness(rule: CachedRule) -> tuple[int, bool, bool, bool, str]:
    """Among asks, the strictest is the one that is hardest to waive."""
    return STRICTNESS[rule.effect], rule.approver == "team", rule.by_admin, rule.after is not None, rule.id


def _verdict_of(rule: CachedRule, flow: FlowFacts) -> Verdict:
    by_team = rule.approver == "team"
    says = "requires the approval of another person in the team" if by_team else _EFFECT_PHRASES[rule.effect]
    can_remember = rule.effect == "ask" and _is_waivable(rule)
    since = f", because {flow.met[rule.id]}" if rule.after is not None else ""
    return Verdict(rule.effect, f"{rule.title} {says}{since}.", rule.id, rule.level, rule.approver, can_remember)


def is_newer(remembered_id: str | None, rule_id: str | None) -> bool:
    """An old approval never beats a new rule. Ids sort by age."""
    return (remembered_id or "") > (rule_id or "")


def _is_waivable(rule: CachedRule) -> bool:
    """An approval that was remembered before a read must not lift a rule that the read switches on."""
    return not rule.by_admin and rule.approver == "user" and rule.after is None


def _effect(rule: CachedRule, remembered_id: str | None) -> Effect:
    is_waived = rule.effect == "ask" and _is_waivable(rule) and is_newer(remembered_id, rule.id)
    return "allow" if is_waived else rule.effect


async def _limit_violations(validator: Validator, user_id: str, limits: Json, arguments: Json) -> list[str]:
    violations = list(_key_violations(limits, arguments))
    if limits.get("schema"):
        violations += await validator.problems(user_id, limits["schema"], arguments)
    return list(dict.fromkeys(violations))


def _key_violations(limits: Json, arguments: Json) -> Iterator[str]:
    if limits.get("allowed_keys") is not None:
        extra = filterfalse(set(limits["allowed_keys"]).__contains__, arguments)
        yield from (f"`{key[:100]}` is not allowed" for key in islice(extra, _MAX_KEYS_NAMED))
    required = limits.get("required_keys") or []
    yield from [f"`{key}` is required" for key in required if key not in arguments][:_MAX_KEYS_NAMED]
