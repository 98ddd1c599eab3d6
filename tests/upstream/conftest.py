import pytest

from tests.upstream.wire import DIALECTS, pooling
from tests.vendor import Vendor


@pytest.fixture
async def pool():
    async with pooling() as pool:
        yield pool


@pytest.fixture(params=DIALECTS)
async def any_vendor(request):
    async with Vendor(**DIALECTS[request.param]) as vendor:
        yield vendor


@pytest.fixture(params=["modern", "legacy"])
async def http_vendor(request):
    async with Vendor(generation=request.param) as vendor:
        yield vendor
