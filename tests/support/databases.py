"""The suite runs on SQLite, or on the PostgreSQL and Redis that TEST_POSTGRES_URL and TEST_REDIS_URL name."""

import asyncio
import atexit
import base64
import os
import secrets
import tempfile
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import asyncpg
import pytest

from app.core.db import migrations
from app.core.db.database import open_backend
from app.core.settings import SQLITE_FILE, Settings

POSTGRES_URL = os.environ.get("TEST_POSTGRES_URL")
REDIS_URL = os.environ.get("TEST_REDIS_URL")

needs_postgres = pytest.mark.skipif(not POSTGRES_URL, reason="needs TEST_POSTGRES_URL; `make test-postgres` sets it")


def new_encryption_key():
    return base64.b64encode(secrets.token_bytes(32)).decode()


async def _on_server(statement):
    connection = await asyncpg.connect(POSTGRES_URL)
    try:
        await connection.execute(statement)
    finally:
        await connection.close()


def _on_postgres(name):
    return {
        "DEPUTIZE_DATABASE_URL": f"{POSTGRES_URL.rpartition('/')[0]}/{name}",
        "DEPUTIZE_REDIS_URL": REDIS_URL,
        "DEPUTIZE_ENCRYPTION_KEYS": new_encryption_key(),
    }


async def _migrate(environ):
    async with aclosing(open_backend(Settings.load(environ))) as backend:
        await backend.exclusively(migrations.upgrade)


_templates = {}
"""The migrations run once in each process. Copying their result takes a fraction of the time."""


async def _sqlite_template():
    if "sqlite" not in _templates:
        with tempfile.TemporaryDirectory() as folder:
            await _migrate({"DEPUTIZE_DATA_DIR": folder})
            _templates["sqlite"] = await asyncio.to_thread(Path(folder, SQLITE_FILE).read_bytes)
    return _templates["sqlite"]


async def _postgres_template():
    if "postgres" not in _templates:
        name = f"template_{secrets.token_hex(8)}"
        await _on_server(f"CREATE DATABASE {name}")
        atexit.register(_drop_at_exit, name)
        await _migrate(_on_postgres(name))
        _templates["postgres"] = name
    return _templates["postgres"]


def _drop_at_exit(name):
    asyncio.run(_on_server(f"DROP DATABASE {name} WITH (FORCE)"))


@asynccontextmanager
async def new_storage(folder, *, is_migrated):
    """Yields the variables of a deployment that has never been started."""
    environ = {"DEPUTIZE_DATA_DIR": str(folder)}
    if not POSTGRES_URL:
        if is_migrated:
            folder.mkdir(mode=0o700, parents=True)
            (folder / SQLITE_FILE).touch(mode=0o600)
            (folder / SQLITE_FILE).write_bytes(await _sqlite_template())
        yield environ
        return
    name = f"test_{secrets.token_hex(8)}"
    await _on_server(f"CREATE DATABASE {name} TEMPLATE {await _postgres_template() if is_migrated else 'template1'}")
    try:
        yield environ | _on_postgres(name)
    finally:
        await _on_server(f"DROP DATABASE {name} WITH (FORCE)")
