import pytest

from tests.rest_apis.api import connect, list_api, notes_api


@pytest.fixture
async def api():
    async with notes_api() as api:
        yield api


@pytest.fixture
async def connection(admin, user, api):
    """The API, listed and connected for `user` as `notes`."""
    return await connect(user, await list_api(admin, api))
