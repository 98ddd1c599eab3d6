"""`deputize move-database`: copies the SQLite database into an empty PostgreSQL.

The source is only read, as bytes. A working copy of it is recovered, migrated and checked. PostgreSQL then gets the
schema and every row in one transaction, which commits only once the copy has been verified.
"""

import asyncio
import shlex
import signal
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, aclosing, asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import asyncpg
from rich.console import Console
from rich.progress import Progress
from sqlalchemy import URL, Connection, delete, text
from sqlalchemy.exc import DBAPIError
from sqlmodel import SQLModel

from app.accounts import backup
from app.cli import local
from app.cli.output import one_line, pluralize, shell_command, show, show_stderr
from app.connections import stdio_folders
from app.core import data_folder, rotation
from app.core.data_folder import LockedDatabase
from app.core.db import location
from app.core.db.copying import CopyFailed, TableCopy
from app.core.db.database import open_backend
from app.core.db.migrations import upgrade
from app.core.db.models import Holder, MetadataEntry
from app.core.db.postgres import Postgres
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import SetupError, Unavailable
from app.core.keyring import key_file
from app.core.logs import configure_logging
from app.core.sealing import key_id
from app.core.settings import Settings, read_environment
from app.ledger.entries import LedgerScope
from app.ledger.scan import scan
from app.main import open_storage
from app.webhooks import service as webhooks

_URL = "DEPUTIZE_DATABASE_URL"
_POSTGRES_ERRORS = (OSError, ValueError, DBAPIError, Unavailable, asyncpg.PostgresError, asyncpg.InterfaceError)
_DESCRIBE_TARGET = text(
    "SELECT current_database(), getdatabaseencoding(), "
    "has_schema_privilege(current_schema(), 'CREATE') AND current_setting('transaction_read_only') = 'off'"
)
# An extension's tables do not count, since some hosts put them in every database.
_TABLES_IN_TARGET = text(
    "SELECT relname FROM pg_class WHERE relkind IN ('r', 'p') AND pg_table_is_visible(oid) "
    "AND relnamespace <> CAST('pg_catalog' AS regnamespace) AND NOT EXISTS (SELECT FROM pg_depend "
    "WHERE classid = CAST('pg_class' AS regclass) AND objid = pg_class.oid AND deptype = 'e') ORDER BY relname"
)


class CommitUnclear(Exception):
    """The source is marked as moved, and PostgreSQL has either all of the data or none."""


async def move(url: str | None, *, check_ledger: bool) -> None:
    configure_logging("warning")
    if task := asyncio.current_task():
        _on_signals(task.cancel)  # So that the working copy is deleted.
    settings, target_settings = _load_settings(url)
    file = backup.database_file(settings)
    async with aclosing(open_backend(target_settings)) as target:
        assert isinstance(target, Postgres)
        destination = await _check_target(target, target_settings)
        with ExitStack() as stack:
            try:
                source = stack.enter_context(data_folder.lock_for_move(file))
            except OSError as error:
                raise SetupError(
                    f"Cannot open {error.filename}: {error.strerror}. Run as the service's user."
                ) from None
            show_stderr(one_line(f"Moving {file} to {destination}."))
            async with _working_copy(source) as copy:
                settings = _with_keys_of(copy, settings)
                namespace, ledger = await _prepare(copy, settings, check_ledger=check_ledger)
                # The open file outlives its folder, so that from here on not even `kill -9` leaves it behind.
                rows = stack.enter_context(closing(sqlite3.connect(f"{copy.as_uri()}?immutable=1", uri=True)))
                rows.text_factory = bytes
                derived = table_of(MetadataEntry)  # The target's triggers fill it.
                tables = [TableCopy(table, rows) for table in SQLModel.metadata.sorted_tables if table is not derived]
            await _fill_target(target, tables, source, destination)
            _on_signals(lambda: None)  # It is done, and must not be reported as interrupted.
    _show_result(tables, ledger, destination)
    _show_next_steps(settings, file, namespace)


