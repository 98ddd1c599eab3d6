"""Index the metadata of calls, runs, sessions, approvals and usage records"""

import sqlalchemy as sa
from alembic import op

revision = "0029"
down_revision = "0028"

_TABLES = ("calls", "runs", "sessions", "approvals", "usage_records")
_INSERT = "INSERT INTO metadata_entries (table_name, key, value, row_id)"
_IS_INDEXED = "entry.key <> 'gateway'"


def _add(table: str, each: str) -> str:
    return (
        f"{_INSERT} SELECT {table}, entry.key, entry.value, NEW.id FROM {each}(NEW.meta) AS entry WHERE {_IS_INDEXED};"
    )


def _remove(table: str, each: str) -> str:
    return (
        f"DELETE FROM metadata_entries WHERE table_name = {table} AND row_id = OLD.id "
        f"AND (key, value) IN (SELECT entry.key, entry.value FROM {each}(OLD.meta) AS entry);"
    )


def upgrade() -> None:
    op.create_table(
        "metadata_entries",
        *(sa.Column(name, sa.String(), nullable=False) for name in ("table_name", "key", "value", "row_id")),
        sa.PrimaryKeyConstraint("table_name", "key", "value", "row_id", name="pk_metadata_entries"),
        sqlite_with_rowid=False,
    )
    on_postgres = op.get_bind().dialect.name == "postgresql"
    each = "json_each_text" if on_postgres else "json_each"
    has_keys = (
        "CAST({0}.meta AS jsonb) - 'gateway'" if on_postgres else "json_remove({0}.meta, '$.gateway')"
    ) + " <> '{{}}'"
    if on_postgres:
        op.execute(
            "CREATE OR REPLACE FUNCTION index_metadata() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
            f"IF TG_OP <> 'INSERT' THEN {_remove('TG_ARGV[0]', each)} END IF; "
            f"IF TG_OP <> 'DELETE' THEN {_add('TG_ARGV[0]', each)} END IF; "
            "RETURN NULL; END $$"
        )
    for table in _TABLES:
        op.execute(
            f"{_INSERT} SELECT '{table}', entry.key, entry.value, {table}.id "
            f"FROM {table}, {each}({table}.meta) AS entry WHERE {_IS_INDEXED}"
        )
        add, remove = _add(f"'{table}'", each), _remove(f"'{table}'", each)
        for name, event, condition, body in (
            ("insert", "INSERT", has_keys.format("NEW"), add),
            ("update", "UPDATE OF meta", "CAST(NEW.meta AS text) <> CAST(OLD.meta AS text)", remove + add),
            ("delete", "DELETE", has_keys.format("OLD"), remove),
        ):
            action = f"EXECUTE FUNCTION index_metadata('{table}')" if on_postgres else f"BEGIN {body} END"
            op.execute(
                f"CREATE TRIGGER {table}_metadata_{name} AFTER {event} ON {table} "
                f"FOR EACH ROW WHEN ({condition}) {action}"
            )
