"""Share agents, skills and approvals with a team"""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.add_column("agents", sa.Column("author_id", sa.String(), nullable=True))
    op.add_column("agent_versions", sa.Column("team_id", sa.String(), nullable=True))
    op.add_column("skills", sa.Column("team_id", sa.String(), nullable=True))
    op.add_column("skills", sa.Column("author_id", sa.String(), nullable=True))
    op.add_column("approvals", sa.Column("request", sa.Text(), nullable=True))
    op.add_column("credentials", sa.Column("author_ids", sa.Text(), nullable=True))
    op.add_column("events", sa.Column("approver_team_id", sa.String(), nullable=True))
    op.add_column("events", sa.Column("team_step", sa.BigInteger(), nullable=True))

    # A user's skill kept the name of the team in which it was saved. It now moves with its user.
    op.execute(
        "UPDATE skills SET team_id = users.team_id, team = users.team FROM users WHERE users.id = skills.user_id"
    )

    for table in ("agents", "agent_versions", "skills"):
        _index_where_set(table, "team_id")
    _index_where_set("agent_references", "target_id")
    _index_where_set("events", "approver_team_id", "team_step", unique=True)


def _index_where_set(table: str, *columns: str, unique: bool = False) -> None:
    is_set, name = sa.text(f"{columns[0]} IS NOT NULL"), "_".join(("ix", table, *columns))
    op.create_index(name, table, columns, unique=unique, sqlite_where=is_set, postgresql_where=is_set)
