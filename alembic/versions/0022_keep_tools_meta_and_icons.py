"""Keep tools' `_meta` and icons"""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.add_column("tools", sa.Column("unpinned", sa.Text(), nullable=True))
