from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from app.core.errors import SetupError

_PACKAGE = Path(__file__).parents[2]


def alembic_config(connection: Connection | None = None) -> Config:
    installed = _PACKAGE / "alembic"
    scripts = installed if installed.is_dir() else _PACKAGE.parent / "alembic"
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config


@cache
def _scripts() -> ScriptDirectory:
    """Reading them runs every migration's module."""
    return ScriptDirectory.from_config(alembic_config())


def is_outdated(connection: Connection) -> bool:
    """False for an empty database too."""
    current = MigrationContext.configure(connection).get_current_revision()
    return current is not None and current != _scripts().get_current_head()


def upgrade(connection: Connection) -> None:
    """Brings the schema up to date. The caller holds a lock, so replicas that start together migrate once."""
    scripts = _scripts()
    current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current not in {script.revision for script in scripts.walk_revisions()}:
        raise SetupError(f"The database is at schema {current}, from a newer Deputize. Upgrade this one to open it.")
    if current != scripts.get_current_head():
        command.upgrade(alembic_config(connection), "head")
