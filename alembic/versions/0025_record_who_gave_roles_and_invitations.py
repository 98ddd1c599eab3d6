"""Record who gave roles and invitations, and keep deleted servers until their grants are revoked"""

import sqlalchemy as sa
from alembic import op

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    op.add_column("users", sa.Column("role_set_by", sa.String(), nullable=False, server_default="operator"))
    op.add_column("invitations", sa.Column("maker_key_id", sa.String(), nullable=True))
    op.add_column("invitations", sa.Column("maker_user_id", sa.String(), nullable=True))
    op.add_column("connection_names", sa.Column("former_team_id", sa.String(), nullable=True))
    op.create_table(
        "deleted_servers",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("settings", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deleted_servers")),
    )
