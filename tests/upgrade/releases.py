"""Opens the databases that released versions wrote. Each release has a folder here, made by record.py."""

import json
import re
import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import asyncpg

from app.core.sealing import Sealer, associated_data
from app.core.settings import decode_key
from tests.support.databases import POSTGRES_URL
from tests.support.deployment import Deployment
from tests.vendor import Vendor
from tests.vendor.oauth import Grant, OAuth

ENCRYPTION_KEY = "YSBrZXkgZm9yIHRoZSB1cGdyYWRlIHRlc3RzIG9ubHk="
PATH_KEY = "Zk3vQ9xT7bLm2RwY8nHc5JdP"
DATABASE = "postgresql" if POSTGRES_URL else "sqlite"

_SEALED = re.compile(r"v1\.[0-9a-f]{12}\.[A-Za-z0-9+/=]+")


@dataclass
class Vendors:
    notes: Vendor
    """Unlisted, behind OAuth."""
    files: Vendor
    """Listed as `files`."""
    hosted: Vendor
    """Unlisted, with a key in its path."""

    @property
    def origins(self):
        return {name: vendor.origin for name, vendor in vars(self).items()}

    @property
    def settings(self):
        return {"config": f'[servers.files]\nurl = "{self.files.url}"\n', "encryption_keys": ENCRYPTION_KEY}


@asynccontextmanager
async def running_vendors():
    async with AsyncExitStack() as stack:
        options = [{"auth": OAuth()}, {}, {"path": f"/s/{PATH_KEY}/mcp"}]
        vendors = [await stack.enter_async_context(Vendor(**each)) for each in options]
        for vendor in vendors:
            vendor.add_tool("echo", lambda arguments, ctx: "Echo.", annotations={"readOnlyHint": True})
        yield Vendors(*vendors)


@dataclass
class Release:
    deployment: Deployment
    vendors: Vendors
    manifest: dict
    """What record.py noted: `ids` by name, `replies` by user and path, and more."""

    async def start(self, **settings):
        return await self.deployment.start(**self.vendors.settings | settings)


@asynccontextmanager
async def load_release(name, deployment):
    """Fills the deployment's empty database. The vendors are on new ports, so their addresses are rewritten."""
    folder = Path(__file__).with_name(name)
    database = "postgresql" if "DEPUTIZE_DATABASE_URL" in deployment.environ else "sqlite"
    manifest_text = (folder / f"{database}.json").read_text()
    async with running_vendors() as vendors:
        moves = {old: vendors.origins[vendor] for vendor, old in json.loads(manifest_text)["origins"].items()}
        dump = (folder / f"{database}.sql").read_text()
        statements = re.split(r"(?m)^(?=INSERT INTO )", dump)
        await execute_sql(deployment, "".join(_move_row(statement, moves) for statement in statements))
        manifest = json.loads(_move(manifest_text, moves))
        _restore_grants(vendors.notes.auth, manifest["oauth"])
        yield Release(deployment, vendors, manifest)


async def model_request_of(user, model, agent):
    """Runs the agent. Its input tells its request from that of a stored schedule which has come due since."""
    task = "[ ]"
    assert (await user.run(task, agent=agent))["status"] == "completed"
    return next(request for request in reversed(model.requests) if request.messages[-1].text == task)


def _move(text, moves):
    return re.sub(r"http://127\.0\.0\.1:\d+", lambda origin: moves.get(origin[0], origin[0]), text)


def _move_row(statement, moves):
    table = re.match(r'INSERT INTO (?:public\.)?"?(\w+)|', statement)[1] or ""
    if table.startswith("ledger"):
        return statement  # Its rows are signed.
    if table == "connections":
        sealer = Sealer([decode_key(ENCRYPTION_KEY)])
        id, user_id = (re.search(rf"'({prefix}_\w+)'", statement)[1] for prefix in ("conn", "usr"))
        # `access` is always set, and the other sealed columns follow it in this order.
        fields = iter(["access", "grant", "challenge"])

        def seal_again(sealed):
            where = associated_data(table, next(fields), id, user_id)
            return sealer.seal(_move(sealer.open(sealed[0], where), moves), where)

        statement = _SEALED.sub(seal_again, statement)
    return _move(statement, moves)


async def execute_sql(deployment, dump):
    if "DEPUTIZE_DATABASE_URL" in deployment.environ:
        connection = await asyncpg.connect(deployment.environ["DEPUTIZE_DATABASE_URL"])
        await connection.execute(dump)
        await connection.close()
        return
    folder = Path(deployment.environ["DEPUTIZE_DATA_DIR"])
    folder.mkdir(mode=0o700, exist_ok=True)  # noqa: ASYNC240
    with closing(sqlite3.connect(folder / "deputize.db")) as connection:
        connection.executescript(dump)


def _restore_grants(provider, saved):
    provider.clients |= saved["clients"]
    for fields in saved["grants"]:
        provider.add_grant(Grant(**fields))
