"""Drop unused index entries"""

import sqlalchemy as sa
from alembic import op

revision = "0035"
down_revision = "0034"


def upgrade() -> None:
    op.drop_index("ix_calls_let_in", "calls")
    name, is_fed = "ix_usage_records_user_id_position", sa.text("position IS NOT NULL")
    op.drop_index(name, "usage_records")
    op.create_index(name, "usage_records", ["user_id", "position"], sqlite_where=is_fed, postgresql_where=is_fed)
