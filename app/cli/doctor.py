"""Checks a deployment's set-up without changing it: nothing is made or migrated, and trial writes are undone."""

import os
import tempfile
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import asyncpg
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, insert
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, select

from app.cli.checks import Check
from app.cli.doctor_providers import check_providers
from app.cli.inputs import misspelt_settings
from app.core import data_folder
from app.core.config import Config
from app.core.db.errors import as_unwritable
from app.core.db.migrations import alembic_config
from app.core.db.models import Deployment
from app.core.db.postgres import Postgres
from app.core.db.timeouts import Timeouts
from app.core.db.writability import probe_row
from app.core.deps import create_outbound, open_base_services
from app.core.errors import SetupError, Unavailable
from app.core.keyring import key_file, load_sealer
from app.core.outbound import Proxies
from app.core.outbound.dialer import Dialer, SystemResolver, tls_context
from app.core.queue.redis import find_program, open_redis
from app.core.settings import Settings
from app.policy.hooks import Hooks
from app.policy.service import load_options

_SPARE_BYTES = 1024 * 1024
_DATABASE_ERRORS = (OSError, ValueError, DBAPIError, Unavailable, asyncpg.PostgresError, asyncpg.InterfaceError)


@dataclass(frozen=True)
class _DatabaseState:
    revision: str | None = None
    deployment: Deployment | None = None


async def check_all() -> list[Check]:
    try:
        settings = Settings.load()
        await create_outbound(settings).aclose()
    except SetupError as error:
        return [Check("settings", "failed", f"{error}\nCorrect it in the environment or in .env.")]
    config_check, config = await _check_config(settings)
    database_check, state = await _check_database(settings)
    unreachable = "This needs the database."
    return [
        _check_settings(settings),
        await _check_egress(settings),
        config_check,
        database_check,
        _check_migrations(state) if state else Check("migrations", "skipped", unreachable),
        _check_keys(settings, state) if state else Check("keys", "skipped", unreachable),
        await _check_queue(settings),
        await _check_mail(settings),
        *await check_providers(settings, config),
    ]


def _check_settings(settings: Settings) -> Check:
    if warnings := misspelt_settings(settings.environ):
        return Check("settings", "warning", "\n".join(warnings))
    return Check("settings", "ok", f"The public URL is {settings.public_url}.")


