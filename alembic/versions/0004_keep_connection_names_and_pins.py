"""Keep connection names and pins

Each connection's present name becomes version 0 of its user's names. Stored rules, tool lists and plans carry no
version, which reads as 0, so each name in them means the connection that has it now.
"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "connection_names",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("connection_id", sa.String(), nullable=True),
        sa.Column("name", sa.String(), nullable=True),
        sa.Column("server", sa.String(), nullable=True),
        sa.Column("url", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_connection_names")),
    )
    op.create_index("ix_connection_names_user_id_version_id", "connection_names", ["user_id", "version", "id"])
    op.execute(
        "INSERT INTO connection_names (id, created_at, user_id, version, connection_id, name) "
        "SELECT 'name_' || substr(id, 6), created_at, user_id, 0, id, name FROM connections"
    )
    op.add_column("rules", sa.Column("names_version", sa.Integer(), server_default="0", nullable=False))
    op.add_column("agents", sa.Column("names_versions", sa.Text(), nullable=True))

    op.create_table(
        "kept_pins",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("server", sa.String(), nullable=False),
        sa.Column("url", sa.Text(), nullable=True),
        sa.Column("digests", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_kept_pins")),
    )
    op.create_index("ix_kept_pins_user_id", "kept_pins", ["user_id"])
