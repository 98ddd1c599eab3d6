"""One sample tracker, shared by the tests of a module."""

import pytest

from tests.demo.helpers import running_tracker


@pytest.fixture(scope="module")
async def tracker(tmp_path_factory):
    async with running_tracker(tmp_path_factory.mktemp("tracker")) as tracker:
        yield tracker
