import asyncio
import csv
import io
from datetime import UTC, datetime, timedelta

import pytest

from app.core.metrics import REGISTRY
from tests.providers import MODELS, Call, Say, Usage

PRICED = f"""
[prices."{MODELS["anthropic"]}"]
input = 0.1
output = "0.2"
cache_read = 0.01875
cache_write = 3
"""


async def test_cost_is_exact_at_the_operators_prices(deployment, model):
    user = (await deployment.start(config=PRICED)).admin.as_user()
    model.respond = lambda request: Say("Hi.", usage=Usage(input=1, output=1, cache_read=1, cache_write=1))

    runs = [await user.run() for _ in range(3)]

    assert runs[0]["usage"] == {
        "input_tokens": 1,
        "output_tokens": 1,
        "cache_read_tokens": 1,
        "cache_write_tokens": 1,
        "model_requests": 1,
        "tool_calls": 0,
        "cost_usd": "0.00000331875",
        "unpriced_requests": 0,
        "estimated": False,
    }
    assert (await user.get("/v1/usage"))["total"]["cost_usd"] == "0.00000995625"


async def test_unknown_cost_is_not_zero(user, model):
    model.respond = lambda request: Say("Hi.")
    unpriced = (await user.run(model=MODELS["openai-chat"]))["usage"]
    priced = (await user.run())["usage"]

    total = (await user.get("/v1/usage"))["total"]

    assert (unpriced["cost_usd"], unpriced["unpriced_requests"]) == (None, 1)
    assert (total["cost_usd"], total["unpriced_requests"], total["model_requests"]) == (priced["cost_usd"], 1, 2)


async def test_a_report_groups_and_keeps_to_its_range(user, notes, model):
    model.script(Call("notes__read_note", {"key": "a"}), Say("Empty."))
    run = await user.run()
    first = min(record["created_at"] for record in await user.list("/v1/usage/records"))

    report = await user.get("/v1/usage", group_by="model,tool")

    assert [(row["model"], row["tool"], row["model_requests"], row["tool_calls"]) for row in report["data"]] == [
        (MODELS["anthropic"], None, 2, 0),
        (None, "notes.read_note", 0, 1),
    ]
    assert report["total"] == run["usage"] == (await user.get("/v1/usage", **{"from": first}))["total"]
    assert (await user.get("/v1/usage", to=first))["data"] == []
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).date().isoformat()
    assert (await user.get("/v1/usage", to=tomorrow))["data"][0]["day"] == first[:10]


async def test_usage_keeps_the_team_that_it_was_made_under(admin, user, model):
    model.respond = lambda request: Say("Hi.")
    await admin.as_user(user.name, team="before").run()
    await admin.patch(f"/v1/users/{user.name}", {"team": "after"})
    await user.run()
    await user.run()

    report = await admin.get("/v1/usage", user=user.name, group_by="team")

    assert [(row["team"], row["model_requests"]) for row in report["data"]] == [("after", 2), ("before", 1)]


async def test_a_users_text_stays_text_in_a_spreadsheet(admin, user, model):
    model.script(Say("Hi."))
    formula = admin.as_user(f'=HYPERLINK("{user.name}","x")')
    await formula.run()

    response = await formula.send("GET", "/v1/usage", params={"group_by": "user", "format": "csv"})

    [row] = csv.DictReader(io.StringIO(response.text))
    assert (row["user"], row["input_tokens"]) == (f"'{formula.name}", "100")


@pytest.mark.parametrize(
    "query", [{"group_by": "colour"}, {"from": "soon"}, {"from": "2030-01-02", "to": "2030-01-01"}, {"format": "xls"}]
)
async def test_a_bad_query_is_refused(user, query):
    await user.get("/v1/usage", expect=422, **query)


async def test_the_feed_yields_a_record_that_settles_after_later_ones_were_read(user, model):
    model.script(Say("Slow.", hold=(hold := asyncio.Event())), Say("Quick."), Say("Quick too."))
    slow = await user.start()
    await model.received(1)
    quick = [await user.run(), await user.run()]

    first = await user.get("/v1/usage/records", limit=1)
    second = await user.get("/v1/usage/records", cursor=first["next_cursor"])
    hold.set()
    await user.settled(slow)
    third = await user.get("/v1/usage/records", cursor=second["next_cursor"])
    dry = await user.get("/v1/usage/records", cursor=third["next_cursor"])

    fed = [record["run_id"] for page in (first, second, third) for record in page["data"]]
    assert fed == [run["id"] for run in (*quick, slow)]
    assert (first["has_more"], second["has_more"]) == (True, False)
    assert (dry["data"], dry["next_cursor"]) == ([], third["next_cursor"])


async def test_metrics_count_what_has_settled(user, notes, model):
    def counts():
        anthropic = {"provider": "anthropic"}
        return [
            REGISTRY.get_sample_value("deputize_tokens_total", anthropic | {"kind": "output"}) or 0,
            REGISTRY.get_sample_value("deputize_spend_usd_total", anthropic) or 0,
            REGISTRY.get_sample_value("deputize_tool_seconds_count", {"status": "succeeded"}) or 0,
        ]

    model.script(Call("notes__read_note", {"key": "a"}), Say("Empty."))
    before = counts()

    usage = (await user.run())["usage"]

    added = [after - earlier for after, earlier in zip(counts(), before, strict=True)]
    assert added == pytest.approx([40, float(usage["cost_usd"]), 1])
