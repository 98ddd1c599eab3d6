import pytest

from tests.support.deployment import new_deployment


@pytest.fixture
async def deployment(tmp_path):
    """An empty deployment of the test's own, for other settings, restarts, or what spans all users."""
    async with new_deployment(tmp_path) as deployment:
        yield deployment


@pytest.fixture(scope="session")
async def service(tmp_path_factory):
    """A running service that tests share. They keep apart by each having their own users."""
    async with new_deployment(tmp_path_factory.mktemp("service")) as deployment:
        yield await deployment.start()


@pytest.fixture
def admin(service):
    return service.admin


@pytest.fixture
def user(admin):
    return admin.as_user()


@pytest.fixture
def stranger(admin):
    return admin.as_user()


@pytest.fixture
async def vendor():
    from tests.vendor import Vendor

    async with Vendor() as vendor:
        yield vendor
