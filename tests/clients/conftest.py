import secrets

import pytest

from deputize_client import AsyncDeputize
from tests.clients.proxy import Proxy
from tests.support.client import ADMIN_KEY


@pytest.fixture(scope="session")
async def deputize(service):
    async with AsyncDeputize(service.url, ADMIN_KEY) as client:
        yield client


@pytest.fixture
def ada(deputize, user):
    """The same user as `user`."""
    return deputize.user(user.name)


@pytest.fixture
def team():
    return f"team-{secrets.token_hex(4)}"


@pytest.fixture
async def proxy(service):
    async with Proxy(service.url) as proxy:
        yield proxy


@pytest.fixture
async def proxied(proxy, user):
    """The same user as `user`, through `proxy`."""
    async with AsyncDeputize(proxy.url, ADMIN_KEY) as client:
        yield client.user(user.name)
