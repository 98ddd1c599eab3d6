"""The suite runs on SQLite, or on the PostgreSQL and Redis that TEST_POSTGRES_URL and TEST_REDIS_URL name."""

import base64
import os
import secrets
from contextlib import asynccontextmanager

import asyncpg
import pytest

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


@asynccontextmanager
async def empty_storage(folder):
    """Yields the variables of a deployment that has never been started."""
    environ = {"DEPUTIZE_DATA_DIR": str(folder)}
    if not POSTGRES_URL:
        yield environ
        return
    name = f"test_{secrets.token_hex(8)}"
    await _on_server(f"CREATE DATABASE {name}")
    try:
        yield environ | {
            "DEPUTIZE_DATABASE_URL": f"{POSTGRES_URL.rpartition('/')[0]}/{name}",
            "DEPUTIZE_REDIS_URL": REDIS_URL,
            "DEPUTIZE_ENCRYPTION_KEYS": new_encryption_key(),
        }
    finally:
        await _on_server(f"DROP DATABASE {name} WITH (FORCE)")
