"""Give gateway clients tasks"""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.create_table(
        "gateway_tasks",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("user_id", sa.String(), nullable=False),
        sa.Column("credential_id", sa.String(), nullable=False),
        sa.Column("is_repeat", sa.Boolean(), nullable=False),
        sa.Column("is_cancelled", sa.Boolean(), nullable=False),
        sa.Column("link_shown", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_gateway_tasks")),
    )
    op.create_index("ix_gateway_tasks_user_id_credential_id_id", "gateway_tasks", ["user_id", "credential_id", "id"])
