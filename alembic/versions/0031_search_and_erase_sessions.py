"""Search and erase sessions"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0031"
down_revision = "0030"

_ADD = "INSERT INTO session_words_fts (rowid, words) VALUES (NEW.number, NEW.words);"
_REMOVE = "INSERT INTO session_words_fts (session_words_fts, rowid, words) VALUES ('delete', OLD.number, OLD.words);"
_FULL_TEXT_INDEX = {
    "sqlite": [
        "CREATE VIRTUAL TABLE session_words_fts USING fts5(words, content=session_words, content_rowid=number, "
        "detail=none, columnsize=0, tokenize=\"ascii tokenchars '_'\")",
        f"CREATE TRIGGER session_words_added AFTER INSERT ON session_words BEGIN {_ADD} END",
        f"CREATE TRIGGER session_words_deleted AFTER DELETE ON session_words BEGIN {_REMOVE} END",
        "CREATE TRIGGER session_words_changed AFTER UPDATE ON session_words WHEN OLD.words <> NEW.words "
        f"BEGIN {_REMOVE} {_ADD} END",
    ],
    "postgresql": [
        "ALTER TABLE session_words ADD COLUMN fts tsvector "
        "GENERATED ALWAYS AS (array_to_tsvector(string_to_array(words, ' '))) STORED",
        "CREATE INDEX session_words_fts ON session_words USING gin (fts) WITH (gin_pending_list_limit = 512)",
    ],
}
_LAST_ACTIVITY = (
    "coalesce((SELECT coalesce(finished_at, runs.created_at) FROM runs WHERE runs.id = latest_run_id), created_at)"
)
_MICROSECONDS_IN_HEX = {
    "sqlite": f"printf('%014x', strftime('%s', substr({_LAST_ACTIVITY}, 1, 19)) * 1000000 "
    f"+ substr({_LAST_ACTIVITY}, 21, 6))",
    "postgresql": f"lpad(to_hex(CAST(extract(epoch FROM {_LAST_ACTIVITY}) * 1000000 AS bigint)), 14, '0')",
}
_deliveries = sa.table("webhook_deliveries", *map(sa.column, ("id", "event", "subject_id")))


def upgrade() -> None:
    _mark_sessions_for_indexing()
    op.create_table(
        "session_words",
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("session_id", sa.String(), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("change", sa.String(), nullable=False),
        sa.Column("length", sa.Integer(), nullable=False),
        sa.Column("words", sa.Text(), nullable=False),
        sa.Column("positions", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["session_id"], ["sessions.id"], "fk_session_words_session_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("number", name="pk_session_words"),
        sa.UniqueConstraint("session_id", name="uq_session_words_session_id"),
    )
    op.create_index("ix_session_words_user_id", "session_words", ["user_id"])
    for statement in _FULL_TEXT_INDEX[op.get_bind().dialect.name]:
        op.execute(statement)

    op.create_table(
        "erased_sessions",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_erased_sessions"),
    )
    op.create_index("ix_erased_sessions_user_id", "erased_sessions", ["user_id"])
    op.create_index("ix_idempotency_records_object_id", "idempotency_records", ["object_id"])
    op.add_column("calls", sa.Column("erased_at", sa.DateTime(timezone=True), nullable=True))
    _name_the_subjects_of_deliveries()


def _index_where_set(table: str, column: str, *then: str) -> None:
    is_set, name = sa.text(f"{column} IS NOT NULL"), "_".join(("ix", table, column, *then))
    op.create_index(name, table, [column, *then], sqlite_where=is_set, postgresql_where=is_set)


def _mark_sessions_for_indexing() -> None:
    op.add_column("sessions", sa.Column("activity_id", sa.String(), server_default="", nullable=False))
    op.add_column("sessions", sa.Column("unindexed_change", sa.String(), nullable=True))
    activity = f"'act_' || {_MICROSECONDS_IN_HEX[op.get_bind().dialect.name]} || substr(id, 20)"
    op.execute(f"UPDATE sessions SET activity_id = {activity}, unindexed_change = id")
    op.create_index("ix_sessions_activity_id", "sessions", ["activity_id"])
    op.create_index("ix_sessions_user_id_activity_id", "sessions", ["user_id", "activity_id"])
    _index_where_set("sessions", "team", "activity_id")
    _index_where_set("sessions", "unindexed_change")
    is_set = sa.text("unindexed_change IS NOT NULL")
    for owner in ("user_id", "team"):
        name = f"ix_sessions_{owner}_unindexed_change"
        op.create_index(name, "sessions", [owner, "unindexed_change"], sqlite_where=is_set, postgresql_where=is_set)


def _name_the_subjects_of_deliveries() -> None:
    """In Python, since PostgreSQL's JSON functions refuse an escaped NUL."""
    op.add_column("webhook_deliveries", sa.Column("subject_id", sa.String(), nullable=True))
    connection, last = op.get_bind(), ""
    page = sa.select(_deliveries.c.id, _deliveries.c.event).order_by(_deliveries.c.id).limit(100)
    name = _deliveries.update().where(_deliveries.c.id == sa.bindparam("delivery"))
    while rows := connection.execute(page.where(_deliveries.c.id > last)).all():
        events = ((id, json.loads(event)) for id, event in rows)
        subjects = [
            {"delivery": id, "subject_id": event.get("session_id") or event.get("data", {}).get("call_id")}
            for id, event in events
        ]
        connection.execute(name, subjects)
        last = rows[-1].id
    _index_where_set("webhook_deliveries", "subject_id")
