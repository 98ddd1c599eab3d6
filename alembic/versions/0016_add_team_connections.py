"""Add team connections"""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("users", sa.Column("joined_names_version", sa.Integer(), server_default="0", nullable=False))
    op.add_column("oauth_flows", sa.Column("started_by", sa.String(), nullable=True))
