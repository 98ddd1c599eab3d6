import pytest

from tests.dataflow.helpers import open_office


@pytest.fixture
async def office(user, model):
    async with open_office(user, model) as office:
        yield office
