"""Add agent drafts and schedule health"""

import sqlalchemy as sa
from alembic import op

revision = "0032"
down_revision = "0031"


def upgrade() -> None:
    op.add_column("agents", sa.Column("last_version", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("agents", sa.Column("draft_version", sa.Integer(), nullable=True))
    op.execute("UPDATE agents SET last_version = version")

    op.add_column("agent_versions", sa.Column("draft", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("agent_versions", sa.Column("based_on", sa.Integer(), nullable=True))
    op.add_column("agent_versions", sa.Column("bindings", sa.Text(), nullable=True))

    op.add_column("schedules", sa.Column("agent_version", sa.Integer(), nullable=True))
    op.add_column("schedules", sa.Column("problem", sa.Text(), nullable=True))
    op.add_column("schedules", sa.Column("recheck_at", sa.DateTime(timezone=True), nullable=True))
    op.execute("UPDATE schedules SET recheck_at = created_at")

    for table, column, *then in (
        ("runs", "agent_id", "agent_version"),
        ("schedules", "agent_id"),
        ("schedules", "recheck_at"),
    ):
        is_set, name = sa.text(f"{column} IS NOT NULL"), "_".join(("ix", table, column, *then))
        op.create_index(name, table, [column, *then], sqlite_where=is_set, postgresql_where=is_set)
