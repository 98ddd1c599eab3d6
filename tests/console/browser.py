"""Chromium, signed in to the console."""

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
PATIENCE_MS = 60_000

# Chromium loads its address bar's popups for each window, which doubles what a window costs. Naming any feature
# replaces Playwright's own list, so the second line repeats the part of it that bears on these tests.
FEATURES_OFF = """
    WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIOmniboxFullPopup PreloadTopChromeWebUI SpareRendererForSitePerProcess
    AvoidUnnecessaryBeforeUnloadCheckSync DestroyProfileOnBrowserClose HttpsUpgrades PaintHolding OptimizationHints
"""
# What a phone's layout and the dark theme can change.
SECOND_LOOK = ["color-contrast", "link-in-text-block", "scrollable-region-focusable", "button-name", "link-name"]

# CONSOLE_BUILD tests a build that was made with another --outDir.
console.BUILT = Path(os.environ.get("CONSOLE_BUILD", console.BUILT))
expect.set_options(timeout=PATIENCE_MS)


@asynccontextmanager
async def chromium():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Put chromium on PATH, or name it in CHROMIUM."
    assert console.is_built(), "Run `make console` first."
    async with async_playwright() as playwright:
        flags = [
            "--disable-gpu",
            f"--disable-features={','.join(FEATURES_OFF.split())}",
            "--font-render-hinting=none",
            "--disable-quic",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        browser = await playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        await browser.close()


class Visitor:
    """One person's browser. `faults` gathers uncaught errors, and whatever the Content-Security-Policy blocked."""

    def __init__(self, context):
        self.context, self.faults = context, []
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda failure: self.faults.append(str(failure.error)))
        context.on("console", self._note)

    @classmethod
    async def arrive(cls, browser, url, **options):
        return cls(await browser.new_context(base_url=url, **{"viewport": WIDE, "reduced_motion": "reduce"} | options))

    async def sign_in(self, user):
        link = await user.post("/v1/login-links")
        await self.context.request.get(link["url"], max_redirects=0)

    async def sign_in_as_admin(self, service, name):
        await self.context.request.get(await logins.create_admin_link(service.rt, name), max_redirects=0)

    async def open(self, path):
        page = await self.context.new_page()
        await page.goto(path)
        return page

    def _note(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)


async def loaded(page):
    await expect(page.get_by_role("heading", level=1)).to_be_visible()
    await expect(page.locator("[aria-busy=true]")).to_have_count(0)
    await page.evaluate("document.fonts.ready.then(() => {})")


async def check_usable(page):
    """axe finds nothing serious, wide and light or narrow and dark, and nothing spills off a phone's screen."""
    await expect(page.locator("[aria-busy=true]")).to_have_count(0)
    await page.evaluate(await asyncio.to_thread(AXE.read_text) + ";0")
    for size, scheme, rules in ((NARROW, "dark", {"runOnly": SECOND_LOOK}), (WIDE, "light", {})):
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
