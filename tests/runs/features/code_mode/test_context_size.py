import pytest

from bench.context_size import measure

pytestmark = pytest.mark.one_database


async def test_code_mode_sends_at_least_95_percent_less_than_plain_mode(deployment, model):
    measured = await measure(deployment, model)

    plain = measured["plain"]
    assert len(plain.tools) >= 100
    assert {"everything__echo", "playwright__browser_navigate"} <= set(plain.tools)
    assert plain.requests[-1] > 500_000
    assert measured["code"].total <= plain.total * 0.05
    assert measured["tool search"].total < plain.total
