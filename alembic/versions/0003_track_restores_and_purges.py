"""Track restores and purges"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "database_location",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("parts", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_database_location")),
    )
    op.create_table(
        "restores",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("feed_position", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_restores")),
    )
    op.add_column("calls", sa.Column("restored_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("runs", sa.Column("restored_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("usage_records", sa.Column("feed_batch", sa.String(), nullable=True))
    op.add_column("erasures", sa.Column("purged_at", sa.DateTime(timezone=True), nullable=True))
    if op.get_bind().dialect.name == "postgresql":
        op.alter_column("events", "run_step", type_=sa.BigInteger())  # SQLite's integers have 64 bits already.
