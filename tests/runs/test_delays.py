"""A run whose model request must wait is parked, and goes on by itself."""

import asyncio
from datetime import timedelta

import pytest
from sqlmodel import select

from app.connections.models import Connection
from app.core.ids import now
from app.runs.models import Run
from app.usage import periods
from tests.connections.helpers import set_columns
from tests.providers import MODELS, Fail, Say
from tests.runs.features.context.helpers import is_summary, play
from tests.runs.helpers import reaches, said
from tests.support.waiting import until
from tests.usage.helpers import set_quota


async def delay_of(user, run):
    async def if_delayed():
        return (await user.get(f"/v1/runs/{run['id']}"))["delay"]

    return await until(if_delayed)


async def skip_the_pause(service, run):
    await set_columns(service, Run, Run.id == run["id"], parked_until=now())


@pytest.mark.parametrize("status", [429, 503, 529])
async def test_a_run_outlasts_a_busy_provider_with_no_retry_after(user, model, status):
    model.script(*[Fail(status)] * 5, Say("At last."))
    run = await user.run()
    assert (run["output"], run["delay"]) == ("At last.", None)


async def test_the_wait_holds_nothing_and_survives_a_restart(deployment, model):
    model.script(Fail(429, retry_after=600), Say("Another."), Say("At last."))
    async with deployment.running(worker_capacity=1, max_running_runs=1) as first:
        user = first.admin.as_user()
        run = await user.start()
        delay = await delay_of(user, run)
        assert (sorted(delay), delay["code"]) == (["code", "detail", "until"], "provider_rate_limited")
        assert (await user.run())["output"] == "Another."
        await user.post(f"/v1/runs/{run['id']}/steer", {"input": "In French."})
        shown = await user.get(f"/v1/runs/{run['id']}", wait=0.1)
        assert (shown["status"], shown["waiting_on"], shown["delay"]) == ("running", [], delay)
        assert [each["delay"] for each in await user.list("/v1/runs")] == [None, delay]

    second = await deployment.start()
    await skip_the_pause(second, run)

    assert (await second.admin.as_user(user.name).settled(run))["output"] == "At last."
    assert "In French." in said(model.requests[-1])
    assert (await second.services.db.get(Run, run["id"])).delay is None


async def test_a_run_that_waits_counts_as_queued(deployment, model):
    user = (await deployment.start(max_queued_runs=1)).admin.as_user()
    model.script(Fail(429, retry_after=600))
    await delay_of(user, await user.start())

    assert (await user.post("/v1/runs", {"input": "Go."}, expect=429))["code"] == "queue_full"


async def test_the_wait_is_not_counted_as_work(service, user, model):
    model.script(Fail(529, retry_after=600))
    run = await user.start(budget={"seconds": 60})
    await delay_of(user, run)
    parked = await service.services.db.get(Run, run["id"])
    await until(lambda: not service.services.heartbeat.is_working_on(run["id"]))

    cancelled = await user.post(f"/v1/runs/{run['id']}/cancel")

    assert (parked.holder, cancelled["status"], cancelled["delay"]) == (None, "cancelled", None)
    assert (await service.services.db.get(Run, run["id"])).seconds_worked == parked.seconds_worked


async def test_the_run_fails_with_the_providers_error_when_the_time_is_up(service, user, model):
    model.script(Fail(529, retry_after=600), Fail(529))
    run = await user.start()
    await delay_of(user, run)
    delay = (await service.services.db.get(Run, run["id"])).delay
    long_ago = {"busy_since": (now() - timedelta(hours=1)).isoformat()}
    await set_columns(service, Run, Run.id == run["id"], delay=delay | long_ago, parked_until=now())

    error = (await user.settled(run))["error"]

    assert (error["code"], len(model.requests)) == ("provider_unavailable", 2)
    assert "1800 s (DEPUTIZE_PROVIDER_WAIT_SECONDS)" in error["detail"]


@pytest.mark.parametrize(
    "refusal", [Fail(429, retry_after=86_400), Fail(429, body={"error": {"code": "insufficient_quota"}})]
)
async def test_a_refusal_that_waiting_cannot_outlast_is_not_retried(user, model, refusal):
    model.respond = lambda request: refusal
    assert ((await user.run(model=MODELS["openai"]))["status"], len(model.requests)) == ("failed", 1)


@pytest.mark.parametrize(("refusal", "tries"), [(Fail(529), 4), (Fail(429, retry_after=60), 1)])
async def test_a_fallback_takes_over_before_the_run_waits_long(user, model, refusal, tries):
    model.respond = lambda request: refusal if request.provider == "anthropic" else Say("From the second.")
    assert (await user.run(fallback_models=[MODELS["google"]]))["output"] == "From the second."
    assert [request.provider for request in model.requests] == ["anthropic"] * tries + ["google"]


