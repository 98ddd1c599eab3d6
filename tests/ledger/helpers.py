import asyncio
import json
import shutil
from datetime import datetime
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from app.auth import users
from app.core.db.models import Actor, Owner
from app.core.ids import new_id
from app.ledger import export
from app.ledger import service as ledger
from app.ledger.entries import LedgerScope, TimeRange
from app.ledger.format import read_line, statement_hash
from app.ledger.verification import ExportVerifier

AGENT = Actor("run_1", "agent")
NODE = shutil.which("node")
NODE_VERIFIER = Path(__file__).parents[2] / "examples" / "verify-ledger.mjs"

needs_node = pytest.mark.skipif(not NODE, reason="needs Node 20 or later")


def new_owner(team=None):
    """A user that only the ledger knows. `team` is another owner to share a team with."""
    team_id, team_name = (team.team_id, team.team) if team else (new_id("team"), new_id("customer"))
    return Owner(new_id("usr"), team_id, new_id("person"), team_name)


async def owner_of(service, client):
    return (await users.get(service.services.db, (await client.get("/v1/me"))["id"])).owner


async def record(services, owner, count=1, kind="call.intent", **fields):
    def write(tx):
        for _ in range(count):
            ledger.record(tx, kind, actor=AGENT, owner=owner, **fields)

    await services.db.write(write, lock=owner.user_id)


async def change(services, *statements):
    """Edits the database, as someone with access to it could."""
    await services.db.write(lambda tx: [tx.exec(statement) for statement in statements], lock="tests")


async def download(client, what="export", **params):
    response = await client.send("GET", f"/v1/ledger/{what}", params=params)
    assert response.status_code == 200, response.text
    return [json.loads(line) for line in response.text.splitlines()]


async def export_in_parts(services, team_id, what="export", start=None, end=None):
    """As `download`, with pages of two chains and two entries."""
    period = TimeRange(*(time and datetime.fromisoformat(time) for time in (start, end)))
    writer = await export.begin(services, LedgerScope(team_id=team_id), period, page_size=2)
    return [json.loads(line) async for text in getattr(writer, what)() for line in text.splitlines()]


async def public_keys(client):
    return {key["id"]: key["public_key"] for key in await client.list("/v1/ledger/keys")}


def entries_in(lines):
    return [line for line in lines if line["type"] == "entry"]


def fault_in(lines, keys, saved=None):
    """The offline scan's finding, as (reason, chain, step), or None."""
    parsed = (read_line(line if isinstance(line, str) else json.dumps(line)) for line in lines)
    fault = ExportVerifier(enumerate(parsed, 1), keys).run(saved)
    return fault and (fault.reason, fault.chain, fault.step)


async def fault_online(client, **body):
    report = await client.post("/v1/ledger/verify", body)
    assert report["intact"] == (report["fault"] is None)
    return report["fault"] and tuple(report["fault"][name] for name in ("reason", "chain", "step"))


def chain_of(owner):
    return f"{owner.user_id}@{owner.team_id}"


def save(path, lines):
    path.write_text("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines))
    return path


def save_keys(path, keys):
    return save(path, [{"data": [{"id": id, "public_key": key} for id, key in keys.items()]}])


async def node_verdict(folder, lines, keys, saved=None):
    files = [save(folder / "export.jsonl", lines), save_keys(folder / "keys.json", keys)]
    files += [save(folder / "saved.jsonl", saved)] if saved else []
    process = await asyncio.create_subprocess_exec(NODE, NODE_VERIFIER, *files, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    return process.returncode, output.decode()


class OutsideActor:
    def __init__(self, client):
        self.client, self.key = client, Ed25519PrivateKey.generate()

    async def register(self):
        body = {"public_key": self.key.public_key().public_bytes_raw().hex()}
        self.head = await self.client.post("/v1/ledger/actors", body)
        self.id, self.chain = self.head["id"], self.head["chain"]
        self.path = f"/v1/ledger/actors/{self.id}/entries"
        return self

    def signed(self, payload):
        step, prev_hash = self.head["step"] + 1, self.head["hash"]
        signature = self.key.sign(bytes.fromhex(statement_hash(self.chain, step, prev_hash, payload))).hex()
        return {"step": step, "prev_hash": prev_hash, "payload": payload, "signature": signature}

    async def append(self, payload):
        self.head = await self.client.post(self.path, self.signed(payload), expect=201)
        return self.head
