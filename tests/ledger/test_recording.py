import asyncio
import hmac
import json
from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs
from sqlalchemy import delete
from sqlalchemy.util import await_only
from sqlmodel import select

from app.core.db.database import Database
from app.core.db.transaction import BeforeCommitHook, Transaction
from app.core.ids import new_id, now
from app.core.settings import Settings
from app.ledger import keys, store
from app.ledger import service as ledger
from app.ledger.digests import digest, to_plain_json
from app.ledger.format import hash_of
from app.ledger.models import ChainNames, EntrySalt, LedgerEntry, SigningKey
from app.ledger.store import LedgerWriter, NewEntry
from app.main import open_storage
from tests.ledger.helpers import (
    AGENT,
    chain_of,
    change,
    download,
    entries_in,
    fault_in,
    fault_online,
    new_owner,
    public_keys,
    record,
)
from tests.support.databases import needs_postgres

SALT = "00" * 16
ANY_TEXT = st.text(st.characters(exclude_categories=()))
ANY_VALUE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(ANY_TEXT, inner, max_size=3),
    max_leaves=8,
)


async def test_entries_go_to_the_chain_of_their_user_team_or_deployment(service, admin):
    owner, run_id = new_owner(), new_id("run")
    loner = structs.replace(new_owner(), team_id=None, team=None)

    def write(tx):
        for whose in ({"owner": owner}, {"owner": loner}, {"team": (owner.team_id, owner.team)}, {}):
            ledger.record(tx, "rule.created", actor=AGENT, run_id=run_id, **whose)

    await service.services.db.write(write, lock=owner.user_id)

    listed = await admin.list("/v1/ledger", run_id=run_id)
    assert [(entry["chain"], entry["user"], entry["team"]) for entry in reversed(listed)] == [
        (chain_of(owner), owner.user, owner.team),
        (loner.user_id, loner.user, None),
        (owner.team_id, None, owner.team),
        ("deployment", None, None),
    ]


async def test_a_write_that_fails_leaves_no_entry_and_no_gap_among_those_that_share_its_commit(service, admin):
    owner = new_owner()

    def fail(tx):
        ledger.record(tx, "never.happened", actor=AGENT, owner=owner)
        raise ZeroDivisionError

    writes = [
        record(service.services, owner),
        service.services.db.write(fail, lock=owner.user_id),
        record(service.services, owner),
    ]
    _, failure, _ = await asyncio.gather(*writes, return_exceptions=True)

    assert isinstance(failure, ZeroDivisionError)
    listed = await admin.list("/v1/ledger", user=owner.user)
    assert [(entry["step"], entry["kind"]) for entry in listed] == [(2, "call.intent"), (1, "call.intent")]


