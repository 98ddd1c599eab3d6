"""Starts Chromium, signs in to the console, and checks and operates its pages."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

from playwright.async_api import async_playwright, expect

from app.api import console
from app.auth import logins

ROOT = Path(__file__).parents[2]
AXE = ROOT / "frontend/node_modules/axe-core/axe.min.js"
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
TIMEOUT_MS = 60_000

# Chromium loads its address bar's popups for each window, which doubles what a window costs. Naming any feature
# replaces Playwright's own list, so the second line repeats the part of it that these tests need.
DISABLED_FEATURES = """
    WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup PreloadTopChromeWebUI SpareRendererForSitePerProcess
    AvoidUnnecessaryBeforeUnloadCheckSync DestroyProfileOnBrowserClose HttpsUpgrades PaintHolding OptimizationHints
"""
# The axe rules whose result can differ in the phone layout or the dark theme.
NARROW_DARK_RULES = ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "button-name", "link-name"]

expect.set_options(timeout=TIMEOUT_MS)


@asynccontextmanager
async def chromium():
    names = ("chromium-headless-shell", "chromium", "chromium-browser")  # The first takes a quarter less CPU.
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    assert program, "Put chromium on PATH, or name it in CHROMIUM."
    assert console.is_built(), "Run `make console` first."
    async with async_playwright() as playwright:
        flags = [
            "--disable-gpu",
            f"--disable-features={','.join(DISABLED_FEATURES.split())}",
            "--font-render-hinting=none",
            "--disable-quic",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        browser = await playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        await browser.close()


class Visitor:
    """One user's browser. `errors` collects uncaught errors, and whatever the Content-Security-Policy blocked."""

    def __init__(self, context):
        self.context, self.errors = context, []
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda failure: self.errors.append(str(failure.error)))
        context.on("console", self._on_console_message)

    @classmethod
    async def create(cls, browser, url, **options):
        return cls(await browser.new_context(base_url=url, **{"viewport": WIDE, "reduced_motion": "reduce"} | options))

    async def sign_in(self, user):
        link = await user.post("/v1/login-links")
        await self.context.request.get(link["url"], max_redirects=0)

    async def sign_in_as_admin(self, service, name):
        await self.context.request.get(await logins.create_admin_link(service.services, name), max_redirects=0)

    async def open(self, path):
        page = await self.context.new_page()
        await page.goto(path)
        return page

    def _on_console_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.errors.append(message.text)


async def wait_until_loaded(page):
    await expect(page.get_by_role("heading", level=1)).to_be_visible()
    await expect(page.locator("[aria-busy=true]")).to_have_count(0)
    await page.evaluate("document.fonts.ready.then(() => {})")


async def check_accessible(page):
    """Asserts no serious axe violation and no horizontal overflow, both wide and light, and narrow and dark."""
    await expect(page.locator("[aria-busy=true]")).to_have_count(0)
    await page.evaluate(await asyncio.to_thread(AXE.read_text) + ";0")
    for size, scheme, rules in ((NARROW, "dark", {"runOnly": NARROW_DARK_RULES}), (WIDE, "light", {})):
        await page.set_viewport_size(size)
        await page.emulate_media(color_scheme=scheme)
        options = rules | {"resultTypes": ["violations"], "preload": False}
        found = await page.evaluate("options => axe.run(options).then(found => found.violations)", options)
        serious = [
            (violation["id"], [(node["html"], node["failureSummary"]) for node in violation["nodes"][:3]])
            for violation in found
            if violation["impact"] in ("serious", "critical")
        ]
        assert serious == [], f"{scheme}: {serious}"
        await page.wait_for_function("width => document.documentElement.scrollWidth <= width", arg=size["width"])


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def choose(page, menu, item):
    await page.get_by_role("button", name=menu).click()
    await page.get_by_role("menuitem", name=item).click()


async def lose_next_reply(page, path):
    """The service carries out the next POST to `path`, and the browser never hears of it."""
    lost = []

    async def handle(route):
        if lost or route.request.method != "POST":
            return await route.fallback()
        lost.append(await route.fetch(headers=await route.request.all_headers()))
        return await route.abort()

    await page.route(f"**{path}", handle)