async def _check_egress(settings: Settings) -> Check:
    """Connects to each proxy, and asks it for nothing."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        if settings.environ.get(name) and name not in os.environ:
            return Check("egress", "warning", f"{name} has no effect in .env. Set it in the process's environment.")
    try:
        tls_context()
    except OSError:
        return Check("egress", "failed", "SSL_CERT_FILE does not name a readable file of PEM certificates.")
    proxies, found = Proxies.read(settings.environ), []
    for scheme, proxy in (("HTTPS", proxies.https), ("Plain HTTP", proxies.http)):
        if proxy is None:
            found.append(f"{scheme} uses no proxy.")
            continue
        try:
            (await Dialer(None, SystemResolver()).connect_to_proxy(proxy)).close()
        except OSError as error:
            return Check("egress", "failed", f"At {proxy.address}, {error}. Start it, or correct {proxy.variable}.")
        found.append(f"{scheme} goes through {proxy.address} ({proxy.variable}).")
    if proxies.exceptions and (proxies.https or proxies.http):
        found.append(f"NO_PROXY: {', '.join(proxies.exceptions)}.")
    return Check("egress", "ok", " ".join(found))


async def _check_config(settings: Settings) -> tuple[Check, Config]:
    try:
        async with open_base_services(settings) as services, aclosing(Hooks(settings, services.config)):
            load_options(services.config)
    except SetupError as error:
        return Check("config", "failed", str(error)), Config()
    found = f"{settings.config} is valid. Listed servers: {len(services.config.servers)}."
    return Check(
        "config", "ok", found if settings.config else "DEPUTIZE_CONFIG is not set, and is optional."
    ), services.config


async def _check_database(settings: Settings) -> tuple[Check, _DatabaseState | None]:
    try:
        if settings.database_url and settings.on_postgres:
            async with aclosing(Postgres(settings.database_url, Timeouts.of(settings))) as postgres:
                state = await postgres.read(_read_state)
                if state.revision is None:
                    data_folder.refuse_empty_start(settings)
                return await postgres.read(partial(_check_postgres_writes, state)), state
        return _check_sqlite(settings)
    except SetupError as error:
        return Check("database", "failed", str(error)), None
    except _DATABASE_ERRORS as error:
        cause = str(getattr(error, "orig", error)) or "no answer"
        fix = "Start it, or correct DEPUTIZE_DATABASE_URL." if settings.on_postgres else "Restore it from a backup."
        return Check("database", "failed", f"It cannot be read: {cause}. {fix}"), None


def _check_sqlite(settings: Settings) -> tuple[Check, _DatabaseState | None]:
    data_folder.check_sqlite_start(settings)
    file = settings.sqlite_file
    nearest = next(each for each in (file, *file.parents) if os.access(each, os.F_OK))
    if not os.access(nearest, os.W_OK) or (nearest != file and not nearest.is_dir()):
        detail = f"{nearest} is not a place that this user can write to. Change that, or DEPUTIZE_DATA_DIR."
        return Check("database", "failed", detail), None
    if nearest != file:
        return Check("database", "ok", f"SQLite. The first start makes {file}."), _DatabaseState()
    try:
        _try_growing(file)
    except OSError as error:
        detail = f"{file} cannot grow: {error.strerror}. Free some space, or raise the quota or the limit on file size."
        return Check("database", "failed", detail), None
    return Check("database", "ok", f"SQLite, at {file}."), data_folder.query_read_only(file, _read_state)


def _try_growing(file: Path) -> None:
    """Raises if the database cannot grow. Writes past its size in a sparse temporary file in the same folder."""
    with tempfile.TemporaryFile(dir=file.parent) as scratch:
        scratch.seek(file.stat().st_size)
        scratch.write(os.urandom(_SPARE_BYTES))
        scratch.flush()
        os.fsync(scratch.fileno())


def _check_postgres_writes(state: _DatabaseState, connection: Connection) -> Check:
    if connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on":
        fix = "Point DEPUTIZE_DATABASE_URL at the primary, or turn default_transaction_read_only off."
        return Check("database", "failed", f"PostgreSQL is read-only, so nothing can be stored. {fix}")
    if state.revision == _revisions()[0]:
        connection.exec_driver_sql("BEGIN")
        try:
            connection.execute(insert(Deployment).values(probe_row().model_dump()))
        except DBAPIError as error:
            refusal = as_unwritable(error)
            return Check("database", "failed", refusal.detail if refusal else f"It cannot be written: {error.orig}.")
        finally:
            connection.exec_driver_sql("ROLLBACK")
    return Check("database", "ok", "PostgreSQL answers, and takes writes.")


def _read_state(connection: Connection) -> _DatabaseState:
    revision = MigrationContext.configure(connection).get_current_revision()
    return _DatabaseState(
        revision, Session(connection).exec(select(Deployment)).first() if revision in _revisions() else None
    )


def _revisions() -> list[str]:
    """The migrations that this version knows, newest first."""
    return [script.revision for script in ScriptDirectory.from_config(alembic_config()).walk_revisions()]


def _check_migrations(state: _DatabaseState) -> Check:
    known = _revisions()
    if state.revision == known[0]:
        return Check("migrations", "ok", f"The schema is the newest, {state.revision}.")
    if state.revision and state.revision not in known:
        return Check("migrations", "failed", f"Schema {state.revision} is from a newer Deputize. Upgrade this one.")
    found = f"The schema is {state.revision}, and not {known[0]}" if state.revision else "There is no schema yet"
    return Check("migrations", "warning", f"{found}. `deputize serve` or `deputize migrate` brings it up to date.")


def _check_keys(settings: Settings, state: _DatabaseState) -> Check:
    if state.revision and state.revision not in _revisions():
        return Check("keys", "skipped", "This needs a schema that this version knows.")
    file = None if settings.encryption_keys else key_file(settings)
    if file and state.deployment is None and not file.exists():
        return Check("keys", "ok", f"The first start makes {file}.")
    try:
        sealer = load_sealer(settings, state.deployment)
    except SetupError as error:
        return Check("keys", "failed", str(error))
    except OSError as error:
        return Check("keys", "failed", f"{file} cannot be read: {error.strerror}. Run as the service's user.")
    if file and file.stat().st_mode & 0o077:
        return Check("keys", "warning", f"Other users can read {file}. Give it mode 600.")
    fit = " They open the database." if state.deployment else ""
    return Check("keys", "ok", f"From {file or 'DEPUTIZE_ENCRYPTION_KEYS'}: {', '.join(sealer.key_ids)}.{fit}")


async def _check_mail(settings: Settings) -> Check:
    if settings.smtp_url is None:
        return Check("mail", "ok", "DEPUTIZE_SMTP_URL is not set, and is optional. No mail is sent.")
    from app.notices.smtp import NotSent, SmtpClient

    client = SmtpClient(settings)
    try:
        await client.check()
    except NotSent as error:
        return Check("mail", "failed", error.detail)
    finally:
        await client.close()
    found = f"{client.server.host}:{client.server.port} takes mail from {client.sender.address}."
    if client.server.tls == "off":
        return Check("mail", "warning", f"{found} With ?tls=off, the network can read it and any password.")
    return Check("mail", "ok", found)


async def _check_queue(settings: Settings) -> Check:
    if settings.redis_url:
        try:
            async with open_redis(settings) as redis:
                status: Literal["ok", "failed"] = "failed" if redis.fault else "ok"
                return Check("queue", status, redis.fault or "The Redis in DEPUTIZE_REDIS_URL takes writes.")
        except SetupError as error:
            return Check("queue", "failed", str(error))
    if settings.on_postgres:
        return Check("queue", "warning", "Replicas will not share live text or wake-ups. Set DEPUTIZE_REDIS_URL.")
    if program := find_program():
        return Check("queue", "ok", f"The service starts its own {program}.")
    return Check("queue", "warning", "It runs inside the process, on fakeredis. Install valkey-server to speed it up.")
