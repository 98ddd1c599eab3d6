"""Index the metadata of usage records"""

from alembic import op

revision = "0035"
down_revision = "0034"

_INSERT = "INSERT INTO metadata_entries (table_name, key, value, row_id) SELECT 'usage_records', entry.key, entry.value"
_ADD = f"{_INSERT}, NEW.id FROM json_each(NEW.meta) AS entry;"
_REMOVE = (
    "DELETE FROM metadata_entries WHERE table_name = 'usage_records' AND row_id = OLD.id "
    "AND (key, value) IN (SELECT entry.key, entry.value FROM json_each(OLD.meta) AS entry);"
)


def upgrade() -> None:
    on_postgres = op.get_bind().dialect.name == "postgresql"
    each = "json_each_text" if on_postgres else "json_each"
    op.execute(
        f"{_INSERT}, usage_records.id FROM usage_records, {each}(usage_records.meta) AS entry "
        "WHERE CAST(usage_records.meta AS text) <> '{}'"
    )
    for name, event, condition, body in (
        ("insert", "INSERT", "CAST(NEW.meta AS text) <> '{}'", _ADD),
        ("update", "UPDATE OF meta", "CAST(NEW.meta AS text) <> CAST(OLD.meta AS text)", _REMOVE + _ADD),
        ("delete", "DELETE", "CAST(OLD.meta AS text) <> '{}'", _REMOVE),
    ):
        action = "EXECUTE FUNCTION index_metadata('usage_records')" if on_postgres else f"BEGIN {body} END"
        op.execute(
            f"CREATE TRIGGER usage_records_metadata_{name} AFTER {event} ON usage_records "
            f"FOR EACH ROW WHEN ({condition}) {action}"
        )
