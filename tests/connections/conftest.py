from contextlib import AsyncExitStack

import pytest

from tests.vendor import Vendor
from tests.vendor.oauth import OAuth


@pytest.fixture
async def protected():
    """Starts vendors behind OAuth: `await protected(expires_in=None)`. `vendor` holds the Vendor's own options."""
    async with AsyncExitStack() as stack:
        yield lambda vendor=None, **options: stack.enter_async_context(Vendor(auth=OAuth(**options), **vendor or {}))


@pytest.fixture
async def guarded(protected):
    return await protected()
