"""Record who asked for work"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "withdrawals",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_by", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_withdrawals")),
    )
    for table in ("runs", "calls"):
        op.add_column(table, sa.Column("credential_id", sa.String(), nullable=True))
        op.add_column(table, sa.Column("key_id", sa.String(), nullable=True))
        op.add_column(table, sa.Column("client", sa.Text(), nullable=True))
    op.add_column("calls", sa.Column("approval_details", sa.Text(), nullable=True))
    op.add_column("approvals", sa.Column("server", sa.String(), nullable=True))
    op.add_column("approvals", sa.Column("tool_description", sa.Text(), nullable=True))
    op.add_column("approvals", sa.Column("client", sa.Text(), nullable=True))
    op.add_column("approvals", sa.Column("outcome", sa.String(), nullable=True))
    op.add_column("gateway_tokens", sa.Column("predecessor_id", sa.String(), nullable=True))
    op.add_column("gateway_tokens", sa.Column("superseded_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("idempotency_records", sa.Column("caller_digest", sa.String(), nullable=True))

    _name_gateway_callers()
    _bind_uncollected_outcomes()
    _describe_approvals()
    _link_refresh_tokens()


def _execute(statement: str, **values: object) -> sa.CursorResult:
    return op.get_bind().execute(sa.text(statement), values)


def _paged(query: str) -> Iterator[sa.Row]:
    """For a query that selects and orders by an `id` over `:after`."""
    after = ""
    while rows := _execute(f"{query} LIMIT 500", after=after).all():
        yield from rows
        after = rows[-1].id


def _name_gateway_callers() -> None:
    """Version 1 kept the caller only for a gateway call, in its metadata."""
    calls = """SELECT id, user_id, finished_at, CAST(meta AS TEXT) AS meta FROM calls
        WHERE id > :after AND run_id IS NULL AND (approval_id IS NOT NULL OR finished_at IS NULL) ORDER BY id"""
    for call in _paged(calls):
        if (id := json.loads(call.meta).get("gateway")) is None or not id.isprintable():
            continue
        key_id, client, is_revoked = _caller(id, call.user_id)
        _execute(
            "UPDATE calls SET credential_id = :credential_id, key_id = :key_id, client = :client WHERE id = :id",
            id=call.id,
            credential_id=id,
            key_id=key_id,
            client=client and json.dumps(client),
        )
        if is_revoked and call.finished_at is None:
            _execute(
                """INSERT INTO withdrawals (id, created_at, revoked_by) VALUES (:id, CURRENT_TIMESTAMP, :by)
                ON CONFLICT DO NOTHING""",
                id=id,
                by=json.dumps({"id": "deputize", "kind": "system"}),
            )


def _caller(id: str, user_id: str) -> tuple[str | None, dict[str, Any] | None, bool]:
    """The key behind it, how it is shown, and whether it was revoked. Metadata could name another user's."""
    if id.startswith("client_"):
        grants = "SELECT client_name FROM gateway_grants WHERE id = :id AND user_id = :user_id"
        name = _execute(grants, id=id, user_id=user_id).scalar()
        is_gone = _execute("SELECT 1 FROM gateway_grants WHERE id = :id", id=id).first() is None
        return None, {"id": id, "kind": "gateway", "name": name}, is_gone
    if id.startswith("jwt_"):
        return None, {"id": id, "kind": "jwt", "name": None}, False
    credentials = "SELECT * FROM credentials WHERE id = :id AND (user_id IS NULL OR user_id = :user_id)"
    credential = key = _execute(credentials, id=id, user_id=user_id).first()
    if credential is None:
        return None, None, False
    while key is not None and key.kind not in ("service", "user"):
        key = _execute(credentials, id=key.maker_id, user_id=user_id).first()
    kind = "key" if key is credential else credential.kind
    client = {"id": key.id if key else id, "kind": kind, "name": (key.name or None) if key else None}
    return key.id if key else None, client, credential.revoked_at is not None


def _bind_uncollected_outcomes() -> None:
    """Their ids now cover the caller too. Left as they were, a client's repeat would make a second write."""
    rows = "SELECT u.id, CAST(c.meta AS TEXT) AS meta FROM gateway_uncollected u JOIN calls c ON c.id = u.call_id"
    for row in _execute(rows).all():
        new = hashlib.sha256(f"{row.id} {json.loads(row.meta).get('gateway')}".encode()).hexdigest()
        _execute("UPDATE gateway_uncollected SET id = :new WHERE id = :old", old=row.id, new=new)


def _describe_approvals() -> None:
    """The description is known only while we have the definition that was asked about."""
    approvals = """SELECT a.id, a.call_id, a.status, c.client,
            CASE WHEN c.finished_at IS NOT NULL THEN c.status END AS outcome,
            CASE WHEN c.built_in IS NOT NULL THEN 'deputize' ELSE k.server END AS server,
            (SELECT MIN(CASE WHEN t.digest = a.tool_digest THEN t.definition ELSE t.accepted END) FROM tools t
                WHERE t.connection_id = k.id AND a.tool_digest IN (t.digest, t.accepted_digest)) AS definition
        FROM approvals a JOIN calls c ON c.id = a.call_id LEFT JOIN connections k ON k.id = c.connection_id
        WHERE a.id > :after ORDER BY a.id"""
    for row in _paged(approvals):
        description = json.loads(row.definition or "{}").get("description", "").replace("\0", "\ufffd")
        if len(description) > 2000:
            description = description[:1999] + "…"
        details = {"server": row.server, "tool_description": description or None}
        _execute(
            """UPDATE approvals SET server = :server, tool_description = :tool_description, client = :client,
            outcome = :outcome WHERE id = :id""",
            id=row.id,
            client=row.client,
            outcome=row.outcome,
            **details,
        )
        if row.status == "pending":
            update = "UPDATE calls SET approval_details = :details WHERE id = :id"
            _execute(update, id=row.call_id, details=json.dumps(details))


def _link_refresh_tokens() -> None:
    """Each worked once, so a grant's tokens form one line. A token was used when the next one was made."""
    _execute(
        """UPDATE gateway_tokens SET predecessor_id = line.predecessor_id, superseded_at = line.superseded_at
        FROM (
            SELECT id, LAG(id) OVER by_age AS predecessor_id, LEAD(created_at, 2) OVER by_age AS superseded_at
            FROM gateway_tokens WHERE kind = 'refresh_token'
            WINDOW by_age AS (PARTITION BY grant_id ORDER BY created_at)
        ) AS line
        WHERE line.id = gateway_tokens.id"""
    )
