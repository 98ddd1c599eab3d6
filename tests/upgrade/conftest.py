import pytest

from tests.support.obedient_model import obey
from tests.upgrade.releases import load_release


@pytest.fixture
async def v1(deployment, model):
    """The database that version 1 wrote in record.py, not yet opened."""
    model.respond = obey
    async with load_release("v1", deployment) as release:
        yield release
