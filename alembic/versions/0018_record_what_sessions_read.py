"""Record what sessions read"""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

_INSERT_READS = """
WITH RECURSIVE roots (id, root_id) AS (
    SELECT id, id FROM sessions WHERE parent_run_id IS NULL
    UNION ALL
    SELECT sessions.id, roots.root_id FROM roots
    JOIN runs ON runs.session_id = roots.id JOIN sessions ON sessions.parent_run_id = runs.id)
INSERT INTO flow_reads (id, user_id, session_id, connection_id, tool, call_id, created_at, last_at)
"""
_READS_OF_CALLS = """
SELECT min(calls.id), calls.user_id, root_id, coalesce(connection_id, 'deputize'), tool, min(calls.id),
    min(calls.created_at), min(calls.created_at)
FROM calls JOIN roots ON roots.id = calls.session_id
WHERE attempts > 0 AND (connection_id IS NOT NULL OR tool NOT IN (
    'deputize.ask_user', 'deputize.remember', 'deputize.edit_memory', 'deputize.read_skill', 'deputize.read_result',
    'deputize.search_tools', 'deputize.run_code', 'deputize.write_file', 'deputize.edit_file', 'deputize.delete_file'))
GROUP BY calls.user_id, root_id, connection_id, tool
"""
_READS_OF_IMAGES = """
SELECT min(messages.id), user_id, root_id, 'deputize', 'deputize.input', NULL, min(created_at), min(created_at)
FROM messages JOIN roots ON roots.id = messages.session_id
WHERE entry LIKE '{"role":"user"%{"type":"image"%'
GROUP BY user_id, root_id
"""


def upgrade() -> None:
    op.create_table(
        "flow_addresses",
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("session_id", sa.String(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("call_id", sa.String(), nullable=True),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"], ["sessions.id"], name=op.f("fk_flow_addresses_session_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("user_id", "session_id", "key", "kind", name=op.f("pk_flow_addresses")),
    )
    with op.batch_alter_table("flow_addresses", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_flow_addresses_session_id_number"), ["session_id", "number"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_flow_addresses_user_id_kind_key"), ["user_id", "kind", "key"], unique=False
        )

    op.create_table(
        "flow_reads",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("session_id", sa.String(), nullable=True),
        sa.Column("credential_id", sa.String(), nullable=True),
        sa.Column("connection_id", sa.String(), nullable=False),
        sa.Column("tool", sa.Text(), nullable=False),
        sa.Column("call_id", sa.String(), nullable=True),
        sa.Column("turn", sa.String(), nullable=True),
        sa.Column("last_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"], ["sessions.id"], name=op.f("fk_flow_reads_session_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_flow_reads")),
    )
    with op.batch_alter_table("flow_reads", schema=None) as batch_op:
        batch_op.create_index(
            "ix_flow_reads_session_id_user_id",
            ["session_id", "user_id"],
            unique=False,
            sqlite_where=sa.text("session_id IS NOT NULL"),
            postgresql_where=sa.text("session_id IS NOT NULL"),
        )
        batch_op.create_index(
            batch_op.f("ix_flow_reads_user_id_credential_id"), ["user_id", "credential_id"], unique=False
        )

    op.create_table(
        "flow_texts",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("session_id", sa.String(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("last_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["session_id"], ["sessions.id"], name=op.f("fk_flow_texts_session_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_flow_texts")),
    )
    with op.batch_alter_table("flow_texts", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_flow_texts_session_id_last_at"), ["session_id", "last_at"], unique=False)
        batch_op.create_index(batch_op.f("ix_flow_texts_user_id"), ["user_id"], unique=False)

    op.add_column("approvals", sa.Column("new_hosts", sa.Text(), nullable=True))
    op.add_column("approvals", sa.Column("origins", sa.Text(), nullable=True))
    op.add_column("files", sa.Column("is_uploaded", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("memories", sa.Column("flow", sa.Text(), nullable=True))
    op.add_column("rules", sa.Column("after", sa.Text(), nullable=True))
    op.add_column("rules", sa.Column("host", sa.String(), nullable=True))

    # What stored sessions have taken in counts as read. A sub-agent's reads belong to the session at the top.
    for reads in (_READS_OF_CALLS, _READS_OF_IMAGES):
        op.execute(_INSERT_READS + reads)
