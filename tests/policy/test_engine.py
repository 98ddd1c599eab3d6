import re
from asyncio import new_event_loop
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.core.process_pool import ProcessPool
from app.core.settings import Settings
from app.core.validation import Validator
from app.policy.engine import STRICTNESS, CachedRule, evaluate, possible_effects
from app.policy.patterns import matches

LARGE = {"properties": {"amount": {"exclusiveMinimum": 100}}}
SMALL = {"properties": {"amount": {"type": "number", "maximum": 100}}, "required": ["amount"]}
VALIDATOR = Validator(ProcessPool(Settings()))
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def rule(tool, effect, server=None, level="user", when=None, arguments=None):
    return CachedRule("rule_1", level, level, level != "user", None, server, tool, effect, "user", arguments, when)


def finish(work):
    with closing(new_event_loop()) as loop:
        return loop.run_until_complete(work)


def effect_of(rules, arguments):
    on_server = [each for each in rules if each.server in (None, "*", "stripe")]
    named = [each for each in on_server if each.matches_tool("shop", "refund_order")]
    verdict = finish(evaluate(VALIDATOR, "ann", named, arguments))
    return verdict and verdict.effect


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([rule("other.*", "deny")], None),
        ([rule("*", "deny"), rule("shop.*", "allow")], "allow"),
        ([rule("shop.*", "deny"), rule("shop.refund_*", "ask"), rule("shop.refund_order", "allow")], "allow"),
        ([rule("*refund*", "deny"), rule("shop.refund_order", "allow")], "allow"),
        ([rule("shop.refund_order", "allow"), rule("shop.refund_order", "ask")], "ask"),
        ([rule("shop.refund_*", "allow"), rule("shop.*r", "deny")], "deny"),
        ([rule("*.refund_order", "allow"), rule("shop.*", "deny")], "deny"),
        ([rule("*", "deny", "*"), rule("*", "allow", "stripe")], "allow"),
        ([rule("*", "deny", "stripe"), rule("refund_order", "allow", "*")], "deny"),
        ([rule("refund_*", "deny", "*"), rule("*", "allow", "stripe")], "deny"),
        ([rule("*", "ask", "*", "team"), rule("shop.refund_order", "allow")], "ask"),
        ([rule("refund_order", "allow", "stripe", "deployment"), rule("*", "deny")], "deny"),
    ],
)
def test_the_narrower_rule_wins_within_a_level_and_otherwise_the_stricter(rules, expected):
    assert effect_of(rules, {}) == effect_of(rules[::-1], {}) == expected


@pytest.mark.parametrize(
    ("rules", "small", "large"),
    [
        ([rule("shop.*", "allow"), rule("shop.*", "ask", when=LARGE)], "allow", "ask"),
        ([rule("shop.*", "ask"), rule("shop.*", "allow", when=SMALL)], "allow", "ask"),
        ([rule("shop.*", "deny"), rule("shop.*", "allow", when=SMALL)], "deny", "deny"),
        ([rule("shop.*", "deny"), rule("shop.*", "ask", when=LARGE)], "deny", "deny"),
        ([rule("*", "deny"), rule("shop.*", "allow", when=SMALL)], "allow", "deny"),
        ([rule("shop.*", "ask", arguments={"schema": SMALL})], "ask", "deny"),
        ([rule("shop.*", "deny", arguments={"schema": SMALL})], "deny", "deny"),
        ([rule("*", "ask", arguments={"schema": SMALL}), rule("shop.*", "allow")], "allow", "deny"),
    ],
)
def test_conditions_and_limits(rules, small, large):
    assert (effect_of(rules, {"amount": 100}), effect_of(rules, {"amount": 101})) == (small, large)


@seeded
@given(st.text("ab*.?[", max_size=6), st.text("ab.?[", max_size=6))
def test_only_the_star_is_special(pattern, name):
    assert matches(pattern, name) == bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name))


def rules_at(*levels):
    places = [(tool, None) for tool in ("*", "*.*", "shop*", "shop.*", "*.refund_*", "*order", "shop.refund_order")]
    places += [(tool, server) for tool in ("*", "refund_*", "refund_order") for server in ("*", "stripe")]
    return st.lists(
        st.builds(
            lambda place, effect, level, when: rule(place[0], effect, place[1], level, when),
            st.sampled_from(places),
            st.sampled_from(list(STRICTNESS)),
            st.sampled_from(levels),
            st.sampled_from([None, LARGE, SMALL]),
        ),
        max_size=5,
    )


@seeded
@given(rules_at("team", "deployment"), rules_at("user"), st.sampled_from([1, 1000]))
def test_no_rules_of_a_user_loosen_an_admins(admins, users, amount):
    alone, together = effect_of(admins, {"amount": amount}), effect_of(admins + users, {"amount": amount})
    assert STRICTNESS.get(together, -1) >= STRICTNESS.get(alone, -1)


@seeded
@given(rules_at("team", "user"), st.sampled_from([1, 1000]), st.sampled_from(list(STRICTNESS)))
def test_possible_effects_include_every_verdict(rules, amount, default):
    effect = effect_of(rules, {"amount": amount})
    assert (effect or default) in finish(possible_effects(rules, default))
    assert effect or all(each.when for each in rules)


@seeded
@given(rules_at("team", "user"))
def test_possible_effects_are_those_that_no_certain_rule_overrides_or_outweighs(rules):
    def standing(some, others):
        return {each.effect for each in some if not any(other.outranks(each) for other in others)}

    certain = [each for each in rules if not each.when]
    floor = max(map(STRICTNESS.get, standing(certain, rules)), default=0)
    expected = {effect for effect in standing(rules, certain) if STRICTNESS[effect] >= floor}
    assert finish(possible_effects(rules, "deny")) == (expected if certain else expected | {"deny"})
