"""Store listed servers"""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "servers",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("team_id", sa.String(), nullable=True),
        sa.Column("team", sa.String(), nullable=True),
        sa.Column("team_ids", sa.Text(), nullable=True),
        sa.Column("settings", sa.Text(), nullable=True),
        sa.Column("revision", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_servers")),
    )
    with op.batch_alter_table("servers", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_servers_team_id_name"), ["team_id", "name"], unique=True)

    with op.batch_alter_table("connections", schema=None) as batch_op:
        batch_op.add_column(sa.Column("server_id", sa.String(), nullable=True))
        batch_op.create_index(
            "ix_connections_server_id",
            ["server_id"],
            unique=False,
            sqlite_where=sa.text("server_id IS NOT NULL"),
            postgresql_where=sa.text("server_id IS NOT NULL"),
        )

    with op.batch_alter_table("oauth_revocations", schema=None) as batch_op:
        batch_op.add_column(sa.Column("server_id", sa.String(), nullable=True))

    with op.batch_alter_table("rules", schema=None) as batch_op:
        batch_op.add_column(sa.Column("server_id", sa.String(), nullable=True))
        batch_op.add_column(sa.Column("server_url", sa.String(), nullable=True))
