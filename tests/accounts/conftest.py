from contextlib import AsyncExitStack

import pytest
from argon2 import PasswordHasher

from tests.accounts.helpers import accept, new_email
from tests.support.client import Client, http_client


@pytest.fixture(autouse=True)
def cheap_hashes(monkeypatch):
    """Still Argon2id. At full cost, hashing would take most of these tests' time."""
    monkeypatch.setattr("app.accounts.hashing.PasswordHasher", lambda: PasswordHasher(1, 1024, 1))


@pytest.fixture
async def new_browser(service):
    """Gives clients that keep cookies and hold no key."""
    async with AsyncExitStack() as stack:

        async def open_browser(at=service):
            return Client(await stack.enter_async_context(http_client(base_url=at.url)), {})

        yield open_browser


@pytest.fixture
def join(admin, new_browser):
    """Invites someone, and gives their signed-in browser. Its `name` is their email."""

    async def invite_and_accept(**fields):
        browser = await new_browser()
        browser.name = new_email()
        await accept(browser, await admin.post("/v1/invitations", {"email": browser.name, **fields}))
        return browser

    return invite_and_accept
