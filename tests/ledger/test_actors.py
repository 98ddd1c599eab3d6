import asyncio

import pytest

from app.core.db.models import Actor
from app.ledger.store import NewEntry
from tests.ledger.helpers import NODE, OutsideActor, download, fault_in, fault_online, node_verdict, public_keys


@pytest.fixture
async def actor(user):
    return await OutsideActor(user).register()


async def test_an_actor_appends_to_its_own_chain_and_we_countersign(actor, user):
    await actor.append({"deployed": "v1"})
    entry = await actor.append({"deployed": "v2"})

    assert (entry["step"], entry["actor"], entry["user"]) == (3, actor.id, user.name)
    assert entry["payload"]["statement"] == {"deployed": "v2"}
    assert (await actor.register()).head["hash"] == entry["hash"]
    assert fault_in(await download(user), await public_keys(user)) is None
    assert await fault_online(user) is None


async def test_a_stale_step_is_refused_with_the_present_head(actor, user):
    stale = actor.signed({"n": 2})
    entry = await actor.append({"n": 1})

    refusal = await user.post(actor.path, stale, expect=409)

    assert (refusal["code"], refusal["step"], refusal["hash"]) == ("stale_step", 2, entry["hash"])


async def test_of_rival_statements_for_one_step_one_is_kept(actor, user):
    replies = await asyncio.gather(*(user.send("POST", actor.path, json=actor.signed({"n": n})) for n in range(8)))

    assert sorted(reply.status_code for reply in replies) == [201, *[409] * 7]
    assert await fault_online(user) is None


async def test_a_bad_statement_is_refused_and_nothing_is_stored(actor, user):
    good = actor.signed({"n": 1})
    refusals = [
        (good | {"payload": {"n": 2}}, 422, "bad_signature"),
        (good | {"signature": "not hex"}, 422, "invalid_request"),
        (good | {"prev_hash": "0" * 64}, 409, "stale_step"),
        (good | {"payload": {"n": 2**53}}, 422, "invalid_payload"),
        (actor.signed({"text": "x" * 20_000}), 413, "payload_too_large"),
    ]
    for body, status, code in refusals:
        assert (await user.post(actor.path, body, expect=status))["code"] == code

    assert (await user.get(f"/v1/ledger/actors/{actor.id}"))["step"] == 1


async def test_an_actor_is_out_of_reach_of_strangers_and_of_its_owners_next_team(actor, admin, user, stranger):
    await stranger.get(f"/v1/ledger/actors/{actor.id}", expect=404)
    await stranger.post(actor.path, actor.signed({}), expect=404)
    await admin.patch(f"/v1/users/{user.name}", {"team": f"team of {user.name}"})
    await user.post(actor.path, actor.signed({}), expect=404)


async def test_the_service_cannot_forge_an_actors_statement(deployment, tmp_path):
    service = await deployment.start(worker=False)
    actor = await OutsideActor(service.admin).register()
    forged = {"public_key": actor.head["public_key"], "signature": actor.signed({})["signature"], "statement": {"n": 1}}
    draft = NewEntry(actor.chain, "actor.appended", Actor(actor.id, "agent"), forged)
    await service.services.db.write(lambda tx: tx.stage(draft), lock="tests")
    lines, keys = await download(service.admin), await public_keys(service.admin)

    assert fault_in(lines, keys) == await fault_online(service.admin) == ("bad_signature", actor.chain, 2)
    if NODE:
        assert "bad signature of the actor" in (await node_verdict(tmp_path, lines, keys))[1]
