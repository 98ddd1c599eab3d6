"""Creates and erases the private folder of each stdio connection on this machine, and of each member of a team's."""

import asyncio
import fcntl
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import structlog
from sqlmodel import Session, col, select

from app.auth.models import User
from app.connections.deps import ConnectionServices
from app.connections.models import Connection
from app.core.errors import Unavailable
from app.core.settings import Settings

log = structlog.get_logger()

_IDS_PER_QUERY = 500


def choose_root(settings: Settings, namespace: str) -> Path:
    """By default, next to the data folder and not inside it, since that holds the keys."""
    data = settings.data_dir
    beside, inside = data.parent / f"{data.name}-stdio", data / "stdio"
    may_write = os.access(next(folder for folder in (beside, *beside.parents) if os.access(folder, os.F_OK)), os.W_OK)
    default = beside if may_write and not os.access(inside, os.F_OK) else inside
    # Each deployment erases the folders that its database does not know, so no two may share a root.
    return (settings.stdio_dir or default) / namespace


def home_of(services: ConnectionServices, connection_id: str, member_id: str | None = None) -> Path:
    return services.stdio_root / (f"{connection_id}.{member_id}" if member_id else connection_id)


@asynccontextmanager
async def reserved(services: ConnectionServices, connection_id: str) -> AsyncIterator[None]:
    """Creates the folder of a connection that is being probed, and erases it unless the connection is stored."""
    try:
        lock = _make_locked(home_of(services, connection_id))
    except OSError as error:
        log.error("cannot make a stdio server's folder", root=str(services.stdio_root), cause=error.strerror)
        detail = f"The server's private folder cannot be made: {error.strerror}."
        raise Unavailable("stdio_dir_unusable", f"{detail} Ask the operator to check DEPUTIZE_STDIO_DIR.") from None
    try:
        yield
    finally:
        os.close(lock)
        await erase_if_orphaned(services, connection_id)


def _make_locked(home: Path) -> int:
    """The lock tells other processes that the probe still runs. The system releases it if we crash."""
    home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=home.parent))
    lock = os.open(draft, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH)
        draft.rename(home)
    except OSError:
        os.close(lock)
        raise
    return lock


async def erase_if_orphaned(services: ConnectionServices, connection_id: str, member_id: str | None = None) -> None:
    """If the database is unavailable, this is left to `erase_orphans`."""
    home = home_of(services, connection_id, member_id)
    with suppress(Unavailable):
        # In this order, since a new connection is stored before its lock is released.
        if _exists_unlocked(home) and len(await services.db.read(partial(_orphaned, [home.name]))) == 1:
            await asyncio.to_thread(_erase, home)


async def erase_orphans(services: ConnectionServices, *, prefix: str = "conn_") -> None:
    """Erases what a crash or a missed message left, and what a server wrote after its folder was erased."""
    names = await asyncio.to_thread(lambda: [home.name for home in services.stdio_root.glob(f"{prefix}*")])
    for start in range(0, len(names), _IDS_PER_QUERY):
        for ids in await services.db.read(partial(_orphaned, names[start : start + _IDS_PER_QUERY])):
            await erase_if_orphaned(services, *ids)


def _orphaned(names: Sequence[str], session: Session) -> list[tuple[str, str]]:
    """The connection id and member id of each folder whose connection is gone, or whose member has left its team."""
    folders = [name.partition(".")[::2] for name in names]
    stored = select(Connection.id, Connection.user_id).where(col(Connection.id).in_({id for id, _ in folders}))
    owner_of, team_of = dict(session.exec(stored).all()), {}
    if member_ids := {id for _, id in folders if id}:
        members = select(User.id, User.team_id).where(col(User.id).in_(member_ids), ~col(User.erasing))
        team_of = dict(session.exec(members).all())
    return [
        (id, member_id)
        for id, member_id in folders
        if id not in owner_of or (member_id and team_of.get(member_id) != owner_of[id])
    ]


def _exists_unlocked(home: Path) -> bool:
    try:
        descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return os.path.lexists(home)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


def _erase(home: Path) -> None:
    """Removes links, and never their targets. A failure is logged, and retried by `erase_orphans`."""
    with suppress(OSError, RecursionError):
        if home.is_symlink() or not home.is_dir():
            home.unlink()
        else:
            _make_writable(home)
            shutil.rmtree(home, ignore_errors=True)
    if os.path.lexists(home):
        log.warning("a stdio server's folder is not yet erased", folder=str(home))


def _make_writable(home: Path) -> None:
    """Package caches hold read-only folders, whose files cannot be removed."""
    home.chmod(0o700)
    for parent, names, _ in os.walk(home):
        for folder in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not folder.is_symlink():
                    folder.chmod(0o700)
