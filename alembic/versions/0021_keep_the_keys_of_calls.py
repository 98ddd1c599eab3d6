"""Keep the idempotency keys of calls for longer than a day"""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.add_column(
        "idempotency_records", sa.Column("is_of_call", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.execute("UPDATE idempotency_records SET is_of_call = true WHERE object_id LIKE 'call%'")
    op.drop_index(op.f("ix_idempotency_records_created_at"), "idempotency_records")
    op.create_index(
        op.f("ix_idempotency_records_is_of_call_created_at"), "idempotency_records", ["is_of_call", "created_at"]
    )
