import pytest

from app.llm.client import ModelClient
from tests.providers import MODELS, ModelServer


@pytest.fixture(scope="session")
async def shared():
    async with ModelServer(check_types=True) as server:
        models = ModelClient(server.environ)
        yield server, models
        await models.aclose()


@pytest.fixture
def server(shared):
    shared[0].reset()
    return shared[0]


@pytest.fixture
def models(shared):
    return shared[1]


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def model(request):
    return request.param