def _on_signals(handle: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under `nohup`.
            asyncio.get_running_loop().add_signal_handler(number, handle)


def _load_settings(url: str | None) -> tuple[Settings, Settings]:
    """The source's and the target's. DEPUTIZE_DATABASE_URL may name either."""
    environ = read_environment()
    configured = environ.pop(_URL) if environ.get(_URL, "").strip().startswith("postgres") else ""
    url = (configured if url is None else url).strip()
    if not url.startswith("postgres"):
        raise SetupError(
            f"Give an empty PostgreSQL database, as the argument or in {_URL}: postgresql://USER:PASSWORD@HOST/NAME"
        )
    settings = Settings.load(environ)
    try:
        # No secret is opened through these settings, so any key will do.
        target = Settings.load(environ | {_URL: url, "DEPUTIZE_ENCRYPTION_KEYS": "A" * 43})
    except SetupError as error:
        raise SetupError(str(error).replace(f"{_URL}:", "The URL")) from None
    # Part of the password would be read as the host or the database, and errors quote those.
    if "@" in urlsplit(url, allow_fragments=False).path:
        raise SetupError("The URL is ambiguous. Percent-encode any / ? # in its password.")
    return settings, target


async def _check_target(target: Postgres, settings: Settings) -> str:
    """Returns words for the database, with nothing secret in them."""
    try:
        name = await target.read(_require_empty)
    except _POSTGRES_ERRORS as error:
        raise SetupError(
            f"Cannot use PostgreSQL: {_cause(error)}. Check the URL, and that the database exists."
        ) from None
    host = urlsplit(settings.database_url or "", allow_fragments=False).netloc.rpartition("@")[2]
    return f"the PostgreSQL database {name}" + (f" on {host}" if host else "")


def _require_empty(connection: Connection) -> str:
    """Returns the database's name."""
    name, encoding, may_create = connection.execute(_DESCRIBE_TARGET).one()
    if tables := connection.scalars(_TABLES_IN_TARGET).all():
        found = "a Deputize deployment" if "ledger_chains" in tables else f"the table {tables[0]}"
        raise SetupError(
            f"The PostgreSQL database {name} is not empty: it has {found}. "
            "Make a new one with `CREATE DATABASE`, and start nothing on it before the move."
        )
    if encoding != "UTF8":
        raise SetupError(
            f"The PostgreSQL database {name} has the encoding {encoding}. "
            "Make a new one with `CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0`."
        )
    if not may_create:
        raise SetupError(
            f"This user cannot make tables in the PostgreSQL database {name}. Make the user its owner, and connect "
            "to the primary."
        )
    return str(name)


def _cause(error: BaseException) -> str:
    original = getattr(error, "orig", None) or error
    return str(original.__cause__ or original).partition("\n")[0].rstrip(".") or "no answer"


@contextmanager
def _progress(step: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the step. A terminal gets a bar, and a log a line for each tenth."""
    console, done = Console(stderr=True), 0
    with Progress(console=console, disable=not console.is_terminal) as progress:
        bar = progress.add_task(f"{step:<22}", total=total or 1)
        if not console.is_terminal:
            show_stderr(step)

        def advance(count: int) -> None:
            nonlocal done
            before, done = done, done + count
            progress.advance(bar, count)
            is_slow = (progress.tasks[0].elapsed or 0) > 5
            if total and is_slow and not console.is_terminal and done * 10 // total > before * 10 // total:
                show_stderr(f"  {done * 100 // total}%")

        yield advance
        progress.update(bar, completed=total or 1)


@asynccontextmanager
async def _working_copy(source: LockedDatabase) -> AsyncIterator[Path]:
    with ExitStack() as stack:
        try:
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="deputize-move-")), "copy.db")
            with _progress("Reading the database", source.size) as advance:
                for count in source.copy_to(copy):
                    advance(count)
                    await asyncio.sleep(0)  # Lets a signal stop it.
        except OSError as error:
            raise SetupError(
                f"Cannot copy {source.path} into {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for it."
            ) from None
        try:
            yield copy
        except sqlite3.DatabaseError as error:
            raise SetupError(
                f"{source.path} cannot be read: {error}. Check DEPUTIZE_DATA_DIR, or restore a backup."
            ) from None


def _with_keys_of(copy: Path, settings: Settings) -> Settings:
    """Goes by the folder's keys if DEPUTIZE_ENCRYPTION_KEYS already holds new ones that were made for PostgreSQL."""
    with closing(sqlite3.connect(copy)) as database:
        [canary] = database.execute("SELECT max(canary) FROM deployment").fetchone()
    fits = any(f".{key_id(key)}." in (canary or "") for key in settings.encryption_keys)
    return settings if fits or not key_file(settings).exists() else settings.model_copy(update={"encryption_keys": []})


async def _prepare(copy: Path, settings: Settings, *, check_ledger: bool) -> tuple[str, str]:
    """Does to the working copy what a start would. Returns its namespace, and words for the state of its ledger."""
    url = URL.create("sqlite", database=str(copy)).render_as_string()
    show_stderr("Checking the schema and the keys")
    async with open_storage(settings.model_copy(update={"database_url": url, "config": None})) as services:
        await rotation.require_every_key(services)
        await webhooks.seal_clear_urls(services)
        await backup.watch_for_restore(services.db)
        # No process is alive, so nothing need wait for a killed one's lease.
        await services.db.write(lambda tx: tx.exec(delete(Holder)), lock=())
        return services.namespace, await _verify_ledger(services) if check_ledger else "The ledger was not checked."


async def _verify_ledger(services: CoreServices) -> str:
    """The checksums then show that PostgreSQL has the same entries."""
    with ExitStack() as stack:
        advance, done = None, 0
        async for report in scan(services, LedgerScope(), None):
            advance = advance or stack.enter_context(_progress("Verifying the ledger", report.total))
            advance(report.entries - done)
            done = report.entries
        if fault := report.fault:
            raise CopyFailed(
                f"The ledger in SQLite does not verify, at step {fault.step} of the chain {fault.chain}. "
                f"{fault.detail}\nRestore a backup, or add --skip-ledger-check to move it as it is."
            )
    return f"The ledger is intact (entries: {report.entries:,})."


async def _fill_target(target: Postgres, tables: list[TableCopy], source: LockedDatabase, destination: str) -> None:
    def fill(location_sql: str, connection: Connection) -> None:
        _require_empty(connection)  # Now under the lock for which a starting service waits.
        upgrade(connection)
        driver: Any = connection.connection.dbapi_connection
        try:
            driver.run_async(partial(_copy_and_verify, tables))
        except BaseException:
            connection.invalidate()  # A rollback would wait for ever on a frozen server, or hide the error.
            raise
        # So that a dump that is taken before the first start is noticed when it is restored.
        with Transaction(connection) as tx:
            location.store_current(tx, location_sql)
            tx.flush()
        # Before the commit, so that no crash leaves two databases that can be started.
        source.mark_moved(destination)

    try:
        await target.exclusively(partial(fill, await target.read(location.postgres_expression)))
    except sqlite3.DatabaseError as error:
        raise CopyFailed(f"The SQLite database is damaged: {error}. Restore it from a backup.") from None
    except (*_POSTGRES_ERRORS, asyncio.CancelledError) as error:
        if source.is_marked:
            raise CommitUnclear(
                f"The copy was verified, but its commit was not confirmed: {_cause(error)}.\n"
                f"If {destination} has tables, it has everything: start the service on it, with the same keys.\n"
                f"If it has none, delete {source.path}.moved and run this again."
            ) from None
        if isinstance(error, asyncio.CancelledError):
            raise
        raise CopyFailed(f"The copy failed: {_cause(error)}.") from None


async def _copy_and_verify(tables: list[TableCopy], target: "asyncpg.Connection[Any]") -> None:
    total = sum(table.rows for table in tables)
    with _progress("Copying the rows", total) as advance:
        for table in tables:
            await table.send(target, advance)
    with _progress("Comparing the copy", total) as advance:
        for table in tables:
            if table.rows:
                # An empty table is left out, since plans that are made for no rows are slow once it has some.
                await target.execute(f'ANALYZE "{table.table.name}"')
            await table.verify(target)
            advance(table.rows)


def _show_result(tables: list[TableCopy], ledger: str, destination: str) -> None:
    rows = pluralize(sum(table.rows for table in tables), "row")
    show(one_line(f"Moved {rows} to {destination}."), "good")
    show(f"Every table's count and checksum match. {ledger}")
    for table in tables:
        for column, count in table.replaced.items():
            values = pluralize(count, "value")
            show(f"In {values} of {column}, characters that PostgreSQL cannot hold became U+FFFD.", "warn")


def _show_next_steps(settings: Settings, file: Path, namespace: str) -> None:
    if settings.encryption_keys:
        keys = ["2. Keep DEPUTIZE_ENCRYPTION_KEYS as it is."]
    else:
        keys = [
            "2. Set DEPUTIZE_ENCRYPTION_KEYS to the keys in the data folder. A new key would not open the data.",
            f'     export DEPUTIZE_ENCRYPTION_KEYS="$(paste -sd, {shlex.quote(str(key_file(settings)))})"',
        ]
    lines = [
        "",
        "Next, for every process, in its environment or its .env:",
        f"1. Set {_URL} to the URL of that database.",
        *keys,
        "3. For more than one process, set DEPUTIZE_REDIS_URL.",
        "Keep the other settings, and serve at the same public URL, which providers and gateway clients have stored.",
        f"Then run `{shell_command('doctor')}` and `{shell_command('serve')}`.",
        "",
    ]
    if any((stdio := stdio_folders.choose_root(settings, namespace)).glob("conn_*")):
        lines.append(f"Stdio servers' folders stay in {stdio}. On another machine, copy it into DEPUTIZE_STDIO_DIR.")
    if local.read(settings.data_dir):
        lines.append(
            "Commands such as `deputize run` now need DEPUTIZE_URL, DEPUTIZE_API_KEY and DEPUTIZE_USER. "
            f"The values that they used are in {settings.data_dir / local.FILE}."
        )
    lines.append(
        f"{file} is unchanged, and will not start while {file.name}.moved is beside it. "
        "Erasures no longer reach it, so delete it once PostgreSQL is backed up."
    )
    show("\n".join(lines))