async def test_awkward_text_and_numbers_are_recorded_and_verify(service, admin):
    owner = new_owner()
    awkward = ["\0", "😀", "\ud800", 10**400, 10**5000, 1e308, -0.0, float("nan"), Decimal("1.5"), {1: 2, "\udfff": 3}]
    for value in awkward:
        await record(
            service.services, owner, tool=f"a.\0\ud800{'😀' * 9000}", facts={"v": value}, content={"result": value}
        )
    await record(service.services, owner, content={"result": "x" * 32 * 1024 * 1024})

    lines = await download(admin, user=owner.user)
    assert len(entries_in(lines)) == len(awkward) + 1
    assert fault_in(lines, await public_keys(admin)) is None
    assert await fault_online(admin, user=owner.user) is None


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(ANY_VALUE)
def test_any_value_can_be_a_fact_or_content_and_hashes_alike_once_read_back(value):
    fact = {"fact": to_plain_json(value)}
    assert hash_of("entry", fact) == hash_of("entry", json.loads(json.dumps(fact)))
    assert digest(SALT, "result", value) == digest(
        SALT, "result", json.loads(json.dumps(to_plain_json(value, exact=False)))
    )


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.text('\\"-10.,]}\0\1é'), st.floats(allow_nan=False, allow_infinity=False))
def test_a_digest_is_the_documented_one(text, number):
    whole = int(number) if number.is_integer() and abs(number) < 1e16 else number
    nested = [{text: -0.0, "z": [10**20 + 1, text, -10.0]}, number]

    for value, as_documented in ((number, whole), (nested, [{text: 0, "z": [10**20 + 1, text, -10]}, whole])):
        written = json.dumps(as_documented, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        assert digest(SALT, "result", value) == hmac.new(bytes(16), f"result\0{written}".encode(), "sha256").hexdigest()


def test_the_hash_of_an_entry_never_changes():
    assert (
        hash_of("entry", {"step": 1, "kind": "é", "hash": "", "signature": ""})
        == "31f30f196dd0e98e2498e1a9d0732d9a64b051568d5e55e39bda409ba3a2e253"
    )


async def test_a_reader_can_test_content_against_its_digest(service, admin, stranger):
    owner, arguments = new_owner(), {"amount": 10**30, "rate": 2.0}
    await record(service.services, owner, 2, tool="bank.pay", content={"arguments": arguments, "note": "fine"})
    entry, twin = await admin.list("/v1/ledger", user=owner.user)
    path = f"/v1/ledger/{entry['id']}"

    checked = await admin.post(f"{path}/check", {"content": {"arguments": arguments | {"rate": 2}, "note": "Fine"}})

    assert checked["matches"] == {"arguments": True, "note": False}
    assert digest((await admin.get(path))["salt"], "tool", "bank.pay") == entry["payload"]["digests"]["tool"]
    assert entry["payload"]["digests"]["note"] != twin["payload"]["digests"]["note"]
    assert (await admin.post(f"{path}/check", {"content": {"result": 1}}, expect=422))["code"] == "unknown_digest"
    await stranger.get(path, expect=404)
    await stranger.post(f"{path}/check", {"content": {"note": "fine"}}, expect=404)


async def test_a_real_call_is_recorded_with_digests_of_what_the_api_shows(user, notes):
    call = await user.call("notes.read_note", {"key": "naïve \0 😀"})

    outcome, intent = await user.list("/v1/ledger", tool="notes.read_note")

    for entry, kind, name in ((intent, "call.intent", "arguments"), (outcome, "call.outcome", "result")):
        assert (entry["kind"], entry["payload"]["facts"]["call_id"]) == (kind, call["id"])
        checked = await user.post(f"/v1/ledger/{entry['id']}/check", {"content": {name: call[name]}})
        assert checked["matches"] == {name: True}
    assert fault_in(await download(user), await public_keys(user)) is None


async def test_an_erased_user_leaves_no_name_or_salt_and_a_chain_that_verifies(service, admin):
    services, owner = service.services, new_owner()
    colleague = new_owner(owner)
    secrets = {"tool": "diary.write", "content": {"note": "my secret"}}
    await record(services, colleague, **secrets)
    await record(services, owner, 2, **secrets)
    saved = await download(admin, "checkpoint", team=owner.team)

    erasure = services.db.write(lambda tx: ledger.erase(tx, owner.user_id, actor=AGENT), lock=owner.user_id)
    await asyncio.gather(record(services, owner, **secrets), erasure)

    listed = await admin.list("/v1/ledger", user=owner.user_id)
    assert [entry["kind"] for entry in listed] == ["user.erased", *["call.intent"] * 3]
    ours = (
        select(EntrySalt).join(LedgerEntry, LedgerEntry.id == EntrySalt.id).where(LedgerEntry.user_id == owner.user_id)
    )
    assert not await services.db.all(ours)
    assert not await services.db.all(select(ChainNames).where(ChainNames.user == owner.user))
    assert len(await admin.list("/v1/ledger", team=owner.team, tool="diary.write")) == 1
    lines = await download(admin, team=owner.team)
    assert not [word for word in (owner.user, owner.team, "diary", "my secret") if word in json.dumps(lines)]
    assert fault_in(lines, await public_keys(admin), saved) is None
    assert await fault_online(admin, team=owner.team, checkpoint=saved) is None
    refusal = await admin.post(f"/v1/ledger/{listed[1]['id']}/check", {"content": {"note": "my secret"}}, expect=409)
    assert refusal["code"] == "erased"


async def test_time_does_not_run_back_in_a_chain_when_a_clock_does(service, admin, monkeypatch):
    owner = new_owner()
    await record(service.services, owner)
    with monkeypatch.context() as patch:
        patch.setattr(store, "now", lambda: now() - timedelta(hours=1))
        await record(service.services, owner)

    first, second = entries_in(await download(admin, user=owner.user))
    assert second["time"] == first["time"]


async def test_a_first_key_that_is_rolled_back_signs_nothing(deployment):
    def fail_after_signing(tx):
        ledger.record(tx, "never.happened", actor=AGENT)
        tx.stage("fail")

    async with open_storage(Settings.load(deployment.variables())) as services:
        hooks = [
            BeforeCommitHook(NewEntry, LedgerWriter(services.sealer).append),
            BeforeCommitHook(str, lambda *_: 1 / 0),
        ]
        db = Database(services.db.backend, hooks, services.bus, b"key")
        with pytest.raises(ZeroDivisionError):
            await db.write(fail_after_signing, lock="tests")
        assert await keys.list_authentic(services) == []
        await db.write(lambda tx: ledger.record(tx, "happened", actor=AGENT), lock="tests")

        (key,), (entry,) = await keys.list_authentic(services), await services.db.all(select(LedgerEntry))
        assert json.loads(entry.line)["key_id"] == key.id


async def test_a_rotation_reaches_every_replica_and_old_entries_still_verify(deployment):
    one, owner = await deployment.start(worker=False), new_owner()
    async with open_storage(Settings.load(deployment.variables())) as other:
        await record(other, owner)
        await one.admin.as_user().post("/v1/ledger/keys", expect=403)
        await one.admin.post("/v1/ledger/keys", expect=201)
        await record(other, owner)

    new, old = await one.admin.list("/v1/ledger/keys")
    lines = await download(one.admin, user=owner.user)
    assert [entry["key_id"] for entry in entries_in(lines)] == [old["id"], new["id"]]
    assert old["retired_at"]
    assert one.services.sealer.get(await one.services.db.get(SigningKey, old["id"]), "secret") == ""
    (rotation,) = await one.admin.list("/v1/ledger", kind="ledger.key_rotated")
    assert rotation["payload"]["facts"] == {"old_key_id": old["id"], "new_key_id": new["id"]}
    assert fault_in(lines, await public_keys(one.admin)) is None
    assert fault_in(lines, {new["id"]: new["public_key"]}) == ("unknown_key", chain_of(owner), 1)
    assert await fault_online(one.admin) is None

    await change(one.services, delete(SigningKey).where(SigningKey.id == old["id"]))
    assert await fault_online(one.admin) == ("unknown_key", "deployment", 1)


@needs_postgres
async def test_a_rotation_between_finding_the_key_and_opening_it_is_no_damage(deployment, monkeypatch):
    one, owner, get_one = await deployment.start(worker=False), new_owner(), Transaction.get_one
    await record(one.services, owner)

    def rotate_first(tx, *wanted):
        monkeypatch.undo()
        await_only(one.admin.post("/v1/ledger/keys", expect=201))
        return get_one(tx, *wanted)

    async with open_storage(Settings.load(deployment.variables())) as other:
        monkeypatch.setattr(Transaction, "get_one", rotate_first)
        signer = await other.db.write(lambda tx: keys.signer(other.sealer, tx), lock=())

    new, _ = await one.admin.list("/v1/ledger/keys")
    assert signer.key_id == new["id"]
