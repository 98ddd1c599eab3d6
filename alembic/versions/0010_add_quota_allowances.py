"""Add quota allowances"""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "quota_allowances",
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("team_id", sa.String(), nullable=True),
        sa.Column("remaining", sa.Integer(), nullable=False),
        sa.Column("access_version", sa.String(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("user_id", name=op.f("pk_quota_allowances")),
    )
    with op.batch_alter_table("quota_allowances", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_quota_allowances_team_id"), ["team_id"], unique=False)
