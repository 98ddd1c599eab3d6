"""Changes a release's database before the new version opens it."""

import sqlite3
from contextlib import closing

import asyncpg

from tests.support.databases import POSTGRES_URL


async def execute(deployment, statement):
    if POSTGRES_URL:
        connection = await asyncpg.connect(deployment.environ["DEPUTIZE_DATABASE_URL"])
        await connection.execute(statement)
        await connection.close()
    else:
        with closing(sqlite3.connect(deployment.folder / "data" / "deputize.db")) as connection:
            connection.executescript(statement)
