"""Follow upstream tasks"""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.create_table(
        "upstream_tasks",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("call_id", sa.String(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("connection_id", sa.String(), nullable=False),
        sa.Column("flow_session_id", sa.String(), nullable=True),
        sa.Column("handle", sa.Text(), nullable=False),
        sa.Column("process_id", sa.String(), nullable=False),
        sa.Column("poll_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("answered", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_upstream_tasks")),
    )
    for column in ("call_id", "connection_id", "poll_at", "user_id"):
        op.create_index(f"ix_upstream_tasks_{column}", "upstream_tasks", [column])
    op.add_column("calls", sa.Column("progress", sa.Text(), nullable=True))
