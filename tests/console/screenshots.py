"""Takes the pictures in docs/images. With --review, takes every page: empty and full, wide and narrow, both themes."""

import argparse
import asyncio
import tempfile
from pathlib import Path

from app.core.logs import configure_logging
from tests.console import sample_data
from tests.console.browser import NARROW, ROOT, WIDE, Visitor, chromium, wait_until_loaded

PATHS = """
    sessions sessions/new runs approvals approvals/history approvals/unknown connections gateway usage audit
    agents agents/new agents/schedules agents/skills agents/memory
    settings/keys settings/rules settings/users settings/teams settings/quotas settings/webhooks settings/account
"""
PAGES = {"home": "/"} | {path.replace("/", "-"): f"/{path}" for path in PATHS.split()}
DOCS_HEIGHTS = {"session": 1000, "connection": 660}


async def take_docs_screenshots(visitor, pages):
    for name, height in DOCS_HEIGHTS.items():
        page = await visitor.open(pages[name])
        await page.set_viewport_size(WIDE | {"height": height})
        await wait_until_loaded(page)
        await page.screenshot(path=ROOT / f"docs/images/{name}.png")
        await page.close()


async def take_review_screenshots(visitor, pages, options, state):
    paths = {path.strip("/").replace("/", "-"): path for path in options.pages if path.startswith("/")}
    for name, path in (
        {name: pages[name] for name in pages if name in options.pages or not options.pages} | paths
    ).items():
        page = await visitor.open(path)
        for width, size in (("wide", WIDE), ("narrow", NARROW)):
            await page.set_viewport_size(size)
            await wait_until_loaded(page)
            await page.evaluate("scrollTo(0, 0)")
            for scheme in ("light", "dark"):
                await page.emulate_media(color_scheme=scheme)
                await page.screenshot(path=options.review / f"{name}-{state}-{width}-{scheme}.png", full_page=True)
        await page.close()


async def main(options, folder):
    async with sample_data.start_deployment(folder) as sample, chromium() as browser:
        user = sample.service.admin.as_user("me")
        visitor = await Visitor.create(browser, sample.service.url, device_scale_factor=1 if options.review else 1.5)
        await visitor.sign_in_as_admin(sample.service, user.name)
        if options.review:
            await take_review_screenshots(visitor, PAGES, options, "empty")
            await take_review_screenshots(visitor, PAGES | await sample_data.populate(sample, user), options, "full")
            signed_out = await Visitor.create(browser, sample.service.url)
            await take_review_screenshots(signed_out, await sample_data.signed_out_pages(sample), options, "signed-out")
        else:
            await take_docs_screenshots(visitor, PAGES | await sample_data.populate(sample, user))
        assert not visitor.errors, visitor.errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--review", type=Path, metavar="FOLDER")
    parser.add_argument("pages", nargs="*", help="Names such as usage, or paths such as /settings/keys.")
    configure_logging("error")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
