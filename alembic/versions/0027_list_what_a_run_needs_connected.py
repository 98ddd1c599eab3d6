"""List what a run needs connected"""

import json
from datetime import UTC

import sqlalchemy as sa
from alembic import op

revision = "0027"
down_revision = "0026"

_runs = sa.table(
    "runs",
    *map(sa.column, ("id", "user_id", "status", "parked_on", "connection_wait")),
    sa.column("parked_until", sa.DateTime(timezone=True)),
)
_connections = sa.table("connections", sa.column("id"), sa.column("user_id"))


def upgrade() -> None:
    op.add_column("runs", sa.Column("connection_wait", sa.Text(), nullable=True))
    # A run used to park on the id of the one connection that it waited for.
    waiting = sa.select(*_runs.c["id", "user_id", "parked_on", "parked_until"], _connections.c.user_id).where(
        _runs.c.status == "awaiting_authorization", _runs.c.parked_on == _connections.c.id
    )
    for id, user_id, connection_id, until, owner_id in op.get_bind().execute(waiting).all():
        item = {"connection_id": connection_id, "needs_team_admin": owner_id != user_id}
        wait = json.dumps({"until": until.replace(tzinfo=until.tzinfo or UTC).isoformat(), "items": [item]})
        op.execute(_runs.update().where(_runs.c.id == id).values(parked_on=f"connect_{user_id}", connection_wait=wait))
