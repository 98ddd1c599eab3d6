"""Recheck rejected credentials"""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("connections", sa.Column("recheck_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("connections", sa.Column("rechecks", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("connections", sa.Column("recovered_at", sa.DateTime(timezone=True), nullable=True))
    is_set = sa.text("recheck_at IS NOT NULL")
    op.create_index(
        "ix_connections_recheck_at", "connections", ["recheck_at"], sqlite_where=is_set, postgresql_where=is_set
    )

    # A later error may have replaced the reason, so only a known refusal leaves a connection out.
    schedule = sa.text(
        """UPDATE connections SET recheck_at = :now
        WHERE (
            'needs_authorization' IN (status, enables_as)
            AND ("grant" IS NOT NULL OR auth_type <> 'oauth')
            AND COALESCE(last_error, '') NOT LIKE '%invalid_grant%'
            AND COALESCE(last_error, '') NOT LIKE '%"client_rejected"%'
        ) OR ('connected' IN (status, enables_as) AND wanted_scopes IS NOT NULL)"""
    )
    op.execute(schedule.bindparams(sa.bindparam("now", datetime.now(UTC), sa.DateTime(timezone=True))))
