"""Record what a team's admins have made, and index each team's rows"""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    for table in ("accounts", "credentials", "gateway_grants", "invitations"):
        op.add_column(table, sa.Column("confined_to", sa.String(), nullable=True))
    for table in ("quotas", "rules"):
        op.add_column(table, sa.Column("by_team", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("credentials", sa.Column("maker_user_id", sa.String(), nullable=True))
    op.add_column("webhooks", sa.Column("owner_team_id", sa.String(), nullable=True))

    op.drop_index("ix_quotas_subject_metric_period", "quotas")
    op.create_index("ix_quotas_subject", "quotas", ["subject"])
    op.create_index("ix_webhooks_team", "webhooks", ["team"])
    op.drop_index("ix_users_team_id", "users")
    for table in ("accounts", "gateway_grants", "memories", "rules", "schedules", "users"):
        _index_where_set(table, "team_id", "id")
    _index_where_set("credentials", "team_id", "kind", "id")
    _index_where_set("credentials", "maker_user_id")
    _index_where_set("invitations", "confined_to", "id")
    _index_where_set("webhooks", "owner_team_id", "id")
    for column in ("position", "created_at"):
        _index_where_set("usage_records", "team_id", column, also=" AND position IS NOT NULL")


def _index_where_set(table: str, *columns: str, also: str = "") -> None:
    where = sa.text(f"{columns[0]} IS NOT NULL{also}")
    op.create_index("_".join(("ix", table, *columns)), table, list(columns), sqlite_where=where, postgresql_where=where)
