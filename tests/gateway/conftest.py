import pytest

from tests.gateway.helpers import MODERN, OLDER, Mcp
from tests.support.deployment import new_deployment


@pytest.fixture
async def key(user):
    """A token of `user` that has the `tools` scope alone."""
    return (await user.post("/v1/tokens", {"scopes": ["tools"]}))["token"]


@pytest.fixture
def tools_user(user, key):
    return user.with_key(key)


@pytest.fixture(params=[MODERN, OLDER])
def version(request):
    return request.param


@pytest.fixture
async def mcp(tools_user, version):
    return await Mcp(tools_user, version).begin()


@pytest.fixture(scope="session")
async def short_hold(tmp_path_factory):
    """A second shared service, which hardly holds a client whose call waits."""
    async with new_deployment(tmp_path_factory.mktemp("short_hold"), {}) as deployment:
        yield await deployment.start(gateway_hold_seconds=0.05)


@pytest.fixture
def service(service, request):
    """A test that asks for `short_hold` runs against that service."""
    return request.getfixturevalue("short_hold") if "short_hold" in request.fixturenames else service
