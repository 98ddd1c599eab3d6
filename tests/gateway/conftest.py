import pytest

from app.gateway import holding
from tests.gateway.aids import MODERN, OLDER, Mcp


@pytest.fixture
async def key(user):
    """A token of `user` that has the `tools` scope alone."""
    return (await user.post("/v1/tokens", {"scopes": ["tools"]}))["token"]


@pytest.fixture
def holder(user, key):
    return user.with_key(key)


@pytest.fixture(params=[MODERN, OLDER])
def version(request):
    return request.param


@pytest.fixture
async def mcp(holder, version):
    return await Mcp(holder, version).begin()


@pytest.fixture
def short_hold(monkeypatch):
    monkeypatch.setattr(holding, "HOLD_SECONDS", 0.05)
