from contextlib import AsyncExitStack

import pytest

from tests.vendor import Vendor
from tests.vendor.oauth import OAuth


@pytest.fixture
async def start_oauth_vendor():
    """Starts vendors behind OAuth: `await start_oauth_vendor(expires_in=None)`. `vendor` has their own options."""
    async with AsyncExitStack() as stack:
        yield lambda vendor=None, **options: stack.enter_async_context(Vendor(auth=OAuth(**options), **vendor or {}))


@pytest.fixture
async def oauth_vendor(start_oauth_vendor):
    return await start_oauth_vendor()
