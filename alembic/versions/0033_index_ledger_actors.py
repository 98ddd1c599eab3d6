"""Index ledger actors"""

import re

import sqlalchemy as sa
from alembic import op

revision = "0033"
down_revision = "0032"

_ACTOR = re.compile(r'"actor":"([^"]*)"')
_NEXT_ENTRIES = sa.text("""
    SELECT id, line FROM ledger_entries
    WHERE id > :after AND (
        kind = 'actor.appended'
        OR line NOT LIKE '%"actor":"' || coalesce(user_id, '') || '"%'
            AND line NOT LIKE '%"actor":"' || coalesce(run_id, '') || '"%'
    )
    ORDER BY id LIMIT 1000
""")


def upgrade() -> None:
    actors = op.create_table(
        "ledger_actors",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("actor", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_ledger_actors"),
    )
    after = ""
    while entries := op.get_bind().execute(_NEXT_ENTRIES, {"after": after}).all():
        # A damaged line is left for a scan to report.
        op.bulk_insert(
            actors, [{"id": id, "actor": found[1]} for id, line in entries if (found := _ACTOR.search(line))]
        )
        after = entries[-1].id
    op.create_index("ix_ledger_actors_actor_id", "ledger_actors", ["actor", "id"])
