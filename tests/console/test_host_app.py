"""Drives examples/host_app as `make example` starts it, with its demo and its SMTP server."""

import re
import signal
from decimal import Decimal

import httpx
import pytest
from playwright.async_api import expect

from tests.cli.conftest import checkout, offline  # noqa: F401
from tests.console.browser import NARROW, check_accessible, press
from tests.support.client import http_client

pytestmark = pytest.mark.browser
expect.set_options(timeout=15000)  # TMP

MARKUP = "<img src=x onerror=alert(1)>"
# Collects the live text that the page is sent from now on.
RECORD_LIVE_TEXT = """() => new Promise((resolve) => {
    window.live = "";
    new EventSource(document.getElementById("messages").dataset.events).onmessage = ({ data }) => {
        const { kind, text } = JSON.parse(data);
        if (kind === "append") live += text;
        resolve();
    };
})"""


@pytest.fixture
async def example(checkout, tmp_path):  # noqa: F811
    checkout.export(TMPDIR=tmp_path)
    async with checkout.program("make", "example", "--assume-old=console") as terminal:
        yield terminal


async def open_tab(page, link):
    async with page.expect_popup() as opened:
        await page.get_by_role("link", name=link).click()
    return await opened.value


async def connect_tracker(page, link):
    tab = await open_tab(page, link)
    await press(tab, "Connect Issue tracker")
    await press(tab, "Allow")
    await expect(tab.get_by_role("listitem", name="Issue tracker")).to_contain_text("Connected")
    await tab.close()


async def say(page, text):
    await expect(page.get_by_role("button", name="Send")).to_be_enabled()
    await page.get_by_label("Message").fill(text)
    await press(page, "Send")


async def bill(page):
    """Each row's tool calls and cost, by its name."""
    await page.goto("/account")
    rows = [text.split("\t") for text in await page.get_by_role("row").all_inner_texts()]
    return {name: (int(calls), Decimal(cost)) for name, _, calls, cost in rows[1:]}


async def test_two_customers_connect_chat_approve_are_billed_and_one_leaves(example, visitors):
    url = await example.wait_for_output(r"(?<=Compass is running at )\S+(?=\n)")
    ada, grace = [await (await visitors(url)).open("/") for _ in range(2)]
    await press(ada, "Ada, member at Acme")
    await connect_tracker(ada, "Connect your tools")
    await say(ada, f"Create an issue titled {MARKUP}")
    await expect(ada.get_by_role("status")).to_contain_text("tracker.create_issue waits for a manager's approval")
    await ada.reload()
    await expect(ada.get_by_role("status")).to_contain_text("waits for a manager's approval")
    await expect(ada.get_by_role("log").get_by_text("First I'll read the issues")).to_have_count(1)
    await check_accessible(ada)

    # Another customer's manager gets nothing from Acme's links, and Ada is no manager.
    mail = await example.wait_for_output(r"(?s)Mail to morgan@acme.example: .*?/approvals/\w+\s")
    link = mail.split()[-1]
    await press(grace, "Grace, manager at Globex")
    await expect(grace.get_by_role("log")).to_be_empty()
    await grace.goto(link)
    await expect(grace.get_by_role("heading", level=1)).to_have_text("This request was not found")
    assert (await grace.request.get(await ada.get_by_role("log").get_attribute("data-events"))).status == 404
    assert (await ada.request.get("/account")).status == 403
    assert (await ada.request.post("/account/close", form={"name": "Acme"}, headers={"Origin": url})).status == 403

    # Morgan has no session anywhere, so the mail's link leads through the host's sign-in.
    morgan = await (await visitors(url, viewport=NARROW)).open(link)
    await press(morgan, "Morgan, manager at Acme")
    await expect(morgan.get_by_role("heading", level=1)).to_have_text("Approve this action?")
    await ada.evaluate(RECORD_LIVE_TEXT)
    await press(morgan, "Approve")
    await ada.wait_for_function("() => live.startsWith('Done:')")
    await expect(ada.get_by_role("log")).to_contain_text(re.compile(rf'created issue #\d+, "{re.escape(MARKUP)}"'))
    await say(ada, "List the issues")
    await expect(ada.get_by_role("log").locator("p", has_text="I changed nothing")).to_contain_text(MARKUP)
    await expect(ada.get_by_role("log").get_by_text("Done: I created")).to_have_count(1)
    await expect(ada.locator("img")).to_have_count(0)

    # At Globex, each user decides for themselves. Grace asks before she has connected anything.
    await grace.goto("/")
    await say(grace, "Close issue 2")
    await expect(grace.get_by_role("status")).to_contain_text("Connect the tracker to go on")
    await connect_tracker(grace, "Open it")
    await expect(grace.get_by_role("status")).to_contain_text("waits for your approval")
    await press(await open_tab(grace, "Open it"), "Approve")
    await expect(grace.get_by_role("log")).to_contain_text("Done: I closed issue #2")

    acme, globex = await bill(morgan), await bill(grace)
    assert {name: calls for name, (calls, _) in acme.items()} == {"Ada": 3, "Total": 3}
    assert {name: calls for name, (calls, _) in globex.items()} == {"Grace": 2, "Total": 2}
    assert acme["Total"][1] > 0
    await check_accessible(morgan)

    for origin, name, status in (("http://127.0.0.1:1", "Acme", 403), (url, "Globex", 400)):
        refused = await morgan.request.post("/account/close", form={"name": name}, headers={"Origin": origin})
        assert refused.status == status
    await morgan.get_by_label("Company name").fill("Acme")
    await press(morgan, "Close the account")
    await expect(morgan.get_by_role("main")).to_contain_text(f"bill is USD {acme['Total'][1]}")
    await ada.goto(link)  # Her session with Deputize has ended too.
    await expect(ada.get_by_role("main").get_by_role("button")).to_have_text(["Grace, manager at Globex"])
    assert await bill(grace) == globex

    await press(grace, "Sign out")
    await grace.goto("/account")
    await expect(grace.get_by_role("heading", level=1)).to_have_text("Sign in")

    assert "Traceback" not in example.text
    example.process.send_signal(signal.SIGTERM)
    await example.process.wait()
    async with http_client() as http:
        with pytest.raises(httpx.ConnectError):
            await http.get(link)
