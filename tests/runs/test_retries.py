import pytest

from app.runs.turns import retry_delay
from tests.providers import MODELS, Cut, Fail, Say


@pytest.mark.parametrize("provider", MODELS)
async def test_a_failed_attempt_is_retried_and_metered_but_never_in_the_transcript(user, model, provider):
    model.script(Fail(429), Fail(503), Cut("Half a thou"), Say("Whole."))

    run = await user.run(model=MODELS[provider])

    assert (run["output"], run["usage"]["model_requests"], run["usage"]["estimated"]) == ("Whole.", 4, True)
    assert "Half" not in str(await user.list(f"/v1/sessions/{run['session_id']}/messages"))
    assert [message.role for message in model.requests[-1].messages] == ["user"]
    retries = [event["data"] for event in await user.events(run) if event["type"] == "retry"]
    assert len(retries) == 3
    assert [record["outcome"] for record in await user.list("/v1/usage/records")] == ["failed"] * 3 + ["completed"]


async def test_a_retry_waits_as_long_as_the_provider_asks(user, model):
    model.script(Fail(429, retry_after=1), Say("Whole."))
    events = await user.events(await user.run())
    assert [event["data"]["delay_seconds"] for event in events if event["type"] == "retry"] == [1]


@pytest.mark.parametrize(("status", "attempts"), [(408, 4), (500, 4), (400, 1), (401, 1), (404, 1)])
async def test_a_run_fails_with_the_cause_once_retries_are_no_use(user, model, status, attempts):
    model.respond = lambda request: Fail(status)
    run = await user.run()
    assert (run["status"], len(model.requests)) == ("failed", attempts)
    assert str(status) in run["error"]["detail"]


def test_backoff_is_jittered_grows_from_one_second_to_thirty_and_honours_retry_after():
    first = {retry_delay(0, base=1, retry_after=None) for _ in range(50)}
    assert len(first) > 1
    assert all(1 <= delay <= 2 for delay in first)
    assert 4 <= retry_delay(2, base=1, retry_after=None) <= 8
    assert retry_delay(9, base=1, retry_after=None) == 30
    assert retry_delay(0, base=1, retry_after=45) == 45
