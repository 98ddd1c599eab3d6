"""Index the approvals that a team decides by their status"""

from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.create_index("ix_approvals_approver_team_id_status_id", "approvals", ["approver_team_id", "status", "id"])
