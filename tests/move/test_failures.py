"""A move that is refused, fails or is interrupted leaves both databases as they were."""

import signal
import sqlite3
from contextlib import asynccontextmanager, closing

import asyncpg
import pytest

from app.core.db.transaction import lock_key
from app.core.errors import SetupError
from tests.support.databases import needs_postgres
from tests.support.http import bind_loopback
from tests.support.postgres_proxy import postgres_proxy
from tests.support.waiting import until

pytestmark = [pytest.mark.empty_database, needs_postgres]


@asynccontextmanager
async def held_in_its_transaction(move):
    """Yields a move that has made the schema and waits to copy its first rows."""
    other = await asyncpg.connect(move.url)
    try:
        await other.execute(f"SELECT pg_advisory_lock({lock_key('test')})")
        await other.execute(
            f"""CREATE FUNCTION hold() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
                IF to_regclass('database_location') IS NOT NULL THEN PERFORM pg_advisory_xact_lock({lock_key("test")});
            END IF; END $$; CREATE EVENT TRIGGER hold ON ddl_command_end EXECUTE FUNCTION hold()"""
        )
        process = await move.begin("move-database", move.url)
        waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
        await until(lambda: other.fetchval(waiting), timeout=90)
        yield process
    finally:
        await other.close()


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
async def test_an_interrupted_move_leaves_nothing_and_can_be_run_again(move, how, code):
    await move.create_source()
    async with held_in_its_transaction(move) as process:
        process.send_signal(how)
        assert await process.wait() == code, process.log.read_text()
    assert "Traceback" not in process.log.read_text()
    assert await move.target_tables() == []
    assert list(move.temporary.iterdir()) == []
    await move.create_source()  # It still opens.
    await move()


async def test_nothing_opens_the_source_during_a_move(move):
    await move.create_source()
    async with held_in_its_transaction(move) as process:
        with pytest.raises(SetupError, match="is copying"):
            await move.deployment.start()
        assert "is copying" in await move(expect=2)
        # As an older version would, which knows of no marker.
        with closing(sqlite3.connect(move.file, timeout=0)) as other, pytest.raises(sqlite3.Error, match="locked"):
            other.execute("SELECT 1 FROM deployment")
    assert await process.wait() == 0


@pytest.mark.parametrize(("cut_at", "delivered"), [(b'COPY "deployment"', True), (b"COMMIT", False), (b"COMMIT", True)])
async def test_a_lost_connection_never_leaves_two_databases_that_start(move, cut_at, delivered):
    await move.create_source()
    async with postgres_proxy(move.url) as proxy:
        proxy.cut_at, proxy.delivers_cut_request = cut_at, delivered
        said = await move.command("move-database", proxy.url, expect=1)
    if cut_at != b"COMMIT":
        assert "neither database has changed" in said
        assert (await move.target_tables(), move.marker.exists()) == ([], False)
        return
    assert "commit was not confirmed" in said
    with pytest.raises(SetupError, match="was moved"):
        await move.deployment.start()
    if delivered:
        await until(move.target_tables)
    else:
        assert await move.target_tables() == []
        move.marker.unlink()
        await move()


async def test_a_target_that_is_not_empty_is_refused(move):
    await move.create_source()
    before = move.files()
    await move.in_target("CREATE TABLE orders (id int)")
    assert "is not empty: it has the table orders" in await move(expect=2)
    await move.command("migrate", **move.on_postgres)  # The folder is unused, so this start is not refused.
    assert "is not empty: it has a Deputize deployment" in await move(expect=2)
    assert move.files() == before


async def test_a_target_that_takes_no_writes_is_refused_before_the_source_is_read(move):
    await move.create_source()
    await move.in_target(f"ALTER DATABASE {move.url.rpartition('/')[2]} SET default_transaction_read_only = on")
    assert (await move(expect=2)).startswith("deputize: This user cannot make tables")


async def test_a_mistaken_url_is_explained_without_its_password(move):
    await move.create_source()
    address = move.url.partition("@")[2]
    with bind_loopback() as closed:
        nobody = f"127.0.0.1:{closed.getsockname()[1]}"
    for url, cause in {
        f"mysql://u:hunter2@{address}": "Give an empty PostgreSQL",
        f"postgresql://u:hunter2/x@{address}": "percent-encode",
        f"postgresql://127.0.0.1:1/hunter2@{address}": "Percent-encode",
        f"postgresql://u:hunter2@{nobody}/x": "Cannot use PostgreSQL",
        f"postgresql://postgres:hunter2@{address}_gone": "does not exist",
    }.items():
        said = await move.command("move-database", url, expect=2)
        assert cause in said
        assert "hunter2" not in said
    said = await move.command("move-database", f"postgresql://postgres:x@hunter2@{address}?password=hunter2")
    assert "hunter2" not in said + move.marker.read_text()


async def test_a_source_that_cannot_be_opened_is_explained(move):
    assert "There is no database at" in await move(expect=2)
    await move.create_source()
    (move.data / "encryption.keys").rename(move.data / "elsewhere")
    assert "encryption.keys is missing" in await move(expect=2)
    move.in_source("UPDATE alembic_version SET version_num = '9999'")
    assert "from a newer Deputize" in await move(expect=2)
    move.file.write_text("Not a database. " * 100)
    assert "file is not a database" in await move(expect=2)
    assert (await move.target_tables(), move.marker.exists(), list(move.temporary.iterdir())) == ([], False, [])


async def test_a_ledger_that_does_not_verify_moves_only_on_request(move):
    async with move.deployment.running() as old:
        await old.admin.as_user("ada").post("/v1/keys")
    move.in_source("UPDATE ledger_entries SET line = replace(line, 'key.created', 'key.revoked')")

    assert "The ledger in SQLite does not verify, at step" in await move(expect=1)
    assert await move.target_tables() == []
    assert "The ledger was not checked" in await move("--skip-ledger-check")
