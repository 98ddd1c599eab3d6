import csv
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from playwright.async_api import expect

from app.usage.amounts import PICO
from tests.console.browser import check_accessible, wait_until_loaded
from tests.providers import MODELS, Call, Say, Usage
from tests.support.waiting import until
from tests.usage.helpers import owner_of, set_quota, store

pytestmark = pytest.mark.browser

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def figure(page, name):
    return page.get_by_label("Totals").locator("div", has=page.get_by_text(name, exact=True)).locator("dd").first


async def test_the_dashboard_shows_the_totals_of_the_api(visitor, admin, user, stranger, notes, model):
    model.script(
        Call("notes__read_note", {"key": "plan"}, usage=Usage(400_000, 7000, 0, 90_000)),
        Say("There is none.", usage=Usage(3100, 1280, 90_000)),
        Say("From a model with no price."),
        Say("For someone else."),
    )
    await user.run("What is the plan?", compaction={"auto": False})
    await user.run(model=MODELS["openai-chat"])
    await stranger.run()
    await set_quota(admin, "tool_calls", 4, user=user.name)
    total = (await user.get("/v1/usage"))["total"]
    assert (total["model_requests"], total["unpriced_requests"], total["tool_calls"]) == (3, 1, 1)

    page = await visitor.open("/usage")
    tokens = sum(total[name] for name in TOKENS)
    hit_rate = total["cache_read_tokens"] / (tokens - total["output_tokens"])
    await expect(figure(page, "Cost")).to_have_text(f"${Decimal(total['cost_usd']):.2f}+")
    await expect(figure(page, "Tokens")).to_have_text(f"{tokens:,}")
    await expect(figure(page, "Cache hit rate")).to_have_text(f"{hit_rate:.1%}")
    await expect(figure(page, "Model requests")).to_have_text("3")
    await expect(figure(page, "Tool calls")).to_have_text("1")
    await expect(page.get_by_role("row", name=MODELS["openai-chat"])).to_contain_text("Unknown")
    await expect(page.get_by_role("progressbar", name=user.name)).to_have_attribute("aria-valuenow", "25")
    await wait_until_loaded(page)
    await check_accessible(page)

    async with page.expect_download() as download:
        await page.get_by_role("button", name="CSV").click()
    rows = csv.DictReader((await (await download.value).path()).read_text().splitlines())
    assert sum(Decimal(row["cost_usd"] or 0) for row in rows) == Decimal(total["cost_usd"])

    await page.get_by_role("figure", name="Cost by day").locator(".recharts-bar-rectangle path").click()
    await until(lambda: "/runs?from=" in page.url)
    await expect(page.locator("tbody tr")).to_have_count(2)


async def test_an_auditor_reads_their_teams_days_in_their_own_time_zone(visitors, service, admin, stranger):
    member, auditor = (admin.as_user(team=f"team-of-{stranger.name}") for _ in range(2))
    await admin.patch(f"/v1/users/{(await auditor.get('/v1/me'))['id']}", {"role": "auditor"})

    def spent(dollars, day, hour):
        when = datetime(2026, 3, day, hour, tzinfo=UTC)
        return {"model": MODELS["openai"], "cost_pico_usd": dollars * PICO, "input_tokens": 1, "created_at": when}

    # Tokyo's day begins at 15:00 UTC.
    await store(service, await owner_of(service, member), spent(1, 9, 14), spent(2, 9, 15), spent(4, 10, 14))
    await store(service, await owner_of(service, stranger), spent(8, 10, 1))
    visitor = await visitors(service.url, timezone_id="Asia/Tokyo")
    await visitor.sign_in(auditor)
    page = await visitor.open("/usage?from=2026-03-10&to=2026-03-10&by=user")
    await expect(figure(page, "Cost")).to_have_text("$6.00")
    await expect(page.locator("tbody tr")).to_contain_text([member.name])
    await expect(page.get_by_role("link", name="Runs")).to_have_count(0)

    await page.get_by_label("First day").fill("2026-03-09")
    await expect(figure(page, "Cost")).to_have_text("$7.00")
    assert "from=2026-03-09" in page.url
