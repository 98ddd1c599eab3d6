from types import SimpleNamespace

import pytest

from app.core.ids import new_id
from tests.ledger.helpers import OutsideActor, export_in_parts, new_owner, owner_of, public_keys, record


@pytest.fixture(scope="session")
async def sample(service):
    """One team's export in two parts, with an outside actor, two signing keys, and a checkpoint from halfway.

    It has four chains: two users', the actor's, and the team's own.
    """
    admin, team = service.admin, new_id("customer")
    user = admin.as_user(team=team)
    first = await owner_of(service, user)
    second = new_owner(first)
    actor = await OutsideActor(user).register()
    await actor.append({"text": "naïve \0 \u2028 😀", "😀": 1e-7, "\uffff": [0.1, -0.0, 2**53 - 1], "10": 1, "9": None})
    for owner in (first, second):
        await record(service.services, owner, 2, tool="notes.add", content={"arguments": {"a": 1}}, run_id="run_1")
    saved = await export_in_parts(service.services, first.team_id, "checkpoint")
    await admin.post("/v1/ledger/keys")
    for owner in (first, second):
        await record(service.services, owner, 2, facts={"ms": 12.5, "large": 1e308, "flags": [True, None]})
    lines = await export_in_parts(service.services, first.team_id)
    return SimpleNamespace(lines=lines, saved=saved, keys=await public_keys(admin), first=first, second=second)
