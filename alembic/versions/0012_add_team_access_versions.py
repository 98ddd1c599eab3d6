"""Add team access versions"""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("teams", sa.Column("access_version", sa.String(), server_default="", nullable=False))