@pytest.mark.parametrize("of_fallback", [Fail(429, retry_after=900), Fail(401)])
async def test_when_the_fallback_fails_too_the_run_waits_for_the_first(service, user, model, of_fallback):
    model.script(Fail(529, retry_after=600), of_fallback, Say("From the first."))
    run = await user.start(fallback_models=[MODELS["google"]])
    assert (await delay_of(user, run))["code"] == "provider_unavailable"

    await skip_the_pause(service, run)

    assert (await user.settled(run))["output"] == "From the first."
    assert [request.provider for request in model.requests] == ["anthropic", "google", "anthropic"]


async def test_a_summary_waits_too(service, user, model):
    play(model, [Say("Words. " * 200)] * 2, [Fail(529, retry_after=600)])
    session_id = (await user.run())["session_id"]
    await user.run(session_id=session_id)
    run = await user.post(f"/v1/sessions/{session_id}/compact", {"keep_tokens": 0})
    await delay_of(user, run)

    await skip_the_pause(service, run)

    assert ((await user.settled(run))["status"], sum(map(is_summary, model.requests))) == ("completed", 2)
    assert (await user.get(f"/v1/sessions/{session_id}"))["context"]["compactions"] == 1


async def test_the_end_of_a_delay_is_not_taken_for_the_end_of_a_wait_for_consent(service, user, vendor, model):
    connection = await user.connect(vendor.url)
    model.script(Fail(429, retry_after=600))
    run = await user.start(connections=["notes"])
    await delay_of(user, run)
    await set_columns(service, Connection, Connection.id == connection["id"], status="needs_authorization")

    await skip_the_pause(service, run)
    assert (await user.settled(run))["status"] == "awaiting_authorization"

    await skip_the_pause(service, run)
    assert (await reaches(user, run, "failed"))["error"]["code"] == "needs_authorization"


async def behind_a_hold(users, model):
    """Starts a run whose hold fills the quota, and a run for each user that waits for it."""
    hold = asyncio.Event()
    model.script(Say("First.", hold=hold))
    model.respond = lambda request: Say("Next.")
    await users[0].start()
    await model.received(1)
    runs = [await user.start() for user in users]
    for user, run in zip(users, runs, strict=True):
        assert (await delay_of(user, run))["code"] == "quota_held"
    return hold, runs


async def test_runs_that_wait_on_a_hold_are_woken_a_few_at_a_time_from_any_process(deployment, model):
    admin = (await deployment.start(worker=False)).admin
    await deployment.start()
    services = (await deployment.start()).services
    await set_quota(admin, "tokens", 5000, team="acme")
    users = [admin.as_user(team="acme") for _ in range(3)] * 4
    hold, runs = await behind_a_hold(users, model)

    async def changes_of_state():
        return sum(await services.db.all(select(Run.epoch)))

    before = await changes_of_state()
    await services.quota_waker.check_all()
    await users[0].get(f"/v1/runs/{runs[0]['id']}", wait=0.3)
    assert await changes_of_state() == before

    hold.set()
    assert {(await user.settled(run))["output"] for user, run in zip(users, runs, strict=True)} == {"Next."}
    # A run that is woken changes state three times. Waking all at each chance would be 6.5 times for each.
    assert await changes_of_state() - before <= 3 * len(runs) * 3


@pytest.mark.parametrize("change", ["raised", "deleted", "used up"])
async def test_runs_that_wait_on_a_hold_follow_a_change_to_the_quota(admin, user, model, change):
    model.script(Say("Earlier."))
    await user.run()
    model.reset()
    path = f"/v1/quotas/{(await set_quota(admin, 'tokens', 5000, user=user.name))['id']}"
    hold, runs = await behind_a_hold([user] * 3, model)

    await (
        admin.delete(path) if change == "deleted" else admin.patch(path, {"limit": 10**6 if change == "raised" else 1})
    )

    ended = "budget_exceeded" if change == "used up" else "completed"
    assert [(await user.settled(run))["status"] for run in runs] == [ended] * 3
    hold.set()


async def test_runs_that_wait_on_a_hold_go_on_in_the_next_period(deployment, model, monkeypatch):
    service = await deployment.start(lease_seconds=4)
    await set_quota(service.admin, "tokens", 5000, user=(user := service.admin.as_user()).name)
    hold, [run] = await behind_a_hold([user], model)

    began = now()
    monkeypatch.setattr(periods, "bounds", lambda *_: (began, began + timedelta(days=1)))

    assert (await user.settled(run))["output"] == "Next."
    hold.set()
