import secrets
from dataclasses import dataclass

import pytest

from tests.accounts.conftest import cheap_hashes, new_browser  # noqa: F401
from tests.support.client import Client
from tests.webhooks.conftest import other_receiver, receiver  # noqa: F401


@dataclass
class Customer:
    name: str
    key: Client
    """Its service key, which the operator made."""
    key_id: str
    boss: Client
    """Its team admin, through the operator's key."""
    member: Client


async def new_customer(admin):
    name = f"team-{secrets.token_hex(4)}"
    key = await admin.post("/v1/keys", {"team": name})
    boss, member = admin.as_user(team=name), admin.as_user(team=name)
    await admin.post("/v1/users", {"user": boss.name, "team": name, "role": "team_admin"})
    await member.get("/v1/me")
    return Customer(name, admin.with_key(key["key"]), key["id"], admin.as_user(boss.name), admin.as_user(member.name))


@pytest.fixture
async def acme(admin):
    return await new_customer(admin)


@pytest.fixture
async def rival(admin):
    return await new_customer(admin)
