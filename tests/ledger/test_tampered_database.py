import json
from datetime import datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import delete, insert, update

from app.core.ids import now
from app.ledger.format import Signer, fingerprint, write_line
from app.ledger.models import Chain, ChainNames, EntrySalt, LedgerEntry, SigningKey
from tests.ledger.helpers import (
    NODE,
    chain_of,
    change,
    download,
    entries_in,
    fault_in,
    fault_online,
    new_owner,
    node_verdict,
    public_keys,
    record,
)
from tests.support.deployment import new_deployment


@pytest.fixture(scope="module")
async def service(tmp_path_factory):
    """Apart from the shared one, whose ledger must stay whole."""
    async with new_deployment(tmp_path_factory.mktemp("tampered")) as deployment:
        yield await deployment.start(worker=False)


class TamperedChain:
    """A chain of four steps, in a team that has another."""

    async def make(self, service):
        self.services, self.admin, self.owner = service.services, service.admin, new_owner()
        self.chain, self.team = chain_of(self.owner), self.owner.team
        await record(self.services, self.owner, 4, tool="notes.add", run_id="run_1")
        self.entries = entries_in(await download(self.admin, team=self.team))
        await record(self.services, new_owner(self.owner))
        self.saved = await download(self.admin, "checkpoint", team=self.team)
        return self

    def at(self, step):
        return (LedgerEntry.chain == self.chain) & (LedgerEntry.step == step)

    def head_to(self, step):
        entry = self.entries[step - 1]
        head = {"step": step, "hash": entry["hash"], "time": datetime.fromisoformat(entry["time"])}
        return update(Chain).where(Chain.id == self.chain).values(head)

    async def faults(self, saved=None, folder=None):
        """What the online and the offline scan find, which must be the same."""
        lines, keys = await download(self.admin, team=self.team), await public_keys(self.admin)
        online = await fault_online(self.admin, team=self.team, checkpoint=saved)
        assert fault_in(lines, keys, saved) == online
        if NODE and folder:
            assert (await node_verdict(folder, lines, keys, saved))[0] == (1 if online else 0)
        return online


@pytest.fixture
async def tampered(service):
    return await TamperedChain().make(service)


@pytest.mark.parametrize(("step", "reason"), [(1, "gap"), (2, "gap"), (4, "missing_tail")])
async def test_a_deleted_entry_is_named(tampered, step, reason):
    await change(tampered.services, delete(LedgerEntry).where(tampered.at(step)))

    assert await tampered.faults() == (reason, tampered.chain, step)


@pytest.mark.parametrize("step", [2, 3])
async def test_an_entry_deleted_at_the_edge_of_a_period_is_missed_in_its_export(tampered, step):
    await change(tampered.services, delete(LedgerEntry).where(tampered.at(step)))

    period = {"from": tampered.entries[1]["time"], "to": tampered.entries[3]["time"]}
    lines = await download(tampered.admin, team=tampered.team, **period)

    assert fault_in(lines, await public_keys(tampered.admin))[1:] == (tampered.chain, step)


async def test_a_changed_entry_is_named(tampered):
    line = write_line(tampered.entries[1] | {"kind": "call.denied"})
    await change(tampered.services, update(LedgerEntry).where(tampered.at(2)).values(line=line, kind="call.denied"))

    assert await tampered.faults() == ("changed_content", tampered.chain, 2)


async def test_an_unreadable_entry_is_named(tampered):
    await change(tampered.services, update(LedgerEntry).where(tampered.at(2)).values(line="{"))

    assert await fault_online(tampered.admin, team=tampered.team) == ("malformed", tampered.chain, 2)
    assert (await tampered.admin.get("/v1/ledger", team=tampered.team, expect=503))["code"] == "ledger_damaged"


@pytest.mark.parametrize(
    "column", ["id", "kind", "hash", "user_id", "team_id", "session_id", "run_id", "created_at", "tool", "salt"]
)
async def test_a_changed_index_column_is_named(tampered, column):
    value = now() - timedelta(days=1) if column == "created_at" else "other"
    table = EntrySalt if column in ("tool", "salt") else LedgerEntry
    await change(tampered.services, update(table).where(table.id == tampered.entries[1]["id"]).values({column: value}))

    assert await fault_online(tampered.admin, team=tampered.team) == ("wrong_index", tampered.chain, 2)


async def test_hiding_an_entry_from_the_tool_filter_is_not_taken_for_an_erasure(tampered):
    await change(tampered.services, delete(EntrySalt).where(EntrySalt.id == tampered.entries[2]["id"]))

    assert await fault_online(tampered.admin, team=tampered.team) == ("wrong_index", tampered.chain, 3)


async def test_entries_that_no_head_covers_are_named(tampered):
    await change(tampered.services, tampered.head_to(2))
    assert await fault_online(tampered.admin, team=tampered.team) == ("wrong_index", tampered.chain, 3)

    await change(tampered.services, delete(Chain).where(Chain.id == tampered.chain))
    assert await fault_online(tampered.admin, team=tampered.team) == ("wrong_index", tampered.chain, 1)


async def test_only_a_saved_checkpoint_shows_a_tail_that_was_cut_with_its_head(tampered, tmp_path):
    assert await tampered.faults(tampered.saved) is None
    await change(tampered.services, delete(LedgerEntry).where(tampered.at(4)), tampered.head_to(3))

    assert await tampered.faults() is None
    assert await tampered.faults(tampered.saved, tmp_path) == ("missing_tail", tampered.chain, 4)

    await record(tampered.services, tampered.owner, 3)
    assert await tampered.faults(tampered.saved, tmp_path) == ("rewritten", tampered.chain, 4)


async def test_only_a_saved_checkpoint_shows_a_chain_that_was_removed_whole(tampered, tmp_path):
    whole = ((LedgerEntry, LedgerEntry.chain), (Chain, Chain.id), (ChainNames, ChainNames.chain))
    await change(tampered.services, *(delete(table).where(column == tampered.chain) for table, column in whole))

    assert await tampered.faults() is None
    assert await tampered.faults(tampered.saved, tmp_path) == ("missing_chain", tampered.chain, 4)
    assert await fault_online(tampered.admin, team=tampered.team, checkpoint=tampered.saved[0]) is not None


async def test_a_key_that_was_put_into_the_database_is_not_trusted(tampered):
    private_key = Ed25519PrivateKey.generate()
    public_key = private_key.public_key().public_bytes_raw().hex()
    key_id, ours = (
        fingerprint("lk", public_key),
        await tampered.services.db.get(SigningKey, tampered.entries[0]["key_id"]),
    )
    forged = Signer(key_id, private_key).sign("entry", tampered.entries[1] | {"actor": "someone else"})

    await change(
        tampered.services,
        insert(SigningKey).values(ours.model_dump() | {"id": key_id, "public_key": public_key, "generation": 0}),
        update(LedgerEntry).where(tampered.at(2)).values(line=json.dumps(forged), hash=forged["hash"]),
    )

    assert await tampered.faults() == ("unknown_key", tampered.chain, 2)
