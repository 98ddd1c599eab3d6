import pytest

from tests.clients.typescript.package import install, pack


@pytest.fixture(scope="session")
async def tarball(tmp_path_factory):
    return await pack(tmp_path_factory.mktemp("pack") / "client")


@pytest.fixture(scope="session")
async def application(tarball, tmp_path_factory):
    """A folder in which only the client is installed."""
    return await install(tmp_path_factory.mktemp("application"), tarball)
