import secrets

import pytest

from tests.accounts.conftest import cheap_hashes, join, new_browser  # noqa: F401
from tests.accounts.test_erasure import mark, oauth_vendor  # noqa: F401


@pytest.fixture
def team():
    return f"team-{secrets.token_hex(4)}"


@pytest.fixture
def member(admin, team):
    return admin.as_user(team=team)
