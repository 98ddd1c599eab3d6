import pytest

from tests.upstream.helpers import DIALECTS, open_pool
from tests.vendor import Vendor


@pytest.fixture
async def pool():
    async with open_pool() as pool:
        yield pool


@pytest.fixture(params=DIALECTS)
async def any_vendor(request):
    async with Vendor(**DIALECTS[request.param]) as vendor:
        yield vendor


@pytest.fixture(params=["modern", "legacy"])
async def http_vendor(request):
    async with Vendor(generation=request.param) as vendor:
        yield vendor
