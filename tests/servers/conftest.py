import secrets

import pytest

from tests.providers import MODELS
from tests.servers.helpers import new_team
from tests.support.deployment import new_deployment
from tests.vendor import RequireHeaders, Vendor


@pytest.fixture(scope="package")
async def service(tmp_path_factory, model_server):
    """Apart from the suite's, since the operator's servers and rules reach every user."""
    async with new_deployment(tmp_path_factory.mktemp("servers"), model_server.environ) as deployment:
        yield await deployment.start(worker=False, default_model=MODELS["anthropic"])


@pytest.fixture
async def acme(admin):
    return await new_team(admin)


@pytest.fixture
async def globex(admin):
    return await new_team(admin)


@pytest.fixture
def name():
    """A server's name that no other test has."""
    return f"crm-{secrets.token_hex(4)}"


@pytest.fixture
async def bot():
    """A server with sessions, which takes one key."""
    async with Vendor(auth=RequireHeaders({"x-key": "hunter2"}), generation="legacy") as vendor:
        yield vendor
