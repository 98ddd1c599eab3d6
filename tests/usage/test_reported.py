"""The host reports its own agent's model usage."""

import asyncio
from decimal import Decimal

import pytest

from app.agent.prompt import Tokens
from app.core.ids import new_id
from tests.providers import MODELS
from tests.support.client import next_of
from tests.usage.helpers import set_quota

RECORDS = "/v1/usage/records"
REPORT = {"model": MODELS["anthropic"], "input_tokens": 1000, "output_tokens": 200, "cache_read_tokens": 50}


async def test_a_report_is_priced_and_billed_once(service, user):
    body, key = REPORT | {"agent": "mine", "metadata": {"thread": "7"}}, {"Idempotency-Key": "resp-1"}

    replies = await asyncio.gather(*(user.post(RECORDS, body, headers=key, expect=201) for _ in range(3)))

    [record] = await user.list(RECORDS)
    cost = service.services.providers.prices.cost(REPORT["model"], Tokens(1000, 200, 50))
    assert {reply["id"] for reply in replies} == {record["id"]}
    assert (record["kind"], record["agent"], record["metadata"]) == ("reported", "mine", {"thread": "7"})
    assert Decimal(record["cost_usd"]) == Decimal((await user.get("/v1/usage"))["total"]["cost_usd"]) == cost > 0
    assert len(await user.list("/v1/ledger", kind="usage.reported")) == 1


async def test_it_counts_against_quotas_and_is_recorded_past_them(admin, user, model):
    quota = await set_quota(admin, "tokens", 2000, user=user.name)
    assert (await user.get("/v1/usage/check"))["allowed"]

    async with user.stream("/v1/events") as events:
        replies = [await user.post(RECORDS, REPORT) for _ in range(3)]
        await next_of(events, "quota.reached")

    assert [reply["quota"]["allowed"] for reply in replies] == [True, False, False]
    check = await user.get("/v1/usage/check")
    assert check == replies[-1]["quota"]
    assert (check["error"]["code"], check["quota_id"], check["resets_at"]) == (
        "quota_exceeded",
        quota["id"],
        quota["resets_at"],
    )
    assert (await user.list("/v1/quotas"))[0]["used"] == "3750"
    assert (await user.run())["error"]["code"] == "quota_exceeded"


async def test_an_unknown_price_is_not_zero(admin, user):
    await set_quota(admin, "cost_usd", 5, user=user.name)

    record = await user.post(RECORDS, REPORT | {"model": "my-model"})

    assert (record["cost_usd"], record["unpriced_requests"]) == (None, 1)
    assert record["warnings"][0]["code"] == record["quota"]["error"]["code"] == "unpriced_model"
    assert (await user.get("/v1/usage/check", model=REPORT["model"]))["allowed"]


async def test_no_credential_that_a_user_holds_reports(user):
    for secret in (await user.post("/v1/keys", {}))["key"], (await user.post("/v1/tokens", {}))["token"]:
        assert (await user.with_key(secret).post(RECORDS, REPORT, expect=403))["code"] == "service_key_required"
    assert await user.list(RECORDS) == []


async def test_a_teams_key_reports_only_what_the_team_paid_for(admin):
    await admin.post("/v1/teams", {"team": (team := new_id("acme"))})
    member = admin.with_key((await admin.post("/v1/keys", {"team": team}))["key"]).as_user()

    assert (await member.post(RECORDS, REPORT, expect=403))["code"] == "operator_key_required"
    record = await member.post(RECORDS, REPORT | {"billed_to": "team"})
    assert (record["team"], record["billed_to"]) == (team, "team")


@pytest.mark.parametrize(
    "change", [{"input_tokens": -1}, {"output_tokens": 10**9}, {"cost_usd": "0"}, {"model": ""}, {"billed_to": "team"}]
)
async def test_a_bad_report_is_refused(user, change):
    assert next(iter(change)) in (await user.post(RECORDS, REPORT | change, expect=422))["detail"]
