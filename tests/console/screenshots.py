"""Takes the pictures in docs/images. With --review, takes every page as each role, on a desktop and a phone."""

import argparse
import asyncio
import tempfile
from pathlib import Path

from app.core.logs import configure_logging
from tests.console import sample_data, sample_team_data
from tests.console.browser import NARROW, ROOT, WIDE, Visitor, chromium, wait_until_loaded

PATHS = """
    sessions sessions/new runs approvals approvals/history approvals/unknown connections gateway usage audit
    agents agents/new agents/schedules agents/skills agents/memory
    settings/keys settings/rules settings/users settings/teams settings/quotas settings/webhooks settings/account
    settings/team settings/servers settings/models settings/mail connections/failing connections/blocked connect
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
    if options.viewer and state not in options.viewer:
        return
    paths = {path.strip("/").replace("/", "-"): path for path in options.pages if path.startswith("/")}
    page = await visitor.context.new_page()
    await page.emulate_media(color_scheme=options.theme)
    for name, path in (
        {name: pages[name] for name in pages if name in options.pages or not options.pages} | paths
    ).items():
        await page.goto(path)
        for width, size in (("narrow", NARROW), ("wide", WIDE)):
            await page.set_viewport_size(size)
            await wait_until_loaded(page)
            await page.evaluate("scrollTo(0, 0)")
            await page.screenshot(path=options.review / f"{state}-{width}-{name}.png", full_page=True)
    await page.close()
    assert not visitor.errors, visitor.errors


async def review(sample, browser, admin, user, options):
    await take_review_screenshots(admin, PAGES, options, "empty")
    admins_pages = await sample_data.populate(sample, user)
    people, team_pages = await sample_team_data.populate(sample)
    await take_review_screenshots(admin, PAGES | admins_pages | team_pages, options, "admin")
    for role, person in people.items():
        visitor = await Visitor.create(browser, sample.service.url)
        await visitor.sign_in(person)
        await take_review_screenshots(visitor, PAGES | team_pages, options, role)
    signed_out = await Visitor.create(browser, sample.service.url)
    await take_review_screenshots(signed_out, await sample_data.signed_out_pages(sample), options, "signed-out")


async def main(options, folder):
    async with sample_data.start_deployment(folder) as sample, chromium() as browser:
        user = sample.service.admin.as_user("me")
        visitor = await Visitor.create(browser, sample.service.url, device_scale_factor=1 if options.review else 1.5)
        await visitor.sign_in_as_admin(sample.service, user.name)
        if options.review:
            await review(sample, browser, visitor, user, options)
        else:
            await take_docs_screenshots(visitor, PAGES | await sample_data.populate(sample, user))
        assert not visitor.errors, visitor.errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--review", type=Path, metavar="FOLDER")
    parser.add_argument("--viewer", action="append", choices=["empty", "admin", *sample_team_data.PEOPLE, "signed-out"])
    parser.add_argument("--theme", choices=["light", "dark"], default="light")
    parser.add_argument("pages", nargs="*", help="Names such as usage, or paths such as /settings/keys.")
    configure_logging("error")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
