"""A start on an empty SQLite file beside a used data folder. tests/move has the same for PostgreSQL."""

import pytest

from app.auth.models import Team
from app.core import data_folder
from app.core.errors import SetupError
from app.core.settings import Settings
from app.main import open_api_process, open_storage
from app.tables import ALL_TABLES
from tests.support.client import ADMIN_KEY


async def migrate(folder, file=None):
    async with open_storage(Settings(data_dir=folder, database_url=file and f"sqlite:///{file}")) as services:
        return services.namespace


async def add_team(folder):
    async with open_storage(Settings(data_dir=folder)) as services:
        await services.db.write(lambda tx: tx.add(Team(id="team_1", name="acme")), lock=())


async def test_a_url_that_leaves_a_used_folder_behind_is_refused(tmp_path):
    await add_team(tmp_path)
    other = tmp_path / "other.db"
    with pytest.raises(SetupError, match=r"names an empty database, but .*deputize\.db holds data"):
        await migrate(tmp_path, other)
    assert not other.exists()

    other.touch()
    with pytest.raises(SetupError, match="holds data"):
        await migrate(tmp_path, other)
    assert await migrate(tmp_path, tmp_path / "deputize.db") == await migrate(tmp_path)


async def test_a_folder_that_was_only_started_and_a_database_that_exists_are_not_refused(tmp_path):
    async with open_api_process(Settings(data_dir=tmp_path, admin_key=ADMIN_KEY), worker=False):
        pass
    first = await migrate(tmp_path, tmp_path / "other.db")
    await add_team(tmp_path)
    assert await migrate(tmp_path, tmp_path / "other.db") == first


async def test_a_folder_that_cannot_be_read_counts_as_used(tmp_path):
    (tmp_path / "deputize.db").write_text("Not a database. " * 100)
    with pytest.raises(SetupError, match="To start empty on purpose"):
        await migrate(tmp_path, tmp_path / "other.db")


def test_the_tables_that_show_use_exist():
    assert {table.__tablename__ for table in ALL_TABLES} >= data_folder._SIGNS_OF_USE
