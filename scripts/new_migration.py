"""Writes the migration that takes the schema to what the models declare. Usage: new_migration.py MESSAGE"""

import re
import sys
from pathlib import Path

from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine

import app.tables  # noqa: F401  Declares every table.
from app.core.db.migrations import alembic_config, upgrade


def main(message: str) -> None:
    with create_engine("sqlite://").begin() as connection:
        upgrade(connection)
        config = alembic_config(connection)
        config.attributes["autogenerate"] = True
        number = int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1
        script = command.revision(config, message, autogenerate=True, rev_id=f"{number:04}")
    path = Path(script.path)
    path.write_text(re.sub(r" *# ### .*\n", "", path.read_text()))


if __name__ == "__main__":
    main(sys.argv[1])
